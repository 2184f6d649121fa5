"""What happened before a call, as rules see it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import MAX_PREC, Context, Decimal
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, Any

from policies.engine.condition_reads import Reads
from policies.engine.patterns import ToolSet
from visto_core import canonical

if TYPE_CHECKING:
    from policies.engine.counting import Alike
    from policies.engine.kinds import OfKind

MISSING = object()
# In place of a name: the arguments as a whole.
ALL_ARGUMENTS = ""
# Calls as a condition sees them.
Seen = list[dict[str, Any]]
# A call that has been made, may have been made, or is on its way.
MADE = frozenset({"pending", "approved", "running", "unknown", "succeeded"})
MAY_HAVE_RUN = frozenset({"running", "succeeded", "failed", "unknown"})
# A call that never ran, and has spent nothing.
STOPPED = frozenset({"denied", "rejected", "expired", "cancelled"})
# Adds and subtracts without rounding.
EXACT = Context(prec=MAX_PREC)


class Unknowable(ValueError):
    """The call or the history cannot say what a rule asks. Its message says why, and never names a value."""


@dataclass(frozen=True)
class PastCall:
    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    result: Any = None
    status: str = "succeeded"
    # When it finished or, if it has not, when it was asked for.
    at: datetime = field(default_factory=partial(datetime.now, UTC))
    # Its place in its run, where that is known.
    number: int | None = None
    # Of a failed call: it is known to have done nothing.
    did_not_run: bool = False
    # The tool asked a model, so its result may be that model's words.
    by_model: bool = False

    @property
    def is_over(self) -> bool:
        return self.status in ("succeeded", "failed")

    @property
    def may_have_run(self) -> bool:
        return self.status in MAY_HAVE_RUN and not self.did_not_run

    @property
    def has_lost_arguments(self) -> bool:
        return False

    def counts(self, since: datetime | None, *, failures: bool = False) -> bool:
        """Say whether it counts for `once` and `total`. A call that is not over counts at any age."""
        if self.is_over and since is not None and self.at < since:
            return False
        if self.status == "failed":
            return failures and not self.did_not_run
        return self.status in MADE

    @cached_property
    def groups(self) -> dict[str, Hashable]:
        """Its group under each way of grouping that has been asked for, since finding one is slow."""
        return {}

    @cached_property
    def for_conditions(self) -> dict[str, Any]:
        seen = {"tool": self.tool, "args": self.arguments, "status": self.status, "result": self.result}
        return canonical.storable(seen, depth=0)


@dataclass(frozen=True)
class Counted:
    """What the calls that count with a new one add up to."""

    # Those that have been made, may have been made, or are on their way.
    made: Decimal = Decimal(0)
    # Those that failed, and are not known to have done nothing.
    failed: Decimal = Decimal(0)
    # The ids of some of the failed ones, where calls have ids.
    failures: tuple[str, ...] = ()


_NONE_COUNTED = Counted()


@dataclass(frozen=True, slots=True)
class Witness:
    """A call by which a run has met a kind."""

    number: int
    tool: str
    # Where calls have ids.
    id: str | None = None


@dataclass(frozen=True, slots=True)
class Met:
    """How a run has met one kind."""

    kind: str
    # The latest, in order.
    calls: Sequence[Witness]
    has_more: bool
    is_this_call: bool


class History:
    """Calls held in memory. A subclass can read them from a database, and only when a rule asks.

    `results` and `succeeded` may return too much, never too little: their arguments are hints.
    """

    def __init__(
        self,
        calls: Iterable[PastCall] = (),
        other_runs: Iterable[PastCall] = (),
        messages: Iterable[str] = (),
    ) -> None:
        self._calls = list(calls)
        self._messages = list(messages)
        self._other_runs = list(other_runs)
        self._by_tool: dict[str, list[PastCall]] = defaultdict(list)
        for call in self._calls:
            self._by_tool[call.tool.lower()].append(call)

    def add(self, call: PastCall) -> None:
        self._calls.append(call)
        self._by_tool[call.tool.lower()].append(call)

    def _replace(self, place: int, call: PastCall) -> None:
        """Put a call's new state in the place of its old one."""
        old = self._calls[place]
        self._calls[place] = call
        of_its_tool = self._by_tool[call.tool.lower()]
        # From the end, where a call that is not over nearly always is.
        for index in reversed(range(len(of_its_tool))):
            if of_its_tool[index] is old:
                of_its_tool[index] = call
                break

    def add_message(self, text: str) -> None:
        self._messages.append(text)

    def messages(self) -> Iterable[str]:
        """What the user has said since the run's input, and before this call."""
        return self._messages

    def results(self, tools: ToolSet) -> Iterable[PastCall]:
        """This run's earlier successes of `tools`, with their results, best newest first."""
        return reversed(self._calls)

    def calls(self) -> Sequence[PastCall]:
        """Every earlier call of this run, in order."""
        return self._calls

    def for_condition(self, reads: Reads) -> tuple[Seen, Seen]:
        """The run's calls before this one, and after it. Only one that is judged again has any after it."""
        return [past.for_conditions for past in self.calls()], []

    def succeeded(
        self, tools: ToolSet, values: Mapping[str, Any], since: datetime | None
    ) -> Iterable[PastCall]:
        """This run's successes of `tools` with `values` among their arguments, best newest first."""
        return self._of(tools)

    def _of(self, tools: ToolSet) -> list[PastCall]:
        found: list[PastCall] = []
        for tool in tools.among(self._by_tool) if tools.wildcards else tools.names:
            found += reversed(self._by_tool.get(tool, ()))
        return found

    def of_kind(self, wanted: "OfKind", most: int) -> list[Witness]:
        """Return the latest of exactly these calls, newest first."""
        found: list[Witness] = []
        for place, past in reversed(list(enumerate(self.calls(), 1))):
            if len(found) < most and past.may_have_run and wanted.may_include(past):
                found.append(Witness(past.number or place, past.tool))
        return found

    def total(self, alike: "Alike") -> Counted:
        """Add up exactly these calls."""
        grouping, tools = alike.grouping, alike.tools
        group, way = grouping.group(alike.tool, alike.arguments), grouping.way
        made: list[Decimal] = []
        failed: list[Decimal] = []
        for past in self._of(tools) + self._other_runs:
            its_group = past.groups.get(way)
            if its_group is None:
                if past.tool not in tools:
                    continue
                its_group = past.groups[way] = grouping.group(past.tool, past.arguments)
            if its_group != group or past.tool not in tools:
                continue
            if past.counts(alike.since, failures=grouping.counts_failures):
                shares = failed if past.status == "failed" else made
                shares.append(grouping.share(past.arguments))
        if not made and not failed:
            return _NONE_COUNTED
        return Counted(add_up(made), add_up(failed))

    def repeats(self, alike: "Alike") -> Counted:
        """Do as `total`, but stop, if that is quicker, at the first call that was made."""
        return self.total(alike)


def amount(value: Any) -> Decimal | None:
    """A JSON number of 0 or more, as it was written."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return Decimal(repr(value) if isinstance(value, float) else value) if is_number and value >= 0 else None


def add_up(amounts: Iterable[Decimal]) -> Decimal:
    return reduce(EXACT.add, amounts, Decimal(0))


def has_values(arguments: Mapping[str, Any], wanted: Iterable[tuple[str, Any]]) -> bool:
    for name, value in wanted:
        found = argument(arguments, name)
        # Python's own comparison is quick, and only ever too generous.
        if type(value) is str or type(value) is int:
            if found != value or type(found) is bool:
                return False
        elif not same_value(found, value):
            return False
    return True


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
