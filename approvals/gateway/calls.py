"""The gateway's calls at the gate. Visto sends them, so it asks and reports, and clients only retry."""

import json
import uuid
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.db import connection, transaction
from django.db.models import Exists, OuterRef

from agents import lookups, masking
from agents.models import REPORTED, STOPPED, Call, CallStatus, call_digest
from agents.upstreams import catalogue
from agents.upstreams.models import Upstream
from agents.upstreams.schemas import schema_of
from approvals import gate, lifecycle
from approvals.gateway import runs
from approvals.gateway.models import Letter, Undelivered
from approvals.locks import locked_call
from policies.violations import Code
from visto_core import canonical, clock, sql
from visto_core.actors import VISTO, Actor, Permission, requires

# How long an outcome waits for its client: of a call that nobody was asked about, and of any other.
# After that, the same request is a new call. A balance that was read yesterday is no answer today.
KEPT_FOR, HELD_KEPT_FOR = timedelta(minutes=30), timedelta(hours=24)
MOST_RECORDED = 1_000_000
_LETTERS_KEPT_FOR = timedelta(minutes=20)
_ITS_ROW = "identity = %(identity)s AND tool_call_id = %(id)s"
_KEEP = f"UPDATE gateway_undelivered SET answer = %(answer)s, until = %(until)s WHERE {_ITS_ROW}"
_ADD = """INSERT INTO gateway_undelivered (identity, run_id, tool_call_id, destination, answer)
    VALUES (%(identity)s, %(run)s, %(id)s, %(to)s, '') ON CONFLICT DO NOTHING"""


@dataclass(frozen=True)
class Sighting:
    """A tool as its upstream lists it now, by the settings that the call would be sent with."""

    upstream: Upstream
    # None if the upstream cannot be sent a call now.
    definition: catalogue.Definition | None

    @property
    def destination(self) -> str:
        return canonical.sha256(f"{self.upstream.pk} {self.upstream.hint}")


@dataclass(frozen=True)
class Ticket:
    identity: str
    run: UUID
    tool_call_id: str
    destination: str
    # Known once it has been asked.
    call: UUID | None = None


@dataclass(frozen=True)
class Standing:
    ticket: Ticket
    answer: gate.Answer
    # For the client, if the call has an outcome or a question that was not delivered.
    kept: dict[str, Any] | None
    is_undelivered: bool


@requires(Permission.RUN)
@transaction.atomic
def ask(
    caller: runs.Caller,
    tool: str,
    arguments: dict[str, Any],
    sighting: Sighting | None,
    *,
    by: Actor,
    joined: Ticket | None = None,
) -> Standing:
    # The request may have waited since its key was checked.
    if not lookups.agent_with_key(caller.key):
        raise PermissionDenied("This key is expired or revoked.")
    scope = [by.id, "run", caller.run] if caller.run else [by.id, "key", caller.key]
    identity = canonical.sha256(canonical.dumps([scope, caller.on_behalf_of, call_digest(tool, arguments)]))
    row = _undelivered(identity)
    if not (row or joined):
        run, id, to = runs.run_of(caller, by=by), uuid.uuid4().hex, sighting.destination if sighting else ""
        sql.rows(_ADD, identity=identity, run=run.hex, id=id, to=to)
        # Another request may have come first, and even have been answered.
        row = _undelivered(identity) or Undelivered(pk=identity, run_id=run, tool_call_id=id, destination=to)
    ticket = joined or _ticket(row)
    objection = partial(_objection, ticket, sighting)
    request = gate.Request(
        ticket.tool_call_id, tool, arguments, objection=objection, destination=ticket.destination
    )
    answer = gate.ask(ticket.run, request, by=VISTO)
    ticket, kept = replace(ticket, call=answer.call.pk), None
    if answer.decision in (gate.Instruction.DONE, gate.Instruction.IN_DOUBT):
        # Again, now that the run's lock has been had.
        row = _undelivered(identity)
        kept = row and row.tool_call_id == ticket.tool_call_id and json.loads(str(row.answer) or "null")
    elif answer.call.status == CallStatus.DENIED and not answer.call.was_held:
        # Nothing has happened that a retry could repeat, and it should be judged afresh.
        deliver(ticket)
    return Standing(ticket, answer, kept or None, bool(row and row.tool_call_id == ticket.tool_call_id))


@transaction.atomic
def report(ticket: Ticket, result: Any, error: str | None, answer: dict[str, Any]) -> None:
    assert ticket.call
    if len(text := json.dumps(result, ensure_ascii=False)) > MOST_RECORDED:
        # What is cut is no longer JSON, in which masking could find its names.
        with locked_call(ticket.call, by=VISTO) as call:
            masking.learn(call.run, results=[canonical.dumps(canonical.storable(result))])
        result = f"{text[:MOST_RECORDED]}… [cut from {len(text):,} characters]"
    call = gate.report(ticket.call, gate.Outcome(result, error and error[:MOST_RECORDED]), by=VISTO)
    until = clock.now() + (HELD_KEPT_FOR if lifecycle.needed_approval(call) else KEPT_FOR)
    values = {"answer": _stored("answer", json.dumps(answer)), "until": _stored("until", until)}
    sql.rows(_KEEP, identity=ticket.identity, id=ticket.tool_call_id, **values)


def may_go_on(ticket: Ticket, sighting: Sighting | None) -> bool:
    assert ticket.call
    with locked_call(ticket.call, by=VISTO) as call:
        is_wanted = call.status == CallStatus.RUNNING and call.run.is_open and not call.run.agent.is_paused
        try:
            return is_wanted and not _objection(ticket, sighting, call)
        except CannotBeSent:
            return False


def put_question(ticket: Ticket, question: dict[str, Any] | None) -> None:
    _row(ticket).filter(until=None).update(answer=json.dumps(question) if question else "")


def put_back(ticket: Ticket, why: str) -> None:
    """It was allowed and not sent. What was approved or granted can still run when the upstream is back."""
    assert ticket.call
    with locked_call(ticket.call, by=VISTO) as call:
        if call.status == CallStatus.RUNNING and lifecycle.needed_approval(call) and call.run.is_open:
            lifecycle.move_call(lifecycle.RETRY, call, by=VISTO)
        elif call.status == CallStatus.RUNNING:
            gate.report(call.pk, gate.Outcome(error=f"It was not sent. {why}"), by=VISTO)
            deliver(ticket)


def lose(ticket: Ticket) -> None:
    assert ticket.call
    with locked_call(ticket.call, by=VISTO) as call:
        if call.status == CallStatus.RUNNING:
            lifecycle.move_call(lifecycle.LOSE, call, by=VISTO)


def deliver(ticket: Ticket) -> None:
    """From now on, the same tool and arguments are a new call."""
    sql.rows(
        f"DELETE FROM gateway_undelivered WHERE {_ITS_ROW}", identity=ticket.identity, id=ticket.tool_call_id
    )


def forget_what_nobody_came_for() -> None:
    now = clock.now()
    its_call = Call.objects.filter(run=OuterRef("run"), tool_call_id=OuterRef("tool_call_id"))
    # A person or a deadline ended these.
    over = Undelivered.objects.filter(Exists(its_call.filter(status__in=(*REPORTED, *STOPPED))), until=None)
    if keys := list(over.values_list("pk", flat=True)[:500]):
        over.filter(pk__in=keys).update(until=now + HELD_KEPT_FOR, answer="")
    for old in (
        Undelivered.objects.filter(until__lte=now),
        Letter.objects.filter(created_at__lte=now - _LETTERS_KEPT_FOR),
    ):
        if keys := list(old.values_list("pk", flat=True)[:500]):
            old.filter(pk__in=keys).delete()


def _undelivered(identity: str) -> Undelivered | None:
    return next(iter(sql.instances(Undelivered, "identity = %(identity)s", identity=identity)), None)


def _stored(name: str, value: Any) -> Any:
    field: Any = Undelivered._meta.get_field(name)
    return field.get_db_prep_save(value, connection)


def _ticket(row: Undelivered | None) -> Ticket:
    assert row
    return Ticket(row.identity, row.run_id, row.tool_call_id, row.destination)


def _row(ticket: Ticket) -> Any:
    return Undelivered.objects.filter(pk=ticket.identity, tool_call_id=ticket.tool_call_id)


def _objection(ticket: Ticket, sighting: Sighting | None, call: Call) -> tuple[Code, str] | None:
    """Why a call that the policy would let by cannot be sent."""
    if sighting and sighting.definition is None:
        raise CannotBeSent
    tool = sighting and catalogue.find(call.run.agent_id, call.tool)
    if not (sighting and tool and tool.upstream_id == sighting.upstream.pk):
        return Code.TOOL_NOT_ALLOWED, f"No upstream of this agent has the tool {call.tool}."
    if tool.revision != sighting.upstream.revision:
        raise CannotBeSent
    if ticket.destination != sighting.destination:
        return Code.TOOL_NOT_ALLOWED, f"{call.tool} has been moved to another server since this call."
    if tool.changed_json or catalogue.pinned(sighting.definition or {}) != tool.accepted_json:
        return Code.TOOL_NOT_ALLOWED, f"The tool {call.tool} has changed, and an admin has not accepted that."
    # An upstream may well read "700" as 700, which a rule about amounts has not seen.
    is_checked = not call.run.agent.current_policy.observes
    problem = is_checked and schema_of(tool.accepted_json).problem(call.arguments)
    return (Code.INVALID_ARGUMENTS, f"{problem} The tool would not accept it.") if problem else None


class CannotBeSent(Exception):
    """The upstream is unavailable, or its settings have just changed. Nothing was changed."""
