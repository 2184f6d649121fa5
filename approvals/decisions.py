"""People approve and reject held calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.contrib.auth.models import AbstractUser
from django.core.exceptions import PermissionDenied
from django.utils import timezone
from django.utils.translation import gettext as _

from agents.models import CallStatus
from approvals import calls, judging
from approvals.errors import Conflict
from approvals.locks import locked_call
from approvals.models import Approval, ApprovalStatus
from audit import log


def approve(approval_id: UUID, *, by: AbstractUser, digest: str, comment: str = "") -> Approval:
    """Let the call with this digest run, once. The policy is applied again before it does."""
    # Only a rejection may leave the digest out.
    with _locked_pending(approval_id, by, digest or "") as approval:
        call = approval.call
        call.status, call.message = CallStatus.APPROVED, ""
        call.deadline = timezone.now() + judging.current_policy(call).expires_after
        call.save()
        _conclude(approval, ApprovalStatus.APPROVED, by, comment)
    return approval


def reject(approval_id: UUID, *, by: AbstractUser, comment: str = "", digest: str | None = None) -> Approval:
    """Refuse a held call. The agent is told why, and its run goes on."""
    with _locked_pending(approval_id, by, digest) as approval:
        why = f": {comment}" if comment else "."
        calls.stop(approval.call, CallStatus.REJECTED, f"An operator rejected this call{why}")
        _conclude(approval, ApprovalStatus.REJECTED, by, comment)
    return approval


def _conclude(approval: Approval, status: ApprovalStatus, by: AbstractUser, comment: str) -> None:
    call = approval.call
    approval.status, approval.decided_at, approval.comment = status, timezone.now(), comment
    approval.decided_by_id = by.pk
    approval.save()
    calls.announce(call)
    data = {
        "approval": str(approval.id),
        "arguments": call.arguments,
        "digest": call.digest,
        "comment": comment,
    }
    log.record(f"approval.{status}", actor=by, about=call.subject, data=data)


@contextmanager
def _locked_pending(approval_id: UUID, by: AbstractUser, digest: str | None) -> Iterator[Approval]:
    if not by.has_perm("approvals.decide_approval"):
        raise PermissionDenied(_("Your role cannot decide approvals."))
    call_id = Approval.objects.values_list("call_id", flat=True).get(pk=approval_id)
    with locked_call(call_id) as call:
        calls.lapse_if_overdue(call)
        approval = Approval.objects.get(pk=approval_id)
        approval.call = call
        if approval.status == ApprovalStatus.PENDING and digest in (None, call.digest):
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
