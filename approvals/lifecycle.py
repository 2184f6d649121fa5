"""Which status may follow which, and what each step records and wakes. No other module writes a status.

Callers hold the run's lock, which stores the run on its way out. NEW stands for a row that is not stored yet.
docs/concepts.md and docs/development.md draw this table.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS
from django.db.models import QuerySet

from agents import masking, usage
from agents.history import argument_index, kind_marks
from agents.history.stored import trajectory_digest
from agents.models import NEW, NOT_STARTED, OPEN, REPORTED, STOPPED, Call, Run
from agents.models import CallStatus as C
from agents.models import RunStatus as R
from agents.storage import lookups
from approvals import then_run, wakeups
from approvals.models import Approval
from approvals.models import ApprovalStatus as A
from approvals.notifications import outbox
from approvals.notifications.models import Event
from approvals.review import vouching
from approvals.storage import fast_writes, writes
from approvals.telemetry import spans
from audit import log
from audit.actions import Action
from policies.engine.money import ZERO
from visto_core import clock
from visto_core.actors import VISTO, Actor
from visto_core.postgres.pools import Pool
from visto_core.sentences import recipe


@dataclass(frozen=True)
class Step:
    model: type[Call | Approval | Run]
    sources: tuple[str, ...]
    to: str
    # The audit entry. With `only_if_held`, a call that needed neither a person nor a grant leaves none.
    action: Action | None = None
    only_if_held: bool = False
    # What the call's approval does meanwhile.
    approval: "Step | None" = None
    # Whether waiting clients, and a hosted run's worker, are told.
    wakes: bool = False
    event: Event | None = None


# Approvals, which move only with their calls.
ASK = Step(Approval, (NEW, A.APPROVED, A.PENDING), A.PENDING)
YES = Step(Approval, (A.PENDING,), A.APPROVED)
NO = Step(Approval, (A.PENDING,), A.REJECTED)
TIME_OUT = Step(Approval, (A.PENDING,), A.EXPIRED)
WITHDRAW = Step(Approval, (A.PENDING,), A.CANCELLED)

# Calls, at the gate.
ALLOW = Step(Call, (NEW, C.APPROVED), C.RUNNING, Action.CALL_STARTED, only_if_held=True)
DENY = Step(Call, (NEW, C.APPROVED), C.DENIED, Action.POLICY_VIOLATION)
HOLD = Step(Call, (NEW, C.APPROVED), C.PENDING, Action.POLICY_VIOLATION, approval=ASK, event=Event.REQUESTED)
# ALLOW, for a runtime that asks the requester itself.
PROMPT = Step(Call, (NEW, C.APPROVED), C.RUNNING, Action.CALL_PROMPTED)
SUCCEED = Step(Call, (C.RUNNING,), C.SUCCEEDED, Action.CALL_EXECUTED, only_if_held=True)
FAIL = Step(Call, (C.RUNNING,), C.FAILED, Action.CALL_EXECUTED, only_if_held=True)
SUCCEED_LATE = Step(Call, (C.UNKNOWN,), C.SUCCEEDED, Action.CALL_EXECUTED, wakes=True)
FAIL_LATE = Step(Call, (C.UNKNOWN,), C.FAILED, Action.CALL_EXECUTED, wakes=True)
# Never committed: a late report takes its own step in the same transaction. See approvals.late_reports.
TAKE_BACK = Step(Call, (*NOT_STARTED, *STOPPED, *REPORTED), C.UNKNOWN, approval=WITHDRAW)

# Calls, by a person.
EDIT = Step(Call, (C.PENDING,), C.PENDING, Action.APPROVAL_EDITED)
APPROVE = Step(
    Call, (C.PENDING,), C.APPROVED, Action.APPROVAL_APPROVED, approval=YES, wakes=True, event=Event.APPROVED
)
REJECT = Step(
    Call, (C.PENDING,), C.REJECTED, Action.APPROVAL_REJECTED, approval=NO, wakes=True, event=Event.REJECTED
)
CONFIRM = replace(APPROVE, action=Action.APPROVAL_COMPLETED)
DECLINE = replace(REJECT, action=Action.APPROVAL_DECLINED)
SETTLE_RAN = Step(Call, (C.UNKNOWN,), C.SUCCEEDED, Action.CALL_SETTLED, wakes=True)
SETTLE_NOT_RUN = Step(Call, (C.UNKNOWN,), C.FAILED, Action.CALL_SETTLED, wakes=True)
SETTLE_FAILURE = Step(Call, (C.FAILED,), C.FAILED, Action.CALL_SETTLED)

# Calls, when time passes or something ends.
EXPIRE = Step(
    Call, NOT_STARTED, C.EXPIRED, Action.APPROVAL_EXPIRED, approval=TIME_OUT, wakes=True, event=Event.EXPIRED
)
CANCEL = Step(Call, NOT_STARTED, C.CANCELLED, Action.APPROVAL_CANCELLED, approval=WITHDRAW, wakes=True)
LOSE = Step(Call, (C.RUNNING,), C.UNKNOWN, Action.CALL_UNKNOWN, event=Event.UNKNOWN)
# Of a call that is safe to send again.
RETRY = Step(Call, (C.RUNNING,), C.APPROVED)
# After a restore.
REOPEN = Step(Call, NOT_STARTED, C.PENDING, Action.APPROVAL_REOPENED, approval=ASK, event=Event.REQUESTED)

# Runs.
START = Step(Run, (NEW,), R.RUNNING, wakes=True)
WAIT = Step(Run, (R.RUNNING,), R.WAITING)
GO_ON = Step(Run, (R.WAITING,), R.RUNNING)
COMPLETE = Step(Run, OPEN, R.COMPLETED, Action.RUN_FINISHED)
FAIL_RUN = Step(Run, OPEN, R.FAILED, Action.RUN_FINISHED)
CANCEL_RUN = Step(Run, OPEN, R.CANCELLED, Action.RUN_FINISHED)
BLOCK = Step(Run, OPEN, R.BLOCKED, Action.RUN_FINISHED, event=Event.BLOCKED)

TABLE = {name: step for name, step in dict(vars()).items() if isinstance(step, Step)}

# Of a call that nobody waits for. Its other endings are events of their own.
_ENDINGS_TO_TELL = (SUCCEED, FAIL, SUCCEED_LATE, FAIL_LATE, SETTLE_RAN, SETTLE_NOT_RUN, DENY, CANCEL)

# What a step may have changed. The arguments can be large, and only an edit writes them again.
_CALL_FIELDS = (
    *("status", "message", "violation_json", "policy_version", "was_held", "was_observed", "attempt"),
    *("facts_json", "baseline_version", "recipe_json"),
    *("result_json", "error", "did_not_run", "cost_usd", "tokens", "deadline", "started_at", "finished_at"),
    *("by_model", "failed_cost_usd", "destination", "session", "then_run", "send_at"),
)
_EDITED_FIELDS = (*_CALL_FIELDS, "arguments_json", "asked_json", "digest")

_APPROVAL_FIELDS = (
    *("status", "demands_json", "expires_at", "decided_at", "decided_by", "comment", "reminded", "notice_at"),
    *("is_final", "stale_at", "asking", "confirmed", "only_requester", "operators_done"),
)

# The writes of the fast path. They may take only steps that, for a call that was never held, record and wake
# nothing. They never wait for a lock, since what they check would be out of date by the time they had it.
AT_ONCE = (ALLOW, SUCCEED, FAIL)

# With a run's closing, during which every other audit entry waits.
CANCELLED_AT_ONCE = 50


class IllegalStep(RuntimeError):
    """The table has no such step. It is a bug, and its transaction is rolled back."""


def move_call(step: Step, call: Call, *, by: Actor, data: dict[str, Any] | None = None) -> None:
    """Take the step, and store the call as the caller has left it. `data` is for the audit entry."""
    before, now = _move(step, call), clock.now()
    # A decision that was made stays on record, whatever becomes of the call.
    if step.approval and C.PENDING in (before, step.to):
        _move_approval(step.approval, call.approval, _operator_behind(step, call, by), now)
    _stamp(step, call, now)
    call.recipe_json = recipe(call.error) or recipe(call.message) or call.recipe_json
    if before == NEW:
        writes.insert(call)
    else:
        writes.update(call, _EDITED_FIELDS if step is EDIT else _CALL_FIELDS)
    if step is EDIT or (before == NEW and step is not DENY):
        argument_index.add(call)
    if step is EDIT or step is TAKE_BACK:
        kind_marks.look_again(call)
    if before == C.PENDING and step.to == C.APPROVED:
        vouching.take_effect(call.approval)
    _follow_calls(call.run, before, step.to)
    if before == C.PENDING != step.to:
        spans.waited(call)
    if step.wakes:
        wakeups.wake_waiters(call)
        wakeups.wake_worker(call.run)
    elif before == C.RUNNING and call.visto_sends:
        wakeups.wake_waiters(call)
    if call.send_at and step is not RETRY:
        wakeups.wake_sender(call)
    # A call that nobody was asked about, and that expires, concerns nobody.
    deliveries = []
    if step.event and (call.was_held or not step.approval):
        facts = None
        if step.approval in (YES, NO):
            facts = {
                "decided_by": str(_operator_behind(step, call, by) or "requester"),
                "edited": call.was_edited,
            }
        approval = call.approval if step.approval else None
        deliveries = outbox.prepare(step.event, call.run, call, approval, facts=facts)
    if call.then_run and step in _ENDINGS_TO_TELL:
        deliveries += outbox.prepare(
            Event.CALL_FINISHED, call.run, call, facts={"status": call.status, "ran": call.ran}
        )
    if step.action and (needed_approval(call) or not step.only_if_held):
        record(step.action, call, by=by, data=data or {})
    # After the chain's head: runs share a digest's row, which is a lock too.
    outbox.post(deliveries)


def needed_approval(call: Call) -> bool:
    """Of a call that was let through: whether a person did that, then or in advance with a grant."""
    return call.was_held or bool(call.violation_json and not call.was_observed)


async def allow_at_once(pool: Pool, call: Call, key: str) -> bool:
    """`move_call(ALLOW)` for a new call, with no lock held. False if what it was judged by has changed."""
    run, read_at = call.run, call.run.version
    _move(ALLOW, call)
    _stamp(ALLOW, call, clock.now())
    keys = ",".join(map(str, argument_index.keys_of(run.agent_id, call.arguments)))
    values = {name: getattr(call, name) for name in fast_writes.CALL_COLUMNS}
    values |= {"status": str(call.status), "run_cost": run.cost_usd, "run_tokens": run.tokens}
    values |= {"key": key, "read_at": read_at, "agent_name": run.agent.name, "keys": f"{{{keys}}}"}
    return await pool.first_row(fast_writes.ALLOW_AT_ONCE, values) is not None


async def report_at_once(
    pool: Pool, step: Step, values: dict[str, Any]
) -> tuple[Call, int, Decimal, int] | None:
    """`move_call(SUCCEED)` or `FAIL` for a call that was never held. None if it is any other call.

    The call comes with its run's version, cost and tokens.
    """
    if step not in AT_ONCE:
        raise ValueError(f"The step to {step.to} needs the run's lock.")
    (source,) = step.sources
    row = await pool.first_row(
        fast_writes.REPORT_AT_ONCE, {**values, "source": str(source), "to": str(step.to)}
    )
    return row and (Call.from_db(DEFAULT_DB_ALIAS, fast_writes.CALL_COLUMNS, row[:-3]), *row[-3:])


def move_run(step: Step, run: Run, *, by: Actor) -> None:
    """Closing cancels the calls that have not started. Those that are running may still report."""
    is_new = _move(step, run) == NEW
    left: set[UUID] = set()
    if not run.is_open:
        run.finished_at, run.due_at = clock.now(), None
        if lookups.has_call_that_is(run.id, *NOT_STARTED) and cancel_some_calls(run, by=by):
            # The sweeper goes on with these. Meanwhile `apply_deadline` lets none be decided or start.
            left = set(_stopped_by(run).values_list("pk", flat=True))
            _stopped_by(run).update(deadline=run.finished_at)
        spans.run_closed(run)
    if step.wakes:
        wakeups.wake_worker(run)
    if is_new:
        writes.insert(run)
    deliveries = outbox.prepare(step.event, run) if step.event else []
    if not run.is_open:
        deliveries += outbox.prepare(Event.FINISHED, run)
    if step.action:
        digest = trajectory_digest(run, as_cancelled=left)
        data = {"status": run.status, "calls": run.iterations, "trajectory_digest": digest}
        record(step.action, run, by=by, data=data)
    # Last, as for a call.
    outbox.post(deliveries)


def cancel_some_calls(run: Run, *, by: Actor) -> bool:
    """Cancel the first calls that a closed run stops. Say whether there may be more."""
    first = list(_stopped_by(run)[:CANCELLED_AT_ONCE])
    for call in first:
        _cancel_with_its_run(call, by)
    return len(first) == CANCELLED_AT_ONCE


def _stopped_by(run: Run) -> QuerySet[Call]:
    waiting = run.calls.filter(status__in=NOT_STARTED)
    return waiting.filter(then_run=False) if run.keeps_calls_that_visto_sends else waiting


def _cancel_with_its_run(call: Call, by: Actor) -> None:
    call.message = f"The run was closed before this call ran{_unless_restored(call.run)}."
    move_call(CANCEL, call, by=by)


def apply_deadline(call: Call) -> None:
    """Whoever comes first after a deadline or a run's end applies it, so nothing waits for the sweeper."""
    if call.status in NOT_STARTED and not call.may_start:
        _cancel_with_its_run(call, VISTO)
        return
    if call.deadline is None or call.deadline > clock.now():
        return
    if call.status == C.RUNNING:
        move_call(LOSE, call, by=VISTO)
        return
    was_approved = call.status == C.APPROVED
    why = "It was approved but not used in time" if was_approved else "Nobody decided before the deadline"
    outcome = f"the tool did not run{_unless_restored(call.run)}"
    call.message = f"The request expired. {why}, so {outcome}. A new call may ask again."
    move_call(EXPIRE, call, by=VISTO, data={"was_approved": was_approved})


def record(action: Action, about: Call | Run, *, by: Actor, data: dict[str, Any]) -> None:
    """The one way from a run into the audit log, which can never be masked afterwards."""
    if about.run.person_id:
        data = {**data, "proven_person": about.run.on_behalf_of}
    mask = masking.of(about) if data else masking.NOTHING
    log.record(action, actor=by, about=about.subject, code=data.get("code", ""), data=mask.fields(data))


def _unless_restored(run: Run) -> str:
    """What a run did between a backup and its restore is not known."""
    return ", unless it ran before a backup was restored" if run.restored_at else ""


def _move(step: Step, row: Call | Approval | Run) -> str:
    before = row.status
    if not isinstance(row, step.model) or before not in step.sources:
        raise IllegalStep(f"{type(row).__name__} {row.pk} cannot go from {before or 'new'} to {step.to}.")
    row.status = step.to
    return before


def _operator_behind(step: Step, call: Call, by: Actor) -> Actor | None:
    """Name the operator whose decision a step carries out. A requester's answer is not one."""
    if step is CONFIRM and call.approval.voters:
        return call.approval.voters[-1]
    return by if step in (APPROVE, REJECT) else None


def _move_approval(step: Step, approval: Approval, operator: Actor | None, now: datetime) -> None:
    before = _move(step, approval)
    if step is ASK:
        approval.decided_at, approval.decided_by_id, approval.comment = None, None, ""
        approval.expires_at, approval.reminded = now + approval.time_allowed, False
    else:
        approval.decided_at, approval.decided_by_id = now, operator.id if operator else None
    approval.plan_notice()
    if before == NEW:
        writes.insert(approval)
    else:
        writes.update(approval, _APPROVAL_FIELDS)


def _stamp(step: Step, call: Call, now: datetime) -> None:
    call.run.version += 1
    # What reaches a run after retention has erased it is erased in its turn.
    call.run.retired_at = None
    if step.to in STOPPED:
        usage.charge(call, ZERO, 0)
    call.was_held |= step.to == C.PENDING
    call.deadline = _deadline(step, call, now)
    if step.to == C.PENDING or step in (APPROVE, CONFIRM):
        call.then_run = then_run.applies_to(call, call.approval.demands)
    call.send_at = None
    if call.then_run and step.to == C.APPROVED:
        call.send_at = now + then_run.RETRY_AFTER if step is RETRY else now
    if step.to == C.RUNNING:
        call.started_at = now
    elif step.to in (*STOPPED, *REPORTED) and step is not SETTLE_FAILURE:
        call.finished_at = now


def _deadline(step: Step, call: Call, now: datetime) -> datetime | None:
    if step.to == C.PENDING:
        return call.approval.expires_at
    if step in (APPROVE, CONFIRM):
        return now + call.approval.time_allowed
    if step is RETRY and call.was_held and not call.run.visto_plans:
        # A sending that failed gives an approval no more time.
        return (call.approval.decided_at or now) + call.approval.time_allowed
    if step is RETRY:
        return now + call.run.agent.current_policy.expires_after
    # Where Visto plans the run, its worker's lease is the deadline.
    return now + settings.REPORT_WITHIN if step.to == C.RUNNING and not call.run.visto_plans else None


def _follow_calls(run: Run, before: str, after: str) -> None:
    """An open run waits while one of its calls needs a person."""
    needs_person = C.PENDING, (C.UNKNOWN if run.visto_runs_tools else C.PENDING)
    if run.status == R.RUNNING and after in needs_person:
        move_run(WAIT, run, by=VISTO)
    elif (
        run.status == R.WAITING
        and before in needs_person
        and not lookups.has_call_that_is(run.id, *needs_person)
    ):
        move_run(GO_ON, run, by=VISTO)
