"""The moves that a call can make. Callers hold the run's lock."""

from decimal import Decimal

from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.utils import timezone

from agents import usage
from agents.models import NOT_STARTED, Call, CallStatus, Run, RunStatus
from approvals import wakeups
from approvals.models import Approval, ApprovalStatus
from approvals.notifications import outbox
from approvals.notifications.models import Event
from audit import log, prepared
from policies.money import ZERO

_any_with_status = prepared.Query(
    lambda run, *statuses: Call.objects.filter(run=run, status__in=statuses).order_by().values_list("pk")[:1]
)
_approval = prepared.Query(lambda call: Approval.objects.filter(call=call))


def approval_of(call: Call) -> Approval | None:
    approval = None if call._state.adding else _approval.first(call.pk)
    if approval:
        approval.call = call
    return approval


def charge(call: Call, cost_usd: Decimal, tokens: int) -> None:
    """Replace what the call counts against its run."""
    run = call.run
    if run.agent.current_policy.max_cost_usd_per_day is not None and usage.counts_today(call):
        usage.add(run.agent, cost_usd - call.cost_usd)
    run.cost_usd += cost_usd - call.cost_usd
    run.tokens += tokens - call.tokens
    run.active_at = timezone.now()
    prepared.save(run, "cost_usd", "tokens", "iterations", "active_at")
    call.cost_usd, call.tokens = cost_usd, tokens


def stop(call: Call, status: CallStatus, message: str) -> None:
    """End a call that will never run, and free what it had reserved."""
    charge(call, ZERO, 0)
    call.status, call.message = status, message
    call.deadline, call.finished_at = None, timezone.now()
    prepared.save(call)


def announce(call: Call) -> None:
    """Tell whoever waits for this call that it has moved."""
    update_run_status(call.run)
    wakeups.wake_waiters(call)
    wakeups.wake_worker(call.run)


def update_run_status(run: Run) -> None:
    if not run.is_open:
        return
    needs_person = CallStatus.PENDING, (CallStatus.UNKNOWN if run.hosted else CallStatus.PENDING)
    status = RunStatus.WAITING if _any_with_status.all(run.pk, *needs_person) else RunStatus.RUNNING
    if status != run.status:
        run.status = status
        prepared.save(run, "status")


def close_approval(
    call: Call, status: ApprovalStatus, *, by: AbstractUser | None = None, comment: str = ""
) -> None:
    """A decision that was made stays on record, whatever becomes of the call."""
    Approval.objects.filter(call=call, status=ApprovalStatus.PENDING).update(
        status=status, decided_at=timezone.now(), decided_by=by, comment=comment, notice_at=None
    )


def lapse_if_overdue(call: Call) -> None:
    """Apply a deadline that has passed. Whoever comes first does it, so nothing waits for the sweeper."""
    if call.deadline is None or call.deadline > timezone.now():
        return
    if call.status in NOT_STARTED:
        _expire(call)
    else:
        mark_unknown(call)


def _expire(call: Call) -> None:
    was_approved = call.status == CallStatus.APPROVED
    why = "It was approved but not used in time" if was_approved else "Nobody decided before the deadline"
    stop(
        call,
        CallStatus.EXPIRED,
        f"The request expired. {why}, so the tool did not run. A new call may ask again.",
    )
    close_approval(call, ApprovalStatus.EXPIRED)
    announce(call)
    if approval := approval_of(call):
        outbox.about_approval(Event.EXPIRED, approval)
    log.record("approval.expired", actor=log.SYSTEM, about=call.subject, data={"was_approved": was_approved})


def cancel(call: Call, *, by: object) -> None:
    stop(call, CallStatus.CANCELLED, "The run was closed before this call ran.")
    close_approval(call, ApprovalStatus.CANCELLED)
    wakeups.wake_waiters(call)
    log.record("approval.cancelled", actor=by, about=call.subject)


def mark_running(call: Call, attempt: str) -> None:
    now = timezone.now()
    call.status, call.attempt, call.started_at = CallStatus.RUNNING, attempt, now
    # A hosted call has its worker's lease for a deadline.
    call.deadline = None if call.run.hosted else now + settings.REPORT_WITHIN
    prepared.save(call)


def mark_unknown(call: Call) -> None:
    """It was told to go and never reported. It keeps its cost until somebody says what happened."""
    call.status, call.deadline = CallStatus.UNKNOWN, None
    prepared.save(call)
    update_run_status(call.run)
    outbox.call_unknown(call)
    log.record("call.unknown", actor=log.SYSTEM, about=call.subject)
