"""Measures of an agent. A measure with no data is None, never 0 or 1."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from math import comb
from typing import Any

from agents.evaluation.goals import AgentGoalAccuracy, mentions
from agents.evaluation.matching import Match, ToolCall, assert_trajectory, match_trajectory
from policies.engine.schemas import Schema

__all__ = [
    "AgentGoalAccuracy",
    "AgentMetricsReport",
    "Match",
    "Rate",
    "ToolCall",
    "assert_trajectory",
    "compute_context_retention_rate",
    "compute_hallucination_rate_per_tool",
    "compute_human_handoff_rate",
    "compute_pass_k",
    "compute_recovery_rate",
    "match_trajectory",
]


@dataclass(frozen=True)
class Rate:
    count: int = 0
    total: int = 0
    per_tool: Mapping[str, "Rate"] = field(default_factory=dict)

    @property
    def rate(self) -> float | None:
        return self.count / self.total if self.total else None


def _share(flags: Iterable[object]) -> Rate:
    counted = Counter(map(bool, flags))
    return Rate(counted[True], counted.total())


def compute_recovery_rate(attempts: Iterable[tuple[bool, bool]]) -> Rate:
    """Of the pairs (failed, recovered) that failed, the share that recovered."""
    return _share(recovered for failed, recovered in attempts if failed)


def compute_human_handoff_rate(handoffs: Iterable[bool]) -> Rate:
    return _share(handoffs)


def compute_context_retention_rate(
    facts: Iterable[Any] | Mapping[str, Any], responses: Iterable[str] | str
) -> Rate:
    """The share of the facts that some response mentions."""
    text = responses if isinstance(responses, str) else " | ".join(responses)
    wanted = [facts] if isinstance(facts, str) else facts.values() if isinstance(facts, Mapping) else facts
    return _share(mentions(text, fact) for fact in wanted)


def compute_hallucination_rate_per_tool(
    calls: Iterable[Any], tools: Mapping[str, Any] | Iterable[str]
) -> Rate:
    """The share of calls to an unknown tool, or with arguments that are not JSON or break its schema.

    `tools` are names, or a mapping from each name to its JSON Schema.
    """
    schemas = tools if isinstance(tools, Mapping) else dict.fromkeys(tools)
    flags: dict[str, list[bool]] = {}
    for call in map(ToolCall.of, calls):
        flags.setdefault(call.tool, []).append(is_hallucinated(call, schemas))
    overall = _share(flag for each in flags.values() for flag in each)
    return Rate(overall.count, overall.total, {tool: _share(each) for tool, each in flags.items()})


def is_hallucinated(call: ToolCall, schemas: Mapping[str, Any]) -> bool:
    if call.tool not in schemas or isinstance(call.arguments, str):
        return True
    return bool(schemas[call.tool] and Schema(schemas[call.tool]).problem(call.arguments or {}))


def compute_pass_k(trials: Iterable[Sequence[bool]], k: int) -> float | None:
    """The chance that k trials of a task all succeed, averaged over the tasks that have that many."""
    if k < 1:
        raise ValueError("k is 1 or more.")
    chances = [comb(sum(map(bool, task)), k) / comb(len(task), k) for task in trials if len(task) >= k]
    return sum(chances) / len(chances) if chances else None


_LOWER_IS_BETTER = ("human_handoff_rate", "hallucination_rate_per_tool")


@dataclass(frozen=True)
class AgentMetricsReport:
    tool_accuracy: float | None = None
    goal_achievement_rate: float | None = None
    recovery_rate: float | None = None
    human_handoff_rate: float | None = None
    context_retention_rate: float | None = None
    hallucination_rate_per_tool: float | None = None
    # By metric. One that is left out weighs 1.
    weights: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, value in self.metrics.items():
            if value is not None and not 0 <= value <= 1:
                raise ValueError(f"{name} is {value}, which is not between 0 and 1.")
        for name, weight in self.weights.items():
            if name not in self.metrics or not 0 <= weight < float("inf"):
                raise ValueError(f"{name}: weights are 0 or more, and are for {', '.join(self.metrics)}.")

    @property
    def metrics(self) -> dict[str, float | None]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "weights"}

    @property
    def missing(self) -> list[str]:
        return [name for name, value in self.metrics.items() if value is None]

    @property
    def overall_health(self) -> float | None:
        """A weighted mean of the metrics that have data, in which the two bad rates count inverted."""
        scores = [
            (1 - value if name in _LOWER_IS_BETTER else value, self.weights.get(name, 1))
            for name, value in self.metrics.items()
            if value is not None
        ]
        total = sum(weight for _, weight in scores)
        return sum(score * weight for score, weight in scores) / total if total else None

    def __str__(self) -> str:
        shown = {**self.metrics, "overall_health": self.overall_health}
        return "\n".join(
            f"{name}: {'no data' if value is None else f'{value:.4f}'}" for name, value in shown.items()
        )
