"""A live call's history, read from the database only as far as a rule needs it."""

import hashlib
import json
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from functools import reduce
from operator import add
from typing import Any
from uuid import UUID

from django.db.models import Exists, Q

from agents import batches, usage
from agents.history import argument_index, erased_calls, kind_marks, queries, reindexing, totals
from agents.history.argument_index import Wanted
from agents.history.totals import Tally
from agents.models import NEW, Call, CallStatus, Message, Run
from policies.engine import asking, budgets
from policies.engine.asking import Asked, FullHistory
from policies.engine.condition_reads import Reads
from policies.engine.counting import Alike
from policies.engine.history import Counted, History, PastCall, Seen, Witness
from policies.engine.kinds import OfKind
from policies.engine.patterns import ToolSet
from policies.format.definition import AgentPolicy
from visto_core import canonical, sql

_BATCH = 50
_COLUMNS = ("arguments_json", "result_json")
# Larger arguments take longer to digest twice than a round trip takes.
_SMALL_ARGUMENTS = 10_000


class StoredHistory(FullHistory):
    """The caller holds the run's lock and, where the policy spans runs, the agent's."""

    def __init__(self, call: Call, *, would_wait: bool = True) -> None:
        self._call = call
        self._would_wait = would_wait
        self._seen: dict[Reads, tuple[Seen, Seen]] = {}

    def read_ahead(self, policies: Sequence[AgentPolicy], asked: Asked) -> None:
        """Have all that the policies are likely to ask fetched in one round trip."""
        call, agent = self._call, self._call.run.agent
        if agent.is_paused or call.hallucinated or len(call.arguments_json) > _SMALL_ARGUMENTS:
            return
        questions = _Questions(call)
        for policy in policies:
            if policy.max_calls_per_minute is not None and call.status == NEW:
                questions.queries.append(usage.calls_last_minute(agent, asked.now))
            asking.read_ahead(policy, asked, questions)
        if questions.queries:
            sql.read_ahead(*questions.queries)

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
        return usage.calls_last_minute(self._call.run.agent, now).rows()[0][0]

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
        sizes = earlier.reverse().values_list("number", "tool", reduce(add, map(batches.Bytes, _COLUMNS)))
        wanted = [(number, size) for number, tool, size in sizes if tool in tools]
        for batch in batches.split(wanted):
            rows = earlier.filter(number__in=batch).reverse()
            columns = ("number", "tool", "by_model", *_COLUMNS)
            for number, tool, by_model, arguments, result in rows.values_list(*columns):
                budgets.check_history(read := read + budgets.A_ROW + len(arguments) + len(result))
                returned = json.loads(result or "null")
                yield PastCall(tool, json.loads(arguments), returned, number=number, by_model=by_model)

    def _load(self, reads: Reads) -> tuple[Seen, Seen]:
        call = self._call
        earlier: Seen = []
        later: Seen = []
        for number, tool, status, arguments, result, size in queries.for_condition(call, reads).rows():
            budgets.check_history(size)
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
        size, advice = 0, _advice(self._call, wanted)
        for batch in self._candidates(wanted):
            for id, agent, tool, arguments, status, finished_at, created_at, did_not_run in batch:
                budgets.check_history(size := size + budgets.A_ROW + len(arguments), advice)
                if agent == self._call.run.agent_id:
                    at = finished_at or created_at
                    yield id, PastCall(tool, json.loads(arguments), None, status, at, None, did_not_run)

    def _candidates(self, wanted: Wanted) -> Iterator[list[Any]]:
        """Yield batches of rows. The first few nearly always settle the question."""
        if query := queries.first_candidates(self._call, wanted):
            rows = sql.converted(Call, query.rows(), queries.FOR_RULES)
            first = [row[0] for row in rows]
            yield list(dict(zip(first, rows, strict=True)).values())
        else:
            first = self._ids(wanted, queries.FIRST_BATCH)
            yield _for_rules(first)
        # Counted with its repeats, as the search's limit was.
        if len(first) == queries.FIRST_BATCH:
            # More than this would pass the budget, even if each were empty.
            most = budgets.HISTORY_BYTES // budgets.A_ROW + 1
            rest = [each for each in dict.fromkeys(self._ids(wanted, most)) if each not in first]
            for start in range(0, len(rest), _BATCH):
                yield _for_rules(rest[start : start + _BATCH])

    def _ids(self, wanted: Wanted, most: int) -> list[UUID]:
        call = self._call
        unindexed = reindexing.not_yet_indexed(call.run.agent)
        query = argument_index.search(call, wanted, most)
        if query is None:
            return self._scan(wanted, Q(), most)
        found = [id for (id,) in sql.converted(Call, query.rows(), ("id",))]
        if unindexed:
            known = set(found)
            found += [each for each in self._scan(wanted, unindexed, most) if each not in known]
        return found[:most]

    def _scan(self, wanted: Wanted, among: Q, most: int) -> list[UUID]:
        call = self._call
        if wanted.in_run:
            calls = Call.objects.filter(wanted.has_ended(), run=call.run_id)
        else:
            calls = Call.objects.filter(wanted.counts(), live_agent=call.run.agent_id).exclude(pk=call.pk)
            if wanted.values:
                # An erased call would seem to have left out every argument.
                calls = calls.filter(~Exists(erased_calls.rows_of("pk")))
        return list(calls.filter(wanted.may_be_named(), among).order_by().values_list("pk", flat=True)[:most])


class _Questions(History):
    """Notes the query behind each question, and answers as an empty history would."""

    def __init__(self, call: Call) -> None:
        super().__init__()
        self._call = call
        self.queries: list[sql.Query] = []

    def for_condition(self, reads: Reads) -> tuple[Seen, Seen]:
        self.queries.append(queries.for_condition(self._call, reads))
        return [], []

    def succeeded(
        self, tools: ToolSet, values: Mapping[str, Any], since: datetime | None
    ) -> Iterable[PastCall]:
        if query := queries.first_candidates(self._call, Wanted(tools, values, since, in_run=True)):
            self.queries.append(query)
        return ()

    def repeats(self, alike: Alike) -> Counted:
        if query := queries.first_candidates(self._call, Wanted.of(alike)):
            # A query that is read ahead twice keeps its later place, so the key still comes second.
            self.queries += [query, erased_calls.key_query()]
        return Tally().counted()


def _for_rules(ids: list[UUID]) -> list[Any]:
    return list(Call.objects.filter(pk__in=ids).order_by().values_list(*queries.FOR_RULES))


def trajectory_digest(run: Run, as_cancelled: Container[UUID] = ()) -> str:
    """SHA-256 of a line for each call: its salt, then its digest, status, result and error as JSON."""
    digest = hashlib.sha256()
    for numbers in batches.split(queries.sizes_of_outcomes(run.pk)):
        for call_id, salt, *row in queries.outcomes(run.pk, numbers[0], numbers[-1]):
            if UUID(str(call_id)) in as_cancelled:
                row[1] = CallStatus.CANCELLED.value
            digest.update(f"{salt}{canonical.dumps(row)}\n".encode())
    return digest.hexdigest()


def _advice(call: Call, wanted: Wanted) -> str:
    return "Start a new run" if wanted.in_run else totals.advice(call)
