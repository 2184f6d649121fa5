"""Runs in from a file, and a run out as a case."""

import json
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django import forms
from django.conf import settings
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.urls import reverse
from django.utils import translation
from django.utils.translation import gettext as _

from agents.evaluation import service as evaluation
from agents.models import Agent, Run
from agents.recorded import service
from agents.recorded.files import BadRecord
from visto.accounts.access import actor
from visto.pages.routes import FORM, page, show


@page("runs/import/", service.import_runs, FORM)
def import_runs(request: HttpRequest) -> HttpResponseBase:
    if request.method != "POST":
        return show(
            request,
            "runs/import",
            _("Import runs"),
            agents=Agent.objects.visible_to(actor(request)).managed_by(actor(request)),
            limit=settings.IMPORT_MAX_SIZE,
        )
    lines = (json.dumps(line) + "\n" for line in _progress(request, translation.get_language()))
    return StreamingHttpResponse(lines, content_type="application/jsonl", headers={"X-Accel-Buffering": "no"})


def _progress(request: HttpRequest, language: str | None) -> Iterator[dict[str, Any]]:
    uploads, dry_run = request.FILES.getlist("files"), bool(request.POST.get("dry_run"))
    with translation.override(language):
        try:
            name = forms.CharField(required=not dry_run).clean(request.POST.get("agent"))
            if not uploads or sum(upload.size or 0 for upload in uploads) > settings.IMPORT_MAX_SIZE:
                raise ValidationError(
                    _("Choose files of up to 256 MiB in all. The command takes larger ones.")
                )
            sources: list[Any] = [(upload.name, upload.file) for upload in uploads]
            for progress in service.import_runs(sources, name, by=actor(request), dry_run=dry_run):
                yield {"done": progress.done}
        except (BadRecord, PermissionDenied, ValidationError) as error:
            said = " ".join(error.messages) if isinstance(error, ValidationError) else str(error)
            yield {"error": _("Nothing was stored. %(why)s") % {"why": said}}
            return
        warnings = progress.found.warnings
        found = {"done": 1, "found": progress.found.lines, "warnings": warnings}
        if dry_run:
            yield {**found, "message": _("Nothing is stored yet. This is what the files hold.")}
            return
        words = _("Runs stored: %(runs)d. Calls: %(calls)d. Already there: %(known)d.") % vars(progress)
        if progress.grown:
            grown = _("Sessions brought up to date: %(grown)d. Their new calls: %(grown_calls)d.")
            words += " " + grown % vars(progress)
        if progress.closed:
            closed = _("Sessions whose new calls were left out, as their run is erased or full: %(closed)d.")
            warnings.append(closed % vars(progress))
        yield {
            **found,
            "message": words,
            "next": reverse("admin:agent", args=[Agent.objects.visible_to(actor(request)).get(name=name).pk]),
        }


@page("runs/<uuid:id>/case/", Run)
def run_as_case(request: HttpRequest, id: UUID) -> HttpResponse:
    run = Run.objects.visible_to(actor(request)).get(pk=id)
    line = json.dumps(evaluation.as_case(run, by=actor(request)), ensure_ascii=False) + "\n"
    headers = {"Content-Disposition": f'attachment; filename="case-{run}.jsonl"'}
    return HttpResponse(line, content_type="application/jsonl; charset=utf-8", headers=headers)
