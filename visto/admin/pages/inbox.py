from collections import Counter
from typing import Any, cast
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext

from agents.models import Agent
from approvals import decisions
from approvals.models import Approval, ApprovalStatus
from approvals.review import inbox as service
from visto.accounts.access import actor
from visto.admin import paging
from visto.admin.decision_form import PRESETS, DecisionForm, NotDecided
from visto.admin.routes import ACTION, page, show
from visto.admin.wording.holds import still_needed

MOST_AT_ONCE = 200
# Every open inbox asks again every two seconds.
MOST_COUNTED = 999


class InboxFilter(forms.Form):
    agent = forms.ModelChoiceField(
        Agent.objects.none(), to_field_name="name", required=False, label=_("Agent"), empty_label=_("All")
    )
    tool = forms.CharField(required=False, label=_("Tool"))
    mine = forms.BooleanField(required=False, label=_("Mine to decide"))


@page("approvals/", Approval)
def inbox(request: HttpRequest) -> HttpResponse:
    form, reader = InboxFilter(request.GET), actor(request)
    cast(Any, form.fields["agent"]).queryset = Agent.objects.visible_to(reader)
    found = service.waiting(reader) if form.is_valid() else service.waiting(reader).none()
    if agent := form.cleaned_data.get("agent"):
        found = found.filter(call__live_agent=agent)
    if tool := form.cleaned_data.get("tool"):
        found = found.filter(call__tool__icontains=tool)
    if only_mine := form.cleaned_data.get("mine"):
        found = service.addressed_to(reader, found)
    rows = paging.rows(request, found)
    requests = service.held_calls(reader, rows.items)
    shown = [(each, still_needed(each.missing)) for each in requests if each.is_mine or not only_mine]
    count = found.order_by()[: MOST_COUNTED + 1].count() if rows.next or rows.previous else len(shown)
    counted = f"{MOST_COUNTED}+" if count > MOST_COUNTED else count
    return show(
        request, "inbox", _("Inbox"), filter=form, rows=rows, requests=shown, count=counted, presets=PRESETS
    )


@page("approvals/decide/", decisions.approve, ACTION)
def decide_several(request: HttpRequest) -> HttpResponse:
    """Each is bound to the digest that was shown, and decided in a transaction of its own."""
    try:
        chosen = [(UUID(value[:36]), value[37:]) for value in request.POST.getlist("request")]
    except ValueError:
        raise BadRequest from None
    form = DecisionForm(request.POST)
    done: Counter[str] = Counter()
    problems: Counter[str] = Counter()
    if not 0 < len(chosen) <= MOST_AT_ONCE:
        messages.error(request, _("Select between 1 and %(most)d requests.") % {"most": MOST_AT_ONCE})
        chosen = []
    for approval_id, digest in chosen:
        try:
            done[form.decide(approval_id, digest, actor(request)).status] += 1
        except NotDecided as error:
            problems[str(error)] += 1
    for status, count in done.items():
        messages.success(request, _outcome(status, count) % {"count": count})
    for problem, count in problems.items():
        words = ngettext(
            "%(count)d request was left as it was.", "%(count)d requests were left as they were.", count
        )
        messages.error(request, f"{words % {'count': count}} {problem}")
    return redirect(f"{reverse('admin:inbox')}?{request.GET.urlencode()}".rstrip("?"))


def _outcome(status: str, count: int) -> str:
    if status == ApprovalStatus.APPROVED:
        return ngettext("Approved %(count)d request.", "Approved %(count)d requests.", count)
    if status == ApprovalStatus.REJECTED:
        return ngettext("Rejected %(count)d request.", "Rejected %(count)d requests.", count)
    return ngettext("%(count)d request still needs others.", "%(count)d requests still need others.", count)
