"""Putting a live call to its agent's current policy, and recording a refusal or a hold."""

from django.utils import timezone

from agents.models import Call, CallStatus
from approvals import calls
from approvals.models import Approval
from audit import canonical, log
from policies import versions
from policies.agent_policy import AgentPolicy, PolicyViolationError, enforce_policy
from policies.money import MAX_USD, ZERO


def current_policy(call: Call) -> AgentPolicy:
    return versions.load(str(call.run.agent.policy.current_id))


def judge(call: Call, *, approved: bool) -> PolicyViolationError | None:
    """The run's counters already include the call, which is judged as of its own turn."""
    run = call.run
    call.policy_version_id = run.agent.policy.current_id
    try:
        enforce_policy(
            call.tool,
            call.arguments,
            current_policy(call),
            iterations_so_far=call.number - 1,
            # Reported costs can add up to more than one amount may be, and SQLite rounds large sums.
            cost_so_far=min(max(run.cost_usd - call.cost_usd, ZERO), MAX_USD),
            human_approved=approved,
            call_cost=call.cost_usd,
            run_closed=not run.is_open,
        )
    except PolicyViolationError as violation:
        return violation
    return None


def deny(call: Call, violation: PolicyViolationError) -> None:
    call.violation_json = canonical.dumps(violation.to_dict())
    calls.stop(call, CallStatus.DENIED, violation.message)
    _record(call, violation)


def hold(call: Call, violation: PolicyViolationError) -> None:
    call.status, call.was_held = CallStatus.PENDING, True
    call.violation_json, call.message = canonical.dumps(violation.to_dict()), violation.message
    call.deadline = timezone.now() + current_policy(call).expires_after
    call.save()
    Approval.objects.create(call=call, expires_at=call.deadline)
    calls.update_run_status(call.run)
    _record(call, violation)


def _record(call: Call, violation: PolicyViolationError) -> None:
    data = {**violation.to_dict(), "policy_version": call.policy_version and call.policy_version.number}
    log.record(
        "policy.violation", actor=call.run.agent.actor, about=call.subject, code=violation.code, data=data
    )
