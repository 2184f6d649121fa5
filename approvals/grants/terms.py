"""What a person grants, and whether a call's arguments are within it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from math import inf
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from policies.engine.history import amount, same_value

MOST_USES = 1_000_000


class Scope(models.TextChoices):
    RUN = "run", gettext_lazy("This run only")
    AGENT = "agent", gettext_lazy("Every run of this agent")


@dataclass(frozen=True)
class GrantTerms:
    lasts: timedelta
    # How many later calls it covers. None is any number.
    uses: int | None = None
    scope: str = Scope.RUN
    # Both name top-level arguments: those that may be anything, and those that may be from 0 to a bound.
    vary: Collection[str] = ()
    at_most: Mapping[str, int | float] = field(default_factory=dict)

    def check(self) -> None:
        """Raise ValidationError unless they make sense, whatever the call."""
        if problem := self._problem():
            raise ValidationError({"grant": problem})

    def cover(self, arguments: Mapping[str, Any], approved: Mapping[str, Any]) -> bool:
        free = set(self.vary)
        return arguments.keys() == approved.keys() and all(
            _is_within(value, self.at_most[name])
            if name in self.at_most
            else same_value(value, approved[name])
            for name, value in arguments.items()
            if name not in free
        )

    def _problem(self) -> str:
        if self.lasts < timedelta(seconds=1):
            return _("A grant must last a second or more.")
        if self.scope not in Scope.values:
            return _("The scope of a grant is run or agent.")
        if self.uses is not None and not 1 <= self.uses <= MOST_USES:
            return _("A grant covers from 1 to %(most)d calls.") % {"most": MOST_USES}
        free = set(self.vary)
        for name, bound in self.at_most.items():
            if amount(bound) is None or bound == inf:
                return _("The bound of %(name)s must be a number of 0 or more.") % {"name": name[:80]}
            if name in free:
                return _("%(name)s can be anything or have a bound, but not both.") % {"name": name[:80]}
        if self.at_most and self.uses is None:
            return _("A bound is for each call, so a grant with one must say how many uses it has.")
        return ""


def _is_within(value: Any, bound: int | float) -> bool:
    number, most = amount(value), amount(bound)
    return number is not None and most is not None and number <= most
