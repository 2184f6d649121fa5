"""A runtime asks whether a tool may run, and asks again, until it is told to go or to stop."""

import secrets
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import Any
from uuid import UUID

from agents.models import REPORTED, UNREPORTED, Agent, Call, CallStatus, Origin, Run, call_digest
from approvals import calls, judging
from approvals.errors import Conflict
from approvals.locks import locked_run
from approvals.models import Approval
from audit import canonical, log
from policies.money import ZERO

MAX_CALLS = 10_000


class Decision(StrEnum):
    ALLOW = "allow"
    WAIT = "wait"
    DENY = "deny"
    DONE = "done"
    IN_DOUBT = "in_doubt"


@dataclass(frozen=True)
class Request:
    tool_call_id: str
    tool: str
    arguments: dict[str, Any]
    attempt: str = ""
    cost_usd: Decimal = ZERO
    tokens: int = 0
    reason: str = ""


@dataclass(frozen=True)
class Answer:
    decision: Decision
    call: Call
    message: str = ""
    approval: Approval | None = None


def ask(run_id: UUID, request: Request, *, owner: Agent | None = None, lease: int | None = None) -> Answer:
    digest = call_digest(request.tool, request.arguments)
    # Only a digest of the token is stored. With no token, no later request can be the same attempt.
    attempt = canonical.sha256(request.attempt or secrets.token_hex())
    with locked_run(run_id, owner=owner, lease=lease) as run:
        if run.origin != Origin.LIVE or (run.hosted and lease is None):
            raise Conflict("Only a live run of an external agent takes calls.")
        call = _find(run, request.tool_call_id, digest)
        if call is None:
            call = _add(run, request, digest)
            _admit(call, attempt)
        else:
            calls.lapse_if_overdue(call)
            if call.status == CallStatus.APPROVED:
                _admit(call, attempt)
        return _answer(call, attempt)


def _find(run: Run, tool_call_id: str, digest: str) -> Call | None:
    return next(iter(run.calls.filter(tool_call_id=tool_call_id, asked_digest=digest).order_by()), None)


def _add(run: Run, request: Request, digest: str) -> Call:
    if run.iterations >= MAX_CALLS:
        raise Conflict(f"A run takes at most {MAX_CALLS:,} calls. Start a new run.")
    run.iterations += 1
    call = Call(
        run=run,
        number=run.iterations,
        tool_call_id=request.tool_call_id,
        tool=request.tool,
        arguments_json=canonical.dumps(request.arguments),
        digest=digest,
        asked_digest=digest,
        reason=request.reason,
    )
    calls.charge(call, request.cost_usd, request.tokens)
    return call


def _admit(call: Call, attempt: str) -> None:
    """Judge a new call, or an approved one again: the policy may have changed while it waited."""
    violation = judging.judge(call, approved=call.was_held)
    if violation is None:
        calls.mark_running(call, attempt)
        if call.was_held:
            log.record(
                "call.started", actor=call.run.agent.actor, about=call.subject, data={"digest": call.digest}
            )
    elif violation.is_hold:
        judging.hold(call, violation)
    else:
        judging.deny(call, violation)


def _answer(call: Call, attempt: str) -> Answer:
    if call.status == CallStatus.RUNNING and call.attempt == attempt and call.run.is_open:
        return Answer(Decision.ALLOW, call)
    if call.status in UNREPORTED:
        return Answer(
            Decision.IN_DOUBT, call, "An attempt was told to go and has not reported. Do not run it."
        )
    if call.status in REPORTED:
        return Answer(Decision.DONE, call)
    if call.status == CallStatus.PENDING:
        return Answer(Decision.WAIT, call, call.message, Approval.objects.get(call=call))
    return Answer(Decision.DENY, call, call.message)
