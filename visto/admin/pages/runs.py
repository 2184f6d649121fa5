from typing import Any, cast
from uuid import UUID

import django_filters as filters
from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from agents import masking, registry
from agents.models import Agent, Origin, Run, RunStatus
from approvals import runs as service
from approvals.errors import Conflict
from approvals.models import Approval
from visto.accounts.access import actor
from visto.admin import paging
from visto.admin.routes import ACTION, FORM, page, posted, show


class RunFilter(filters.FilterSet):
    agent = filters.ModelChoiceFilter(
        label=_("Agent"),
        queryset=lambda request: Agent.objects.visible_to(actor(request)),
        to_field_name="name",
        empty_label=_("All"),
    )
    status = filters.ChoiceFilter(label=_("Status"), choices=RunStatus.choices, empty_label=_("All"))
    origin = filters.ChoiceFilter(label=_("Origin"), choices=Origin.choices, empty_label=_("All"))


class StartForm(forms.Form):
    agent = forms.ModelChoiceField(
        Agent.objects.none(), to_field_name="name", empty_label=None, label=_("Agent")
    )
    input = forms.CharField(label=_("Query"), widget=forms.Textarea({"rows": 3, "autofocus": True}))


@page("runs/", Run)
def runs(request: HttpRequest) -> HttpResponse:
    found = RunFilter(
        request.GET,
        Run.objects.visible_to(actor(request)).prefetch_related("agent__policy").order_by("-created_at"),
        request=request,
    )
    rows = paging.rows(request, found.qs)
    shown = masking.shown(rows.items, to=actor(request))
    return show(request, "runs", _("Runs"), filter=found.form, rows=rows, runs=shown)


@page("runs/start/", service.start_hosted, FORM)
def start_run(request: HttpRequest) -> HttpResponse:
    form = StartForm(posted(request), initial={"agent": request.GET.get("agent")})
    hosted = Agent.objects.visible_to(actor(request)).exclude(program="")
    cast(Any, form.fields["agent"]).queryset = hosted
    if form.is_valid():
        name, query = form.cleaned_data["agent"].name, form.cleaned_data["input"]
        return redirect("admin:run", service.start_hosted(name, by=actor(request), input=query).id)
    samples = hosted.filter(program__in=list(registry.programs))
    examples = [(agent, registry.programs[agent.program].example) for agent in samples]
    return show(request, "start_run", _("Start a run"), form=form, examples=examples)


@page("runs/<uuid:id>/", Run)
def run(request: HttpRequest, id: UUID) -> HttpResponse:
    found = Run.objects.visible_to(actor(request)).select_related("agent").get(pk=id)
    rows = paging.rows(request, found.calls.select_related("policy_version__policy"))
    approvals = Approval.objects.visible_to(actor(request)).filter(
        call__in=[call for call in rows.items if call.was_held]
    )
    approvals = approvals.select_related("decided_by", "call__run__agent__policy")
    by_call = {approval.call_id: approval for approval in masking.shown(approvals, to=actor(request))}
    for call in rows.items:
        call.its_approval = by_call.get(call.id)
    shown, *calls = masking.shown([found, *rows.items], to=actor(request))
    return show(request, "run", _("Run %(id)s") % {"id": found}, run=shown, rows=rows, calls=calls)


@page("runs/<uuid:id>/cancel/", service.cancel, ACTION)
def cancel_run(request: HttpRequest, id: UUID) -> HttpResponse:
    try:
        service.cancel(id, by=actor(request))
    except Conflict as error:
        messages.error(request, str(error))
    return redirect("admin:run", id)
