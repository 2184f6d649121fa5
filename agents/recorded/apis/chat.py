"""A message with a role: OpenAI's chat format, whose outline the other APIs share."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from django.utils.translation import gettext_noop

from agents.evaluation.matching import read_arguments
from agents.evaluation.records import CallRecord
from agents.recorded import application_fields, dropped_calls
from agents.recorded.apis import blocks, gemini, left_out
from agents.recorded.conversation import Conversation

NAME = gettext_noop("OpenAI chat")
_ROLES = ("user", "assistant", "model", "system", "developer", "tool", "function")
_READ = {"role", "content", "parts", "timestamp", "usage"}
# Where a library keeps the provider's own copy of the message.
_COPIES = {"raw_data", "provider_specific_fields"}
_OF_A_RESULT = {"tool_call_id", "tool_name", "name", "type", "error", "tool_messages", "artifact"}


def take(conversation: Conversation, message: dict[str, Any]) -> None:
    role = str(message["role"]).strip().lower()
    if role not in _ROLES and conversation.has_called(str(message["role"])):
        # Langfuse gives a LangChain result the name of its tool for a role.
        role, message = "tool", message | {"role": "tool", "name": message["role"]}
    where = "parts" if message.get("parts") else "content"
    if where == "parts" and not isinstance(message.get("content"), str | None):
        dropped_calls.refuse_calls(message["content"], where="content")
    read, before = _READ, len(conversation.run.calls)
    if role in ("tool", "function") and where == "content":
        # In tau2 the simulated user calls tools too, and those are not the agent's calls.
        results = message.get("tool_messages") or [message]
        answered = [_result(conversation, each) for each in results if each.get("requestor") != "user"]
        # It may repeat its call's arguments.
        application_fields.check(
            dropped_calls.refuse_calls, message, {*_READ, *_OF_A_RESULT, "args", "arguments"}, answered
        )
        return
    if role in ("assistant", "model"):
        listed = _listed(message)
        answer(conversation, message.get(where) or message.get("refusal"), listed, where)
        conversation.usage(message.get("usage"))
        read = _READ | {"tool_calls", "function_call"}
        read |= {*_COPIES, "type"} if len(conversation.run.calls) > before else set()
        if message.get(where) and len(conversation.run.calls) == before:
            # An answer may list the calls that led to it.
            before = conversation.turn_began
        if listed:
            conversation.written_in(NAME)
    elif role == "user":
        if conversation.awaits(message.get("call_id", "")):
            # A result, in the user's name.
            dropped_calls.refuse_rest(message, read)
        conversation.user_said(*blocks.texts(conversation, message.get(where), where))
        theirs = message.get("tool_calls")
        if theirs and all(call.get("requestor") == "user" for call in theirs):
            read = _READ | _COPIES | {"tool_calls"}
            for _ in theirs:
                conversation.pass_over(left_out.USERS_CALLS)
    elif role in ("system", "developer", "tool", "function"):
        blocks.take(conversation, message.get(where), where)
        if role in ("system", "developer"):
            conversation.pass_over(left_out.INSTRUCTIONS)
    else:
        raise ValueError(f"has the unknown role {role!r:.40}")
    if role == "model":
        conversation.written_in(gemini.NAME)
    application_fields.check(dropped_calls.refuse_rest, message, read, conversation.run.calls[before:])


def answer(conversation: Conversation, content: Any, listed: Iterable[Any], where: str = "content") -> None:
    """Take what the model said. A call that is both in its content and listed beside it is one call."""
    before = len(conversation.run.calls)
    conversation.agent_said(blocks.take(conversation, content, where))
    in_content: dict[str, deque[CallRecord]] = defaultdict(deque)
    for made in conversation.run.calls[before:]:
        in_content[made.tool_call_id].append(made)
    for call in listed:
        call_id, name, arguments = _parts(call)
        if same := in_content[str(call_id)]:
            # After streaming, only the listed one has the whole arguments.
            same.popleft().arguments = read_arguments(arguments or {})
        else:
            conversation.call(call_id, name, arguments)


def _listed(message: dict[str, Any]) -> list[Any]:
    listed, legacy = [*(message.get("tool_calls") or [])], message.get("function_call")
    if not listed and not legacy and isinstance(message.get("additional_kwargs"), dict):
        # LangChain keeps the provider's own list there, and some of its exporters write no other.
        return _listed(message["additional_kwargs"])
    # Some gateways repeat a call in the older field.
    is_another = legacy and _parts(legacy)[1:] not in [_parts(call)[1:] for call in listed]
    return [*listed, legacy] if is_another else listed


def _parts(call: dict[str, Any]) -> tuple[Any, Any, Any]:
    if custom := call.get("custom"):
        return call.get("id"), custom["name"], {"input": custom.get("input")}
    function = call.get("function") or call
    keys = (key for key in ("arguments", "args", "input", "parameters") if key in function)
    return call.get("id") or function["name"], function["name"], function.get(next(keys, "arguments"))


def _result(conversation: Conversation, message: dict[str, Any]) -> CallRecord:
    name = message.get("name") or message.get("tool_name")
    call_id = message.get("tool_call_id") or message.get("id") or conversation.awaited(name) or name
    failed = message.get("error", message.get("is_error"))
    if failed is None and message.get("status") in ("success", "error"):
        failed = message["status"] == "error"
    return conversation.result(call_id, message.get("content"), failed)
