"""The terms of a grant, as a person types them."""

import re
from datetime import timedelta
from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from approvals.grants.giving import Offer
from approvals.grants.terms import MOST_USES, GrantTerms, Scope
from policies.engine.history import amount
from policies.format import fields
from visto.pages.wording.grants import length
from visto_core import canonical

MOST_ARGUMENTS = 40
_USUAL_LENGTH, _USUAL_USES = timedelta(hours=1), 10
_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")


class Bound(forms.CharField):
    """With a point or a comma for decimals, and so with neither for thousands."""

    def __init__(self, **kwargs: Any) -> None:
        widget = forms.TextInput({"inputmode": "decimal"})
        super().__init__(required=False, max_length=40, widget=widget, **kwargs)

    def clean(self, value: Any) -> int | float | None:
        if not (text := super().clean(value)):
            return None
        if _GROUPED.fullmatch(text):
            words = gettext("%(number)s can be read in two ways. Write %(whole)s or %(decimal)s.")
            decimal = text.rstrip("0").rstrip(".,") if text.endswith("0") else f"{text}0"
            values = {"number": text, "whole": re.sub("[.,]", "", text), "decimal": decimal}
            raise forms.ValidationError(words % values)
        if not _NUMBER.fullmatch(text):
            raise forms.ValidationError(gettext("Write a number of 0 or more, like 1500 or 99.95."))
        number = int(text) if text.isdigit() else canonical.read_number(text.replace(",", "."))
        if isinstance(number, canonical.Rounded):
            raise forms.ValidationError(gettext("Write it with fewer digits."))
        return number


class GrantForm(forms.Form):
    lasts = forms.CharField(label=_("For how long"), max_length=60)
    uses = forms.IntegerField(
        label=_("For how many more calls"),
        help_text=_("Leave it empty for any number."),
        required=False,
        min_value=1,
        max_value=MOST_USES,
    )
    scope = forms.ChoiceField(label=_("Where"), choices=Scope.choices)

    def __init__(self, data: Any, offer: Offer, arguments: dict[str, Any]) -> None:
        """With no data, the form has a modest grant for the very same call. The arguments are masked."""
        usual = {"lasts": fields.format_duration(min(offer.longest, _USUAL_LENGTH)), "uses": _USUAL_USES}
        super().__init__({**usual, "scope": Scope.RUN} if data is None else data)
        words = gettext("Like 30m or 2h. The policy allows %(time)s at most.")
        self.fields["lasts"].help_text = words % {"time": length(offer.longest)}
        # Numbered, so they mean the same only for one digest.
        self._arguments = list(enumerate(arguments.items()))[:MOST_ARGUMENTS]
        self._fixed = offer.fixed
        for at, (name, value) in self._arguments:
            if name in offer.fixed:
                continue
            self.fields[f"vary{at}"] = forms.BooleanField(label=_("May be anything"), required=False)
            if amount(value) is not None:
                self.fields[f"most{at}"] = Bound(label=_("Or any number from 0 up to"))

    def clean_lasts(self) -> timedelta:
        try:
            return fields.duration(self.cleaned_data["lasts"])
        except ValueError:
            raise forms.ValidationError(gettext("Write a length of time, like 30m or 2h.")) from None

    @property
    def general(self) -> list[forms.BoundField]:
        return [self[name] for name in self.base_fields]

    @property
    def by_argument(self) -> list[tuple[str, Any, str | None, list[forms.BoundField]]]:
        """List each argument's name and value, the rule that keeps it as it is, and its fields."""
        return [
            (
                name,
                value,
                self._fixed.get(name),
                [self[f] for f in (f"vary{at}", f"most{at}") if f in self.fields],
            )
            for at, (name, value) in self._arguments
        ]

    @property
    def terms(self) -> GrantTerms:
        given = self.cleaned_data
        bounds = {name: given.get(f"most{at}") for at, (name, _value) in self._arguments}
        return GrantTerms(
            lasts=given["lasts"],
            uses=given["uses"],
            scope=given["scope"],
            vary=[name for at, (name, _value) in self._arguments if given.get(f"vary{at}")],
            at_most={name: bound for name, bound in bounds.items() if bound is not None},
        )
