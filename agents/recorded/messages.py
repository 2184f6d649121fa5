"""A list of messages, in any of the APIs' formats, as a run.

A result belongs to the oldest unanswered call with its id. A call has failed if it has `is_error`, a status
of `error` or `failed`, Gemini's `error` key or a hosted command's exit code, or if OpenAI's approval was
refused. LangChain's `lc_source` messages, tool-response tags and system reminders are not the user's words.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agents.evaluation.records import CallRecord, RunRecord
from agents.recorded import calls_in_text, dropped_calls
from agents.recorded.apis import adk, chat, langchain, left_out, responses
from agents.recorded.conversation import Conversation, PassOver, text_of

__all__ = ["add", "add_answer", "has_call_in_text", "is_message", "numbered", "read", "take", "text_of"]

_SENDERS = ("author", "from", "kind", "sender", "source", "speaker", "type")
_SAID = ("content", "parts", "tool_calls", "function_call")


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if "role" in value or str(value.get("type")) in responses.KINDS:
        return True
    return "messages" not in value and (
        "parts" in value or "call_id" in value or bool(langchain.plain(value)) or adk.is_event(value)
    )


def read(messages: Any, tools: Any = None, pass_over: PassOver | None = None) -> RunRecord:
    conversation = Conversation(pass_over)
    add(conversation, messages)
    return conversation.finish(tools)


def add(conversation: Conversation, messages: Any, noun: str = "message", *, is_trial: bool = False) -> None:
    if not isinstance(messages, list) or not messages:
        raise ValueError(f"its {noun}s are not a list with something in it")
    run, in_text = conversation.run, []
    for number, message in enumerate(messages, 1):
        since = len(conversation.events)
        with numbered(number, noun):
            take(conversation, message)
        if has_call_in_text(conversation, since):
            in_text.append(number)
    if not any(map(is_message, messages)):
        raise ValueError(f"its {noun}s are in none of the formats that Visto reads")
    # A benchmark runs one form of call, so beside real calls it is a slip. Any other program may run both.
    if in_text and not (is_trial and run.calls):
        raise ValueError(f"{noun} {in_text[0]} {calls_in_text.REFUSAL}")
    for _ in in_text:
        conversation.pass_over(left_out.CALLS_IN_TEXT)


def has_call_in_text(conversation: Conversation, since: int) -> bool:
    """Say whether the latest message, whose events begin at `since`, has a call only as text."""
    events = conversation.events[since:]
    calls = [event for event in events if isinstance(event, CallRecord)]
    words = [event[1] for event in events if isinstance(event, tuple) and event[0] == "agent"]
    return calls_in_text.has_others("\n".join(words), calls)


def add_answer(conversation: Conversation, answer: Any) -> None:
    """Add the answer, unless the messages end with it.

    A log that is written after the program has appended the answer to its messages has it twice.
    """
    last = conversation.last_message
    is_repeat = isinstance(answer, dict) and last.get("role") in ("assistant", "model")
    if is_repeat and all((answer.get(key) or None) == (last.get(key) or None) for key in _SAID):
        conversation.usage(None if last.get("usage") else answer.get("usage"))
    else:
        add(conversation, [answer], "answer")


@contextmanager
def numbered(number: int, noun: str = "message") -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError):
        raise ValueError(f"{noun} {number} has a tool call or result of an unknown shape") from None
    except ValueError as error:
        raise ValueError(f"{noun} {number} {error}") from None


def take(conversation: Conversation, message: Any) -> None:
    """Add one message."""
    if not isinstance(message, dict):
        raise ValueError("has no role or type")
    conversation.last_message = message
    conversation.at(message.get("timestamp"))
    if "type" in message and (fields := langchain.plain(message)):
        langchain.take(conversation, fields)
    elif "type" in message and responses.take_block(conversation, message):
        pass
    elif "role" in message and (message["role"] or "parts" not in message):
        chat.take(conversation, message)
    elif adk.is_event(message):
        adk.take(conversation, message)
    elif "parts" in message:
        if any(map(message.get, _SENDERS)):
            raise ValueError("has no role, so it is not clear who said it")
        # Gemini's default.
        chat.take(conversation, {**message, "role": "user"})
    elif "type" in message:
        dropped_calls.refuse_calls(message)
        conversation.pass_over(left_out.UNKNOWN)
    else:
        raise ValueError("has no role or type")
