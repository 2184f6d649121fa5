"""A span, whichever file it came from, and what it tells of a run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from enum import IntEnum
from typing import Any

from agents.recorded.spans.parts import Call, Part, Result
from agents.recorded.times import HOW_TO_WRITE, moment
from policies.engine.money import ZERO


@dataclass(slots=True)
class Span:
    # Where it is in its file, for a refusal.
    place: str
    trace: str
    id: str
    parent: str
    name: str
    start: datetime
    end: datetime | None
    attributes: dict[str, Any]
    # None unless it failed, which it may do with no message.
    error: str | None = None
    events: list[tuple[str, dict[str, Any]]] = field(default_factory=list)


class Kind(IntEnum):
    OTHER = 0
    MODEL = 1
    TOOL = 2
    AGENT = 3
    # A guardrail, an evaluator or a retriever, whose prompts are no person's words.
    ASIDE = 4


@dataclass(frozen=True, slots=True)
class Event:
    """What a span says that tells of one moment of a call, and not of the whole."""

    moment: str
    by_agent: bool
    tool: str


@dataclass
class Step:
    kind: Kind
    place: str
    id: str
    start: datetime
    end: datetime | None
    session: str = ""
    error: str | None = None
    model: str = ""
    tokens: int = 0
    cost: Decimal = ZERO
    # What a model or an agent was given, and what it gave.
    history: list[Part] = field(default_factory=list)
    output: list[Part] = field(default_factory=list)
    wants_tools: bool = False
    # What a tool did.
    call: Call | None = None
    result: Result | None = None
    is_mcp: bool = False
    event: Event | None = None
    # The spool sets the rest, from the step's place in its trace.
    file: int = 0
    trace: str = ""
    # The tool's span that it is directly under, with no model or agent between.
    inside: str = ""
    is_delegated: bool = False
    is_outermost: bool = False
    # Whether it is directly under a model's span, as when two libraries trace one request.
    is_wrapped: bool = False


def identifier(value: Any, what: str = "") -> str:
    """Spell an id in one way.

    Exporters differ in case and in leading zeros. With `what`, it may not be missing.
    """
    if type(value) is int:
        value = f"{value:x}" if value else ""
    text = (value or "").strip().lower().removeprefix("0x")
    if what and not text:
        raise ValueError(f"it has no {what}")
    return text.lstrip("0") or (text and what and "0")


def time_of(value: Any) -> datetime | None:
    if isinstance(value, str) and value.strip().isdecimal():
        value = int(value)
    if value and not moment(value):
        raise ValueError(f"it has the time {value!r:.40}. {HOW_TO_WRITE}")
    return moment(value)


def start_of(value: Any) -> datetime:
    if not (at := time_of(value)):
        raise ValueError("it has no start time")
    return at


def error_of(code: Any, messages: Iterable[Any]) -> str | None:
    """Read the error from a status code, which is written as a number or in one of several spellings."""
    if code == 2 or str(code).strip().upper().endswith(("ERROR", "2")):
        return str(next(filter(None, messages), ""))
    return None
