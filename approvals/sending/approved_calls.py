"""`approval: {then: run}`: a worker judges an approved call again and sends it, with nobody asking."""

from functools import partial
from uuid import UUID

from django.db.models import QuerySet

from agents.models import Call, CallStatus
from approvals import gate, lifecycle, then_run
from approvals.gateway.deliveries import AskAgain
from approvals.models import Approval
from approvals.sending import asking
from approvals.sending.upstream_visits import Visit
from approvals.storage.locks import locked_call
from policies.engine.violations import PolicyViolationError
from visto_core import clock
from visto_core.actors import VISTO


class _NoLonger(Exception):
    """The policy no longer has Visto send this call unasked. Nothing was changed."""


def due() -> QuerySet[Call]:
    now = clock.now()
    # The deadline has an index.
    return Call.objects.filter(deadline__isnull=False, status=CallStatus.APPROVED, send_at__lte=now)


def send(call_id: UUID) -> None:
    # If this worker gets nowhere, the call is due again.
    if not due().filter(pk=call_id).update(send_at=clock.now() + then_run.RETRY_AFTER):
        return
    call = Call.objects.get(pk=call_id)
    way_to_ask = Approval.for_call(call).asking
    request = gate.Request(call.tool_call_id, call.tool, {}, objection=_require_leave, asking=way_to_ask)
    try:
        asking.carry_out(request, partial(_attempt, call_id, request))
    except AskAgain:
        return
    except _NoLonger:
        _leave_to_its_agent(call_id)


def _attempt(call_id: UUID, request: gate.Request, visit: Visit | None, has_visited: bool) -> gate.Answer:
    with locked_call(call_id, by=VISTO) as call:
        if not call.then_run:
            raise _NoLonger
        return asking.decide(call, request, visit, has_visited, unasked=True)


def _require_leave(call: Call, hold: PolicyViolationError | None) -> None:
    if not any(policy.sends_unasked for policy in call.run.agent.policies):
        raise _NoLonger
    if hold and not then_run.is_said_by_all(hold.demands):
        raise _NoLonger


def _leave_to_its_agent(call_id: UUID) -> None:
    with locked_call(call_id, by=VISTO) as call:
        if call.status != CallStatus.APPROVED:
            return
        if call.run.is_open:
            Call.objects.filter(pk=call_id).update(then_run=False, send_at=None)
        else:
            call.message = "Its run is over, and the policy no longer has Visto send it."
            lifecycle.move_call(lifecycle.CANCEL, call, by=VISTO)
