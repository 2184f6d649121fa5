"""The items of OpenAI's Responses API, other than messages."""

from typing import Any

from agents.recorded.apis import left_out
from agents.recorded.conversation import Conversation

NAME = "OpenAI Responses"

# The API runs these, and the one item has both the call and, under this key, its result.
_HOSTED = {
    "mcp_call": "output",
    "web_search_call": "results",
    "file_search_call": "results",
    "code_interpreter_call": "outputs",
    # Its result is the image.
    "image_generation_call": "",
}
_NAMED = ("function_call", "custom_tool_call", "mcp_call", "mcp_approval_request")
_BUILT_IN = (
    *("computer_call", "local_shell_call", "shell_call", "apply_patch_call", "tool_search_call"),
    *("clock_call", "video_metadata_call", "video_read_call", "program"),
)
_OUTPUTS = {
    *(f"{kind}_output" for kind in ("function_call", "custom_tool_call", *_BUILT_IN)),
    "tool_search_output",
}
_LEFT_OUT = {
    "reasoning": left_out.REASONING,
    "compaction": left_out.INJECTED,
    "current_time_reminder": left_out.INJECTED,
    **dict.fromkeys(
        ("mcp_list_tools", "additional_tools", "configuration_update", "compaction_trigger"),
        left_out.SETTINGS,
    ),
    "reasoning_deadline": left_out.SETTINGS,
}
KINDS = {*_HOSTED, *_NAMED, *_BUILT_IN, *_OUTPUTS, *_LEFT_OUT, "mcp_approval_response", "item_reference"}
_NOT_ARGUMENTS = {
    *("type", "id", "call_id", "status", "caller", "created_by", "execution", "error", "index"),
    *("pending_safety_checks", "container_id", "fingerprint", "result", "results", "outputs"),
}


def take_block(conversation: Conversation, item: dict[str, Any]) -> bool:
    """Take an item of the Responses API, and say whether it was one."""
    if (kind := str(item.get("type"))) not in KINDS:
        return False
    if kind in _LEFT_OUT:
        conversation.pass_over(_LEFT_OUT[kind])
    elif kind in _OUTPUTS:
        _output(conversation, kind, item)
    elif kind in _HOSTED:
        _hosted(conversation, kind, item)
    elif kind == "mcp_approval_response":
        if not item.get("approve"):
            conversation.result(item["approval_request_id"], item.get("reason") or "Not approved", True)
    elif kind == "item_reference":
        if not str(item.get("id")).startswith(("msg_", "rs_")):
            raise ValueError("refers to an item that is not in the file, and that may be a tool call")
        conversation.pass_over(left_out.UNKNOWN)
    else:
        _call(conversation, kind, item)
    if kind in ("additional_tools", "tool_search_output", "configuration_update"):
        conversation.declare(item.get("tools"))
    if kind != "reasoning":
        conversation.written_in(NAME)
    return True


def _call(conversation: Conversation, kind: str, item: dict[str, Any]) -> str:
    call = conversation.call(
        # A tool search that the API runs has no id to join it with its output.
        item.get("call_id") or (None if kind == "tool_search_call" else item.get("id")),
        item["name"] if kind in _NAMED else kind.removesuffix("_call"),
        _arguments(kind, item),
        hosted=kind not in ("function_call", "custom_tool_call"),
    )
    call.was_held = kind == "mcp_approval_request"
    return call.tool_call_id


def _arguments(kind: str, item: dict[str, Any]) -> Any:
    if kind == "custom_tool_call" and "arguments" not in item:
        return {"input": item.get("input")}
    if kind in _NAMED or "arguments" in item:
        return item.get("arguments")
    if isinstance(action := item.get("action") or item.get("operation"), dict):
        # The sources of a search are what it found.
        return {key: value for key, value in action.items() if key != "sources" and value is not None}
    return {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS and value is not None}


def _hosted(conversation: Conversation, kind: str, item: dict[str, Any]) -> None:
    # A call that waited for approval is in the file twice.
    asked = item.get("approval_request_id")
    call_id = asked if asked and conversation.awaits(asked) else _call(conversation, kind, item)
    result = item.get(_HOSTED[kind])
    if kind == "web_search_call":
        result = result or (item.get("action") or {}).get("sources")
    if item.get("error") or item.get("status") == "failed":
        conversation.result(call_id, item.get("error") or result, "failed")
    elif item.get("status") in (None, "completed") and (item.get("status") or result is not None):
        conversation.result(call_id, result, False)


def _output(conversation: Conversation, kind: str, item: dict[str, Any]) -> None:
    output = item.get("output", item.get("result", item.get("tools")))
    failed = True if item.get("status") == "failed" else None
    if kind == "shell_call_output" and isinstance(output, list):
        outcomes = [each.get("outcome") or {} for each in output]
        failed = failed or any(each.get("type") == "timeout" or each.get("exit_code") for each in outcomes)
    elif kind == "computer_call_output":
        conversation.pass_over(left_out.ATTACHMENTS)
        output = None
    call_id = item.get("call_id") or (item.get("id") if kind == "local_shell_call_output" else None)
    conversation.result(call_id, output, failed)
