"""What importing again does to a stored run. It gains what it lacks, and what was erased stays so."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.db.models import F

from agents import erased_ids
from agents.evaluation import store
from agents.evaluation.records import NO_ARGUMENTS, CallRecord, MessageRecord, RunRecord
from agents.models import Agent, CallStatus, Origin, Run, call_digest
from agents.planning import MAX_CALLS
from agents.recorded.conversation import MAX_TOKENS, is_unique
from agents.recorded.source import TRACE, is_session
from policies.engine.money import MAX_USD
from visto_core import canonical
from visto_core.postgres import deadlines

_COUNT = re.compile(r"^\d+#")


@dataclass
class Updates:
    # Sessions that went on since they were stored, and their new calls.
    grown: int = 0
    grown_calls: int = 0
    # Sessions that went on, whose run is erased or full.
    closed: int = 0


@deadlines.using(deadlines.Deadlines(idle_in_transaction=120))
@transaction.atomic
def apply(agent: Agent, records: list[RunRecord], counts: Updates, *, dry_run: bool = False) -> None:
    """Bring the stored runs of these records up to date, and add what that changed to `counts`."""
    by_id = {record.external_id: record for record in sorted(records, key=lambda each: len(each.calls))}
    stored = agent.runs.exclude(external_id="").filter(origin=Origin.IMPORTED, external_id__in=by_id)
    # Locked, so that neither another import nor an erasure comes in between.
    runs = {
        run.external_id: run
        for run in (stored if dry_run else stored.select_for_update(no_key=True).order_by("pk"))
    }
    for external_id, run in (runs | erased_ids.runs_with(agent.pk, by_id)).items():
        record = by_id[external_id]
        if run.erased_at:
            counts.closed += is_session(external_id) and len(record.calls) > run.iterations
        elif is_session(run.external_id) or len(record.record_ids) > 1:
            _grow(run, record, counts, dry_run)


def _grow(run: Run, record: RunRecord, counts: Updates, dry_run: bool) -> None:
    """Add what a stored session lacks.

    A session only gains, since its file may be an older copy or hold only a part.
    """
    new, ended = _calls(run, record)
    if run.iterations + len(new) > MAX_CALLS:
        counts.closed += 1
        return
    said = _messages(run, record, new)
    is_later = bool(record.finished_at and run.finished_at and record.finished_at > run.finished_at)
    tokens, cost = _spent(run, record)
    has_spent = tokens > run.tokens or cost > run.cost_usd
    if not (new or ended or said or is_later or has_spent or (record.input and not run.input)):
        return
    counts.grown += 1
    counts.grown_calls += len(new)
    if dry_run:
        return
    ends = [at for at in (run.finished_at, record.finished_at) if at]
    is_current = not record.finished_at or record.finished_at == max(ends)
    answer = record.final_output if is_current or not run.final_output else ""
    run.calls.filter(number__in=ended).delete()
    _add(
        run,
        [*ended.items(), *enumerate(new, run.iterations + 1)],
        said,
        input=run.input or canonical.storable(record.input),
        final_output=canonical.storable(answer) or run.final_output,
        iterations=run.iterations + len(new),
        tokens=tokens,
        cost_usd=cost,
        labels=_labels(run, record, new),
        created_at=min(run.created_at, record.started_at or run.created_at),
        finished_at=max(ends),
    )
    if is_later:
        store.replace_ending(run, record)


def _spent(run: Run, record: RunRecord) -> tuple[int, Decimal]:
    """Return the tokens and the cost of both. Exports of different times have no span in common."""
    is_after = record.started_at and run.finished_at and record.started_at > run.finished_at
    is_before = record.finished_at and record.finished_at < run.created_at
    if is_session(run.external_id, TRACE) and (is_after or is_before):
        return min(run.tokens + record.tokens, MAX_TOKENS), min(run.cost_usd + record.cost_usd, MAX_USD)
    return max(run.tokens, record.tokens), max(run.cost_usd, record.cost_usd)


def _labels(run: Run, record: RunRecord, new: list[CallRecord]) -> dict[str, Any]:
    """Return the run's labels, which say whether any call's arguments are still missing."""
    if record.lacks_arguments and any(not call.arguments for call in new):
        return run.labels | NO_ARGUMENTS
    if not record.lacks_arguments and len(record.calls) == run.iterations + len(new):
        return {key: value for key, value in run.labels.items() if (key, value) not in NO_ARGUMENTS.items()}
    return run.labels


def _calls(run: Run, record: RunRecord) -> tuple[list[CallRecord], dict[int, CallRecord]]:
    """Return the new calls and, by their numbers, those that the record knows more of."""
    # A trace's calls are given ids that last. In a session, files that are imported apart may share one.
    is_traced = is_session(run.external_id, TRACE)
    rows = run.calls.order_by("-number").values_list("tool_call_id", "number", "status", "tool", "digest")
    known, unfinished, statuses = defaultdict(list), {}, {}
    bare, digests = set(), {}
    for stored_id, number, status, tool, digest in rows:
        # A stored id has the call's number in front.
        call_id = stored_id.partition(":")[2]
        known[call_id if is_traced else _mark(call_id, digest)].append(number)
        statuses[number], digests[number] = status, digest
        if is_traced and digest == call_digest(tool, {}):
            bare.add(number)
        if status == CallStatus.UNKNOWN:
            unfinished[call_id, tool] = number
    others, found = [], {}
    for call in record.calls:
        call_id = canonical.escape(call.tool_call_id)
        for form in _forms(call):
            digest = store.digest_of(form)
            numbers = known.get(call_id if is_traced else _mark(call_id, digest))
            if numbers and (form is call or digests[numbers[-1]] == digest):
                found[numbers.pop()] = form
                break
        else:
            others.append(call)
    new = []
    for call in others:
        # Until a call has ended, its program may write its arguments again.
        number = unfinished.get((canonical.escape(call.tool_call_id), call.tool), 0)
        if number and number not in found:
            found[number] = call
        else:
            new.append(call)
    fuller = {}
    for number, call in found.items():
        was_open, is_open = statuses[number] == CallStatus.UNKNOWN, call.status == CallStatus.UNKNOWN
        gains_arguments = number in bare and call.arguments
        if (was_open and not is_open) or (gains_arguments and was_open == is_open):
            fuller[number] = call
        elif gains_arguments:
            # The export has the request alone, so the stored outcome stays.
            fuller[number] = replace(call, **store.outcome_of(run.calls.get(number=number)))
    return new, fuller


def _forms(call: CallRecord) -> list[CallRecord]:
    """Return the call as an earlier import may have stored it, which then stays so, and as it is now."""
    if call.as_written is None:
        return [call]
    tool, arguments = call.as_written
    return [replace(call, tool=tool, arguments=arguments), call]


def _mark(call_id: str, digest: str) -> str:
    """Identify a call across imports.

    Namesakes are counted in the order in which they were read, which depends on the files given.
    """
    name = _COUNT.sub("", call_id)
    return call_id if is_unique(name) else f"{name} {digest}"


def _messages(run: Run, record: RunRecord, new_calls: list[CallRecord]) -> list[MessageRecord]:
    """Return the new messages.

    New calls go last, so each comes before the first of those that followed it.
    """
    is_new, before = {id(call) for call in new_calls}, [run.iterations]
    for call in record.calls:
        before.append(before[-1] + (id(call) in is_new))
    stored = Counter(run.messages.values_list("text", flat=True))
    new, said = [], record.messages or []
    if run.input and record.input:
        # A part of a session begins with a later message.
        stored[run.input] += 1
        said = [MessageRecord(record.input, 0, record.started_at), *said]
    for message in said:
        text = canonical.escape(message.text)
        stored[text] -= 1
        if stored[text] < 0:
            new.append(MessageRecord(message.text, before[message.calls_before], message.at))
    return new


def _add(run: Run, calls: list[tuple[int, CallRecord]], said: list[MessageRecord], **fields: Any) -> None:
    if calls:
        store.insert_calls([(run, *each) for each in calls])
    if said:
        store.insert_messages((run, *each) for each in enumerate(said, run.messages.count() + 1))
    # What it gained may hold values to mask.
    redacted = sorted({*run.redacted, *run.agent.redacted_names})
    Run.objects.filter(pk=run.pk).update(
        **fields, redacted=redacted, values_learnt=False, version=F("version") + 1, is_indexed=False
    )
