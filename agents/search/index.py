"""Keeps a RunText for each run, so that a search reads one narrow table and meets no masked value.

The sweeper writes them, so the gate pays nothing. A text is out of date once its run has changed, or its
agent's policy redacts other names. Such a run is in the backlog, and its text is not used.
"""

import hashlib
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet, Sum

from agents.batches import Bytes
from agents.models import CLOSED, Agent, Call, Message, Run, RunText
from agents.search import text
from agents.storage import bulk
from visto_core import canonical, clock

BATCH = 200
_BYTES_AT_ONCE = 2_000_000
# An open run is read again after each change, so it has to be quiet first: a long one for longer.
_QUIET, _LONG_RUN, _LONG_QUIET = timedelta(seconds=2), 100, timedelta(minutes=5)


def mask_key(agent: Agent) -> int:
    names = canonical.dumps([agent.pk, sorted(agent.redacted_names)])
    return int.from_bytes(hashlib.sha256(names.encode()).digest()[:8], signed=True)


def outdated_keys() -> list[int]:
    agents = list(Agent.objects.select_related("policy"))
    Agent.share_the_baseline(agents)
    current = {mask_key(agent) for agent in agents}
    return [key for key in bulk.mask_keys_in_use() if key not in current]


def backlog(runs: QuerySet[Run], outdated: list[int]) -> QuerySet[Run]:
    late = Q(is_indexed=False)
    if outdated:
        late |= Q(pk__in=RunText.objects.filter(mask_key__in=outdated).values("pk"))
    return runs.filter(late)


def catch_up(seconds: float) -> None:
    """Work on the backlog for about this long."""
    stop, outdated = time.monotonic() + seconds, outdated_keys()
    while time.monotonic() < stop and (due := _due(outdated)):
        for runs, texts in read(due):
            if not _store(runs, texts) or time.monotonic() >= stop:
                return


def read(ids: Sequence[UUID], *, at_once: bool = False) -> Iterator[tuple[list[Run], dict[UUID, str]]]:
    """Runs with their texts, in flat memory. With `at_once`, only those that one reading holds."""
    sizes = dict(Run.objects.filter(pk__in=ids).values_list("pk", Bytes("input") + Bytes("final_output")))
    calls = Call.objects.filter(run__in=ids).order_by().values_list("run")
    for run_id, size in calls.annotate(size=Sum(Bytes("arguments_json") + Bytes("asked_json") + 100)):
        sizes[run_id] += size
    messages = Message.objects.filter(run__in=ids).order_by().values_list("run")
    for run_id, size in messages.annotate(size=Sum(Bytes("text") + 100)):
        sizes[run_id] += size
    groups: list[list[UUID]] = [[]]
    total = 0
    for run_id in sorted(sizes, key=sizes.__getitem__):
        if (total := total + sizes[run_id]) > _BYTES_AT_ONCE:
            groups.append([])
            total = sizes[run_id]
        groups[-1].append(run_id)
    for group in filter(None, groups[:1] if at_once else groups):
        runs = list(Run.objects.filter(pk__in=group).prefetch_related("agent__policy"))
        is_large = sizes[group[0]] > _BYTES_AT_ONCE
        yield runs, {runs[0].pk: text.of_large_run(runs[0])} if is_large else text.of_small_runs(runs)


def _due(outdated: list[int]) -> list[UUID]:
    now = clock.now()
    is_quiet = (
        Q(status__in=CLOSED)
        | Q(active_at__lt=now - _QUIET, iterations__lte=_LONG_RUN)
        | Q(active_at__lt=now - _LONG_QUIET)
    )
    changed = Run.objects.filter(is_quiet, is_indexed=False).order_by("-created_at")
    remasked = RunText.objects.filter(mask_key__in=outdated)
    return [*changed.values_list("pk", flat=True)[:BATCH]] or [*remasked.values_list("pk", flat=True)[:BATCH]]


@transaction.atomic
def _store(runs: list[Run], texts: dict[UUID, str]) -> bool:
    """Only of runs that have not changed since they were read: an erased text must not come back."""
    locked = Run.objects.filter(pk__in=texts).select_for_update(no_key=True, skip_locked=True)
    versions = dict(locked.values_list("pk", "version"))
    keys = {agent.pk: mask_key(agent) for agent in {run.agent for run in runs}}
    rows = [
        RunText(run=run, mask_key=keys[run.agent_id], text=texts[run.pk])
        for run in runs
        if versions.get(run.pk) == run.version
    ]
    RunText.objects.bulk_create(
        rows, update_conflicts=True, unique_fields=["run"], update_fields=["mask_key", "text"]
    )
    return bool(Run.objects.filter(pk__in=[row.pk for row in rows]).update(is_indexed=True))
