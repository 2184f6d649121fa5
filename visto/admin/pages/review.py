from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from agents import masking
from approvals import decisions
from approvals.errors import Conflict
from visto.admin.pages.inbox import APPROVALS
from visto.admin.routes import ACTION, page, person, show


class DecisionForm(forms.Form):
    decision = forms.ChoiceField(choices=[("approve", ""), ("reject", "")])
    digest = forms.CharField()
    comment = forms.CharField(required=False, max_length=4000)


@page("approvals/<uuid:id>/", "approvals.view_approval")
def review(request: HttpRequest, id: UUID) -> HttpResponse:
    approval = APPROVALS.get(pk=id)
    call = approval.call
    earlier = call.run.calls.filter(number__lt=call.number).reverse()[:50]
    run, (*calls, call) = masking.masked(call.run, [*earlier[::-1], call])
    return show(request, "review", _("Review"), approval=approval, call=call, run=run, calls=calls)


@page("approvals/<uuid:id>/decide/", "approvals.decide_approval", ACTION)
def decide(request: HttpRequest, id: UUID) -> HttpResponse:
    form = DecisionForm(request.POST)
    if not form.is_valid():
        messages.error(request, form.errors.as_text())
        return redirect("admin:review", id)
    approving = form.cleaned_data.pop("decision") == "approve"
    try:
        approval = (decisions.approve if approving else decisions.reject)(
            id, by=person(request), **form.cleaned_data
        )
    except Conflict as error:
        messages.error(request, str(error))
        return redirect("admin:review", id)
    messages.success(
        request, (_("Approved %(tool)s.") if approving else _("Rejected %(tool)s.")) % {"tool": approval}
    )
    return redirect("admin:inbox")
