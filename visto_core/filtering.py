"""How a date, a name or an id is read wherever a list is filtered."""

import re
from datetime import UTC, date, datetime, time
from typing import Any
from uuid import UUID

import django_filters as filters
from django import forms
from django.db import connection
from django.db.models import QuerySet, Value
from django.db.models.functions import Lower
from django.db.models.lookups import Exact
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class MomentField(forms.CharField):
    """ISO 8601 only, since 01/02 is ambiguous. A bare date is its first moment or, for `until`, its last."""

    def __init__(self, *, on_a_date: time, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.on_a_date = on_a_date

    def clean(self, value: Any) -> datetime | None:
        if not (text := super().clean(value)):
            return None
        try:
            if len(text) <= len("2026-01-31"):
                moment = datetime.combine(date.fromisoformat(text), self.on_a_date)
            else:
                # The + of an offset arrives as a space when a URL is typed by hand.
                moment = datetime.fromisoformat(text[:11] + text[11:].replace(" ", "+"))
            return (moment if moment.tzinfo else timezone.make_aware(moment)).astimezone(UTC)
        except (ValueError, OverflowError):
            raise forms.ValidationError(_("Write it like 2026-01-31 or 2026-01-31T09:00:00Z.")) from None


class MomentFilter(filters.CharFilter):
    field_class = MomentField


class NameFilter(filters.CharFilter):
    """The whole name, in any letter case. Unlike `iexact`, this can use an index on the lower case."""

    def filter(self, rows: QuerySet[Any], value: str) -> QuerySet[Any]:
        if not value:
            return rows
        if not value.isascii() and connection.vendor == "sqlite":
            # Its `lower` knows only unaccented letters.
            return rows.filter(**{f"{self.field_name}__iregex": f"^{re.escape(value)}$"})
        return rows.filter(Exact(Lower(self.field_name), Lower(Value(value))))


def id_range(text: str) -> tuple[UUID, UUID] | None:
    """The first and last ids that start like this. Pages show the first 8 characters of one."""
    digits = text.strip().replace("-", "").lower()
    if not re.fullmatch(r"[0-9a-f]{8,32}", digits):
        return None
    return UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))
