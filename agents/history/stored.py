"""A live call's history, read from the database only as far as a rule needs it."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from functools import reduce
from operator import add
from typing import Any

from django.db.models import Case, Exists, Q, Sum, TextField, Value, When

from agents import batches
from agents.history import argument_index, erased_calls, totals
from agents.history.argument_index import Wanted
from agents.models import NOT_STARTED, UNREPORTED, Call, CallStatus, Message, Run
from policies.engine import budgets
from policies.engine.condition_reads import Reads
from policies.engine.history import History, PastCall, Seen
from policies.engine.patterns import ToolSet
from visto_core import canonical

_FIRST_BATCH = 10
_BATCH = 50
_FOR_RULES = ("live_agent", "tool", "arguments_json", "status", "finished_at", "created_at")
_COLUMNS = {"args": "arguments_json", "result": "result_json"}


class StoredHistory(History):
    def __init__(self, call: Call) -> None:
        self._call = call
        self._seen: dict[Reads, tuple[Seen, Seen]] = {}

    def for_condition(self, reads: Reads) -> tuple[Seen, Seen]:
        if reads not in self._seen:
            self._seen[reads] = self._load(reads)
        return self._seen[reads]

    def succeeded(
        self, tools: ToolSet, values: Mapping[str, Any], since: datetime | None
    ) -> Iterable[PastCall]:
        return self._search(Wanted(tools, values, since, before_in_run=True))

    def made(self, tools: ToolSet, values: Mapping[str, Any], since: datetime | None) -> Iterable[PastCall]:
        return self._search(Wanted(tools, values, since, before_in_run=False))

    def made_and_erased(self, tools: ToolSet, values: Mapping[str, Any], since: datetime | None) -> bool:
        return erased_calls.include(
            self._call.run.agent_id, Wanted(tools, values, since, before_in_run=False)
        )

    def total(
        self, tools: ToolSet, values: Mapping[str, Any], since: datetime | None, of: str | None
    ) -> Decimal:
        return totals.of_others(self._call, Wanted(tools, values, since, before_in_run=False), of)

    def messages(self) -> Iterable[str]:
        before = Message.objects.filter(run=self._call.run_id, calls_before__lt=self._call.number)
        return before.reverse().values_list("text", flat=True)

    def results(self, tools: ToolSet) -> Iterator[PastCall]:
        """A few at a time, since a value nearly always comes from one of the last."""
        call, read = self._call, 0
        earlier = Call.objects.filter(run=call.run_id, number__lt=call.number, status=CallStatus.SUCCEEDED)
        sizes = earlier.reverse().values_list(
            "number", "tool", reduce(add, map(batches.Bytes, _COLUMNS.values()))
        )
        wanted = [(number, size) for number, tool, size in sizes if tool in tools]
        for batch in batches.split(wanted):
            rows = (
                earlier.filter(number__in=batch).reverse().values_list("number", "tool", *_COLUMNS.values())
            )
            for number, tool, arguments, result in rows:
                budgets.check_history(read := read + budgets.A_ROW + len(arguments) + len(result))
                yield PastCall(tool, json.loads(arguments), json.loads(result or "null"), number=number)

    def _load(self, reads: Reads) -> tuple[Seen, Seen]:
        call = self._call
        others = Call.objects.filter(run=call.run_id).exclude(number=call.number)
        its_tools = Q() if reads.tools is None else Q(tool__in=reads.tools)
        columns = [column for field, column in _COLUMNS.items() if field in reads.fields]
        if columns:
            size = Sum(reduce(add, map(batches.Bytes, columns)), default=0)
            budgets.check_history(others.filter(its_tools).aggregate(size=size)["size"])
        texts = [_text(column, its_tools) if column in columns else Value("") for column in _COLUMNS.values()]
        earlier: Seen = []
        later: Seen = []
        for number, tool, status, arguments, result in others.values_list("number", "tool", "status", *texts):
            seen = {
                "tool": tool,
                "args": json.loads(arguments) if arguments else {},
                "status": status,
                "result": json.loads(result) if result else None,
            }
            (earlier if number < call.number else later).append(seen)
        return earlier, later

    def _search(self, wanted: Wanted) -> Iterator[PastCall]:
        size = 0
        for batch in self._candidates(wanted):
            rows = Call.objects.filter(pk__in=batch).order_by()
            for agent, tool, arguments, status, finished_at, created_at in rows.values_list(*_FOR_RULES):
                budgets.check_history(size := size + budgets.A_ROW + len(arguments))
                if agent == self._call.run.agent_id:
                    yield PastCall(tool, json.loads(arguments), None, status, finished_at or created_at)

    def _candidates(self, wanted: Wanted) -> Iterator[list[Any]]:
        """The first few nearly always settle the question."""
        if first := self._ids(wanted, _FIRST_BATCH):
            yield first
        if len(first) == _FIRST_BATCH:
            # More than this would pass the budget, even if each were empty.
            rest = [
                each
                for each in self._ids(wanted, budgets.HISTORY_BYTES // budgets.A_ROW + 1)
                if each not in first
            ]
            yield from (rest[start : start + _BATCH] for start in range(0, len(rest), _BATCH))

    def _ids(self, wanted: Wanted, most: int) -> list[Any]:
        call = self._call
        if (found := argument_index.search(call, wanted, most)) is not None:
            return found
        named = Q(tool__lower__in=wanted.tools.names)
        for pattern in wanted.tools.wildcards:
            named |= Q(tool__istartswith=pattern.partition("*")[0])
        done = Q(status=CallStatus.SUCCEEDED) & (Q(finished_at__gte=wanted.since) if wanted.since else Q())
        if wanted.before_in_run:
            calls = Call.objects.filter(done, run=call.run_id, number__lt=call.number)
        else:
            counts = done | Q(status__in=[*NOT_STARTED, *UNREPORTED])
            calls = Call.objects.filter(counts, live_agent=call.run.agent_id).exclude(pk=call.pk)
            if wanted.values:
                # An erased call would seem to have left out every argument.
                calls = calls.filter(~Exists(erased_calls.rows_of("pk")))
        return list(calls.filter(named).order_by().values_list("pk", flat=True)[:most])


def trajectory_digest(run: Run) -> str:
    """SHA-256 of a line of JSON for each call: its digest, status, result and error."""
    digest = hashlib.sha256()
    for calls in batches.of(run.calls.all()):
        for row in calls.values_list("digest", "status", "result_json", "error"):
            digest.update(canonical.dumps(row).encode() + b"\n")
    return digest.hexdigest()


def _text(column: str, where: Q) -> Any:
    return Case(When(where, column), default=Value(""), output_field=TextField()) if where else column
