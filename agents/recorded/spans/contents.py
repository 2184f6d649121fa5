"""Where each convention keeps what a model was given and what it answered."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from agents.recorded.conversation import PassOver
from agents.recorded.spans import left_out, parts
from agents.recorded.spans.parts import Part, decoded
from agents.recorded.spans.span import Kind, Span

OF_MODELS = (
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "gen_ai.prompt.0.role",
    "gen_ai.completion.0.role",
)
_INPUTS = ("gen_ai.input.messages", "ai.prompt.messages", "gcp.vertex.agent.llm_request", "gen_ai.prompt")
_OUTPUTS = ("gen_ai.output.messages", "gcp.vertex.agent.llm_response", "gen_ai.completion", "gen_ai.output")
_FILLERS = {"message", "message_content", "tool_call", "function"}
_ANSWERS = ("llm.output_messages.", "gen_ai.completion.")
_OF_RESPONSES = {"role", "content", "choices", "output", "generations", "candidates", "finish_reason"}
_HOSTED = re.compile(r"""type["']: ?["'](?!function_call|tool_call)\w+_(?:call|tool_use)["']""")
_NAMES_A_CALL = re.compile(r"(?:tool|function)[-_.]?(?:call|use|name)|_call\b", re.I)
_EMPTY_CALLS = re.compile(r"""\w*(?:calls?|Calls)\W+(?:null|None|true|false|True|False)\b|\w*calls\W+\[\]""")


def read(span: Span, kind: Kind, pass_over: PassOver) -> tuple[list[Part], list[Part]]:
    """Return the history and the output."""
    try:
        history = _first(_histories(span), "user", pass_over)
        output = _first(_outputs(span), "assistant", pass_over)
        if kind == Kind.MODEL:
            history = history or _first([raw(span, "input")], "user", pass_over)
            output = _fullest(output, raw(span, "output"), pass_over)
    except (AttributeError, KeyError, TypeError, RecursionError):
        raise ValueError(f"the span {span.name!r:.60} has a message of an unknown shape") from None
    except ValueError as error:
        raise ValueError(f"the span {span.name!r:.60} {error}") from None
    return history, output


def raw(span: Span, side: str) -> Any:
    """Return the "input" or the "output", as the program had it."""
    return span.attributes.get(f"langfuse.observation.{side}", span.attributes.get(f"{side}.value"))


def _fullest(listed: list[Part], response: Any, pass_over: PassOver) -> list[Part]:
    """Return the fuller account of a model's answer.

    A span's own list of messages often leaves out the tools that the provider ran.
    """
    if not listed:
        return _first([response], "assistant", pass_over)
    if _HOSTED.search(str(response)):
        whole = parts.read(decoded(response), "assistant")
        return max(listed, whole, key=lambda found: sum(isinstance(part, parts.Call) for part in found))
    return listed


def _first(candidates: Iterable[Any], role: str, pass_over: PassOver) -> list[Part]:
    for candidate in candidates:
        value = decoded(candidate)
        if isinstance(value, str) and re.match(r"""\s*\[?\s*\{\s*["']""", value):
            if role == "assistant" and _NAMES_A_CALL.search(_EMPTY_CALLS.sub("", value)):
                raise ValueError(
                    "has an answer with a tool call that is not valid JSON. If it was cut short, "
                    "raise the limit on the length of attributes"
                )
            pass_over(left_out.CUT_MESSAGES)
        elif value and (found := parts.read(value, role, pass_over if role == "assistant" else None)):
            return found
        elif role == "assistant" and isinstance(value, dict) and value and not value.keys() & _OF_RESPONSES:
            # A structured answer.
            return [parts.Words(json.dumps(value, ensure_ascii=False), by_user=False)]
    return []


def _histories(span: Span) -> Iterator[Any]:
    yield from (span.attributes.get(key) for key in (*_INPUTS, "pydantic_ai.all_messages"))
    yield _numbered(span.attributes, "llm.input_messages.") or _numbered(span.attributes, "gen_ai.prompt.")
    yield from (each.get(key) for _, each in span.events for key in _INPUTS)
    yield [_event(name, each) for name, each in _events(span) if name.endswith(".message")]


def _outputs(span: Span) -> Iterator[Any]:
    attributes = span.attributes
    yield from (attributes.get(key) for key in _OUTPUTS)
    yield _numbered(attributes, "llm.output_messages.") or _numbered(attributes, "gen_ai.completion.")
    calls = decoded(attributes.get("ai.response.toolCalls") or attributes.get("ai.result.toolCalls")) or []
    text = attributes.get("ai.response.text") or attributes.get("ai.response.object")
    yield calls if isinstance(calls, str) else [text, *calls]
    yield from (each.get(key) for _, each in span.events for key in _OUTPUTS)
    yield [_choice(each) for name, each in _events(span) if name == "gen_ai.choice"][:1]


def _events(span: Span) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a span's events.

    The old conventions have an event for each message. Pydantic AI kept them in an attribute.
    """
    yield from (event for event in span.events if event[0].startswith("gen_ai."))
    listed = decoded(span.attributes.get("events"))
    for each in listed if isinstance(listed, list) else ():
        if isinstance(each, dict) and str(each.get("event.name")).startswith("gen_ai."):
            yield each["event.name"], each


def _body(event: dict[str, Any]) -> dict[str, Any]:
    body = decoded(event.get("gen_ai.event.content"))
    return body if isinstance(body, dict) else event


def _event(name: str, event: dict[str, Any]) -> dict[str, Any]:
    body, role = _body(event), name.split(".")[1]
    content = decoded(body.get("content"))
    message = {"role": role, "content": content if isinstance(content, list) else body.get("content")}
    if role == "tool" and isinstance(content, list) and "toolResult" in str(content[:1])[:20]:
        return message | {"role": "user"}
    if role == "tool":
        return message | {"tool_call_id": body.get("id")}
    # With content turned off, a call has its name and no arguments.
    calls = [
        call | {"function": {"arguments": parts.HIDDEN} | call["function"]} if "function" in call else call
        for call in decoded(body.get("tool_calls")) or ()
    ]
    return message | {"tool_calls": calls}


def _choice(event: dict[str, Any]) -> dict[str, Any]:
    body = _body(event)
    message = decoded(body.get("message"))
    message = message if isinstance(message, dict) else {"content": body.get("message")}
    return _event("gen_ai.assistant.message", {"tool_calls": body.get("tool_calls")} | message)


def _numbered(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Gather messages from numbered keys.

    OpenInference and OpenLLMetry spread messages over keys such as `gen_ai.prompt.2.tool_calls.0.name`.
    """
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and key[len(prefix) : len(prefix) + 1].isdecimal():
            *way, last = (word for word in key[len(prefix) :].split(".") if word not in _FILLERS)
            node = tree
            for word in way:
                node = node.setdefault(word, {})
            node[last] = value
    return [
        _numbered_message(each, "assistant" if prefix in _ANSWERS else "system") for each in _listed(tree)
    ]


def _numbered_message(fields: dict[str, Any], role: str) -> dict[str, Any]:
    calls = _listed(fields["tool_calls"]) if isinstance(fields.get("tool_calls"), dict) else []
    if isinstance(fields.get("tool_calls"), str | list):
        calls = decoded(fields["tool_calls"])
    if name := fields.get("function_call_name"):
        calls.append({"name": name, "arguments": fields.get("function_call_arguments_json")})
    elif fields.get("function_call"):
        calls.append(fields["function_call"])
    content, blocks = fields.get("content"), decoded(fields.get("content"))
    if isinstance(blocks, list) and blocks and all(type(each) is dict and "type" in each for each in blocks):
        content = blocks
    texts = (each.get("text") for each in _listed(fields.get("contents", {})))
    message = {"role": fields.get("role") or role, "content": content or "\n".join(filter(None, texts))}
    if fields.get("tool_call_id") or message["role"] in ("tool", "function"):
        return message | {"role": "tool", "tool_call_id": fields.get("tool_call_id") or fields.get("name")}
    if message["role"] == "model" or calls:
        message["role"] = "assistant"
    if isinstance(content, list) and calls:
        # The calls are both among the blocks and beside them.
        message["content"] = [each for each in content if each["type"] == "text"]
    return message | {"tool_calls": calls}


def _listed(numbered: dict[str, Any]) -> list[Any]:
    return [numbered[key] for key in sorted(numbered, key=int)]
