"""A live call's history, read from the database only as far as a rule needs it."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from functools import reduce
from operator import add
from typing import Any
from uuid import UUID

from django.db.models import Case, Exists, Q, Sum, TextField, Value, When

from agents import batches, usage
from agents.history import argument_index, erased_calls, kind_marks, totals
from agents.history.argument_index import Wanted
from agents.history.totals import Tally
from agents.models import NEW, Call, CallStatus, Message, Run
from policies.engine import budgets
from policies.engine.asking import FullHistory
from policies.engine.condition_reads import Reads
from policies.engine.counting import Alike
from policies.engine.history import Counted, PastCall, Seen, Witness
from policies.engine.kinds import OfKind
from policies.engine.patterns import ToolSet
from visto_core import canonical

_FIRST_BATCH = 10
_BATCH = 50
_FOR_RULES = (
    "pk",
    "live_agent",
    "tool",
    "arguments_json",
    "status",
    "finished_at",
    "created_at",
    "did_not_run",
)
_COLUMNS = {"args": "arguments_json", "result": "result_json"}


class StoredHistory(FullHistory):
    """The caller holds the run's lock and, where the policy spans runs, the agent's."""

    def __init__(self, call: Call, *, would_wait: bool = True) -> None:
        self._call = call
        self._would_wait = would_wait
        self._seen: dict[Reads, tuple[Seen, Seen]] = {}

    def used_by_run(self) -> tuple[int, Decimal, int]:
        call = self._call
        return call.number - 1, call.run.cost_usd - call.cost_usd, call.run.tokens - call.tokens

    def cost_today(self, now: datetime) -> Decimal:
        cost = usage.cost_today(self._call.run.agent)
        if usage.counts_today(self._call):
            cost -= self._call.cost_usd
        return cost

    def calls_last_minute(self, now: datetime) -> int:
        # A call that is judged again has had its turn.
        if self._call.status != NEW:
            return 0
        return usage.calls_last_minute(self._call.run.agent)

    def calls_pending(self, now: datetime) -> int:
        if self._call.status != NEW or not self._would_wait:
            return 0
        return usage.calls_pending(self._call.run.agent)

    def for_condition(self, reads: Reads) -> tuple[Seen, Seen]:
        if reads not in self._seen:
            self._seen[reads] = self._load(reads)
        return self._seen[reads]

    def succeeded(
        self, tools: ToolSet, values: Mapping[str, Any], since: datetime | None
    ) -> Iterable[PastCall]:
        return (past for _id, past in self._search(Wanted(tools, values, since, in_run=True)))

    def of_kind(self, wanted: OfKind, most: int) -> list[Witness]:
        return kind_marks.latest(self._call, wanted, most)

    def repeats(self, alike: Alike) -> Counted:
        tally = Tally()
        for found in self._alike(alike):
            tally.add(*found)
            if tally.made:
                break
        return tally.counted()

    def total(self, alike: Alike) -> Counted:
        if totals.is_best_read_by_time(self._call, Wanted.of(alike)):
            return totals.by_time(self._call, alike)
        tally = Tally()
        for found in self._alike(alike):
            tally.add(*found)
        return tally.counted()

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
            rows = earlier.filter(number__in=batch).reverse()
            columns = ("number", "tool", "by_model", *_COLUMNS.values())
            for number, tool, by_model, arguments, result in rows.values_list(*columns):
                budgets.check_history(read := read + budgets.A_ROW + len(arguments) + len(result))
                returned = json.loads(result or "null")
                yield PastCall(tool, json.loads(arguments), returned, number=number, by_model=by_model)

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

    def _alike(self, alike: Alike) -> Iterator[tuple[Decimal, UUID | None]]:
        """Yield what each such call adds and, if it failed, its id."""
        grouping, wanted, group = alike.grouping, Wanted.of(alike), alike.group
        seen = set()
        for id, past in self._search(wanted):
            if not (past.counts(wanted.since, failures=wanted.failures) and past.tool in wanted.tools):
                continue
            if grouping.group(past.tool, past.arguments) == group:
                seen.add(id)
                yield grouping.share(past.arguments), id if past.status == CallStatus.FAILED else None
        if not wanted.values:
            return
        # Asked second, so that a call which is erased meanwhile is seen by one or the other.
        for id, share, has_failed in erased_calls.matching(self._call.run.agent_id, wanted, grouping.of):
            if id not in seen:
                yield share, id if has_failed else None

    def _search(self, wanted: Wanted) -> Iterator[tuple[UUID, PastCall]]:
        size = 0
        for batch in self._candidates(wanted):
            rows = Call.objects.filter(pk__in=batch).order_by().values_list(*_FOR_RULES)
            for id, agent, tool, arguments, status, finished_at, created_at, did_not_run in rows:
                budgets.check_history(size := size + budgets.A_ROW + len(arguments), _advice(wanted))
                if agent == self._call.run.agent_id:
                    at = finished_at or created_at
                    yield id, PastCall(tool, json.loads(arguments), None, status, at, None, did_not_run)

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
        if wanted.in_run:
            calls = Call.objects.filter(wanted.has_ended(), run=call.run_id)
        else:
            calls = Call.objects.filter(wanted.counts(), live_agent=call.run.agent_id).exclude(pk=call.pk)
            if wanted.values:
                # An erased call would seem to have left out every argument.
                calls = calls.filter(~Exists(erased_calls.rows_of("pk")))
        return list(calls.filter(wanted.may_be_named()).order_by().values_list("pk", flat=True)[:most])


def trajectory_digest(run: Run) -> str:
    """SHA-256 of a line of JSON for each call: its digest, status, result and error."""
    digest = hashlib.sha256()
    for calls in batches.of(run.calls.all()):
        for row in calls.values_list("digest", "status", "result_json", "error"):
            digest.update(canonical.dumps(row).encode() + b"\n")
    return digest.hexdigest()


def _advice(wanted: Wanted) -> str:
    return "Start a new run" if wanted.in_run else totals.TOO_MUCH


def _text(column: str, where: Q) -> Any:
    return Case(When(where, column), default=Value(""), output_field=TextField()) if where else column
