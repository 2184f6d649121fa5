"""Whoever ran a tool reports what it did, in time or late."""

import secrets
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from uuid import UUID

from agents import masking, usage
from agents.history import kind_marks
from agents.models import REPORTED, UNREPORTED, Call, CallStatus, Origin, Run, RunStatus, call_digest
from approvals import gate, late_reports, lifecycle, requester
from approvals.errors import Conflict
from approvals.late_reports import Bearing
from approvals.models import Approval
from approvals.storage.locks import locked_call
from audit.actions import Action
from policies.engine.money import ZERO
from visto_core import canonical
from visto_core.actors import VISTO, Actor, Permission, requires


@dataclass(frozen=True)
class Outcome:
    result: Any = None
    error: str | None = None
    # None leaves what the call reserved.
    cost_usd: Decimal | None = None
    tokens: int | None = None
    # What the tool really got, from a runtime in which something else can change it.
    arguments: dict[str, Any] | None = None
    # False, with an error, only if it is certain that the tool did nothing.
    ran: bool = True
    # The tool asked a model, as one that starts a sub-agent does.
    by_model: bool = False

    def __post_init__(self) -> None:
        if not self.ran and self.error is None:
            raise ValueError("A tool that did not run has an error, and no result.")

    @property
    def charge_usd(self) -> Decimal | None:
        """What replaces the call's reserved cost. A call that did not run frees it."""
        if self.cost_usd is None and not self.ran:
            return ZERO
        return self.cost_usd

    @property
    def stored(self) -> tuple[str, str, str]:
        """The call's status, result and error."""
        if self.error is None:
            return CallStatus.SUCCEEDED, canonical.dumps(canonical.storable(self.result)), ""
        return CallStatus.FAILED, "", canonical.escape(self.error)


@requires(Permission.RUN)
def report(call_id: UUID, outcome: Outcome, *, by: Actor) -> Call:
    """Record what a tool did. It has happened, so no policy or limit applies."""
    stored = outcome.stored
    with locked_call(call_id, by=by) as call:
        take_report(call, outcome, stored, by=by)
    return call


def take_report(call: Call, outcome: Outcome, stored: tuple[str, str, str], *, by: Actor) -> None:
    """Do as `report` for a locked call. `stored` is slow, so it is made before the lock is taken."""
    if not runs_the_tool(by, call):
        raise Conflict("Only a live run of an external agent takes results, for tools that it runs.")
    if call.status in UNREPORTED:
        _take(call, outcome, stored)
    elif not _is_sent_again(call, outcome, stored):
        _take_late(call, outcome, stored)


def _is_sent_again(call: Call, outcome: Outcome, stored: tuple[str, str, str]) -> bool:
    if stored != (call.status, call.result_json, call.error):
        return False
    # A person who found that a failure did nothing had this very error before them.
    return outcome.ran == call.ran or (call.did_not_run and late_reports.was_settled(call))


def _take(call: Call, outcome: Outcome, stored: tuple[str, str, str]) -> None:
    if call.status == CallStatus.RUNNING:
        step = lifecycle.SUCCEED if outcome.error is None else lifecycle.FAIL
    else:
        step = lifecycle.SUCCEED_LATE if outcome.error is None else lifecycle.FAIL_LATE
    keep_outcome(call, outcome, stored)
    if outcome.arguments is not None:
        _record_mismatch(call, canonical.storable(outcome.arguments))
    result_digest = canonical.sha256(call.salt + call.result_json)
    data: dict[str, Any] = {"status": step.to, "digest": call.public_digest, "result_digest": result_digest}
    if not outcome.ran:
        data["ran"] = False
    elif call.is_behind_a_prompt:
        requester.record_a_prompts_yes(call)
    lifecycle.move_call(step, call, by=call.run.agent.actor, data=data)
    if outcome.error is None and call.run.status == RunStatus.WAITING:
        _freshen_holds(call.run)


def _freshen_holds(run: Run) -> None:
    """Give more time to the held calls of a locked run that has just repeated their look-up."""
    for held in run.calls.filter(status=CallStatus.PENDING, approval__stale_at__isnull=False):
        hold = gate.check(held).violation
        if hold and hold.is_hold:
            Approval.objects.filter(call=held).update(stale_at=hold.stale_at)


def _take_late(call: Call, outcome: Outcome, stored: tuple[str, str, str]) -> None:
    """Take a report for a call that was said not to have run, was settled, or was put back by a restore."""
    bearing = late_reports.bearing(call, failed=outcome.error is not None, ran=outcome.ran)
    if bearing is None and call.status in REPORTED:
        raise Conflict("This call already has a different result.")
    if bearing is None:
        raise Conflict(f"This call is {call.status}. Only a running or unknown call takes a result.")
    status, _result, error = stored
    data = {"was": call.status, "status": status, "ran": outcome.ran, "error": error}
    data["digest"] = call.public_digest
    if bearing in (Bearing.CONFIRMS, Bearing.OVERTURNS):
        late_reports.take_back(call, canonical.sha256(secrets.token_hex()))
        _take(call, outcome, stored)
    if bearing in (Bearing.OVERTURNS, Bearing.DISPUTES):
        late_reports.record_contradiction(call, data)


def keep_outcome(call: Call, outcome: Outcome, stored: tuple[str, str, str]) -> None:
    """Put it on a locked call, for its next step to store. `stored` is slow, so it is made beforehand."""
    usage.charge(
        call,
        call.cost_usd if outcome.charge_usd is None else outcome.charge_usd,
        call.tokens if outcome.tokens is None else outcome.tokens,
    )
    _status, call.result_json, call.error = stored
    call.did_not_run = not outcome.ran
    call.by_model = outcome.by_model
    masking.learn(call.run, results=[call.result_json])


def _record_mismatch(call: Call, ran: dict[str, Any]) -> None:
    if call_digest(call.tool, ran) != call.digest:
        masking.learn(call.run, arguments=[canonical.dumps(ran)])
        kind_marks.look_again(call)
        data = {"arguments": call.arguments, "digest": call.public_digest, "ran_with": ran}
        lifecycle.record(Action.CALL_MISMATCHED, call, by=call.run.agent.actor, data=data)


def runs_the_tool(by: Actor, call: Call) -> bool:
    return call.run.origin == Origin.LIVE and call.visto_runs == (by == VISTO)
