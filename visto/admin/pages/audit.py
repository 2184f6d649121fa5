from contextlib import suppress
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from agents.models import Call, Run
from approvals.models import Approval
from audit import browsing, chain, checkpoints, exports, proofs
from audit.filters import KINDS, LogFilter
from audit.models import Entry, StoredCheckpoint
from policies.models import PolicyVersion
from visto.accounts.access import actor
from visto.admin.routes import ACTION, number, page, show
from visto.admin.wording import entries
from visto.admin.wording.holds import CAUSES
from visto.installation import signing
from visto_core import clock
from visto_core.actors import Actor

_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}
_MORE = ("since", "until", "agent", "tool", "code", "action", "actor", "run")


@page("audit/", Entry)
def audit(request: HttpRequest) -> HttpResponse:
    found, before = (
        LogFilter(request.GET, Entry.objects.visible_to(actor(request))),
        number(request.GET.get("before", "")) or None,
    )
    rows = browsing.Page([], None)
    if found.is_valid():
        unsearched = LogFilter({**request.GET.dict(), "search": ""}, Entry.objects.visible_to(actor(request)))
        rows = browsing.page(unsearched.qs, before=before, search=found.form.cleaned_data["search"])
    return show(
        request,
        "audit",
        _("Audit log"),
        filter=_dressed(found.form),
        more=[found.form[name] for name in _MORE],
        more_in_use=sum(bool(request.GET.get(name)) for name in _MORE),
        kinds=[(None, pgettext("entries", "All")), *((name, label) for name, (label, _q) in KINDS.items())],
        kind=request.GET.get("kind") or None,
        rows=rows,
        told=entries.tell(rows.entries),
        before=before,
        verification=proofs.last_verification(),
    )


def _dressed(form: forms.Form) -> forms.Form:
    """Menus and date pickers, which must still show a value that came by a link."""
    menus: dict[str, dict[Any, Any]] = {
        "action": {name: name for name in sorted(entries.SENTENCES)},
        "code": dict(CAUSES.items()),
    }
    for name, choices in menus.items():
        value = form.data.get(name, "")
        form.fields[name].widget = forms.Select(choices=list({value: value, "": _("Any"), **choices}.items()))
    for name in ("since", "until"):
        if name not in form.errors and len(form.data.get(name, "")) in (0, len("2026-01-31")):
            form.fields[name].widget = forms.TextInput({"type": "date"})
    form.fields["search"].widget = forms.TextInput({"type": "search", "placeholder": _("Search the log")})
    return form


@page("audit/<int:sequence>/", Entry)
def entry(request: HttpRequest, sequence: int) -> HttpResponse:
    [told] = entries.tell([Entry.objects.visible_to(actor(request)).get(pk=sequence)])
    title = _("Entry %(number)d") % {"number": sequence}
    data = {name: value for name, value in (told.data or {}).items() if value is not None}
    return show(
        request,
        "entry",
        title,
        told=told,
        entry=told.entry,
        data=data,
        **_related(actor(request), told.entry, data),
    )


def _related(reader: Actor, entry: Entry, data: dict[str, Any]) -> dict[str, Any]:
    """What the entry names and still exists. It names them in plain text, so any may be missing."""
    found: dict[str, Any] = {}
    with suppress(ValueError):
        found["run"] = Run.objects.visible_to(reader).filter(pk=UUID(entry.run)).first()
        found["approval"] = Approval.objects.visible_to(reader).filter(call=UUID(entry.call)).first()
        call = (
            Call.objects.visible_to(reader)
            .filter(pk=UUID(entry.call))
            .select_related("policy_version__policy")
            .first()
        )
        found["version"] = call.policy_version if call else None
    # A call keeps only the version that judged it last.
    if isinstance(name := data.get("policy"), str) and isinstance(version := data.get("policy_version"), int):
        found["version"] = (
            PolicyVersion.objects.visible_to(reader).filter(policy__name=name, number=version).first()
        )
    return found


@page("audit/export/", exports.export, ACTION)
def export_log(request: HttpRequest) -> HttpResponseBase:
    found, format = (
        LogFilter(request.GET, Entry.objects.visible_to(actor(request))),
        request.POST.get("format", ""),
    )
    if format not in _TYPES or not found.is_valid():
        messages.error(request, _("Nothing was exported. Check the filter, and choose a format."))
        return redirect(f"{reverse('admin:audit')}?{request.GET.urlencode()}")
    chunks = exports.export(found, format, by=actor(request))
    return StreamingHttpResponse(chunks, headers=_download(f"audit-{_now()}.{format}", _TYPES[format]))


@page("audit/verify/", proofs.verify, ACTION)
def verify_log(request: HttpRequest) -> HttpResponse:
    try:
        # The page shows the stored result, good or bad.
        with suppress(chain.BrokenChain):
            proofs.verify(signing.key(), by=actor(request))
    except chain.Unreadable as error:
        messages.error(request, str(error))
    return redirect("admin:audit")


@page("audit/checkpoint/", proofs.checkpoint, ACTION)
def checkpoint(request: HttpRequest) -> HttpResponse:
    try:
        text = proofs.checkpoint(signing.key(), by=actor(request), quick=True)
    except (chain.BrokenChain, chain.Unreadable) as error:
        messages.error(request, _("No checkpoint was signed. %(problem)s") % {"problem": error})
        return redirect("admin:audit")
    return HttpResponse(text, headers=_download(f"checkpoint-{_now()}.json", "application/json"))


@page("audit/public-key/", StoredCheckpoint)
def public_key(request: HttpRequest) -> HttpResponse:
    try:
        text = checkpoints.public_text(signing.key())
    except chain.Unreadable as error:
        messages.error(request, str(error))
        return redirect("admin:audit")
    return HttpResponse(text, headers=_download("public-key.pem", "application/x-pem-file"))


def _now() -> str:
    return f"{clock.now():%Y%m%dT%H%M%SZ}"


def _download(name: str, kind: str) -> dict[str, Any]:
    disposition = content_disposition_header(True, f"visto-{name}")
    return {"Content-Type": f"{kind}; charset=utf-8", "Content-Disposition": disposition}
