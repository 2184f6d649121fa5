"""Adding a REST API by its OpenAPI file, picking its operations, and reading the file again."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from agents.upstreams import configuration
from agents.upstreams.models import Upstream
from agents.upstreams.openapi import files, operations, storage
from visto.accounts.access import actor
from visto.pages.forms.editing import RowForm, saved
from visto.pages.routes import FORM, page, posted, show
from visto.pages.views.upstreams import UpstreamForm


class FileForm(forms.Form):
    file = forms.FileField(label=_("OpenAPI file"), required=False, help_text=_("JSON or YAML, up to 1 MiB."))
    source = forms.CharField(
        label=_("Or its address"), required=False, max_length=2000, help_text=_("For a file of up to 16 MiB.")
    )

    def document(self) -> files.Node:
        file, source = self.cleaned_data["file"], self.cleaned_data["source"]
        if bool(file) == bool(source):
            raise ValidationError(_("Give either the file or its address."))
        return files.parse(file.read()) if file else files.fetch(source)


class NewFileForm(FileForm):
    base = forms.CharField(widget=forms.HiddenInput)


class RestApiForm(FileForm, RowForm):
    url = forms.CharField(
        label=_("Base URL"),
        required=False,
        max_length=2000,
        help_text=_("Where calls go, with the token. By default, the first server that the file names."),
    )
    token = UpstreamForm.base_fields["token"]
    field_order = ["name", "team", "file", "source", "url", "token", "header"]

    class Meta:
        model = Upstream
        fields = ["name", "team", "token", "header"]
        help_texts = UpstreamForm.Meta.help_texts


@page("upstreams/add-rest-api/", configuration.save, FORM)
def add_rest_api(request: HttpRequest) -> HttpResponse:
    row = Upstream()
    options: Any = {"instance": row, "reader": actor(request)}
    form = RestApiForm(posted(request), request.FILES or None, **options)

    def store() -> None:
        document = form.document()
        row.url = form.cleaned_data["url"] or files.base_url(document, form.cleaned_data["source"])
        configuration.save(row, by=actor(request), openapi=document)

    if saved(form, store):
        return redirect("admin:pick_operations", row.pk)
    return show(request, "form", _("Add a REST API"), form=form)


@page("upstreams/<int:id>/read/", configuration.save, FORM)
def read_openapi_again(request: HttpRequest, id: int) -> HttpResponse:
    began = {"base": _rest_api(request, id).revision}
    form = NewFileForm(posted(request), request.FILES or None, initial=began)

    def store() -> None:
        # First, so that what somebody changes while a slow host answers is noticed.
        document = form.document()
        row = _rest_api(request, id)
        _require_no_change_since_the_form(request, row)
        configuration.save(row, by=actor(request), openapi=document)

    if saved(form, store):
        messages.success(request, _("Saved."))
        return redirect("admin:upstream", id)
    return show(request, "form", _("Read its file again"), form=form)


@page("upstreams/<int:id>/operations/", configuration.save, FORM)
def pick_operations(request: HttpRequest, id: int) -> HttpResponse:
    row = _rest_api(request, id)
    if request.method == "POST":
        _require_no_change_since_the_form(request, row)
        listed = {each.name for each in operations.listed(storage.document_of(row))[0]}
        row.only = sorted(listed.intersection(request.POST.getlist("only")))
        if not row.only:
            raise ValidationError(_("Pick at least one operation."))
        configuration.save(row, by=actor(request))
        messages.success(request, _("Saved."))
        return redirect("admin:upstream", id)
    left_out, picks = storage.left_out(row), set(row.only)
    rows = [
        (each, operations.is_picked(each.name, picks), left_out.get(each.name))
        for each in operations.listed(storage.document_of(row))[0]
    ]
    title = _("Operations of %(name)s") % {"name": row.name}
    return show(request, "agents/operations", title, upstream=row, rows=rows)


def _require_no_change_since_the_form(request: HttpRequest, row: Upstream) -> None:
    if request.POST.get("base") != str(row.revision):
        raise ValidationError(_("Somebody has changed this upstream meanwhile. Open this page again."))


def _rest_api(request: HttpRequest, id: int) -> Upstream:
    row = Upstream.objects.visible_to(actor(request)).get(pk=id)
    row.require_managed_by(actor(request))
    if not row.is_rest:
        raise Http404
    return row
