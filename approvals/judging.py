"""Putting a live call to its agent's current policy, and recording a refusal or a hold."""

from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any, cast

from django.utils import timezone

from agents import lookups, masking, usage
from agents.history import StoredHistory
from agents.models import Call, CallStatus
from approvals import calls
from approvals.models import Approval, ApprovalStatus
from approvals.notifications import outbox
from approvals.notifications.models import Event
from approvals.review import votes
from audit import log, prepared
from policies.agent_policy import PolicyViolationError, enforce_policy
from policies.money import MAX_USD, ZERO
from visto_core import canonical


@dataclass(frozen=True)
class Verdict:
    violation: PolicyViolationError | None = None
    # What a policy that only observes would have raised.
    observed: PolicyViolationError | None = None


def judge(call: Call) -> Verdict:
    """The counters already include the call, which is judged as of its turn, without its reservation."""
    run, agent = call.run, call.run.agent
    policy, is_new = agent.current_policy, call._state.adding
    call.policy_version_id = agent.policy.current_id
    if not set(policy.redact) <= set(run.redacted):
        run.redacted = sorted({*run.redacted, *policy.redact})
        run.save(update_fields=["redacted"])
    cost_today = ZERO
    if policy.max_cost_usd_per_day is not None:
        cost_today = usage.cost_today(agent) - (call.cost_usd if usage.counts_today(call) else ZERO)
    counts_calls = is_new and policy.max_calls_per_minute is not None
    try:
        observed = enforce_policy(
            call.tool,
            # What a model sent in place of arguments is no object, and is refused as such.
            cast(Any, call.arguments_json) if call.hallucinated else call.arguments,
            policy,
            iterations_so_far=call.number - 1,
            cost_so_far=bounded(run.cost_usd - call.cost_usd),
            call_cost=call.cost_usd,
            tokens_so_far=run.tokens - call.tokens,
            call_tokens=call.tokens,
            history=StoredHistory(call),
            run_input=run.input,
            labels=run.labels,
            cost_today=bounded(cost_today),
            calls_last_minute=usage.calls_last_minute(agent) if counts_calls else 0,
            requester_known=partial(votes.is_known, run.on_behalf_of),
            paused=lookups.is_paused(agent.pk),
            run_closed=not run.is_open,
            now=timezone.now(),
        )
    except PolicyViolationError as violation:
        return Verdict(violation=violation)
    return Verdict(observed=observed)


def bounded(total: Decimal) -> Decimal:
    # Reported costs can add up to more than one amount may be, and SQLite rounds large sums.
    return min(max(total, ZERO), MAX_USD)


def deny(call: Call, violation: PolicyViolationError) -> None:
    call.violation_json = canonical.dumps(violation.to_dict())
    calls.stop(call, CallStatus.DENIED, violation.message)
    record(call, violation)


def hold(call: Call, violation: PolicyViolationError) -> None:
    """Ask for approval, or for more of it than the call has. Votes already given stand."""
    call.status, call.was_held = CallStatus.PENDING, True
    call.violation_json, call.message = canonical.dumps(violation.to_dict()), violation.message
    approval = calls.approval_of(call) or Approval(created_at=timezone.now())
    approval.call, approval.demands = call, violation.demands
    approval.status, approval.comment = ApprovalStatus.PENDING, ""
    approval.decided_at = approval.decided_by = None
    approval.expires_at = call.deadline = timezone.now() + approval.time_allowed
    approval.reminded = False
    approval.plan_notice()
    prepared.save(call)
    prepared.save(approval)
    calls.update_run_status(call.run)
    outbox.about_approval(Event.REQUESTED, approval)
    record(call, violation, approval=str(approval.id))


def votes_suffice(call: Call, hold: PolicyViolationError) -> bool:
    approval = calls.approval_of(call)
    if approval is None or approval.status != ApprovalStatus.APPROVED:
        return False
    approval.demands = hold.demands
    return not votes.missing(approval)


def record(
    call: Call,
    violation: PolicyViolationError,
    *,
    action: str = "policy.violation",
    by: object = None,
    **more: object,
) -> None:
    data = {**violation.to_dict(), "policy_version": call.version_number, **more}
    if call.run.redacted:
        data["arguments"] = masking.masked_call(call).arguments
    log.record(action, actor=by or call.run.agent.actor, about=call.subject, code=violation.code, data=data)
