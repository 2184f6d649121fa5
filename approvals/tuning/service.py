"""Backtests of stored runs: what commands and pages call."""

from collections.abc import Iterator, Sequence

from django.db.models import QuerySet
from django.utils import timezone

from agents.evaluation.service import RECENT_RUNS
from agents.models import Agent, Run
from approvals.tuning import backtest, comparison, live_events
from approvals.tuning.replay import Replayed, replay
from policies.format.definition import AgentPolicy
from visto_core.actors import Actor, Permission, requires


def replay_runs(policies: Sequence[AgentPolicy], runs: QuerySet[Run]) -> Iterator[Replayed]:
    """Judge each call of these runs against what they had all done by then."""
    records = live_events.read(runs, policies)
    return replay(policies, records, timezone.get_default_timezone(), live_events.was_sealed)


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
    report = comparison.compare(*policies, replay_runs(enforcing, Run.objects.filter(pk__in=chosen)))
    report.runs_left_out = max(runs.count() - report.runs - report.runs_not_judged, 0)
    return report
