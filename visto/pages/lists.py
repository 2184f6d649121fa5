"""Every list: its filters, which are in the address, its total, its pages, and why it may be empty."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from visto.pages import routes
from visto_core.filtering import MomentField

SIZE = 50
# Counting on would make a long list slow.
MOST_COUNTED = 10_000
_AT_HAND = 4


@dataclass
class Listing:
    """For the templates components/filters.html and components/list_end.html."""

    items: list[Any]
    total: int
    form: forms.Form | None = None
    # The position of the first item, where that is known.
    first: int | None = None
    # Each link's label, and what it changes in the address.
    links: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    # Why there may be more than `total`.
    caveat: str = ""
    at_hand: int = _AT_HAND

    def __post_init__(self) -> None:
        for each in self.form or ():
            _dress(each)

    @property
    def last(self) -> int:
        return (self.first or 1) + len(self.items) - 1

    @property
    def is_over_count(self) -> bool:
        return self.total > MOST_COUNTED

    @property
    def counted(self) -> int:
        return min(self.total, MOST_COUNTED)

    @property
    def is_filtered(self) -> bool:
        return any(each.data for each in self.form or ())

    @property
    def fields(self) -> list[forms.BoundField]:
        return self.form.visible_fields()[: self.at_hand] if self.form else []

    @property
    def more_fields(self) -> list[forms.BoundField]:
        return self.form.visible_fields()[self.at_hand :] if self.form else []

    @property
    def more_in_use(self) -> int:
        return sum(bool(each.data) for each in self.more_fields)


def page_of(
    request: HttpRequest, found: QuerySet[Any], form: forms.Form | None = None, **more: Any
) -> Listing:
    """Return the page of rows that was asked for.

    A filter with an error lists nothing, rather than more than was asked for.
    """
    if form and not form.is_valid():
        return Listing([], 0, form, **more)
    total, number = count(found), routes.number(request.GET.get("page", "")) or 1
    items = _slice(found, number) if total > MOST_COUNTED or total > (number - 1) * SIZE else []
    if not items and total:
        # The list has shrunk, or the address is past its end.
        number = (total - 1) // SIZE + 1
        items = _slice(found, number)
    links: list[tuple[str, dict[str, Any]]] = []
    if items and number > 1:
        links.append((gettext("Previous"), {"page": number - 1}))
    if len(items) > SIZE:
        links.append((gettext("Next"), {"page": number + 1}))
    # Rows can come or go between the count and the page.
    seen = (number - 1) * SIZE + len(items)
    if len(items) > SIZE:
        total = max(total, seen)
    elif items:
        total = seen
    else:
        total = 0
    return Listing(items[:SIZE], total, form, (number - 1) * SIZE + 1, links, **more)


def filtered(request: HttpRequest, kind: type[filters.FilterSet], rows: QuerySet[Any]) -> Listing:
    chosen = kind(request.GET, rows, request=request)
    return page_of(request, chosen.qs, chosen.form)


def count(found: QuerySet[Any]) -> int:
    return found.order_by().values("pk")[: MOST_COUNTED + 1].count()


def offer(form: forms.Form, name: str, choices: Iterable[str] | Mapping[Any, Any]) -> None:
    """Make a field of text a menu, which must still show a value that came by a link."""
    labels = choices if isinstance(choices, Mapping) else {each: each for each in choices}
    value = form.data.get(name, "")
    menu = {"": gettext("All"), **labels}
    form.fields[name].widget = forms.Select(
        choices=[*menu.items(), *([] if value in menu else [(value, value)])]
    )


class Search(filters.CharFilter):
    """Text in any of some columns."""

    def __init__(self, *columns: str) -> None:
        super().__init__(label=_("Search"), max_length=200)
        self.columns = columns

    def filter(self, rows: QuerySet[Any], value: str) -> QuerySet[Any]:
        if not value:
            return rows
        found = rows.filter(reduce(or_, (Q(**{f"{column}__icontains": value}) for column in self.columns)))
        # A column may be on the far side of many rows.
        return rows.filter(pk__in=found.values("pk"))


class NamedRows(filters.FilterSet):
    """Of what has a name and can be archived."""

    q = Search("name")
    archived = filters.Filter(label=_("Archived"), widget=forms.CheckboxInput)

    def filter_queryset(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        given = self.form.cleaned_data
        return (
            self.filters["q"].filter(rows, given.get("q")).filter(archived_at__isnull=not given["archived"])
        )


def _slice(found: QuerySet[Any], number: int) -> list[Any]:
    return list(found[(number - 1) * SIZE : number * SIZE + 1])


def _dress(each: forms.BoundField) -> None:
    if each.name in ("q", "search"):
        each.field.widget = forms.SearchInput(each.field.widget.attrs)
    # A date picker would drop a time that came by a link.
    elif isinstance(each.field, MomentField) and not each.errors and len(each.data or "") in (0, 10):
        each.field.widget = forms.TextInput({"type": "date"})
