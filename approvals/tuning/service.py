"""Backtests of stored runs: what commands and pages call."""

from collections.abc import Iterator, Sequence

from django.db.models import QuerySet, Sum
from django.utils import timezone

from agents.evaluation.service import RECENT_RUNS
from agents.models import Agent, Run
from approvals.tuning import backtest, comparison, live_events, neighbours
from approvals.tuning.replay import Replayed, replay
from policies.format.definition import AgentPolicy
from visto_core.actors import Actor, Permission, requires

# Somebody waits for a comparison. For each call that it may judge, it reads at most this many others.
_OTHERS_FOR_EACH = 10


def replay_runs(
    policies: Sequence[AgentPolicy], runs: QuerySet[Run], *, most_other_calls: int | None = None
) -> Iterator[Replayed]:
    """Judge each call of these runs against what its agent had done by then, in any run.

    If the other runs that count have more than `most_other_calls`, what depends on them is not judged.
    """
    others, is_whole = neighbours.of(runs, policies), True
    if most_other_calls is not None:
        is_whole = others.aggregate(calls=Sum("iterations", default=0))["calls"] <= most_other_calls
    records = live_events.read(runs, others if is_whole else others.none(), policies)
    zone = timezone.get_default_timezone()
    return replay(policies, records, zone, live_events.was_sealed, is_whole=is_whole)


@requires(Permission.MANAGE, alone=True)
def backtest_runs(policy: AgentPolicy, runs: QuerySet[Run], *, by: Actor) -> backtest.Backtest:
    """It is for those who write policies: a draft's conditions read the real values."""
    replayed = replay_runs([policy], runs if by.all_teams else runs & Run.objects.managed_by(by))
    return backtest.backtest(policy, replayed, timezone.get_default_timezone())


@requires(Permission.MANAGE, alone=True)
def compare(agent: Agent, draft: AgentPolicy, *, most_calls: int, by: Actor) -> comparison.Comparison:
    """Its policy against a draft, on its newest runs, until they have about `most_calls`."""
    agent.require_managed_by(by)
    runs, chosen, calls = agent.runs.filter(erased_at=None), [], 0
    for id, iterations in runs.order_by("-created_at").values_list("pk", "iterations")[:RECENT_RUNS]:
        chosen.append(id)
        if (calls := calls + iterations) >= most_calls:
            break
    policies = (agent.current_policy, draft)
    enforcing = [policy for policy in policies if not policy.observes]
    newest = Run.objects.filter(pk__in=chosen)
    replayed = replay_runs(enforcing, newest, most_other_calls=most_calls * _OTHERS_FOR_EACH)
    report = comparison.compare(*policies, replayed)
    report.runs_left_out = max(runs.count() - report.runs - report.runs_not_judged, 0)
    return report
