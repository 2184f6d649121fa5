"""People approve, edit and reject held calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, cast
from uuid import UUID

from django.contrib.auth.models import AbstractUser
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone
from django.utils.translation import gettext as _

from agents import masking
from agents.models import Call, CallStatus, call_digest
from approvals import calls, judging
from approvals.errors import Conflict, EditRefused
from approvals.locks import locked_call
from approvals.models import Approval, ApprovalStatus, Vote
from approvals.notifications import outbox
from approvals.notifications.models import Event
from approvals.review import votes
from audit import log, prepared
from policies.violations import PolicyViolationError
from visto_core import canonical

_approval = prepared.Query(lambda id: Approval.objects.filter(pk=id))


def approve(
    approval_id: UUID,
    *,
    by: AbstractUser,
    digest: str,
    comment: str = "",
    arguments: dict[str, Any] | None = None,
) -> Approval:
    """Vote for the call with this digest or, given `arguments`, for that edit of it.

    With enough votes it may run, once. The policy is applied again before it does.
    """
    # Only a rejection may leave the digest out.
    with _locked_pending(approval_id, by, digest or "") as approval:
        if votes.is_barred(by, approval):
            raise PermissionDenied(_("This call is made on your behalf, so somebody else must approve it."))
        edit = edited(approval.call, arguments) if arguments is not None else None
        if edit is None:
            _require_a_seat(approval, by)
            _vote(approval, by, comment)
            return approval
        refusal = _apply_edit(approval, edit, by)
        if refusal is None and votes.would_count(by, approval):
            _vote(approval, by, comment)
        if refusal is None and approval.status == ApprovalStatus.PENDING:
            # It is another request now, and perhaps for other people.
            outbox.about_approval(Event.REQUESTED, approval)
    if refusal:
        # Raised outside the transaction, so that its audit entry is kept.
        raise EditRefused(refusal)
    return approval


def reject(approval_id: UUID, *, by: AbstractUser, comment: str = "", digest: str | None = None) -> Approval:
    """Refuse a held call. The agent is told why, and its run goes on."""
    with _locked_pending(approval_id, by, digest) as approval:
        why = f": {comment}" if comment else "."
        calls.stop(approval.call, CallStatus.REJECTED, f"An operator rejected this call{why}")
        _conclude(approval, ApprovalStatus.REJECTED, by, comment)
    return approval


def reveal(approval_id: UUID, *, by: AbstractUser) -> dict[str, Any]:
    """The arguments with nothing masked, for somebody who is to decide on them."""
    try:
        with _locked_pending(approval_id, by, None) as approval:
            log.record(
                "call.revealed", actor=by, about=approval.call.subject, data={"approval": str(approval.id)}
            )
    except Conflict as error:
        raise PermissionDenied(str(error)) from None
    return approval.call.arguments


def edited(call: Call, arguments: dict[str, Any]) -> Call | None:
    """An unsaved copy of the call with these arguments, its masked values kept. None if nothing differs."""
    try:
        canonical.check(arguments, "arguments")
        arguments = masking.redactor(call.run, [call]).restore(arguments, call.arguments)
    except ValueError as error:
        raise ValidationError({"arguments": str(error)}) from None
    edit = copy(call)
    edit.arguments_json, edit.digest = canonical.dumps(arguments), call_digest(call.tool, arguments)
    edit.asked_json = call.asked_json or call.arguments_json
    return None if edit.digest == call.digest else edit


def _apply_edit(approval: Approval, edit: Call, by: AbstractUser) -> PolicyViolationError | None:
    """Judge the edit by the whole policy, and put it in the call's place unless it is refused."""
    verdict = judging.judge(edit)
    violation = verdict.violation
    if violation and not violation.is_hold:
        judging.record(edit, violation, by=by, edit=True)
        return violation
    before, after = masking.masked(edit.run, [approval.call, edit])[1]
    approval.votes.all().delete()
    approval.voters = []
    approval.call = edit
    if violation:
        approval.demands = violation.demands
        edit.violation_json, edit.message = canonical.dumps(violation.to_dict()), violation.message
        approval.expires_at = edit.deadline = min(approval.expires_at, timezone.now() + approval.time_allowed)
    elif not edit.run.agent.current_policy.observes:
        # Nothing asks about the edited call, so the editor's word is enough.
        approval.demands = {}
    edit.save()
    approval.save()
    data = {
        "before": before.arguments,
        "after": after.arguments,
        "digest_before": before.digest,
        "digest": edit.digest,
    }
    log.record("approval.edited", actor=by, about=edit.subject, data={"approval": str(approval.id), **data})
    return None


def _require_a_seat(approval: Approval, by: AbstractUser) -> None:
    if votes.would_count(by, approval):
        return
    if by in approval.voters:
        raise Conflict(_("You have already approved this call. It needs somebody else."))
    groups = sorted({group for seat in votes.missing(approval) for group in seat.groups})
    raise PermissionDenied(_("This call still needs a member of %(groups)s.") % {"groups": ", ".join(groups)})


def _vote(approval: Approval, by: AbstractUser, comment: str) -> None:
    if by not in approval.voters:
        prepared.save(Vote(approval=approval, person_id=by.pk, comment=comment))
        approval.voters.append(by)
    if votes.missing(approval):
        _record("approval.voted", approval, by, comment)
        return
    call = approval.call
    call.status, call.deadline = CallStatus.APPROVED, timezone.now() + approval.time_allowed
    call.message = (
        "An operator changed the arguments. These are the approved ones." if call.was_edited else ""
    )
    if call.was_edited and comment:
        call.message += f" Their comment: {comment}"
    prepared.save(call, "status", "deadline", "message")
    _conclude(approval, ApprovalStatus.APPROVED, by, comment)


def _conclude(approval: Approval, status: ApprovalStatus, by: AbstractUser, comment: str) -> None:
    approval.status, approval.decided_at, approval.comment = status, timezone.now(), comment
    approval.decided_by, approval.notice_at = cast(Any, by), None
    prepared.save(approval, "status", "decided_at", "decided_by", "comment", "notice_at")
    calls.announce(approval.call)
    _record(f"approval.{status}", approval, by, comment)


def _record(action: str, approval: Approval, by: AbstractUser, comment: str) -> None:
    call = approval.call
    said = masking.redactor(call.run, [call]).mask([call.arguments, comment])
    data = {"approval": str(approval.id), "arguments": said[0], "digest": call.digest, "comment": said[1]}
    log.record(action, actor=by, about=call.subject, data=data)


@contextmanager
def _locked_pending(approval_id: UUID, by: AbstractUser, digest: str | None) -> Iterator[Approval]:
    if not by.has_perm("approvals.decide_approval"):
        raise PermissionDenied(_("Your role cannot decide approvals."))
    with locked_call(_approval.get(approval_id).call_id) as call:
        calls.lapse_if_overdue(call)
        approval = _approval.get(approval_id)
        approval.call = call
        if approval.status == ApprovalStatus.PENDING and digest in (None, call.digest):
            if not votes.may_decide(by, approval):
                raise PermissionDenied(_("This call is for an approver group that you are not in."))
            yield approval
            return
    # Raised outside the transaction, so that an expiry found just now is kept.
    raise Conflict(_why_not(approval))


def _why_not(approval: Approval) -> str:
    messages: dict[str, str] = {
        ApprovalStatus.PENDING: _(
            "The digest is stale: this is not the call that you were shown. Review it again."
        ),
        ApprovalStatus.APPROVED: _("%(person)s has already approved this call."),
        ApprovalStatus.REJECTED: _("%(person)s has already rejected this call."),
        ApprovalStatus.EXPIRED: _("This request has expired."),
        ApprovalStatus.CANCELLED: _("This request was cancelled when its run closed."),
    }
    return messages[approval.status] % {"person": approval.decided_by}
