"""Calls that were told to go and never reported."""

from uuid import UUID

import django_filters as filters
from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from agents import masking
from agents.models import Call
from approvals import decisions
from approvals.errors import Conflict
from approvals.review import inbox
from policies.engine.summaries import summary
from visto.accounts.access import actor
from visto.pages import addresses, lists
from visto.pages.routes import ACTION, page, show
from visto_core.filtering import NameFilter


class UnknownFilter(filters.FilterSet):
    run = filters.UUIDFilter("run_id", label=gettext_lazy("Run"), widget=forms.HiddenInput)
    agent = NameFilter("run__agent__name", label=gettext_lazy("Agent"))
    tool = NameFilter(label=gettext_lazy("Tool"))


class SettleForm(forms.Form):
    ran = forms.ChoiceField(choices=[("yes", ""), ("no", "")])
    note = forms.CharField(max_length=4000)


@page("unknown/", Call)
def unknown_calls(request: HttpRequest) -> HttpResponse:
    unknown = inbox.unknown_calls(actor(request)).select_related("run__agent__policy")
    rows = lists.filtered(request, UnknownFilter, unknown.order_by("created_at"))
    calls = [
        (call, summary(call.summarized_by, call.tool, call.arguments))
        for call in masking.shown(rows.items, to=actor(request))
    ]
    return show(request, "review/unknown_calls", _("Unknown calls"), rows=rows, calls=calls)


@page("unknown/<uuid:id>/settle/", decisions.settle, ACTION)
def settle(request: HttpRequest, id: UUID) -> HttpResponse:
    form = SettleForm(request.POST)
    if not form.is_valid():
        messages.error(request, _("Say what you found."))
        return redirect("admin:unknown_calls")
    note = form.cleaned_data["note"]
    try:
        decisions.settle(id, by=actor(request), ran=form.cleaned_data["ran"] == "yes", note=note)
        messages.success(request, _("Recorded."))
    except (Conflict, PermissionDenied) as error:
        # The page comes back without what was typed.
        messages.error(
            request, _("%(why)s Your note was not recorded: %(note)s") % {"why": error, "note": note}
        )
    return redirect(addresses.came_from(request))
