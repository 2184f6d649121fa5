"""What happened before a call, as rules see it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import chain
from typing import Any

from policies.patterns import ToolSet
from visto_core import canonical

MISSING = object()
# A call that has been made, may have been made, or is on its way.
MADE = frozenset({"pending", "approved", "running", "unknown", "succeeded"})


@dataclass(frozen=True)
class PastCall:
    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    result: Any = None
    status: str = "succeeded"
    # When it finished or, if it has not, when it was asked for.
    at: datetime = field(default_factory=partial(datetime.now, UTC))

    @cached_property
    def for_conditions(self) -> dict[str, Any]:
        seen = {"tool": self.tool, "args": self.arguments, "status": self.status, "result": self.result}
        return canonical.storable(seen, depth=0)


class History:
    """Calls held in memory. A subclass can read them from a database, and only when a rule asks.

    `succeeded` and `made` may return too much, never too little: their arguments are hints.
    """

    def __init__(self, calls: Iterable[PastCall] = (), other_runs: Iterable[PastCall] = ()) -> None:
        self._calls = list(calls)
        self._other_runs = list(other_runs)
        self._by_tool: dict[str, list[PastCall]] = defaultdict(list)
        for call in self._calls:
            self._by_tool[call.tool.lower()].append(call)

    def add(self, call: PastCall) -> None:
        self._calls.append(call)
        self._by_tool[call.tool.lower()].append(call)

    def calls(self) -> Sequence[PastCall]:
        """Every earlier call of this run, in order."""
        return self._calls

    def later_calls(self) -> Sequence[PastCall]:
        """The run's calls after this one. Only a call that is edited or checked again has any."""
        return ()

    def succeeded(self, tools: ToolSet, values: Iterable[Any]) -> Iterable[PastCall]:
        """This run's successes of `tools` with `values` among their arguments, best newest first."""
        found: list[PastCall] = []
        for tool in tools.among(self._by_tool) if tools.wildcards else tools.names:
            found += reversed(self._by_tool.get(tool, ()))
        return found

    def made(self, tools: ToolSet, values: Iterable[Any], since: datetime | None) -> Iterable[PastCall]:
        """Likewise the calls, in any run of this agent, that have been made or are on their way."""
        return chain(History.succeeded(self, tools, values), self._other_runs)


def argument(arguments: Mapping[str, Any], name: str) -> Any:
    """The argument with this name or dotted path, or MISSING."""
    if name in arguments:
        return arguments[name]
    value: Any = arguments
    for key in name.split("."):
        value = value.get(key, MISSING) if isinstance(value, dict) else MISSING
    return value


def comparable(value: Any) -> Hashable:
    """Equal for equal JSON: 1 is 1.0, true is not 1, and the order of keys does not count."""
    if isinstance(value, bool):
        return ("boolean", value)
    if isinstance(value, dict):
        return frozenset((key, comparable(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return ("list", *map(comparable, value))
    return value


def same_value(one: Any, other: Any) -> bool:
    return comparable(one) == comparable(other)
