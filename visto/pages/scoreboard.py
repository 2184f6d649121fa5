"""What an agent's page shows of its recent runs."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from agents.evaluation import service
from agents.evaluation.records import RunRecord
from agents.evaluation.scores import Tally
from agents.models import OPEN, Agent, Run
from approvals.tuning import findings
from visto.templatetags.visto import plain
from visto_core.actors import Actor

NAMES = {
    "goal_accuracy": _("Goal accuracy"),
    "tool_accuracy": _("Tool accuracy"),
    "in_order_rate": _("Calls in the expected order"),
    "recovery_rate": _("Recovery from failures"),
    "human_handoff_rate": _("Handed to a person"),
    "context_retention_rate": _("Context retention"),
    "hallucination_rate_per_tool": _("Hallucinated calls"),
    "overall_health": _("Overall health"),
}
DAYS = 30


@dataclass(frozen=True)
class Chart:
    name: object
    value: float | None
    days: list[tuple[date, float | None]]
    note: str = ""


def of(reader: Actor, agent: Agent, query: Mapping[str, Any]) -> dict[str, Any]:
    runs = service.recent(Run.objects.visible_to(reader).filter(agent=agent))
    closed = [run for run in runs if run.status not in OPEN]
    found, tally = findings.find(runs), partial(Tally, handoff_tools=agent.handoff_tools)
    policy = agent.current_policy
    asking = [rule.tools for rule in policy.rules if rule.effect == "ask"]
    tools = sorted({call.tool for run in runs for call in run.calls})
    held = [tool for tool in tools if any(tool in each for each in [policy.held, *asking])][:30]
    return {
        "run_count": len(runs),
        "charts": _charts(closed, tally) if closed else [],
        "broken": [each for each in found if each.exceptions][:12],
        "kept": [each for each in found if not each.exceptions][:12],
        "streaks": [(tool, findings.clean_streak(runs, tool, found)) for tool in held],
        **_comparison(closed, query, tally),
    }


def _charts(runs: list[RunRecord], tally: Callable[..., Tally]) -> list[Chart]:
    by_day: dict[date, Tally] = defaultdict(tally)
    for run in runs:
        by_day[timezone.localdate(run.started_at)].add(run)
    days = [(day, by_day[day].metrics) for day in sorted(by_day)[-DAYS:]]
    overall = tally(runs)
    notes = overall.notes
    return [
        Chart(name, overall.metrics[key], [(day, metrics[key]) for day, metrics in days], notes.get(key, ""))
        for key, name in NAMES.items()
    ]


def _comparison(
    runs: list[RunRecord], query: Mapping[str, Any], tally: Callable[..., Tally]
) -> dict[str, Any]:
    groups: dict[str, dict[str, list[RunRecord]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for key, value in run.labels.items():
            groups[key][plain(value)].append(run)
    labels = sorted(key for key, values in groups.items() if len(values) > 1)
    if not labels:
        return {}
    label = query.get("label") if query.get("label") in labels else labels[0]
    values = list(groups[str(label)])
    chosen = [query[side] if query.get(side) in values else values[at] for side, at in (("a", -2), ("b", -1))]
    tallies = [tally(groups[str(label)][value]) for value in chosen]
    rows = []
    for key, name in NAMES.items():
        a, b = (each.metrics[key] for each in tallies)
        rows.append((name, a, b, None if a is None or b is None else 100 * (b - a)))
    sides = list(zip("ab", chosen, [each.runs for each in tallies], strict=True))
    return {
        "labels": labels,
        "label": label,
        "label_values": values[-50:],
        "sides": sides,
        "comparison": rows,
    }
