"""Gathers a call's facts before the rules that read them. Where they come from is up to a `FactSource`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from policies.engine.history import MISSING, argument
from policies.engine.violations import Code
from visto_core import canonical

if TYPE_CHECKING:
    from policies.format.facts import Fact

MOST_CHARACTERS = 200_000


class FactMissing(Exception):
    """A fact cannot be had now. The message is for the model, so it quotes no value."""

    def __init__(self, message: str, code: Code = Code.RULE_ERROR) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class LookUp:
    """The call that answers a fact."""

    name: str
    fact: "Fact"
    arguments: dict[str, Any]

    @cached_property
    def identity(self) -> tuple[str, str]:
        return identity_of(self.fact.tool, self.arguments)

    def reading(self, result: Any, at: datetime, *, is_fetched: bool) -> "Reading":
        """Take the look-up's result. Raises FactMissing if it is too large."""
        result = canonical.storable(result)
        if len(canonical.dumps(result)) > MOST_CHARACTERS:
            raise self.failed(f"its answer has more than {MOST_CHARACTERS:,} characters")
        if isinstance(result, str):
            with suppress(ValueError):
                result = canonical.loads(result, may_round=True)
        show = tuple(self.fact.show)
        return Reading(self.name, self.fact.tool, self.arguments, result, at, is_fetched, show)

    def failed(self, why: str) -> FactMissing:
        return FactMissing(
            f"This call cannot be judged without the fact {self.name}, from {self.fact.tool}: {why}."
        )

    def not_made(self, *, again: bool) -> FactMissing:
        call = self.fact.tool
        if self.fact.with_:
            pairs = [f"{name} = {source}" for name, source in sorted(self.fact.with_.items())]
            call += f" with exactly {' and '.join(pairs)}"
        why = "The last look-up may be out of date." if again else "This call needs a look-up first."
        return FactMissing(f"{why} Call {call}, then make this call again.", Code.ORDER)

    def is_taken(self) -> FactMissing:
        message = f"Other calls are changing what {self.fact.tool} would say. Make this call again shortly."
        return FactMissing(message, Code.ORDER)


@dataclass(frozen=True)
class Reading:
    """A fact as it was looked up for one call."""

    name: str
    tool: str
    arguments: Mapping[str, Any]
    result: Any
    # When the look-up began.
    at: datetime
    # False if it is the run's own call.
    is_fetched: bool
    show: tuple[str, ...] = ()
    # The calls that used it up and whose outcome nobody knows, by their ids.
    behind: tuple[str, ...] = ()
    # What the database knows it by, if a call that is let go would use it up.
    key: int | None = None

    @property
    def shown(self) -> dict[str, Any]:
        """The values that an approver sees. One that the result lacks is None."""
        within = self.result if isinstance(self.result, dict) else {}
        values = {path: argument(within, path) for path in self.show}
        return {path: None if value is MISSING else value for path, value in values.items()}


class FactSource(ABC):
    """Answers for one judgement of one call. Each method may raise FactMissing."""

    # What `gather` ended with, once it has.
    readings: tuple[Reading, ...] = ()
    # Raises FactMissing for a look-up that Visto may not make.
    screen: Callable[[LookUp], None] | None = None

    def require_permitted(self, look_up: LookUp) -> None:
        if self.screen:
            self.screen(look_up)

    @abstractmethod
    def read(self, look_ups: Sequence[LookUp]) -> list[Reading]:
        """Answer look-ups that do not depend on each other."""

    @abstractmethod
    def vouch(self, found: Sequence[tuple[LookUp, Reading]]) -> list[Reading]:
        """Make sure that no other call has made these stale, and say which are behind an unknown one."""


def identity_of(tool: str, arguments: Mapping[str, Any]) -> tuple[str, str]:
    return tool, canonical.dumps(arguments)


def look_up(name: str, fact: "Fact", variables: Mapping[str, Any]) -> LookUp:
    """Work out a fact's arguments. Raises ConditionError."""
    return LookUp(name, fact, {key: each.value(variables) for key, each in fact.expressions.items()})


def gather(
    stages: Iterable[Mapping[str, "Fact"]], variables: Mapping[str, Any], source: FactSource
) -> tuple[Reading, ...]:
    values: dict[str, Any] = {}
    found: list[tuple[LookUp, Reading]] = []
    for stage in stages:
        look_ups = [look_up(name, fact, {**variables, "facts": values}) for name, fact in stage.items()]
        for each, reading in zip(look_ups, source.read(look_ups), strict=True):
            values[each.name] = reading.result
            found.append((each, reading))
    source.readings = tuple(source.vouch(found))
    return source.readings


def shown(readings: Iterable[Reading]) -> dict[str, dict[str, Any]]:
    return {each.name: each.shown for each in readings if each.show}
