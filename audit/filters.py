"""One set of filters for the API, the page and exports."""

from datetime import UTC, date, datetime, time
from typing import Any

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from audit.actions import Action
from audit.models import Entry
from visto_core import canonical

VIOLATION, HOLD = Action.POLICY_VIOLATION, "approval_required"
_DECISIONS = [*(action for action in Action if action.startswith("approval.")), Action.CALL_SETTLED]
KINDS = {
    "refusals": (_("Refusals"), Q(action=VIOLATION) & ~Q(code=HOLD)),
    "holds": (_("Holds"), Q(action=VIOLATION, code=HOLD)),
    "decisions": (_("Decisions"), Q(action__in=_DECISIONS)),
    "access": (_("Access & set-up"), Q(run="")),
    "observed": (_("Observed"), Q(action=Action.POLICY_OBSERVED)),
}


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


def containing(text: str) -> Q:
    """No index serves this, so a page bounds how many entries it reads."""
    found = Q(payload__icontains=canonical.dumps(text)[1:-1])
    for column in ("action", "actor", "agent", "tool", "code", "run", "call"):
        found |= Q(**{f"{column}__icontains": text})
    return found


class LogFilter(EntryFilter):
    """What the page and exports add."""

    kind = filters.ChoiceFilter(
        label=_("Kind"), method="of_kind", choices=[(name, label) for name, (label, _q) in KINDS.items()]
    )
    search = filters.CharFilter(label=_("Search"), method="searched", max_length=200)

    def of_kind(self, entries: QuerySet[Entry], _name: str, kind: str) -> QuerySet[Entry]:
        return entries.filter(KINDS[kind][1])

    def searched(self, entries: QuerySet[Entry], _name: str, text: str) -> QuerySet[Entry]:
        return entries.filter(containing(text))

    @property
    def chosen(self) -> dict[str, str]:
        """The filters in use, of a valid form."""
        return {name: str(value) for name, value in self.form.cleaned_data.items() if value}

    @property
    def problems(self) -> str:
        return " ".join(f"{name}: {' '.join(map(str, errors))}" for name, errors in self.errors.items())
