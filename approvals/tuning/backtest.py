"""What a policy would have done to stored runs. Each call is judged against its recorded history."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from typing import Any

from agents.evaluation.records import RunRecord
from agents.history.across_runs import AcrossRuns
from policies.agent_policy import AgentPolicy, History, PastCall, PolicyViolationError, enforce_policy
from policies.clauses.base import Needs
from policies.engine.money import MAX_USD, ZERO
from policies.engine.patterns import ToolSet
from policies.format.definition import Rule

_MOST_EXAMPLES = 20
_WORDS = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(\w+)""")
# Runs and their calls, held in memory while an older run is still making calls.
_MOST_AHEAD = 10_000


@dataclass
class Backtest:
    runs: int = 0
    calls: int = 0
    allow: int = 0
    ask: int = 0
    deny: int = 0
    runs_denied: int = 0
    runs_held: int = 0
    # Of the runs with a denial, those that had met their goal: the price of the policy.
    runs_denied_goal_met: int = 0
    # By (rule or code, "ask" or "deny").
    by_rule: Counter[tuple[str, str]] = field(default_factory=Counter)
    # The first runs with a denial: (run, tool, rule or code).
    examples: list[tuple[str, str, str]] = field(default_factory=list)
    held_before: int = 0
    days: int = 1
    # Runs with a hold whose files have no times, so that nobody knows on which days they were.
    runs_held_undated: int = 0
    # Stored without the messages, arguments or times that a rule needs. They are in no other figure.
    runs_not_judged: int = 0

    @property
    def approvals_per_day(self) -> dict[str, float | None]:
        if self.runs_held_undated:
            return dict.fromkeys(["before", "after", "change"])
        before, after = self.held_before / self.days, self.ask / self.days
        return {"before": before, "after": after, "change": after - before}

    def to_dict(self) -> dict[str, Any]:
        return {
            **vars(self),
            "by_rule": [
                {"rule": rule, "effect": effect, "calls": count}
                for (rule, effect), count in self.by_rule.most_common()
            ],
            "examples": [
                dict(zip(("run", "tool", "rule"), example, strict=True)) for example in self.examples
            ],
            "approvals_per_day": self.approvals_per_day,
        }


def needs_results(policy: AgentPolicy) -> bool:
    return any(Needs.RESULTS in rule.needs for rule in policy.rules)


def backtest(policy: AgentPolicy, runs: Iterable[RunRecord], zone: tzinfo = UTC) -> Backtest:
    """Give it one agent's runs, oldest first. A policy that only observes is replayed as if it enforced."""
    report, replay, first = Backtest(), Replay(policy, zone), None
    for run in looking_ahead(runs, [replay]):
        found = [violation for violation in replay.of(run) if violation]
        if not replay.can_judge(run):
            report.runs_not_judged += 1
            continue
        if run.started_at and run.has_times:
            first = first or run.started_at
            report.days = (run.started_at.astimezone(zone).date() - first.astimezone(zone).date()).days + 1
        denials = [violation for violation in found if not violation.is_hold]
        for violation in found:
            always = "human_approval_required" if violation.tool in policy.held else "unlisted_tools"
            for name in violation.demands or [violation.rule or violation.code]:
                report.by_rule[name or always, "ask" if violation.is_hold else "deny"] += 1
        report.runs += 1
        report.calls += len(run.calls)
        report.allow += len(run.calls) - len(found)
        report.ask += len(found) - len(denials)
        report.deny += len(denials)
        report.held_before += sum(call.was_held for call in run.calls)
        report.runs_held += len(found) > len(denials)
        report.runs_held_undated += len(found) > len(denials) and not run.has_times
        report.runs_denied += bool(denials)
        report.runs_denied_goal_met += bool(denials and run.goal_achieved)
        if denials and len(report.examples) < _MOST_EXAMPLES:
            report.examples.append((run.id, denials[0].tool, denials[0].rule or denials[0].code))
    return report


class Replay:
    """One policy on one agent's runs, oldest first, as if it enforced."""

    def __init__(self, policy: AgentPolicy, zone: tzinfo) -> None:
        self.observes, self._policy = policy.observes, replace(policy, mode="enforce")
        # Apart, because an imported run counts toward no limit of a live one.
        self._across = {origin: AcrossRuns(policy, zone) for origin in ("live", "imported")}
        self.has_totals = any(rule.total for rule in policy.rules)
        self._by_the_clock = [rule for rule in policy.rules if _reads(rule, "now")]
        self._foreseen = 0

    def foresee(self, run: RunRecord) -> None:
        """For `looking_ahead`."""
        self._foreseen += 1
        if across := self._across_for(run):
            across.foresee(run)

    def can_judge(self, run: RunRecord) -> bool:
        """Give `of` the other runs too, which still count against limits, but do not go by its answer."""
        if run.lacks_arguments:
            for call in run.calls:
                schemas, rules = self._policy.checks_for(call.tool)
                if not call.arguments and (schemas or any(map(_reads_arguments, rules))):
                    return False
        if self._by_the_clock and not run.has_times:
            for call in run.calls:
                if any(call.tool in rule.tools for rule in self._by_the_clock):
                    return False
        return run.messages is not None or not any(rule.unsourced for rule in self._policy.rules)

    def of(self, run: RunRecord) -> list[PolicyViolationError | None]:
        """For each call, what would have stopped it."""
        if not self._foreseen:
            self.foresee(run)
        self._foreseen -= 1
        return list(_replay(self._policy, run, self._across_for(run)))

    def _across_for(self, run: RunRecord) -> AcrossRuns | None:
        return self._across[run.origin] if self._policy.spans_runs and _really_happened(run) else None


def _really_happened(run: RunRecord) -> bool:
    """Whether it has a place in time among the agent's other runs. Cases and trials each start afresh."""
    return run.origin == "live" or (run.origin == "imported" and not run.task and run.has_times)


def _reads(rule: Rule, variable: str) -> bool:
    """Whether its condition has the variable's name, outside quotes."""
    return variable in _WORDS.findall(rule.when or "")


def _reads_arguments(rule: Rule) -> bool:
    compares = (rule.after and rule.after.same) or (rule.total and (rule.total.of or rule.total.same))
    asks = _reads(rule, "args")
    return bool(compares or asks or rule.once or rule.unsourced or rule.command or rule.outside)


def looking_ahead(runs: Iterable[RunRecord], replays: Sequence[Replay]) -> Iterator[RunRecord]:
    """The same runs, each once the replays know of those that began before its last call.

    Runs overlap, so what a call adds to may have been spent by a run that comes after its own.
    """
    if not (replays := [each for each in replays if each.has_totals]):
        yield from runs
        return
    waiting: deque[tuple[RunRecord, datetime | None]] = deque()
    size = 0
    for run in runs:
        while waiting and (size > _MOST_AHEAD or _is_before(waiting[0][1], run.started_at)):
            size -= 1 + len(waiting[0][0].calls)
            yield waiting.popleft()[0]
        for replay in replays:
            replay.foresee(run)
        times = [call.asked_at for call in run.calls if call.asked_at] if _really_happened(run) else []
        waiting.append((run, max(times, default=None)))
        size += 1 + len(run.calls)
    yield from (run for run, _last in waiting)


def _is_before(last_call: datetime | None, start: datetime | None) -> bool:
    return last_call is None or start is None or last_call < start


def _replay(
    policy: AgentPolicy, run: RunRecord, across: AcrossRuns | None
) -> Iterator[PolicyViolationError | None]:
    history, spent, tokens = _Recorded(across), ZERO, 0
    unheard = deque(run.messages or ())
    for position, call in enumerate(run.calls):
        while unheard and unheard[0].calls_before <= position:
            history.add_message(unheard.popleft().text)
        arguments: Any = call.arguments
        now = history.now = call.asked_at or datetime.now(UTC)
        try:
            enforce_policy(
                call.tool,
                arguments,
                policy,
                position,
                min(spent, MAX_USD),
                call_cost=call.cost_usd,
                tokens_so_far=tokens,
                call_tokens=call.tokens,
                history=history,
                run_input=run.input,
                labels=run.labels,
                requester_known=True,
                now=now,
                agent=run.agent,
                **(across.limits(now) if across else {}),
            )
        except PolicyViolationError as violation:
            yield violation.with_traceback(None)
        else:
            yield None
        if call.cost_usd or call.tokens:
            spent, tokens = spent + call.cost_usd, tokens + call.tokens
        past = PastCall(
            call.tool,
            {} if isinstance(arguments, str) else arguments,
            call.result,
            call.status,
            call.finished_at or now,
        )
        history.add(past)
        if across:
            across.add(call, past, now, run.started_at or now)


class _Recorded(History):
    now: datetime

    def __init__(self, across: AcrossRuns | None) -> None:
        super().__init__()
        self._across = across

    def succeeded(
        self, tools: ToolSet, values: Mapping[str, Any], since: datetime | None
    ) -> Iterable[PastCall]:
        # A parallel call that had not yet finished was no precedent.
        return (call for call in super().succeeded(tools, values, since) if call.at <= self.now)

    def made(self, tools: ToolSet, values: Mapping[str, Any], since: datetime | None) -> Iterable[PastCall]:
        if self._across is None:
            return super().made(tools, values, since)
        return self._across.made(values)

    def results(self, tools: ToolSet) -> Iterable[PastCall]:
        return (call for call in super().results(tools) if call.at <= self.now)

    def total(
        self, tools: ToolSet, values: Mapping[str, Any], since: datetime | None, of: str | None
    ) -> Decimal:
        if self._across is None:
            return super().total(tools, values, since, of)
        return self._across.total(tools, values, since)
