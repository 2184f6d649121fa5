"""An approved call that lacks a fact stays approved, and the same call takes it up under any id."""

from datetime import timedelta

from django.db.models import Q

from agents.models import NOT_STARTED, Call, CallStatus, Run
from approvals.models import PutOff
from approvals.storage import fact_turns, writes
from visto_core import canonical, clock

_HOSTED_RETRY = timedelta(seconds=30)


def put_off(call: Call) -> bool:
    """Mark a locked call. Say whether that is news."""
    if call.run.visto_plans:
        call.run.due_at = call.run.due_at or clock.now() + _HOSTED_RETRY
    return PutOff.objects.get_or_create(call=call, asked_as="")[1]


def taken_up_by(run: Run, tool_call_id: str, digest: str) -> Call | None:
    """Find the call of a locked run that a request with a new id stands for, now and from now on."""
    if not fact_turns.has_put_off_calls(run.pk):
        return None
    asked_as = _alias(tool_call_id, digest)
    is_waiting = Q(call__status=CallStatus.APPROVED) & (Q(call__digest=digest) | Q(call__asked_digest=digest))
    rows = PutOff.objects.filter(Q(asked_as=asked_as) | is_waiting, call__run=run)
    found = list(rows.order_by("call__number").values_list("call", "asked_as"))
    if not found:
        return None
    known = [call_id for call_id, known_as in found if known_as == asked_as]
    call = run.calls.get(pk=known[0] if known else found[0][0])
    if call.status in NOT_STARTED:
        _rename(call, tool_call_id)
    return call


def _rename(call: Call, tool_call_id: str) -> None:
    """Give it the id that may be told to go, which is then found even if the policy loses its facts."""
    for digest in {call.digest, call.asked_digest}:
        PutOff.objects.get_or_create(call=call, asked_as=_alias(call.tool_call_id, digest))
    call.tool_call_id = tool_call_id
    writes.update(call, ["tool_call_id"])
    call.run.version += 1


def _alias(tool_call_id: str, digest: str) -> str:
    return canonical.sha256(canonical.dumps([tool_call_id, digest]))
