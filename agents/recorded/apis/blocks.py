"""A message's content. Frameworks pass on any provider's blocks, so each is read wherever it is."""

from typing import Any

from agents.recorded import dropped_calls
from agents.recorded.apis import anthropic, bedrock, gemini, left_out, responses
from agents.recorded.conversation import Conversation

# Of a call so malformed that it has none.
NO_NAME = "_unnamed"
_TEXT = ("text", "input_text", "output_text", "refusal")
# By a block's type or, where it has none, its key.
_LEFT_OUT = {
    **dict.fromkeys(
        gemini.spellings("thinking", "redacted_thinking", "reasoning_content", "thought_signature"),
        left_out.REASONING,
    ),
    **dict.fromkeys(
        gemini.spellings(
            *("image", "image_url", "input_image", "audio", "input_audio", "video", "file", "input_file"),
            *("document", "search_result", "container_upload", "text-plain", "inline_data", "file_data"),
        ),
        left_out.ATTACHMENTS,
    ),
    **dict.fromkeys(
        gemini.spellings("cache_point", "tool_addition", "tool_removal", "mcp_tool_listing", "fallback"),
        left_out.SETTINGS,
    ),
}


def take(conversation: Conversation, content: Any, where: str = "content") -> str:
    """Take the content's calls and results, and return its words."""
    return "\n".join(texts(conversation, content, where))


def texts(conversation: Conversation, content: Any, where: str = "content") -> list[str]:
    """Take the content's calls and results, and return each block's words apart."""
    if content is None or isinstance(content, str):
        return [content] if content else []
    found = enumerate(content if isinstance(content, list) else [content])
    return list(filter(None, [_take(conversation, block, f"{where}[{index}]") for index, block in found]))


def _take(conversation: Conversation, block: Any, where: str) -> str:
    if not isinstance(block, dict):
        dropped_calls.refuse_calls(block, where=where)
        return block if isinstance(block, str) else ""
    kind = block.get("type")
    kind = kind.strip().lower() if isinstance(kind, str) else kind
    if kind == "non_standard":
        return _take(conversation, block["value"], f"{where}.value")
    readers = (anthropic.take_block, responses.take_block, _standard, bedrock.take_block, gemini.take_block)
    if kind not in _TEXT and any(read(conversation, block) for read in readers):
        return ""
    text = block.get("text") or block.get("refusal") or bedrock.wrapped_text(block)
    names = [kind] if isinstance(kind, str) else [key for key, value in block.items() if value]
    known = next((name for name in names if name in _LEFT_OUT), None)
    if known and (kind or not text):
        conversation.pass_over(_LEFT_OUT[known])
        dropped_calls.refuse_calls(block, read=[known, "source", "tool", "tools"], where=where)
        return ""
    dropped_calls.refuse_rest(block, ["text", "annotations", "citations"], where)
    if block.get("thought"):
        conversation.pass_over(left_out.REASONING)
    elif kind in _TEXT or (kind is None and (text or "text" in block)):
        return text if isinstance(text, str) else ""
    else:
        conversation.pass_over(left_out.UNKNOWN)
    return ""


def _standard(conversation: Conversation, block: dict[str, Any]) -> bool:
    """Take LangChain's own blocks, which are the same for every provider."""
    kind = block.get("type")
    if kind in ("tool_call", "invalid_tool_call", "server_tool_call") and "args" in block:
        name = block.get("name") or (NO_NAME if kind == "invalid_tool_call" else None)
        conversation.call(block.get("id") or name, name, block["args"], hosted=kind == "server_tool_call")
    elif kind == "server_tool_result":
        conversation.result(block["tool_call_id"], block.get("output"), block.get("status") == "error")
    else:
        return False
    return True
