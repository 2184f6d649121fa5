"""What is said while a request waits: that more people may decide it, and that time is short."""

from uuid import UUID

from django.utils import timezone

from approvals import calls
from approvals.locks import locked_call
from approvals.models import Approval, ApprovalStatus
from approvals.notifications import outbox
from approvals.notifications.models import Event
from audit import log


def remind(approval_id: UUID) -> None:
    with locked_call(Approval.objects.values_list("call_id", flat=True).get(pk=approval_id)) as call:
        calls.lapse_if_overdue(call)
        approval, now = Approval.objects.get(pk=approval_id), timezone.now()
        approval.call = call
        groups = []
        if approval.status == ApprovalStatus.PENDING:
            groups = sorted({group for at, group in approval.escalations if at <= now})
            approval.escalated_to += groups
            if groups:
                outbox.about_approval(Event.ESCALATED, approval, only=groups)
            if not approval.reminded and approval.reminds_at <= now:
                approval.reminded = True
                outbox.about_approval(Event.EXPIRING, approval)
        approval.save()
        if groups:
            data = {"approval": str(approval.id), "groups": groups}
            log.record("approval.escalated", actor=log.SYSTEM, about=call.subject, data=data)
