"""A live call's history, read from the database only as far as a rule needs it."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db.models import Q, QuerySet

from agents.models import NOT_STARTED, UNREPORTED, Call, CallStatus, Run
from policies.history import History, PastCall
from policies.patterns import ToolSet
from visto_core import canonical

_FIRST_BATCH = 10


class StoredHistory(History):
    def __init__(self, call: Call) -> None:
        self._call = call

    def calls(self) -> Sequence[PastCall]:
        return self._all

    def later_calls(self) -> Sequence[PastCall]:
        return self._later

    def succeeded(self, tools: ToolSet, values: Iterable[Any]) -> Iterable[PastCall]:
        return _read(
            self._earlier.filter(_like(tools, values), status=CallStatus.SUCCEEDED).order_by("-number")
        )

    def made(self, tools: ToolSet, values: Iterable[Any], since: datetime | None) -> Iterable[PastCall]:
        call = self._call
        others = Call.objects.filter(_like(tools, values), live_agent=call.run.agent_id).exclude(pk=call.pk)
        yield from _read(others.filter(status__in=[*NOT_STARTED, *UNREPORTED]).order_by("-created_at"))
        done = others.filter(status=CallStatus.SUCCEEDED).order_by("-finished_at")
        yield from _read(done.filter(finished_at__gte=since) if since else done)

    @property
    def _earlier(self) -> QuerySet[Call]:
        return Call.objects.filter(run=self._call.run_id, number__lt=self._call.number)

    @cached_property
    def _all(self) -> list[PastCall]:
        return [call.as_past() for call in self._earlier.order_by("number")]

    @cached_property
    def _later(self) -> list[PastCall]:
        call = self._call
        if call.number == call.run.iterations:
            return []
        return [each.as_past() for each in Call.objects.filter(run=call.run_id, number__gt=call.number)]


def trajectory_digest(run: Run) -> str:
    """SHA-256 of a line of JSON for each call: its digest, status, result and error."""
    digest = hashlib.sha256()
    rows = run.calls.values_list("digest", "status", "result_json", "error")
    for row in rows if run.iterations <= 100 else rows.iterator(100):
        digest.update(canonical.dumps(row).encode() + b"\n")
    return digest.hexdigest()


def _like(tools: ToolSet, values: Iterable[Any]) -> Q:
    """Narrows the search and decides nothing. Only strings have a single spelling in the stored JSON."""
    named = Q(tool__lower__in=tools.names)
    for pattern in tools.wildcards:
        named |= Q(tool__istartswith=pattern.partition("*")[0])
    texts = [value for value in values if isinstance(value, str) and len(value) <= 200][:8]
    return Q(named, *(Q(arguments_json__contains=canonical.dumps(text)) for text in texts))


def _read(calls: QuerySet[Call]) -> Iterator[PastCall]:
    """The newest few usually settle the question."""
    first = list(calls[:_FIRST_BATCH])
    yield from (call.as_past() for call in first)
    if len(first) == _FIRST_BATCH:
        yield from (call.as_past() for call in calls.iterator())
