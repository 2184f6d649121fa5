"""Adding runs up into metrics, and holding those against gates."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.utils.formats import number_format
from django.utils.translation import gettext as _

from agents import agent_metrics
from agents.agent_metrics import AgentMetricsReport
from agents.evaluation.matching import MODES, ToolCall, match_in_modes
from agents.evaluation.records import RunRecord
from policies.engine.money import format_usd
from policies.engine.patterns import ToolSet

METRICS = (
    "tool_accuracy",
    "goal_accuracy",
    "tool_precision",
    "tool_f1",
    "in_order_rate",
    "recovery_rate",
    "human_handoff_rate",
    "context_retention_rate",
    "hallucination_rate_per_tool",
)
_MOST_MISMATCHES = 5
_HIGHEST_K = 8


@dataclass
class Rewards:
    """Goal accuracy counts only rewards of 1, which says little of a benchmark that gives fractions."""

    runs: int = 0
    full: int = 0
    partial: int = 0
    total: float = 0.0

    def add(self, run: RunRecord) -> None:
        if run.goal_achieved is not None:
            self.runs, self.full = self.runs + 1, self.full + run.goal_achieved
            self.partial += run.partial_reward is not None
            self.total += run.partial_reward or run.goal_achieved

    @property
    def mean(self) -> float | None:
        """None where it would only repeat the goal accuracy."""
        return self.total / self.runs if self.partial else None

    @property
    def note(self) -> str:
        if self.mean is None:
            return ""
        if self.full:
            words = _(
                "Some rewards are fractions, and only a reward of 1 meets the goal. Mean reward: %(mean)s."
            )
        else:
            words = _(
                "The rewards are fractions and none is 1, so goal accuracy is 0. Mean reward: %(mean)s."
            )
        return words % {"mean": number_format(round(self.mean, 4), 4)}


class Tally:
    def __init__(
        self, runs: Iterable[RunRecord] = (), *, handoff_tools: Iterable[str] = (), arguments: str = "exact"
    ) -> None:
        handoff_tools = list(handoff_tools)
        self._handoff_tools, self._arguments = ToolSet(handoff_tools, ignore_case=True), arguments
        self._knows_handoffs = bool(handoff_tools)
        self._sums: dict[str, float] = defaultdict(float)
        self._totals: Counter[str] = Counter()
        self._trials: dict[str, list[bool]] = defaultdict(list)
        self._knows_tools = False
        self.runs = self.calls = self.failed_calls = self.max_iterations = 0
        # The runs that failed or were blocked, and those of which it is known how well they did.
        self.failed = self.judged = 0
        self.max_cost_usd: Decimal | None = None
        self.matches = dict.fromkeys(MODES, 0)
        self.mismatches: list[str] = []
        self.rewards = Rewards()
        for run in runs:
            self.add(run)

    def add(self, run: RunRecord) -> None:
        self.runs, self.calls = self.runs + 1, self.calls + len(run.calls)
        self.max_iterations = max(self.max_iterations, len(run.calls))
        # Visto saw the holds and the costs of its own runs. A file that has none may only omit them.
        was_seen = run.origin != "imported"
        if was_seen or run.cost_usd:
            self.max_cost_usd = max(self.max_cost_usd or run.cost_usd, run.cost_usd)
        self.failed += run.status in ("failed", "blocked")
        if run.goal_achieved is not None or (run.expected is not None and run.status == "completed"):
            self.judged += 1
        self.rewards.add(run)
        if run.goal_achieved is not None:
            self._count("goal_accuracy", run.goal_achieved)
            self._trials[run.task].append(run.goal_achieved)
        if run.expected is not None:
            self._compare(run, run.expected)
        if was_seen or self._knows_handoffs:
            handed = any(call.was_held or call.tool in self._handoff_tools for call in run.calls)
            self._count("human_handoff_rate", handed)
        retained = agent_metrics.compute_context_retention_rate(run.facts, run.final_output)
        self._count("context_retention_rate", retained.count, retained.total)
        self._add_recoveries(run)
        for call in run.calls:
            if call.hallucinated is not None:
                self._count("hallucination_rate_per_tool", call.hallucinated)
                # Malformed arguments show without the tools' definitions, so alone they would give 100%.
                self._knows_tools |= was_seen or not isinstance(call.arguments, str)

    def _add_recoveries(self, run: RunRecord) -> None:
        """A failure is left out if it was tried again, and nobody knows how that ended."""
        later: dict[str, set[str]] = defaultdict(set)
        for call in reversed(run.calls):
            if call.status == "failed":
                self.failed_calls += 1
                has_recovered = "succeeded" in later[call.tool]
                if has_recovered or "unknown" not in later[call.tool]:
                    self._count("recovery_rate", has_recovered)
            later[call.tool].add(call.status)

    def _compare(self, run: RunRecord, expected: list[ToolCall]) -> None:
        found = match_in_modes(run.calls, expected, arguments=self._arguments)
        for mode, match in found.items():
            self.matches[mode] += match.matched
        match = found["in_order"]
        self._count("tool_accuracy", match.recall)
        self._count("tool_f1", match.f1)
        # A run that should have made calls, and made none, was neither precise nor imprecise.
        if run.calls or not expected:
            self._count("tool_precision", match.precision)
        self._count("in_order_rate", match.matched)
        if not match and len(self.mismatches) < _MOST_MISMATCHES:
            # Without the arguments, which may be redacted, and without what a terminal would obey.
            self.mismatches.append(
                f"{run.id}  " + ascii(re.sub(r"(?s)\(.*\)", "(...)", match.problems[0]))[1:-1]
            )

    def _count(self, name: str, amount: float, total: int = 1) -> None:
        self._sums[name] += amount
        self._totals[name] += total

    @property
    def metrics(self) -> dict[str, float | None]:
        # The other metrics are at their best in a run that did nothing, so they cannot stand alone.
        health = self.health.overall_health if self.judged > self.runs / 2 else None
        return {**self._rates, "overall_health": health}

    @property
    def notes(self) -> dict[str, str]:
        """What a reader must know about a metric, by its name: what it rests on, or how to get it."""
        notes = {"goal_accuracy": self.rewards.note}
        for name in ("goal_accuracy", "tool_accuracy", "human_handoff_rate"):
            if 0 < self.counts(name) < self.runs:
                words = _("Known for %(known)d of %(runs)d runs.")
                words %= {"known": self.counts(name), "runs": self.runs}
                notes[name] = f"{words} {notes.get(name, '')}".strip()
        if not self.counts("human_handoff_rate"):
            notes["human_handoff_rate"] = _(
                "Imported runs do not say when a person took over. Set the agent's hand-off tools."
            )
        notes["overall_health"] = self._behind_the_health
        return {name: note for name, note in notes.items() if note}

    @property
    def _behind_the_health(self) -> str:
        if self.metrics["overall_health"] is None:
            basis = _("It needs most runs to say whether they met their goal, or to complete a case.")
        else:
            metrics = len(self.health.metrics)
            basis = _("From %(known)d of %(metrics)d metrics.")
            basis %= {"known": metrics - len(self.health.missing), "metrics": metrics}
        failures = _("Runs failed or blocked: %(failed)d of %(runs)d.") % vars(self)
        return f"{basis} {failures}"

    @property
    def _rates(self) -> dict[str, float | None]:
        found = {
            name: self._sums[name] / self._totals[name] if self._totals[name] else None for name in METRICS
        }
        if not self._knows_tools:
            found["hallucination_rate_per_tool"] = None
        return found

    @property
    def health(self) -> AgentMetricsReport:
        found = self._rates
        return AgentMetricsReport(
            goal_achievement_rate=found["goal_accuracy"],
            **{name: found[name] for name in AgentMetricsReport().metrics if name in found},  # type: ignore[arg-type]
        )

    @property
    def pass_k(self) -> dict[int, float | None]:
        """For each k that every task has trials for."""
        tasks = [trials for task, trials in self._trials.items() if task]
        most = min(_HIGHEST_K, *map(len, tasks)) if tasks else 0
        return {k: agent_metrics.compute_pass_k(tasks, k) for k in range(1, most + 1)}

    def counts(self, name: str) -> int:
        """How many runs, calls or facts stand behind a metric."""
        return self._totals[name]


@dataclass(frozen=True)
class Gate:
    name: str
    value: Any
    threshold: Any
    is_floor: bool
    needs_data: bool = False

    @property
    def passed(self) -> bool | None:
        """None when it is skipped for lack of data."""
        if self.value is None:
            return False if self.needs_data else None
        # Rounded, because a mean of floats can miss its own threshold by the last bit.
        return round(self.value, 12) >= self.threshold if self.is_floor else self.value <= self.threshold

    @property
    def demand(self) -> str:
        return f"{'at least' if self.is_floor else 'at most'} {plain(self.threshold)}"


def plain(figure: Any) -> Any:
    return format_usd(figure) if isinstance(figure, Decimal) else figure


@dataclass(frozen=True)
class Threshold:
    name: str
    # The option of `visto evaluate` that sets it.
    option: str
    # None for a gate that is off until it is asked for.
    default: Any
    is_floor: bool


THRESHOLDS = (
    Threshold("tool_accuracy", "min_tool_accuracy", 0.90, is_floor=True),
    Threshold("goal_accuracy", "min_goal_accuracy", 0.85, is_floor=True),
    Threshold("max_cost_usd", "max_cost_usd", Decimal("1.00"), is_floor=False),
    Threshold("max_iterations", "max_iterations", 12, is_floor=False),
    Threshold("in_order_rate", "min_in_order_rate", None, is_floor=True),
)


def gates(tally: Tally, options: Mapping[str, Any]) -> list[Gate]:
    """A gate that `options` asks for fails when it has no data. A default one is then skipped."""
    values = {**tally.metrics, "max_cost_usd": tally.max_cost_usd, "max_iterations": tally.max_iterations}
    found = []
    for each in THRESHOLDS:
        asked = options.get(each.option)
        if asked is not None:
            # Whatever the score is, it is at least 0.
            needs_data = asked > 0 or not each.is_floor
            found.append(Gate(each.name, values[each.name], asked, each.is_floor, needs_data))
        elif each.default is not None:
            found.append(Gate(each.name, values[each.name], each.default, each.is_floor))
    return found
