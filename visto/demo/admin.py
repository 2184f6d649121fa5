"""Pages for what the sample agents' tools leave behind."""

from typing import Any

import django_filters as filters
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from agents.models import Agent
from visto.accounts.access import actor
from visto.demo.models import Notification, Payment, Record, Reservation, Sample
from visto.demo.programs import NAMES
from visto.pages import lists, navigation
from visto.pages.routes import page, show
from visto_core.actors import Actor

# Each table's columns, and those of them that hold what an agent wrote.
TABLES: dict[Any, tuple[list[str], tuple[str, ...]]] = {
    Notification: (["recipient", "message", "created_at"], ("recipient", "message")),
    Payment: (["recipient", "amount", "currency", "created_at"], ("recipient",)),
    Record: (["key", "content", "updated_at"], ("key", "content")),
    Reservation: (["route", "id", "vehicle", "date", "amount", "created_at", "cancelled_at"], ("route",)),
}


def _add_page(model: Any, columns: list[str], texts: tuple[str, ...]) -> tuple[str, object, str]:
    title, fields = (
        capfirst(model._meta.verbose_name_plural),
        [model._meta.get_field(name) for name in columns],
    )

    class Filter(filters.FilterSet):
        q = lists.Search(*texts)

    def view(request: HttpRequest) -> HttpResponse:
        if Sample.unseen_writers(actor(request)).exists():
            raise PermissionDenied(_("Agents of other teams write here too."))
        rows = lists.filtered(request, Filter, model.objects.visible_to(actor(request)))
        cells = [[_cell(row, field) for field in fields] for row in rows.items]
        return show(request, "runs/samples", title, rows=rows, fields=fields, cells=cells)

    view.__name__ = f"demo_{model._meta.model_name}"
    page(f"demo/{model._meta.model_name}/", model)(view)
    return view.__name__, title, "table"


def _cell(row: Any, field: Any) -> tuple[str, Any]:
    value = getattr(row, f"get_{field.name}_display")() if field.choices else getattr(row, field.name)
    return field.get_internal_type(), value


def _is_in_use(reader: Actor) -> bool:
    if Sample.unseen_writers(reader).exists():
        return False
    has_a_sample_agent = Agent.objects.visible_to(reader).filter(program__in=NAMES).exists()
    return has_a_sample_agent or any(model.objects.visible_to(reader).exists() for model in TABLES)


navigation.SECTIONS.append(
    navigation.Section(
        _("Sample data"), [_add_page(model, *its) for model, its in TABLES.items()], _is_in_use
    )
)
