"""A tool's span: which tool, with what, and how it ended."""

import ast
import re
from typing import Any

from agents.recorded.spans.parts import Call, Result, decoded, is_hidden
from agents.recorded.spans.span import Span

_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "mcp.tool.name", "traceloop.entity.name")
_IDS = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id", "tool.id")
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "ai.toolCall.args", "ai.toolCall.input", "tool_arguments"),
    *("gcp.vertex.agent.tool_call_args", "gen_ai.tool.args", "traceloop.entity.input", "input.value"),
    *("langfuse.observation.input", "mlflow.spanInputs"),
)
_RESULTS = (
    *("gen_ai.tool.call.result", "ai.toolCall.result", "ai.toolCall.output", "tool_response"),
    *("gcp.vertex.agent.tool_response", "gen_ai.output", "traceloop.entity.output", "output.value"),
    *("langfuse.observation.output", "mlflow.spanOutputs"),
)
# With these, a span with no other name has its tool's.
_NAMED_BY_SPAN = {
    "openinference.span.kind",
    "langfuse.observation.type",
    "langsmith.span.kind",
    "mlflow.spanType",
}
_OPERATION = re.compile(r"(?:execute_tool|tools/call|ai\.toolCall|running tool:?)(?: |$)")
_MAX_LITERAL = 100_000


def read(span: Span, error: str | None) -> tuple[Call, Result | None]:
    attributes = span.attributes
    arguments, content = _one_of(attributes, _ARGUMENTS), _one_of(attributes, _RESULTS)
    if arguments == content == attributes.get("gcp.vertex.agent.tool_response") == "{}":
        # What ADK writes when content is turned off.
        arguments = content = None
    for name, event in span.events:
        if name == "gen_ai.tool.message" and arguments is None:
            arguments = event.get("content")
        elif name == "gen_ai.choice" and content is None:
            content = event.get("message")
    content, answered_id, failed = _outcome(content, attributes)
    call = Call.of(_one_of(attributes, _IDS) or answered_id, _name(span), _arguments(arguments))
    if "pydantic_ai.tool.deferral.name" in attributes:
        # It stopped to wait for a person.
        return call, None
    if error is not None:
        return call, Result(call.id, call.name, error or content or "The tool failed.", True)
    if span.end is None and content is None:
        return call, None
    return call, Result(call.id, call.name, content, failed)


def _name(span: Span) -> str:
    if name := _one_of(span.attributes, _NAMES):
        return str(name)
    if operation := _OPERATION.match(span.name):
        name = span.name[operation.end() :].strip()
    else:
        name = span.name if span.attributes.keys() & _NAMED_BY_SPAN else ""
    if not name:
        raise ValueError(f"the span {span.name!r:.60} is a tool call, but does not say of which tool")
    return name


def _arguments(recorded: Any) -> dict[str, Any] | None:
    value = decoded(recorded)
    if isinstance(value, dict):
        # OpenLLMetry and Langfuse record the Python call that was made.
        if "input_str" in value and "kwargs" in value:
            return _arguments(value.get("inputs") or value["input_str"])
        if value.keys() == {"args", "kwargs"} and isinstance(value["kwargs"], dict):
            return ({"args": value["args"]} if value["args"] else {}) | value["kwargs"]
        return value
    if isinstance(value, str) and value.startswith("{"):
        return _literal(value)
    return None if is_hidden(value) or value == "" else {"input": value}


def _literal(text: str) -> dict[str, Any] | None:
    """Read a dict as Python prints it. Anything else here is JSON that was cut short."""
    try:
        value = ast.literal_eval(text) if len(text) <= _MAX_LITERAL else None
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    return value if isinstance(value, dict) and all(isinstance(key, str) for key in value) else None


def _outcome(recorded: Any, attributes: dict[str, Any]) -> tuple[Any, Any, bool]:
    """Return the result, the id of its call if it has that, and whether it says that the call failed."""
    value = decoded(recorded)
    failed = attributes.get("gen_ai.tool.status") == "error"
    if not isinstance(value, dict):
        return (value if isinstance(value, str) else recorded), None, failed
    if value.keys() == {"output", "kwargs"}:
        return _outcome(value["output"], attributes)
    for message in (value, value.get("kwargs"), value.get("data")):
        if isinstance(message, dict) and message.get("type") == "tool" and "tool_call_id" in message:
            return message.get("content"), message["tool_call_id"], message.get("status") == "error"
    return value, None, failed or value.get("isError") is True


def _one_of(attributes: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((attributes[key] for key in keys if not is_hidden(attributes.get(key))), None)
