"""Facts for whatever judges a call without the database: given, stored, fetched, or the run's own."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count
from typing import TYPE_CHECKING, Any

from policies.engine import facts
from policies.engine.budgets import OverBudget
from policies.engine.conditions import ConditionError
from policies.engine.counting import folded
from policies.engine.facts import FactMissing, FactSource, LookUp, Reading
from policies.engine.history import PastCall, comparable

if TYPE_CHECKING:
    from policies.format.definition import AgentPolicy

_LET_GO = ("running", "unknown", "succeeded", "failed")


@dataclass(slots=True)
class _Turns:
    """The calls that have used one fact up."""

    # The last moment at which one began or ended.
    moved_at: int = 0
    # The status of each that is running or unknown.
    unfinished: dict[Hashable, str] = field(default_factory=dict)


class Ledger:
    """Which facts an agent's calls have used up. Its moments only count events, since times can be equal."""

    def __init__(self) -> None:
        self.moments = count(1)
        self.turns: dict[Hashable, _Turns] = defaultdict(_Turns)


class RunFacts:
    """One run's own look-ups, and what its calls use up. Give it each state of each call, in time order."""

    def __init__(self, policy: "AgentPolicy", ledger: Ledger) -> None:
        self.ledger = ledger
        # What a condition sees of the run.
        self.variables: Mapping[str, Any] = {}
        # Where this process runs the tools. It raises FactMissing.
        self.fetch: Callable[[LookUp], Any] | None = None
        self.own: dict[tuple[str, str], tuple[int, PastCall]] = {}
        self._policy = policy
        self._tools = {fact.tool for fact in policy.facts.values()}
        self._began: dict[int, int] = {}
        self._used: dict[int, list[_Turns]] = {}

    def note(self, number: int, call: PastCall, source: "RememberedFacts", *, is_read_only: bool) -> None:
        if not self._tools or (call.status not in _LET_GO and number not in self._began):
            return
        moment = next(self.ledger.moments)
        if number not in self._began:
            self._began[number] = moment
            self._used[number] = [] if is_read_only else self._used_by(call, source)
        for turns in self._used[number]:
            if call.status in ("running", "unknown"):
                turns.unfinished[self, number] = call.status
            else:
                turns.unfinished.pop((self, number), None)
            if call.status != "unknown" or moment == self._began[number]:
                turns.moved_at = moment
        if call.status == "succeeded" and call.tool in self._tools:
            identity = facts.identity_of(call.tool, call.arguments)
            if self._began[number] >= self.own.get(identity, (0, None))[0]:
                self.own[identity] = (self._began[number], call)

    def turns_of(self, look_up: LookUp) -> _Turns:
        return self.ledger.turns[look_up.fact.tool, comparable(folded(look_up.arguments))]

    def _used_by(self, call: PastCall, source: "RememberedFacts") -> list[_Turns]:
        used = []
        values: dict[str, Any] = {}
        variables = {**self.variables, "args": call.arguments, "facts": values}
        for stage in self._policy.facts_for(call.tool):
            for name, fact in stage.items():
                # A call that was not judged may have gone with some of its facts unknown.
                with suppress(ConditionError, OverBudget, FactMissing):
                    look_up = facts.look_up(name, fact, variables)
                    if not fact.stable:
                        used.append(self.turns_of(look_up))
                    values[name] = source.known(look_up).result
        return used


class RememberedFacts(FactSource):
    """`given` has results by the fact's name, which are taken to be fresh. `stored` are the gate's own."""

    def __init__(
        self, run: RunFacts, now: datetime, given: Mapping[str, Any], stored: Sequence[Reading] = ()
    ) -> None:
        self._run = run
        self._now = now
        self._given = given
        self._stored = {facts.identity_of(each.tool, each.arguments): each for each in stored}

    def read(self, look_ups: Sequence[LookUp]) -> list[Reading]:
        readings = []
        for each in look_ups:
            if self._run.fetch and each.name not in self._given:
                self.require_permitted(each)
                readings.append(each.reading(self._run.fetch(each), self._now, is_fetched=True))
            else:
                readings.append(self.known(each))
                if readings[-1].is_fetched:
                    self.require_permitted(each)
        return readings

    def known(self, look_up: LookUp) -> Reading:
        if look_up.name in self._given:
            return look_up.reading(self._given[look_up.name], self._now, is_fetched=True)
        if look_up.identity in self._stored:
            return replace(self._stored[look_up.identity], name=look_up.name)
        if look_up.identity not in self._run.own:
            raise look_up.not_made(again=False)
        _began, call = self._run.own[look_up.identity]
        return look_up.reading(call.result, call.at, is_fetched=False)

    def vouch(self, found: Sequence[tuple[LookUp, Reading]]) -> list[Reading]:
        return [self._vouched(look_up, reading) for look_up, reading in found]

    def _vouched(self, look_up: LookUp, reading: Reading) -> Reading:
        if look_up.fact.stable:
            return replace(reading, behind=())
        if look_up.identity in self._stored:
            return reading
        turns = self._run.turns_of(look_up)
        statuses = set(turns.unfinished.values())
        if not reading.is_fetched:
            began, _call = self._run.own[look_up.identity]
            if "running" in statuses or turns.moved_at > began:
                raise look_up.not_made(again=True)
        # A remembered call has no id.
        return replace(reading, behind=("",) if "unknown" in statuses else ())


def of_one_run(
    policy: "AgentPolicy",
    calls: Sequence[PastCall],
    variables: Mapping[str, Any],
    now: datetime,
    given: Mapping[str, Any],
) -> RememberedFacts:
    """Answer from a list of a run's earlier calls, each of which ended before the next began."""
    run = RunFacts(policy, Ledger())
    run.variables = variables
    source = RememberedFacts(run, now, given)
    for number, call in enumerate(calls):
        run.note(number, call, source, is_read_only=False)
    return source
