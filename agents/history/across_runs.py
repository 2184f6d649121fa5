"""What a backtest remembers of an agent's runs, for the limits and rules that look across them."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from itertools import count
from typing import Any

from agents.evaluation.records import CallRecord, RunRecord
from policies.engine.history import ALL_ARGUMENTS, EXACT, MADE, MISSING, PastCall, argument, comparable, share
from policies.engine.money import MAX_USD
from policies.engine.patterns import ToolSet
from policies.format.definition import AgentPolicy

_MINUTE = timedelta(minutes=1)
# When a call was asked for, and its place among all that were read, which settles a tie.
_Turn = tuple[datetime, int]


class AcrossRuns:
    def __init__(self, policy: AgentPolicy, zone: tzinfo) -> None:
        self._zone = zone
        self._once = [(rule.tools, rule.once.same) for rule in policy.rules if rule.once]
        self._totals = [(rule.tools, rule.total) for rule in policy.rules if rule.total]
        self._cost: dict[date, Decimal] = defaultdict(Decimal)
        self._times: list[datetime] = []
        self._made: dict[Any, dict[Any, PastCall]] = defaultdict(dict)
        # For each rule's own ToolSet, and each of its sums: what was asked for, and what has succeeded.
        self._sums: dict[Any, tuple[_Ledger, _Ledger]] = defaultdict(lambda: (_Ledger(), _Ledger()))
        # Of the calls that have been foreseen and not yet added. The first is the one being judged.
        self._turns: deque[_Turn] = deque()
        self._places = count()

    def foresee(self, run: RunRecord) -> None:
        """Before its calls are judged, and in the same order of runs. Older runs can then count them."""
        for call in run.calls:
            now = call.asked_at or datetime.now(UTC)
            self._turns.append(turn := (now, next(self._places)))
            arguments = {} if isinstance(call.arguments, str) else call.arguments
            for tools, total in self._totals if call.status in MADE else ():
                if call.tool in tools:
                    asked, done = self._sums[tools, comparable(_values(arguments, total.same))]
                    asked.add(turn, amount := share(arguments, total.of))
                    if call.status == "succeeded":
                        done.add((max(call.finished_at or now, now), 0), amount)

    def limits(self, now: datetime) -> dict[str, Any]:
        """Keywords for `enforce_policy`."""
        recent = bisect_right(self._times, now) - bisect_right(self._times, now - _MINUTE)
        return {
            "cost_today": min(self._cost[now.astimezone(self._zone).date()], MAX_USD),
            "calls_last_minute": recent,
        }

    def made(self, values: Mapping[str, Any]) -> Iterable[PastCall]:
        return self._made.get(_key(values.get(ALL_ARGUMENTS, values).values()), {}).values()

    def total(self, tools: ToolSet, values: Mapping[str, Any], since: datetime | None) -> Decimal:
        asked, done = self._sums[tools, comparable(values)]
        return EXACT.subtract(asked.before(self._turns[0]), done.before((since, 0)) if since else 0)

    def add(self, call: CallRecord, past: PastCall, now: datetime, run_began: datetime) -> None:
        self._turns.popleft()
        self._cost[now.astimezone(self._zone).date()] += call.cost_usd
        if call.status != "denied":
            del self._times[: bisect_right(self._times, run_began - _MINUTE)]
            insort(self._times, now)
        if past.status in MADE:
            self._add_made(past)

    def _add_made(self, past: PastCall) -> None:
        for tools, same in self._once:
            if past.tool in tools:
                values = _values(past.arguments, past.arguments if same is None else same)
                kept = {name: value for name, value in values.items() if value is not MISSING}
                small = replace(past, arguments=kept, result=None)
                self._made[_key(values.values())][past.tool, comparable(kept)] = small


class _Ledger:
    """Amounts by time, with running sums. Runs overlap a little, so an amount nearly always goes last."""

    def __init__(self) -> None:
        self._times: list[_Turn] = []
        self._sums = [Decimal(0)]

    def add(self, at: _Turn, amount: Decimal) -> None:
        place = bisect_right(self._times, at)
        self._times.insert(place, at)
        self._sums[place + 1 :] = [EXACT.add(each, amount) for each in self._sums[place:]]

    def before(self, at: _Turn) -> Decimal:
        return self._sums[bisect_left(self._times, at)]


def _values(arguments: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: argument(arguments, name) for name in names}


def _key(values: Iterable[Any]) -> Any:
    return frozenset(map(comparable, values))
