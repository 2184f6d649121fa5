"""The route of auditors."""

from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework.generics import ListAPIView

from audit.filters import EntryFilter
from audit.models import Entry
from visto.api import answers
from visto.api.base import Endpoint, Pages


@extend_schema_view(get=extend_schema(operation_id="list_audit_entries"))
class ListEntries(Endpoint, ListAPIView):
    """The audit log, oldest first."""

    permission = "audit.view_entry"
    queryset = Entry.objects.all()
    serializer_class = answers.AuditEntry
    filterset_class = EntryFilter
    pagination_class = Pages
    ordering = "sequence"
