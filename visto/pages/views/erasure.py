"""Erasing a person's data: find it, look at it, confirm, and keep the receipt."""

from datetime import time
from typing import Any
from uuid import UUID

from django import forms
from django.apps import apps
from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from agents.models import Run
from approvals.upkeep import erasure as service
from approvals.upkeep import person_search
from audit.actions import Action
from audit.models import Entry
from visto.accounts.access import actor
from visto.pages.routes import ACTION, FORM, page, posted, show
from visto_core.filtering import MomentField


class FindForm(forms.Form):
    words = forms.CharField(
        label=_("Name, address or other text"), min_length=person_search.SHORTEST, max_length=200
    )
    since = MomentField(
        label=_("From"), required=False, on_a_date=time.min, widget=forms.DateInput({"type": "date"})
    )
    until = MomentField(
        label=_("To"), required=False, on_a_date=time.max, widget=forms.DateInput({"type": "date"})
    )


@page("erasure/", person_search.find, FORM)
def erasure(request: HttpRequest) -> HttpResponse:
    """Search for a person's data.

    Words are sent as a form, so that they are in no address, history or log. A run comes by a link.
    """
    by_link = {"words": request.GET["run"]} if "run" in request.GET else None
    form, context = FindForm(posted(request) or by_link), dict[str, Any]()
    if form.is_valid():
        given, runs = form.cleaned_data, Run.objects.visible_to(actor(request))
        for name, lookup in [("since", "created_at__gte"), ("until", "created_at__lte")]:
            runs = runs.filter(**{lookup: given[name]}) if given[name] else runs
        found = person_search.find(given["words"], runs, by=actor(request))
        others = [
            (f"{row._meta.label}:{row.pk}", row._meta.verbose_name, row, match) for row, match in found.others
        ]
        still_open = [run for run, _match in found.runs if run.is_open]
        context = {"found": found, "others": others, "still_open": still_open}
    return show(request, "audit/erasure", _("Erase a person's data"), form=form, **context)


@page("erasure/confirm/", service.erase_traces, ACTION)
def erase(request: HttpRequest) -> HttpResponse:
    try:
        runs = [UUID(value) for value in request.POST.getlist("run")]
        left_open = [UUID(value) for value in request.POST.getlist("left_open")]
        others = [
            (value.partition(":")[0], int(value.partition(":")[2])) for value in request.POST.getlist("other")
        ]
    except ValueError:
        raise BadRequest from None
    entry = service.erase_traces(runs, others, left_open, by=actor(request))
    return redirect("admin:receipt", entry.sequence)


@page("erasure/<int:sequence>/", Entry)
def receipt(request: HttpRequest, sequence: int) -> HttpResponse:
    entry = Entry.objects.visible_to(actor(request)).get(pk=sequence, action=Action.AUDIT_ERASED)
    if "runs" not in (data := entry.data or {}):
        raise Http404
    rows = [(apps.get_model(table)._meta.verbose_name_plural, count) for table, count in data["rows"].items()]
    context = {"runs": data["runs"], "entries": data["entries_of_runs"] + data["count"], "rows": rows}
    context["left_open"] = data.get("left_open", [])
    return show(request, "audit/receipt", _("Receipt of erasure"), entry=entry, **context)
