from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from agents import masking
from approvals.models import Approval, ApprovalStatus
from visto.admin import paging
from visto.admin.routes import page, show

APPROVALS = Approval.objects.select_related("call__run__agent", "decided_by")


@page("", "approvals.view_approval")
def home(request: HttpRequest) -> HttpResponse:
    return redirect(
        "admin:audit" if not request.user.has_perm("approvals.decide_approval") else "admin:inbox"
    )


@page("approvals/", "approvals.view_approval")
def inbox(request: HttpRequest) -> HttpResponse:
    waiting = APPROVALS.filter(status=ApprovalStatus.PENDING).order_by("expires_at")
    rows = paging.rows(request, waiting)
    for approval in rows.items:
        approval.call = masking.masked_call(approval.call)
    return show(request, "inbox", _("Inbox"), rows=rows)
