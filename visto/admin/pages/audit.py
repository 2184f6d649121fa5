from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from audit.filters import EntryFilter
from audit.models import Entry
from visto.admin import paging
from visto.admin.routes import page, show


@page("audit/", "audit.view_entry")
def audit(request: HttpRequest) -> HttpResponse:
    found = EntryFilter(request.GET, Entry.objects.all())
    entries = found.qs if found.is_valid() else Entry.objects.none()
    return show(request, "audit", _("Audit log"), filter=found.form, rows=paging.rows(request, entries))


@page("audit/<int:sequence>/", "audit.view_entry")
def entry(request: HttpRequest, sequence: int) -> HttpResponse:
    return show(
        request, "entry", _("Entry %(number)d") % {"number": sequence}, entry=Entry.objects.get(pk=sequence)
    )
