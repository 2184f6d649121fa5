"""A report for a call about which Visto has already said something else.

The agent was there, so its report is never turned away unheard. If it contradicts what people were told,
they are told that too.
"""

from enum import Enum, auto
from typing import Any

from agents.models import NOT_STARTED, STOPPED, Call, CallStatus
from approvals import lifecycle
from approvals.notifications import outbox
from approvals.notifications.models import Event
from audit.actions import Action
from audit.models import Entry
from visto_core import clock

# The last of these says where a call's present status came from.
_TURNS = (
    Action.APPROVAL_REOPENED,
    Action.CALL_STARTED,
    Action.CALL_SETTLED,
    Action.CALL_EXECUTED,
)


class Bearing(Enum):
    """How a report bears on what Visto has said."""

    # It agrees with a person's note, and takes its place.
    CONFIRMS = auto()
    # The tool ran after all, and the report becomes the call's outcome.
    OVERTURNS = auto()
    # A person saw it work. An error is no proof that it did not, so the call still counts.
    DISPUTES = auto()
    DISPUTES_AGAIN = auto()


def bearing(call: Call, *, failed: bool, ran: bool) -> Bearing | None:
    """Return None if this locked call, which is neither running nor unknown, takes no such report."""
    if call.did_not_run and ran:
        return Bearing.OVERTURNS
    entries = Entry.objects.filter(run=str(call.run_id), call=str(call.pk))
    last = entries.filter(action__in=_TURNS).order_by("-sequence").values_list("action", flat=True).first()
    if last == Action.APPROVAL_REOPENED and call.status in (*NOT_STARTED, *STOPPED) and ran:
        return Bearing.OVERTURNS
    if last != Action.CALL_SETTLED:
        return None
    if call.status == CallStatus.FAILED or not failed:
        return Bearing.CONFIRMS
    if entries.filter(action=Action.CALL_CONTRADICTED).exists():
        return Bearing.DISPUTES_AGAIN
    return Bearing.DISPUTES


def was_settled(call: Call) -> bool:
    return Entry.objects.filter(run=str(call.run_id), call=str(call.pk), action=Action.CALL_SETTLED).exists()


def take_back(call: Call, attempt: str) -> None:
    """Make the call unknown, so that the caller can give it the reported outcome before it commits."""
    if call.status in (*NOT_STARTED, *STOPPED):
        # Its start was lost with the rest of what followed the backup.
        call.attempt, call.started_at, call.message = attempt, clock.now(), ""
    was_waiting = call.status == CallStatus.PENDING
    call.result_json, call.finished_at = "", None
    lifecycle.move_call(lifecycle.TAKE_BACK, call, by=call.run.agent.actor)
    if was_waiting:
        outbox.refresh(call.approval)


def record_contradiction(call: Call, data: dict[str, Any]) -> None:
    lifecycle.record(Action.CALL_CONTRADICTED, call, by=call.run.agent.actor, data=data)
    outbox.publish(Event.CONTRADICTED, call.run, call)
