"""What a policy would have done to stored runs. Each call is judged against its recorded history."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, tzinfo
from typing import Any

from approvals.tuning.replay import Replayed
from policies.agent_policy import AgentPolicy
from policies.engine import layers
from policies.engine.violations import BASELINE, Source

_MOST_EXAMPLES = 20


@dataclass
class Backtest:
    runs: int = 0
    calls: int = 0
    allow: int = 0
    ask: int = 0
    # Held for the requester alone. These are in no figure about holds, which are the operators'.
    confirm: int = 0
    deny: int = 0
    runs_denied: int = 0
    runs_held: int = 0
    # Of the runs with a denial, those that had met their goal: the price of the policy.
    runs_denied_goal_met: int = 0
    # By (rule or code, "ask", "confirm" or "deny").
    by_rule: Counter[tuple[str, str]] = field(default_factory=Counter)
    # The first runs with a denial: (run, tool, rule or code).
    examples: list[tuple[str, str, str]] = field(default_factory=list)
    held_before: int = 0
    days: int = 1
    # Runs with a hold whose files have no times, so that nobody knows on which days they were.
    runs_held_undated: int = 0
    # Stored without the messages, arguments, costs or times that it needs. They are in no other figure.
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


def backtest(policy: AgentPolicy, replayed: Iterable[Replayed], zone: tzinfo = UTC) -> Backtest:
    """Sum up a replay of this one policy."""
    report = Backtest()
    dates: set[date] = set()
    for each in replayed:
        run, found = each.run, [violation for violation in each.answers[0] if violation]
        if not each.is_judged:
            report.runs_not_judged += 1
            continue
        if run.started_at and run.has_times:
            dates.add(run.started_at.astimezone(zone).date())
        denials = [violation for violation in found if not violation.is_hold]
        confirmations = sum(violation.asks_only_the_requester for violation in found)
        holds = len(found) - len(denials) - confirmations
        for violation in found:
            always = "human_approval_required" if violation.tool in policy.held else "unlisted_tools"
            code = (BASELINE if violation.source == Source.BASELINE else "") + violation.code
            for name in layers.rules_behind(violation) or [code]:
                effect = "ask" if violation.is_hold else "deny"
                if name in violation.requester_rules:
                    effect = "confirm"
                report.by_rule[{"": always, BASELINE: "baseline"}.get(name, name), effect] += 1
        report.runs += 1
        report.calls += len(run.calls)
        report.allow += len(run.calls) - len(found)
        report.ask += holds
        report.confirm += confirmations
        report.deny += len(denials)
        report.held_before += sum(call.was_held and "by" not in (call.violation or {}) for call in run.calls)
        report.runs_held += holds > 0
        report.runs_held_undated += holds > 0 and not run.has_times
        report.runs_denied += bool(denials)
        report.runs_denied_goal_met += bool(denials and run.goal_achieved)
        if denials and len(report.examples) < _MOST_EXAMPLES:
            report.examples.append((run.id, denials[0].tool, denials[0].rule or denials[0].code))
    if dates:
        report.days = (max(dates) - min(dates)).days + 1
    return report
