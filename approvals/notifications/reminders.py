"""What is said while a request waits: that more people may decide it, and that time is short."""

from uuid import UUID

from approvals import lifecycle
from approvals.models import ApprovalStatus
from approvals.notifications import outbox
from approvals.notifications.models import Event
from approvals.storage.locks import locked_approval
from audit.actions import Action
from visto_core import clock
from visto_core.actors import VISTO


def remind(approval_id: UUID) -> None:
    with locked_approval(approval_id, by=VISTO) as approval:
        call, now = approval.call, clock.now()
        lifecycle.apply_deadline(call)
        groups = []
        if approval.status == ApprovalStatus.PENDING:
            groups = sorted({group for at, group in approval.escalations if at <= now})
            approval.escalated_to += groups
            if groups:
                outbox.publish(Event.ESCALATED, call.run, call, approval, only=groups)
            if not approval.reminded and approval.reminds_at <= now:
                approval.reminded = True
                outbox.publish(Event.EXPIRING, call.run, call, approval)
        approval.plan_notice()
        approval.save(update_fields=["escalated_to", "reminded", "notice_at"])
        if groups:
            data = {"approval": str(approval.id), "groups": groups}
            lifecycle.record(Action.APPROVAL_ESCALATED, call, by=VISTO, data=data)
