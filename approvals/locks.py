"""Every change to a run, its calls or their approvals happens under the run's lock.

The order is the run, then the agent where its policy looks across runs, then the audit chain's head.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db import transaction

from agents.models import Agent, Call, Run
from approvals.errors import LeaseLost


@contextmanager
def locked_run(run_id: UUID, *, owner: Agent | None = None, lease: int | None = None) -> Iterator[Run]:
    """Begin, lock and re-read. With `owner`, another agent's run does not exist."""
    # A plain FOR UPDATE would deadlock against the checks of deferred foreign keys.
    runs = Run.objects.select_for_update(no_key=True, of=["self"]).select_related("agent__policy")
    with transaction.atomic():
        run = runs.get(pk=run_id, **({"agent": owner} if owner else {}))
        if lease is not None and (run.lease != lease or not run.is_open):
            raise LeaseLost(f"Run {run_id} was closed or taken over.")
        if run.agent.current_policy.spans_runs:
            agents = Agent.objects.select_for_update(no_key=True).values_list("spend_key", "spend_usd")
            run.agent.spend_key, run.agent.spend_usd = agents.get(pk=run.agent_id)
        yield run


@contextmanager
def locked_call(call_id: UUID, *, owner: Agent | None = None) -> Iterator[Call]:
    run_id = Call.objects.values_list("run_id", flat=True).get(pk=call_id)
    with locked_run(run_id, owner=owner) as run:
        yield run.calls.get(pk=call_id)
