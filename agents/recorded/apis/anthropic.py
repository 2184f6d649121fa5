"""Anthropic's content blocks: calls to the client's tools, to MCP servers and to the API's own."""

from typing import Any

from django.utils.translation import gettext_noop

from agents.recorded.conversation import Conversation

NAME = gettext_noop("Anthropic messages")


def take_block(conversation: Conversation, block: dict[str, Any]) -> bool:
    """Take a block of Anthropic's, and say whether it was one."""
    kind = str(block.get("type"))
    if kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
        conversation.call(block.get("id"), block["name"], block.get("input"), hosted=kind != "tool_use")
    elif kind == "tool_result" or (kind.endswith("_tool_result") and "tool_use_id" in block):
        content = block.get("content")
        failed = block.get("is_error") or block.get("status") == "failed"
        if kind != "tool_result" and isinstance(content, dict):
            # The API's own tools have no flag: they give an error block, or the exit code of what they ran.
            failed = failed or str(content.get("type")).endswith("_error") or content.get("return_code")
        conversation.result(block.get("tool_use_id"), content, bool(failed))
    else:
        return False
    conversation.written_in(NAME)
    return True
