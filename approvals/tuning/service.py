"""Backtests of stored runs: what commands and pages call."""

from django.db.models import QuerySet
from django.utils import timezone

from agents.evaluation import store
from agents.evaluation.service import RECENT_RUNS
from agents.models import Agent, Run
from approvals.tuning import backtest, comparison
from policies.format.definition import AgentPolicy
from visto_core.actors import Actor, Permission, requires


@requires(Permission.MANAGE, alone=True)
def backtest_runs(policy: AgentPolicy, runs: QuerySet[Run], *, by: Actor) -> backtest.Backtest:
    """It is for those who write policies: a draft's conditions read the real values."""
    records = store.read(
        runs if by.all_teams else runs & Run.objects.managed_by(by),
        with_results=backtest.needs_results(policy),
    )
    return backtest.backtest(policy, records, timezone.get_default_timezone())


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
    records = store.read(
        Run.objects.filter(pk__in=chosen), with_results=any(map(backtest.needs_results, policies))
    )
    report = comparison.compare(*policies, records, timezone.get_default_timezone())
    report.runs_left_out = max(runs.count() - report.runs - report.runs_not_judged, 0)
    return report
