"""With VISTO_RETENTION, old runs are erased, and old deliveries and sessions are deleted.

The sweeper does a little each second. A batch is one short transaction, and skips what another has locked.
"""

import logging
import time
from datetime import datetime
from typing import Any

from cachetools.func import ttl_cache
from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from agents.history import erased_calls
from agents.models import NOT_STARTED, Call, CallStatus, Run
from approvals.notifications.models import Delivery
from approvals.upkeep import erasure
from policies.format.fields import format_duration
from visto_core import clock
from visto_core.actors import VISTO

# Few, since every other audit entry waits while theirs are written.
RUNS_A_BATCH = 10
ROWS_A_BATCH = 200

logger = logging.getLogger(__name__)


def catch_up(seconds: float) -> None:
    """Work for about this long, and on one batch of each kind at least."""
    if not settings.RETENTION:
        return
    stop, before = time.monotonic() + seconds, clock.now() - settings.RETENTION
    jobs = [_erase_runs, _prune_deliveries, _prune_sessions]
    while jobs:
        for job in [*jobs]:
            try:
                has_more = job(before)
            except Exception:
                logger.exception("Retention could not finish a batch")
                has_more = False
            if not has_more or time.monotonic() >= stop:
                jobs.remove(job)


def due_runs(before: datetime) -> QuerySet[Run]:
    # A running call may yet report by the fast path, which would not bring its run back here.
    # One that has not started is still to be sent, under `then: run`.
    running = Call.objects.filter(run=OuterRef("pk"), status__in=(*NOT_STARTED, CallStatus.RUNNING))
    old = Run.objects.filter(finished_at__isnull=False, finished_at__lt=before, retired_at=None)
    return old.filter(~Exists(running)).order_by("finished_at")


def _erase_runs(before: datetime) -> bool:
    due = due_runs(before)
    # Looking takes no lock, while on SQLite any transaction does.
    if not due.values_list("pk")[:1]:
        return False
    if (key := erased_calls.key_for_sealing()) is None:
        _complain("Retention erases no run: no secret key of this worker opens the retention key.")
        return False
    with transaction.atomic():
        free = due.select_for_update(no_key=True, skip_locked=True)
        ids, calls = [], 0
        for run_id, iterations in free.values_list("pk", "iterations")[:RUNS_A_BATCH]:
            if calls < erased_calls.MOST_CALLS:
                ids.append(run_id)
                calls += iterations
        # A long run takes several batches, and keeps its content until the last.
        if ids and erased_calls.seal(ids, key, for_later_rules=True):
            assert settings.RETENTION
            Run.objects.filter(pk__in=ids).update(retired_at=clock.now())
            erasure.erase_content(ids, key, VISTO, retention=format_duration(settings.RETENTION))
    return bool(ids)


def _prune_deliveries(before: datetime) -> bool:
    """Never one that is still to be sent."""
    return _delete_some(Delivery.objects.filter(created_at__lt=before, due_at=None).order_by("created_at"))


def _prune_sessions(_before: datetime) -> bool:
    return _delete_some(Session.objects.filter(expire_date__lt=clock.now()).order_by("expire_date"))


def _delete_some(rows: QuerySet[Any]) -> bool:
    if not rows.values_list("pk")[:1]:
        return False
    with transaction.atomic():
        ids = list(rows.select_for_update(skip_locked=True).values_list("pk", flat=True)[:ROWS_A_BATCH])
        rows.filter(pk__in=ids).delete()
    return len(ids) == ROWS_A_BATCH


@ttl_cache(ttl=60)
def _complain(message: str) -> None:
    """Once a minute, and not at every sweep."""
    logger.error(message)
