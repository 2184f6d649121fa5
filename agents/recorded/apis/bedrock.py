"""Bedrock Converse, whose blocks have no type: each has one key, which says what it is."""

from typing import Any

from agents.recorded import dropped_calls
from agents.recorded.conversation import Conversation

NAME = "Bedrock Converse"


def take_block(conversation: Conversation, block: dict[str, Any]) -> bool:
    """Take a block of Bedrock's, and say whether it was one."""
    if use := block.get("toolUse"):
        hosted = use.get("type") == "server_tool_use"
        conversation.call(use.get("toolUseId"), use["name"], use.get("input"), hosted=hosted)
    elif result := block.get("toolResult"):
        # Only some models take a status.
        failed = result["status"] == "error" if result.get("status") else None
        conversation.result(result.get("toolUseId"), _content(result.get("content") or []), failed)
    else:
        return False
    dropped_calls.refuse_calls(block, read=["toolUse" if use else "toolResult"])
    conversation.written_in(NAME)
    return True


def wrapped_text(block: dict[str, Any]) -> str:
    """Return the words that were marked for a guardrail, or that have citations."""
    if guarded := block.get("guardContent"):
        text = guarded.get("text") or {}
        # A grounding source is a document, though it travels in the user's message.
        return "" if "grounding_source" in (text.get("qualifiers") or []) else text.get("text", "")
    return "".join(each.get("text", "") for each in (block.get("citationsContent") or {}).get("content", []))


def tools(config: Any) -> list[dict[str, Any]]:
    listed = config.get("tools") or [] if isinstance(config, dict) else []
    specs = (tool.get("toolSpec") or tool.get("systemTool") for tool in listed if isinstance(tool, dict))
    return [
        {"name": spec.get("name"), "parameters": (spec.get("inputSchema") or {}).get("json")}
        for spec in specs
        if spec
    ]


def _content(blocks: list[Any]) -> Any:
    values = [block.get("json", block.get("text")) for block in blocks]
    values = [value for value in values if value is not None]
    if all(isinstance(value, str) for value in values):
        return "\n".join(values)
    return values[0] if len(values) == 1 else values
