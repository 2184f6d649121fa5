"""What an import found, in the same words on the page and from the command."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from django.utils.translation import gettext as _

from agents.evaluation.records import RunRecord
from agents.evaluation.scores import Rewards
from agents.recorded.source import Source


@dataclass
class Summary:
    runs: int = 0
    calls: int = 0
    failed: int = 0
    unanswered: int = 0
    rewards: Rewards = field(default_factory=Rewards)
    formats: set[str] = field(default_factory=set)
    passed_over: Counter[str] = field(default_factory=Counter)

    def add(self, run: RunRecord) -> None:
        self.runs += 1
        self.calls += len(run.calls)
        self.failed += sum(call.status == "failed" for call in run.calls)
        self.unanswered += sum(call.status == "unknown" for call in run.calls)
        self.rewards.add(run)

    def close(self, sources: Iterable[Source]) -> None:
        for source in sources:
            self.formats |= source.formats
            self.passed_over += source.passed_over

    @property
    def lines(self) -> list[str]:
        # Words alone are the same in every API.
        names = ", ".join(_(name) for name in sorted(filter(None, self.formats))) or _("Chat messages")
        lines = [
            _("Format: %(names)s.") % {"names": names},
            _("Runs found: %(runs)d. Calls: %(calls)d. Failed: %(failed)d. With no result: %(unanswered)d.")
            % vars(self),
        ]
        if self.passed_over:
            things = "; ".join(f"{_(what)} ({count})" for what, count in self.passed_over.most_common())
            lines.append(_("Passed over: %(things)s.") % {"things": things})
        return lines

    @property
    def warnings(self) -> list[str]:
        no_calls = _("No tool calls were found. If the agent made some, these files do not record them.")
        return list(filter(None, ["" if self.calls else no_calls, self.rewards.note]))
