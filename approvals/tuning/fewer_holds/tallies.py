"""For each rule and tool: how often people were asked, what they said, and how long they took."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from approvals.tuning.fewer_holds.holds import Hold, Outcome


@dataclass(frozen=True)
class Tally:
    holds: list[Hold]
    # The empty name is for a tool that is always held. None is for an erased edit, whose rule is not known.
    rule: str | None = None
    tool: str = ""

    @cached_property
    def counts(self) -> Counter[Outcome]:
        return Counter(hold.outcome for hold in self.holds)

    @property
    def answered(self) -> int:
        """Count the requests that have an outcome. One that waits, or was withdrawn, has none."""
        return len(self.holds) - self.counts[Outcome.UNDECIDED]

    @property
    def median_wait(self) -> timedelta | None:
        waits = sorted(hold.wait for hold in self.holds if hold.wait is not None)
        return (waits[(len(waits) - 1) // 2] + waits[len(waits) // 2]) / 2 if waits else None


def by_rule_and_tool(holds: Iterable[Hold]) -> list[Tally]:
    """Tally the holds, the most asked first. A call that two rules held is in both."""
    groups: dict[tuple[str | None, str], list[Hold]] = defaultdict(list)
    for hold in holds:
        for rule in hold.rules or [None]:
            groups[rule, hold.tool].append(hold)
    found = [Tally(its_holds, *key) for key, its_holds in groups.items()]
    return sorted(found, key=lambda tally: (-len(tally.holds), tally.tool, tally.rule or ""))
