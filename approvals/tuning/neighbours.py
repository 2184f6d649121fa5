"""The runs that a replay does not judge, but whose calls the gate counted with those that it does."""

from collections.abc import Sequence
from datetime import timedelta

from django.db.models import Exists, Max, Min, OuterRef, Q, QuerySet

from agents.history.argument_index import may_be_named
from agents.models import Call, Run, Spend
from policies.agent_policy import AgentPolicy

# The day on which the clocks go back is longer than 24 hours.
_LONGEST_DAY = timedelta(hours=26)


def of(runs: QuerySet[Run], policies: Sequence[AgentPolicy]) -> QuerySet[Run]:
    """Select the other runs of the same agents that these policies may count. It may select too many."""
    if not any(policy.spans_runs or policy.facts for policy in policies):
        return Run.objects.none()
    chosen = Run.objects.filter(pk__in=runs.values("pk"))
    others = Run.objects.filter(agent__in=chosen.values("agent"), origin__in=chosen.values("origin"))
    others = others.exclude(pk__in=runs.values("pk"))
    if not others.exists():
        return Run.objects.none()
    period = Call.objects.filter(run__in=chosen).aggregate(first=Min("created_at"), last=Max("created_at"))
    if period["first"] is None:
        return Run.objects.none()

    def not_over(before: timedelta) -> Q:
        return Q(finished_at=None) | Q(finished_at__gte=period["first"] - before)

    calls = Q(pk__in=[])
    spends = Q(pk__in=[])
    for policy in policies:
        for grouping in policy.groupings:
            in_window = not_over(grouping.within) if grouping.within else Q()
            calls |= may_be_named(grouping.tools) & in_window
        # Another run's call uses a fact up.
        if policy.facts:
            calls |= not_over(timedelta(0))
        if policy.max_calls_per_minute is not None or policy.max_pending is not None:
            calls |= not_over(timedelta(minutes=1))
        if policy.max_cost_usd_per_day is not None:
            calls |= not_over(_LONGEST_DAY)
            spends = Q(created_at__gte=period["first"] - _LONGEST_DAY)
    has_a_call = Exists(Call.objects.filter(calls, run=OuterRef("pk")))
    has_spent = Exists(Spend.objects.filter(spends, run=OuterRef("pk")))
    return others.filter(has_a_call | has_spent, created_at__lte=period["last"])
