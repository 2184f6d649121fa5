"""Every change to a run, its calls or their approvals happens under the run's lock.

The order is the run, then the agent where its policy looks across runs, then the audit chain's head.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db import transaction

from agents import lookups
from agents.models import Agent, Call, Run
from approvals.errors import LeaseLost
from visto_core.actors import Actor

_COLUMNS = [field.attname for field in Run._meta.concrete_fields]


@contextmanager
def locked_run(run_id: UUID, *, by: Actor, lease: int | None = None) -> Iterator[Run]:
    """Begin, lock and re-read. A run that the actor may not see does not exist.

    Whatever has changed on the run is stored on the way out, in one statement.
    """
    with transaction.atomic():
        # A plain FOR UPDATE would deadlock against the checks of deferred foreign keys.
        run = Run.objects.visible_to(by).select_for_update(no_key=True, of=["self"]).get(pk=run_id)
        if lease is not None and (run.lease != lease or not run.is_open):
            raise LeaseLost(f"Run {run_id} was closed or taken over.")
        # Not joined to the lock, which would give the policy and the pause as they were before the wait.
        run.agent = agent = lookups.agent_as_of_now(run.agent_id)
        if agent.current_policy.spans_runs:
            its_row = Agent.objects.select_for_update(no_key=True).filter(pk=agent.pk)
            agent.spend_key, agent.spend_usd = its_row.values_list("spend_key", "spend_usd").get()
        before = vars(run).copy()
        yield run
        if changed := [name for name in _COLUMNS if getattr(run, name) != before[name]]:
            run.version = before["version"] + 1
            run.save(update_fields={*changed, "version"})


@contextmanager
def locked_call(call_id: UUID, *, by: Actor) -> Iterator[Call]:
    with locked_run(Call.objects.values_list("run", flat=True).get(pk=call_id), by=by) as run:
        call = Call.objects.get(pk=call_id)
        call.run = run
        yield call
