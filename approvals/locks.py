"""Every change to a run, its calls or their approvals happens under the run's lock.

The order is the run, then the agent where its policy looks across runs, then the audit chain's head.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from agents.models import Agent, Call, Run
from approvals.errors import LeaseLost
from audit.prepared import Query


def _locking(**which: Any) -> QuerySet[Run]:
    # A plain FOR UPDATE would deadlock against the checks of deferred foreign keys.
    runs = Run.objects.select_for_update(no_key=True, of=["self"])
    return runs.select_related("agent__policy").filter(**which)


_run = Query(lambda id: _locking(pk=id))
_own_run = Query(lambda id, agent: _locking(pk=id, agent=agent))
_spend = Query(
    lambda id: (
        Agent.objects.select_for_update(no_key=True).filter(pk=id).values_list("spend_key", "spend_usd")
    )
)
# Not a join with the lock: planned while the tables were small, that read every call for every run.
_run_id = Query(lambda call: Call.objects.filter(pk=call).values_list("run_id", flat=True))
_call = Query(lambda id: Call.objects.filter(pk=id))


@contextmanager
def locked_run(run_id: UUID, *, owner: Agent | None = None, lease: int | None = None) -> Iterator[Run]:
    """Begin, lock and re-read. With `owner`, another agent's run does not exist."""
    with transaction.atomic():
        run = _own_run.get(run_id, owner.pk) if owner else _run.get(run_id)
        if lease is not None and (run.lease != lease or not run.is_open):
            raise LeaseLost(f"Run {run_id} was closed or taken over.")
        if run.agent.current_policy.spans_runs:
            run.agent.spend_key, run.agent.spend_usd = _spend.get(run.agent_id)
        yield run


@contextmanager
def locked_call(call_id: UUID, *, owner: Agent | None = None) -> Iterator[Call]:
    with locked_run(_run_id.get(call_id), owner=owner) as run:
        call = _call.get(call_id)
        call.run = run
        yield call
