"""One set of filters for the API, the page and exports."""

from datetime import UTC, date, datetime, time
from typing import Any

import django_filters as filters
from django import forms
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


class EntryFilter(filters.FilterSet):
    since = MomentFilter("at", "gte", label=_("From"), on_a_date=time.min)
    until = MomentFilter("at", "lte", label=_("To"), on_a_date=time.max)
    action = filters.CharFilter(label=_("Action"))
    code = filters.CharFilter(label=_("Code"))
    agent = filters.CharFilter(label=_("Agent"))
    tool = filters.CharFilter(label=_("Tool"))
    actor = filters.CharFilter(label=_("Person"))
    run = filters.CharFilter(label=_("Run"))
