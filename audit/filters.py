"""One set of filters for the API, the page and exports."""

import re
from datetime import time

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet
from django.utils.translation import gettext_lazy as _

from audit.actions import Action
from audit.models import Entry
from visto_core import canonical
from visto_core.filtering import MomentFilter, NameFilter, id_range

VIOLATION, HOLD = Action.POLICY_VIOLATION, "approval_required"
_DECISIONS = [
    *(action for action in Action if action.startswith(("approval.", "grant."))),
    Action.CALL_SETTLED,
]
KINDS = {
    "refusals": (_("Refusals"), Q(action=VIOLATION) & ~Q(code=HOLD)),
    "holds": (_("Holds"), Q(action=VIOLATION, code=HOLD)),
    "decisions": (_("Decisions"), Q(action__in=_DECISIONS)),
    "access": (_("Access & set-up"), Q(run="")),
    "observed": (_("Observed"), Q(action=Action.POLICY_OBSERVED)),
}


class EntryFilter(filters.FilterSet):
    since = MomentFilter("at", "gte", label=_("From"), on_a_date=time.min)
    until = MomentFilter("at", "lte", label=_("To"), on_a_date=time.max)
    action = filters.CharFilter(label=_("Action"))
    code = filters.CharFilter(label=_("Code"))
    agent = NameFilter(label=_("Agent"))
    tool = NameFilter(label=_("Tool"))
    actor = NameFilter(label=_("Person"))
    run = filters.CharFilter(label=_("Run"), method="of_run")

    def of_run(self, entries: QuerySet[Entry], _name: str, text: str) -> QuerySet[Entry]:
        if not (ids := id_range(text)):
            return entries.filter(run=text)
        return entries.filter(run=str(ids[0])) if ids[0] == ids[1] else entries.filter(run__range=ids)


class _SequenceFilter(filters.Filter):
    field_class = forms.IntegerField


class FollowerFilter(EntryFilter):
    """What the API adds. Entries commit in the order of their numbers, since the head is locked till then."""

    after = _SequenceFilter(
        "sequence",
        "gt",
        min_value=0,
        max_value=2**63 - 1,
        label="Only entries with a higher `sequence`. Give the last one that you have read, or 0.",
    )


def containing(text: str) -> Q:
    """No index serves this, so a page bounds how many entries it reads."""
    found = _has("payload", canonical.dumps(text)[1:-1])
    for column in ("action", "actor", "agent", "tool", "code", "run", "call"):
        found |= _has(column, text)
    return found


def _has(column: str, text: str) -> Q:
    if text.isascii():
        return Q(**{f"{column}__icontains": text})
    # SQLite's LIKE ignores case only in unaccented letters.
    return Q(**{f"{column}__iregex": re.escape(text)})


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
