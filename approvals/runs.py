"""Starting and closing runs."""

import hashlib
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from agents.models import NOT_STARTED, Agent, Origin, Run, RunStatus
from approvals import calls, wakeups
from approvals.errors import Conflict
from approvals.locks import locked_run
from approvals.notifications import outbox
from audit import log
from visto_core import canonical


@transaction.atomic
def start(
    agent: Agent,
    *,
    input: str = "",
    external_id: str = "",
    labels: Mapping[str, Any] | None = None,
    on_behalf_of: str = "",
) -> tuple[Run, bool]:
    """Return the run, and whether it is new: a known `external_id` gives the run that has it."""
    fields = {
        "hosted": bool(agent.program),
        "input": input,
        "labels": dict(labels or {}),
        "on_behalf_of": on_behalf_of,
        "due_at": timezone.now() + settings.IDLE_RUN,
    }
    if external_id:
        run, created = agent.runs.get_or_create(external_id=external_id, defaults=fields)
    else:
        run, created = agent.runs.create(**fields), True
    if created:
        wakeups.wake_worker(run)
    return run, created


def finish(
    run_id: UUID, *, owner: Agent, final_output: str = "", error: str = "", goal_achieved: bool | None = None
) -> Run:
    """An external runtime says that its run is over."""
    ending = (canonical.escape(final_output), canonical.escape(error), goal_achieved)
    with locked_run(run_id, owner=owner) as run:
        if run.hosted or run.origin != Origin.LIVE:
            raise Conflict("Only a live run of an external agent can be finished.")
        if run.is_open:
            run.final_output, run.error, run.goal_achieved = ending
            close(run, RunStatus.FAILED if error else RunStatus.COMPLETED, by=owner.actor)
        elif run.status != RunStatus.CANCELLED and ending != (run.final_output, run.error, run.goal_achieved):
            raise Conflict(f"This run is already {run.status}, with a different ending.")
    return run


def cancel(run_id: UUID, *, by: object) -> Run:
    with locked_run(run_id) as run:
        if not run.is_open:
            raise Conflict(_("This run is already closed."))
        run.error = f"Cancelled by {by}."
        close(run, RunStatus.CANCELLED, by=by)
    return run


def close(run: Run, status: RunStatus, *, by: object) -> None:
    """Close a locked run. Calls that are running may still report."""
    run.status, run.finished_at, run.due_at = status, timezone.now(), None
    run.save()
    for call in run.calls.filter(status__in=NOT_STARTED):
        calls.cancel(call, by=by)
    if status == RunStatus.BLOCKED:
        outbox.run_blocked(run)
    data = {"status": status, "calls": run.iterations, "trajectory_digest": trajectory_digest(run)}
    log.record("run.finished", actor=by, about=run.subject, data=data)


def trajectory_digest(run: Run) -> str:
    """SHA-256 of a line of JSON for each call: its digest, status, result and error."""
    digest = hashlib.sha256()
    rows = run.calls.values_list("digest", "status", "result_json", "error")
    for row in rows if run.iterations <= 100 else rows.iterator(100):
        digest.update(canonical.dumps(row).encode() + b"\n")
    return digest.hexdigest()
