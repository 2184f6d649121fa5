"""Telling others, after the commit. A message is a hint: the sweeper and a slow poll find the rest."""

import logging
from functools import partial
from uuid import UUID

from celery import current_app
from django.db import connection, transaction
from django.dispatch import Signal

from agents.models import Call, Run
from approvals.storage import statements
from visto_core import clock

# Sent with `call_id` and `status`. On PostgreSQL a NOTIFY carries this, to every process.
call_decided = Signal()

logger = logging.getLogger(__name__)


def wake_waiters(call: Call) -> None:
    if connection.vendor == "postgresql":
        statements.notify_waiters(f"{call.id} {call.status}")
    else:
        transaction.on_commit(
            partial(call_decided.send_robust, None, call_id=str(call.id), status=call.status)
        )


def wake_worker(run: Run) -> None:
    """Have a locked hosted run looked at. The column is the promise, and the message only makes it prompt."""
    if run.visto_plans and run.is_open:
        run.due_at = clock.now()
        transaction.on_commit(partial(enqueue, "approvals.advance", run.id))


def wake_sender(call: Call) -> None:
    """Have an approved call sent. Its `send_at` is the promise."""
    transaction.on_commit(partial(enqueue, "approvals.send", call.id))


def enqueue(task: str, row_id: UUID | int) -> bool:
    try:
        current_app.send_task(task, [str(row_id)], ignore_result=True)
    except Exception as error:
        logger.warning("The broker did not take %s, so the sweeper will send it again: %s", task, error)
        return False
    return True
