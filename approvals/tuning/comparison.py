"""Two policies on the same recorded calls: what the second would let through that the first stops."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from approvals.tuning.replay import Replayed
from policies.agent_policy import AgentPolicy, PolicyViolationError

_MOST_EXAMPLES = 10


class Shift(StrEnum):
    # What lets more through comes first.
    REFUSED_TO_ALLOWED = "refused_to_allowed"
    HELD_TO_ALLOWED = "held_to_allowed"
    REFUSED_TO_HELD = "refused_to_held"
    HELD_ON_OTHER_TERMS = "held_on_other_terms"
    ALLOWED_TO_HELD = "allowed_to_held"
    HELD_TO_REFUSED = "held_to_refused"
    ALLOWED_TO_REFUSED = "allowed_to_refused"

    @property
    def allows(self) -> bool:
        return self.endswith("_to_allowed")


@dataclass
class Comparison:
    runs: int = 0
    calls: int = 0
    # Older runs, which were not replayed.
    runs_left_out: int = 0
    # As in a backtest.
    runs_not_judged: int = 0
    # By shift and tool.
    counts: Counter[tuple[Shift, str]] = field(default_factory=Counter)
    # The first runs with a call that is newly allowed: (run, tool).
    examples: list[tuple[str, str]] = field(default_factory=list)

    @property
    def newly_allowed(self) -> int:
        return sum(count for (shift, _tool), count in self.counts.items() if shift.allows)

    @property
    def shifts(self) -> list[tuple[Shift, str, int]]:
        found = [(shift, tool, count) for (shift, tool), count in self.counts.most_common()]
        return sorted(found, key=lambda each: list(Shift).index(each[0]))


def compare(old: AgentPolicy, new: AgentPolicy, replayed: Iterable[Replayed]) -> Comparison:
    """Sum up a replay of those of the two that enforce. A policy that only observes allows everything."""
    report = Comparison()
    for each in replayed:
        run = each.run
        nothing: list[PolicyViolationError | None] = [None] * len(run.calls)
        before = nothing if old.observes else each.answers[0]
        after = nothing if new.observes else each.answers[-1]
        if not each.is_judged:
            report.runs_not_judged += 1
            continue
        report.runs += 1
        report.calls += len(run.calls)
        pairs = zip(run.calls, before, after, strict=True)
        shifts = [(shift, call.tool) for call, *pair in pairs if (shift := _shift(*pair))]
        report.counts.update(shifts)
        allowed = [(run.id, tool) for shift, tool in shifts if shift.allows]
        report.examples += allowed[: len(report.examples) < _MOST_EXAMPLES]
    return report


def _shift(old: PolicyViolationError | None, new: PolicyViolationError | None) -> Shift | None:
    before, after = ("allowed" if not each else "held" if each.is_hold else "refused" for each in (old, new))
    if before != after:
        return Shift(f"{before}_to_{after}")
    if old and new and {*old.demands.values()} != {*new.demands.values()}:
        return Shift.HELD_ON_OTHER_TERMS
    return None
