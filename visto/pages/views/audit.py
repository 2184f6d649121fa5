from contextlib import suppress
from datetime import timedelta
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import content_disposition_header, urlencode
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from agents.models import Call, Run
from approvals.models import Approval
from audit import browsing, chain, checkpoints, exports, proofs
from audit.filters import KINDS, LogFilter
from audit.models import Entry, StoredCheckpoint
from policies.models import PolicyVersion
from visto.accounts.access import actor
from visto.installation import signing
from visto.pages import lists
from visto.pages.routes import ACTION, number, page, show
from visto.pages.wording import entries
from visto.pages.wording.holds import CAUSES
from visto_core import clock
from visto_core.actors import Actor

_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}


@page("audit/", Entry)
def audit(request: HttpRequest) -> HttpResponse:
    chosen = LogFilter(request.GET, Entry.objects.visible_to(actor(request)))
    chosen.form.order_fields(["search", "agent", "since", "until"])
    chosen.form.fields["kind"].widget = forms.HiddenInput()
    lists.offer(chosen.form, "action", sorted(entries.SENTENCES))
    lists.offer(chosen.form, "code", CAUSES)
    rows = _listing(request, chosen) if chosen.is_valid() else lists.Listing([], 0, chosen.form)
    return show(
        request,
        "audit/audit",
        _("Audit log"),
        kinds=[(None, pgettext("entries", "All")), *((name, label) for name, (label, _q) in KINDS.items())],
        kind=request.GET.get("kind") or None,
        rows=rows,
        told=entries.tell(rows.items),
        verification=proofs.last_verification(),
    )


def _listing(request: HttpRequest, chosen: LogFilter) -> lists.Listing:
    """Page by an entry's number and not a page's, since new entries push the others down all the time."""
    search, before = chosen.form.cleaned_data["search"], number(request.GET.get("before", "")) or None
    unsearched = LogFilter({**request.GET.dict(), "search": ""}, chosen.queryset).qs
    newest, floor = browsing.window(unsearched, search=search)
    found = browsing.page(unsearched, before=before, search=search)
    is_whole = not (before or found.older)
    rows = lists.Listing(found.entries, len(found.entries) if is_whole else lists.count(newest), chosen.form)
    rows.first = None if before else 1
    if floor:
        reached = found.older if found.paused else floor
        rows.total = max(rows.total, len(found.entries))
        words = _("Searched back to entry %(number)d. An export searches them all.")
        rows.caveat = (
            words % {"number": reached} if not before or found.paused else _("Only the newest are counted.")
        )
    if before:
        rows.links.append((_("Newest"), {"before": None}))
    if found.older:
        rows.links.append(
            (_("Search older entries") if found.paused else _("Older"), {"before": found.older})
        )
    return rows


@page("audit/<int:sequence>/", Entry)
def entry(request: HttpRequest, sequence: int) -> HttpResponse:
    [told] = entries.tell([Entry.objects.visible_to(actor(request)).get(pk=sequence)])
    title = _("Entry %(number)d") % {"number": sequence}
    data = {name: value for name, value in (told.data or {}).items() if value is not None}
    return show(
        request,
        "audit/entry",
        title,
        told=told,
        entry=told.entry,
        data=data,
        **_related(actor(request), told.entry, data),
    )


def _related(reader: Actor, entry: Entry, data: dict[str, Any]) -> dict[str, Any]:
    """Find what the entry names and still exists. It names them in plain text, so any may be missing."""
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
        # Not of a later policy that has taken the name.
        earlier = PolicyVersion.objects.visible_to(reader).filter(
            created_at__lte=entry.at + timedelta(seconds=5)
        )
        found["version"] = earlier.filter(policy__name=name, number=version).first()
    return found


@page("audit/export/", exports.export, ACTION)
def export_log(request: HttpRequest) -> HttpResponseBase:
    # The page sends its filter as it stands, applied or not.
    given = request.POST if "search" in request.POST else request.GET
    found, format = LogFilter(given, Entry.objects.visible_to(actor(request))), request.POST.get("format", "")
    if format not in _TYPES or not found.is_valid():
        messages.error(request, _("Nothing was exported. Check the filter, and choose a format."))
        return redirect(
            f"{reverse('admin:audit')}?{urlencode({name: given.get(name, '') for name in found.filters})}"
        )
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
