"""A runtime asks whether a tool may run, and asks again, until it is told to go or to stop."""

import secrets
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import Any
from uuid import UUID

from django.utils import timezone

from agents import lookups
from agents.models import REPORTED, UNREPORTED, Agent, Call, CallStatus, Origin, Run, call_digest
from agents.planning import MAX_CALLS
from approvals import calls, judging
from approvals.errors import Conflict
from approvals.locks import locked_run
from approvals.models import Approval
from audit import log, prepared
from policies.money import ZERO
from policies.violations import PolicyViolationError
from visto_core import canonical

_step = prepared.Query(lambda run, number: Call.objects.filter(run=run, number=number))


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
    # A hosted model's arguments were not a JSON object.
    malformed: bool = False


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
        call = _find(run, request.tool_call_id, digest) or _add(run, request, digest)
        calls.lapse_if_overdue(call)
        to_judge = call._state.adding or call.status == CallStatus.APPROVED
        if to_judge:
            _admit(call, attempt)
        return _answer(call, attempt, just_judged=to_judge)


def _find(run: Run, tool_call_id: str, digest: str) -> Call | None:
    number = lookups.call_number(run.id, tool_call_id, digest)
    if number is None:
        return None
    call = _step.get(run.id, number)
    call.run = run
    return call


def _add(run: Run, request: Request, digest: str) -> Call:
    if run.iterations >= MAX_CALLS:
        raise Conflict(f"A run takes at most {MAX_CALLS:,} calls. Start a new run.")
    run.iterations += 1
    call = Call(
        run=run,
        live_agent_id=run.agent_id,
        created_at=timezone.now(),
        number=run.iterations,
        tool_call_id=request.tool_call_id,
        tool=request.tool,
        arguments_json=canonical.dumps(request.arguments),
        digest=digest,
        asked_digest=digest,
        reason=request.reason,
        hallucinated=request.malformed or None,
    )
    calls.charge(call, request.cost_usd, request.tokens)
    return call


def _admit(call: Call, attempt: str) -> None:
    """Judge a new call, or an approved one again: the policy may have changed while it waited."""
    verdict = judging.judge(call)
    violation = verdict.violation
    if violation and not violation.is_hold:
        judging.deny(call, violation)
    elif violation and not (call.was_held and judging.votes_suffice(call, violation)):
        judging.hold(call, violation)
    else:
        _start(call, attempt, verdict.observed)


def _start(call: Call, attempt: str, observed: PolicyViolationError | None) -> None:
    if observed and observed.is_hold and call.was_held:
        observed = None
    if observed:
        call.was_observed, call.violation_json = True, canonical.dumps(observed.to_dict())
    calls.mark_running(call, attempt)
    if observed:
        judging.record(call, observed, action="policy.observed")
    if call.was_held:
        log.record(
            "call.started", actor=call.run.agent.actor, about=call.subject, data={"digest": call.digest}
        )


def _answer(call: Call, attempt: str, *, just_judged: bool) -> Answer:
    is_theirs = call.status == CallStatus.RUNNING and call.attempt == attempt and call.run.is_open
    if is_theirs and (just_judged or not lookups.is_paused(call.run.agent_id)):
        return Answer(Decision.ALLOW, call, call.message)
    if call.status in UNREPORTED:
        return Answer(
            Decision.IN_DOUBT, call, "An attempt was told to go and has not reported. Do not run it."
        )
    if call.status in REPORTED:
        return Answer(Decision.DONE, call)
    if call.status == CallStatus.PENDING:
        return Answer(Decision.WAIT, call, call.message, calls.approval_of(call))
    return Answer(Decision.DENY, call, call.message)
