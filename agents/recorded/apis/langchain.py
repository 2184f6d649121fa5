"""LangChain's messages, as model_dump, messages_to_dict or dumpd write them."""

from typing import Any

from django.utils.translation import gettext_noop

from agents.recorded import dropped_calls
from agents.recorded.apis import blocks, chat, left_out
from agents.recorded.conversation import Conversation

NAME = gettext_noop("LangChain messages")
_ROLES = {"user": "human", "assistant": "ai", "developer": "system"}
_KINDS = ("human", "ai", "system", "tool", "function", "chat", "remove")
_READ = {"type", "role", "content", "usage_metadata", "timestamp"}


def plain(message: Any) -> dict[str, Any] | None:
    """Return a LangChain message's fields, with its kind under `type`, or None for anything else."""
    if not isinstance(message, dict):
        return None
    kind = message.get("type")
    fields: Any = message
    if kind == "constructor" and isinstance(message.get("id"), list) and message["id"]:
        kind, fields = message["id"][-1], message.get("kwargs")
    elif isinstance(message.get("data"), dict) and "role" not in message:
        fields = message["data"]
    elif "content" not in message or ("role" in message and "additional_kwargs" not in message):
        return None
    kind = str(kind).removesuffix("Chunk").removesuffix("Message").lower()
    if kind not in _KINDS or not isinstance(fields, dict):
        return None
    if kind == "chat":
        kind = _ROLES.get(str(fields.get("role")), str(fields.get("role")))
    return {**fields, "type": kind}


def take(conversation: Conversation, message: dict[str, Any], *, of_sub_agent: bool = False) -> None:
    """Add a message, as `plain` gave it."""
    kind, extra = message["type"], message.get("additional_kwargs") or {}
    conversation.written_in(NAME, surely=True)
    if kind == "ai":
        _answer(conversation, message, extra)
    elif kind in ("tool", "function"):
        call_id = message.get("tool_call_id") or conversation.awaited(message.get("name"))
        # The status is "success" unless something set it, so a tool's own "Error" still counts.
        conversation.result(call_id, message.get("content"), message.get("status") == "error" or None)
        dropped_calls.refuse_calls(message, read={*_READ, "artifact"})
    elif kind in ("human", "system", "remove"):
        texts = blocks.texts(conversation, message.get("content"))
        if kind == "system":
            conversation.pass_over(left_out.INSTRUCTIONS)
        elif kind == "remove" or of_sub_agent or extra.get("lc_source"):
            conversation.pass_over(left_out.INJECTED)
        else:
            conversation.user_said(*texts)
        dropped_calls.refuse_rest(message, _READ)
    else:
        raise ValueError(f"has the unknown role {kind!r:.40}")


def _answer(conversation: Conversation, message: dict[str, Any], extra: dict[str, Any]) -> None:
    invalid = [
        {**call, "name": call.get("name") or blocks.NO_NAME}
        for call in message.get("invalid_tool_calls") or []
    ]
    listed = [*(message.get("tool_calls") or []), *invalid]
    # Otherwise these are the provider's copies of the same calls.
    listed = listed or message.get("tool_call_chunks") or extra.get("tool_calls") or []
    listed = listed or list(filter(None, [extra.get("function_call")]))
    # An older layout for what OpenAI's own tools did.
    blocks.take(conversation, extra.get("tool_outputs"), "additional_kwargs.tool_outputs")
    chat.answer(conversation, message.get("content"), listed)
    metadata = message.get("response_metadata") or {}
    conversation.usage(message.get("usage_metadata") or metadata.get("token_usage") or metadata.get("usage"))
    if isinstance(model := metadata.get("model_name") or metadata.get("model"), str):
        conversation.run.labels.setdefault("model", model)
    copies = {"tool_calls", "invalid_tool_calls", "tool_call_chunks", "function_call", "tool_outputs"}
    dropped_calls.refuse_rest(extra, {*copies, "parsed"}, "additional_kwargs")
    read = {*_READ, *copies, "additional_kwargs"}
    if listed:
        read.add("response_metadata")
    dropped_calls.refuse_rest(message, read)
