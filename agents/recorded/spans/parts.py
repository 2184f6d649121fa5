"""The messages inside a span, as words, calls and results.

The shapes that only traces have are read here. Those of the models' own APIs go to `messages`.
"""

import json
from typing import Any, NamedTuple

from agents.evaluation.matching import read_arguments
from agents.evaluation.records import CallRecord
from agents.recorded import messages
from agents.recorded.apis.left_out import OTHER_CHOICES
from agents.recorded.conversation import Conversation, PassOver, is_unique
from agents.recorded.dropped_calls import refuse_calls

_spelled = json.JSONEncoder(sort_keys=True, default=str).encode


# Tuples, because every history is spooled, and these are several times quicker to pickle.
class Words(NamedTuple):
    text: str
    by_user: bool


class Call(NamedTuple):
    id: str
    name: str
    # None where they were not recorded.
    arguments: Any
    # Equal for equal arguments, and empty for unknown ones.
    key: str

    @property
    def has_unique_id(self) -> bool:
        return is_unique(self.id)

    @classmethod
    def of(cls, call_id: Any, name: Any, arguments: Any) -> "Call":
        if not isinstance(name, str) or not name.strip():
            raise ValueError("has a tool call with no name")
        arguments = None if is_hidden(arguments) else read_arguments(arguments)
        key = "" if arguments is None else _spelled(arguments)
        return cls("" if call_id == name else _id(call_id), name, arguments, key)


class Result(NamedTuple):
    id: str
    # The tool's, for a result that has no id.
    name: str
    content: Any
    failed: bool | None


Part = Words | Call | Result

# What instrumentations write in place of content.
HIDDEN = "__REDACTED__"
_HIDDEN = (HIDDEN, "<not specified>", "<not serializable>", "[REDACTED]", "<elided>")
_CALLS = {"tool_call", "tool-call", "server_tool_call"}
_RESULTS = {"tool_call_response", "tool-result", "server_tool_call_response"}
_PAIRED = _CALLS | _RESULTS
_ENVELOPES = ("messages", "contents", "choices", "generations", "candidates", "output", "message", "input")


def is_hidden(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value in _HIDDEN)


def decoded(value: Any) -> Any:
    """Return what JSON text spells, though it was encoded twice. Anything else stays as it is."""
    for _ in range(2):
        if not isinstance(value, str) or not value.lstrip().startswith(("{", "[", '"')):
            break
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            break
    return value


def read(value: Any, role: str, pass_over: PassOver | None = None) -> list[Part]:
    """Read the parts from messages, or a request or a response round them.

    `role` is that of a message with none.
    """
    found = _Parts(pass_over)
    _take(found, value, role)
    return found.parts


class _Parts(Conversation):
    """Notes what it is told and pairs nothing, since a result's call may be in another span."""

    def __init__(self, pass_over: PassOver | None) -> None:
        super().__init__(pass_over)
        self.parts: list[Part] = []

    def user_said(self, *blocks: str) -> None:
        if (text := "\n".join(blocks)) and not is_hidden(text):
            self.parts.append(Words(text, by_user=True))

    def agent_said(self, text: str) -> None:
        if text and not is_hidden(text):
            self.parts.append(Words(text, by_user=False))

    def call(self, call_id: Any, name: Any, arguments: Any, *, hosted: bool = False) -> CallRecord:
        # In the APIs' own formats, a call with no arguments may leave them out.
        call = Call.of(call_id, name, {} if arguments is None else arguments)
        self.parts.append(call)
        self.run.calls.append(CallRecord(name, call.arguments or {}, str(call_id)))
        self._by_name[name].append(self.run.calls[-1])
        return self.run.calls[-1]

    def awaits(self, call_id: Any) -> bool:
        return call_id is not None

    def awaited(self, name: Any) -> str | None:
        return str(name) if name else None

    def result(self, call_id: Any, content: Any, failed: Any = None) -> CallRecord:
        # Formats with no ids give the tool's name in place of one.
        flag = None if failed is None else bool(failed)
        self.parts.append(Result(_id(call_id), _id(call_id), content or (failed or content), flag))
        return CallRecord("", {})


def _id(value: Any) -> str:
    return "" if is_hidden(value) else str(value)


def _take(found: _Parts, value: Any, role: str) -> None:
    if isinstance(value, list):
        for item in value:
            _take(found, item, role)
    elif isinstance(value, str):
        # Only text that is marked as the user's is taken for a person's: a bare prompt is a program's.
        found.agent_said(value if role == "assistant" else "")
    elif not isinstance(value, dict):
        return
    elif "toolName" in value or "tool.name" in value:
        name = value.get("toolName") or value.get("tool.name")
        found.parts.append(
            Call.of(value.get("toolCallId"), name, _one_of(value, "input", "args", "tool.args"))
        )
    elif "role" in value:
        _message(found, value)
    elif _is_item(value):
        messages.take(found, value)
    elif key := next((key for key in _ENVELOPES if isinstance(value.get(key), dict | list)), None):
        inner = value[key]
        if key in ("choices", "candidates"):
            inner = inner[:1]
            for _ in value[key][1:]:
                found.pass_over(OTHER_CHOICES)
        _take(found, inner, role)
    elif isinstance(value.get("content"), dict):
        _take(found, {"role": role} | value["content"], role)
    elif value.keys() & {"content", "tool_calls", "parts"}:
        _message(found, {"role": role} | value if role == "assistant" else {"role": "system"} | value)
    else:
        refuse_calls(value)


def _is_item(value: dict[str, Any]) -> bool:
    """Recognise an item of OpenAI's Responses, or a message of LangChain's."""
    return "type" in value and not str(value["type"]).startswith(("Chat", "Generation", "LLMResult"))


def _message(found: _Parts, message: dict[str, Any]) -> None:
    role = str(message["role"]).strip().lower()
    if role in ("human", "ai"):
        role = "user" if role == "human" else "assistant"
        message = message | {"role": role}
    blocks = message.get("parts") or message.get("content")
    kinds = [each.get("type") for each in blocks if isinstance(each, dict)] if type(blocks) is list else []
    if ("parts" in message and any(kinds)) or not _PAIRED.isdisjoint(kinds):
        _blocks(found, role, blocks)
        if message.get("tool_calls") and not any(kind in _CALLS for kind in kinds):
            messages.take(found, {"role": "assistant", "tool_calls": message["tool_calls"]})
    # Langfuse lists the tools' definitions as messages of this role.
    elif role != "tool" or message.keys() - {"role", "content"} or not isinstance(blocks, dict):
        messages.take(found, message)


def _blocks(found: _Parts, role: str, blocks: Any) -> None:
    """Take the GenAI conventions' parts, and the AI SDK's."""
    texts = []
    for block in blocks:
        kind = block.get("type")
        call_id, name = _one_of(block, "id", "toolCallId"), _one_of(block, "name", "toolName")
        if kind in _CALLS:
            found.parts.append(Call.of(call_id, name, _one_of(block, "arguments", "input", "args", kind)))
        elif kind in _RESULTS:
            content = _one_of(block, "response", "result", "output", kind)
            failed = True if block.get("isError") or block.get("is_error") else None
            if kind == "tool-result" and isinstance(content, dict) and content.keys() == {"type", "value"}:
                content, failed = content["value"], content["type"].startswith("error")
            found.parts.append(Result(_id(call_id), _id(name), content, failed))
        elif kind == "text":
            texts.append(_one_of(block, "content", "text"))
        else:
            refuse_calls(block)
    text = "\n".join(each for each in texts if isinstance(each, str))
    if role == "user":
        found.user_said(text)
    elif role in ("assistant", "model"):
        found.agent_said(text)


def _one_of(value: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if (found := value.get(key)) is not None:
            return found
    return None
