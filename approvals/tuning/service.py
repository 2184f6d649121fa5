"""Backtests of stored runs: what commands and pages call."""

from collections.abc import Iterator, Sequence

from django.db.models import QuerySet, Sum
from django.utils import timezone

from agents.evaluation.service import RECENT_RUNS
from agents.models import Agent, Run
from approvals.tuning import backtest, comparison, live_events, neighbours
from approvals.tuning.replay import Replayed, replay
from policies import files, versions
from policies.engine.money import MAX_USD
from policies.format.definition import AgentPolicy
from visto_core.actors import Actor, Permission, requires

# Somebody waits for a comparison. For each call that it may judge, it reads at most this many others.
_OTHERS_FOR_EACH = 10
NO_BASELINE = files.from_document({"baseline": True})


def replay_runs(
    policies: Sequence[AgentPolicy],
    runs: QuerySet[Run],
    *,
    most_other_calls: int | None = None,
    beside: AgentPolicy | None = None,
) -> Iterator[Replayed]:
    """Judge each call of these runs against what its agent had done by then, in any run.

    If the other runs that count have more than `most_other_calls`, what depends on them is not judged.
    """
    # A policy that only observes changes no answer.
    if beside and beside.observes:
        beside = None
    needed = [*policies, beside] if beside else policies
    others, is_whole = neighbours.of(runs, needed), True
    if most_other_calls is not None:
        is_whole = others.aggregate(calls=Sum("iterations", default=0))["calls"] <= most_other_calls
    records = live_events.read(runs, others if is_whole else others.none(), needed)
    zone = timezone.get_default_timezone()
    return replay(policies, records, zone, live_events.was_sealed, is_whole=is_whole, beside=beside)


@requires(Permission.MANAGE, alone=True)
def backtest_runs(policy: AgentPolicy, runs: QuerySet[Run], *, by: Actor) -> backtest.Backtest:
    """It is for those who write policies: a draft's conditions read the real values.

    A draft is judged under the baseline. A draft of the baseline is judged alone, to show what it stops.
    """
    beside = None if policy.baseline else versions.baseline()
    replayed = replay_runs(
        [policy], runs if by.all_teams else runs & Run.objects.managed_by(by), beside=beside
    )
    return backtest.backtest(policy, replayed, timezone.get_default_timezone())


@requires(Permission.MANAGE, alone=True)
def compare(agent: Agent, draft: AgentPolicy, *, most_calls: int, by: Actor) -> comparison.Comparison:
    """Compare a draft with its policy, or with the baseline, on about `most_calls` of its newest calls."""
    agent.require_managed_by(by)
    runs, chosen, calls = agent.runs.filter(erased_at=None), [], 0
    for id, iterations in runs.order_by("-created_at").values_list("pk", "iterations")[:RECENT_RUNS]:
        chosen.append(id)
        if (calls := calls + iterations) >= most_calls:
            break
    current, beside = agent.current_policy, versions.baseline()
    if draft.baseline:
        current, beside = beside or NO_BASELINE, current
    policies = [current, draft]
    if beside:
        # The other policy still stops calls while one of these only observes.
        policies = [_stopping_nothing(each) if each.observes else each for each in policies]
    enforcing = [policy for policy in policies if not policy.observes]
    newest = Run.objects.filter(pk__in=chosen)
    replayed = replay_runs(enforcing, newest, most_other_calls=most_calls * _OTHERS_FOR_EACH, beside=beside)
    report = comparison.compare(policies[0], policies[1], replayed)
    report.runs_left_out = max(runs.count() - report.runs - report.runs_not_judged, 0)
    return report


def _stopping_nothing(policy: AgentPolicy) -> AgentPolicy:
    if policy.baseline:
        return NO_BASELINE
    return AgentPolicy(allowed_tools=["*"], max_iterations=10**9, max_cost_usd=MAX_USD)
