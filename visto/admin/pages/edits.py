"""Edit and approve: change the arguments, see the difference, then confirm."""

import json
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from approvals import decisions
from approvals.review import inbox
from visto.accounts.access import actor
from visto.admin import diffs
from visto.admin.decision_form import DecisionForm, NotDecided
from visto.admin.json_field import JsonField
from visto.admin.pages.review import decided
from visto.admin.routes import FORM, page, posted, show
from visto_core import canonical

MOST_FIELDS = 40


class EachArgument(forms.Form):
    """A field for each argument: text as text, and the rest as JSON."""

    def __init__(self, data: Any, original: dict[str, Any]) -> None:
        super().__init__(data)
        self.original = {f"argument{index}": pair for index, pair in enumerate(original.items())}
        for name, (key, value) in self.original.items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            rows = min(text.count("\n") + 1 + len(text) // 70, 14)
            self.fields[name] = forms.CharField(
                label=key, initial=text, required=False, strip=False, widget=forms.Textarea({"rows": rows})
            )

    def clean(self) -> dict[str, Any]:
        arguments = {}
        for name, (key, value) in self.original.items():
            typed = self.cleaned_data.get(name, "").replace("\r\n", "\n")
            if isinstance(value, str):
                # A browser rewrites line ends, which is no edit.
                arguments[key] = value if typed == value.replace("\r\n", "\n").replace("\r", "\n") else typed
                continue
            try:
                arguments[key] = canonical.loads(typed)
            except canonical.UnclearJSON as error:
                self.add_error(name, str(error))
            except ValueError:
                self.add_error(name, _("Write it as JSON, with a point for decimals: 12.5"))
        return {"arguments": arguments}

    def mark(self, problems: dict[str, str]) -> None:
        for name, (key, _value) in self.original.items():
            if key in problems:
                self.add_error(name, problems[key])


class AllArguments(forms.Form):
    def __init__(self, data: Any, original: dict[str, Any]) -> None:
        super().__init__(data)
        text = json.dumps(original, indent=2, ensure_ascii=False)
        self.fields["arguments"] = JsonField(dict, rows=14, label=_("Arguments"), initial=text)

    def mark(self, problems: dict[str, str]) -> None:
        for problem in problems.values():
            self.add_error("arguments", problem)


@page("approvals/<uuid:id>/edit/", decisions.approve, FORM)
def edit(request: HttpRequest, id: UUID) -> HttpResponse:
    asked = inbox.held_call(actor(request), inbox.approvals(actor(request)).get(pk=id))
    call, data = asked.call, posted(request)
    if not asked.may_decide or (data is not None and data.get("digest") != call.digest):
        messages.error(request, _("This request has changed, or is not yours to decide. Review it again."))
        return redirect("admin:review", id)
    as_json = "json" in request.GET or len(call.arguments) > MOST_FIELDS
    form = (AllArguments if as_json else EachArgument)(data, call.arguments)
    changes, shown = None, ""
    if form.is_valid():
        arguments = form.cleaned_data["arguments"]
        changes, shown = (
            diffs.of_values(call.arguments, arguments),
            canonical.sha256(canonical.dumps(arguments)),
        )
        if not changes:
            messages.info(request, _("Nothing is changed yet."))
        # Only the edit whose difference was on the screen is approved.
        elif data.get("decision") == "approve" and data.get("shown") == shown:
            try:
                return decided(request, DecisionForm(data).decide(id, call.digest, actor(request), arguments))
            except NotDecided as error:
                messages.error(request, str(error))
                form.mark(error.by_field)
                changes = None if error.by_field else changes
    context: dict[str, Any] = {"changes": changes, "shown": shown, "comment": request.POST.get("comment", "")}
    return show(request, "edit", _("Edit and approve"), asked=asked, form=form, as_json=as_json, **context)
