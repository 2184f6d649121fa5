"""What a Codex event says about a call. For a call that a script made, nothing else is recorded."""

import shlex
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from agents.recorded.dropped_calls import refuse_calls
from agents.recorded.sessions.lines import Line

# The commonest, and those whose settings can look like a call.
_OF_NO_CALL = (
    *("agent_message", "agent_reasoning", "token_count", "AgentMessage", "Reasoning"),
    *("guardian_assessment", "thread_settings_applied"),
)
_FAILED = {"completed": False, "failed": True, "declined": True}


@dataclass(frozen=True, slots=True)
class Event:
    id: str
    # Empty where the event does not say enough to stand for the call.
    tool: str = ""
    arguments: Any = None
    result: Any = None
    # None where it does not say how the call ended.
    failed: bool | None = None
    is_search: bool = False
    folder: str = ""


def read(event: Line) -> Event | None:
    """Read an event or, in newer versions, its item. Return None if it is about no call."""
    call_id = str(event.get("call_id") or event.get("id"))
    failed = _FAILED.get(str(event.get("status")))
    match event.get("type"):
        case "CommandExecution" | "exec_command_end":
            words = event["command"]
            line = words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)
            failed = failed if event.get("exit_code") is None else event["exit_code"] != 0
            said, folder = event.get("aggregated_output"), str(event.get("cwd") or "")
            if folder.startswith("file://"):
                folder = unquote(folder.removeprefix("file://"))
            return Event(call_id, "exec_command", {"cmd": line}, said, failed, folder=folder)
        case "FileChange" | "patch_apply_end":
            failed = not event["success"] if "success" in event else failed
            said = event.get("stderr" if failed else "stdout")
            return Event(call_id, "apply_patch", {"changes": event.get("changes")}, said, failed)
        case "McpToolCall":
            tool = f"mcp__{event['server']}__{event['tool']}"
            return Event(call_id, tool, event["arguments"], event.get("error") or event.get("result"), failed)
        case "mcp_tool_call_end":
            asked, answer = event["invocation"], event["result"]
            failed = "Ok" not in answer or bool(answer["Ok"].get("isError"))
            tool = f"mcp__{asked['server']}__{asked['tool']}"
            return Event(call_id, tool, asked.get("arguments"), answer.get("Ok") or answer.get("Err"), failed)
        case "DynamicToolCall":
            said = event.get("error") or event.get("content_items")
            return Event(call_id, event["tool"], event["arguments"], said, failed)
        case "CollabAgentToolCall":
            arguments = {"message": event["prompt"]} if event.get("prompt") else {}
            return Event(call_id, event["tool"], arguments, event.get("agents_states"), failed)
        case "WebSearch" | "web_search_end":
            action = event.get("action") or {"type": "search", "query": event.get("query")}
            return Event(call_id, "web_search", action, event.get("results"), False, is_search=True)
        case "ImageView" | "view_image_tool_call":
            return Event(call_id, "view_image", {"path": event["path"]}, None, False)
        case "ImageGeneration" | "image_generation_end":
            return Event(call_id, "image_generation", {"prompt": event.get("revised_prompt")}, None, failed)
        case "Extension":
            arguments = {key: event[key] for key in event if key not in ("type", "kind", "id", "result")}
            return Event(call_id, event["kind"], arguments, None, failed)
        case kind if kind in _OF_NO_CALL:
            return None
    if event.get("call_id"):
        return Event(call_id, is_search=event.get("type") == "web_search_begin")
    refuse_calls(event, where="payload")
    return None
