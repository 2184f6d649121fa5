"""Every change to a run, its calls or their approvals happens under the run's lock.

The order is the run, then the agent where its policy looks across runs, then the audit chain's head.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from agents.models import Agent, Call, Run
from approvals.errors import LeaseLost
from audit.prepared import Query
from visto_core.actors import VISTO, Actor


def _lockable(by: Actor) -> QuerySet[Run]:
    # A plain FOR UPDATE would deadlock against the checks of deferred foreign keys.
    runs = Run.objects.visible_to(by).select_for_update(no_key=True, of=["self"])
    return runs.select_related("agent__policy")


_any_run = Query(lambda id: _lockable(VISTO).filter(pk=id))
_own_run = Query(lambda id, agent: _lockable(Actor.agent(agent, "")).filter(pk=id))
_spend = Query(
    lambda id: (
        Agent.objects.select_for_update(no_key=True).filter(pk=id).values_list("spend_key", "spend_usd")
    )
)
# Not a join with the lock: planned while the tables were small, that read every call for every run.
_run_id = Query(lambda call: Call.objects.filter(pk=call).values_list("run_id", flat=True))
_call = Query(lambda id: Call.objects.filter(pk=id))


@contextmanager
def locked_run(run_id: UUID, *, by: Actor, lease: int | None = None) -> Iterator[Run]:
    """Begin, lock and re-read. A run that the actor may not see does not exist."""
    with transaction.atomic():
        if by.is_agent:
            run = _own_run.get(run_id, by.id)
        else:
            run = _any_run.get(run_id) if by == VISTO else _lockable(by).get(pk=run_id)
        if lease is not None and (run.lease != lease or not run.is_open):
            raise LeaseLost(f"Run {run_id} was closed or taken over.")
        if run.agent.current_policy.spans_runs:
            run.agent.spend_key, run.agent.spend_usd = _spend.get(run.agent_id)
        yield run


@contextmanager
def locked_call(call_id: UUID, *, by: Actor) -> Iterator[Call]:
    with locked_run(_run_id.get(call_id), by=by) as run:
        call = _call.get(call_id)
        call.run = run
        yield call
