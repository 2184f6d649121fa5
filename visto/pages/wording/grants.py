"""What a grant covers, in plain words. The same words come before it is given and after."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.utils import formats
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from approvals.grants.models import Grant
from approvals.grants.terms import GrantTerms, Scope
from policies.engine.history import EXACT, amount


@dataclass(frozen=True)
class Coverage:
    """What grants/parts/coverage.html shows. All of it is text that an agent may have had a hand in."""

    headline: str
    runs: str
    same: dict[str, Any]
    free: list[str]
    bounds: list[str]
    rules: str


def coverage(
    terms: GrantTerms, agent: str, tool: str, arguments: dict[str, Any], person: str, rules: Collection[str]
) -> Coverage:
    """Say what a grant covers. The values must be masked already."""
    loose = {*terms.vary, *terms.at_most}
    return Coverage(
        headline=_headline(terms, agent, tool),
        runs=_runs(terms, person),
        same={name: value for name, value in arguments.items() if name not in loose},
        free=sorted(terms.vary),
        bounds=list(_bounds(terms)),
        rules=_rules(rules, tool),
    )


def of_grant(grant: Grant) -> Coverage:
    return coverage(
        grant.terms, str(grant.agent), grant.tool, grant.arguments, grant.on_behalf_of, grant.rules
    )


def length(lasts: timedelta) -> str:
    """Word a duration to the second, since it is what a person agrees to."""
    minutes, seconds = divmod(int(lasts.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [
        (days, ngettext("%(count)d day", "%(count)d days", days)),
        (hours, ngettext("%(count)d hour", "%(count)d hours", hours)),
        (minutes, ngettext("%(count)d minute", "%(count)d minutes", minutes)),
        (seconds, ngettext("%(count)d second", "%(count)d seconds", seconds)),
    ]
    return " ".join(words % {"count": count} for count, words in parts if count)


def _headline(terms: GrantTerms, agent: str, tool: str) -> str:
    if terms.uses is None:
        words = _("For %(time)s, %(agent)s may call %(tool)s any number of times without asking.")
    else:
        words = ngettext(
            "For %(time)s, %(agent)s may call %(tool)s %(count)d more time without asking.",
            "For %(time)s, %(agent)s may call %(tool)s up to %(count)d more times without asking.",
            terms.uses,
        )
    return words % {"time": length(terms.lasts), "agent": agent, "tool": tool, "count": terms.uses}


def _runs(terms: GrantTerms, person: str) -> str:
    if terms.scope == Scope.RUN:
        return _("Only in the run of the approved call, while that is open.")
    if person:
        return _("In any of its runs on behalf of %(person)s.") % {"person": person}
    return _("In any of its runs that does not say whom it acts for, whoever started it.")


def _bounds(terms: GrantTerms) -> Iterator[str]:
    for name, bound in sorted(terms.at_most.items()):
        if (most := amount(bound)) is None:
            yield _("%(name)s may be any number from 0 to a bound that is masked.") % {"name": name}
            continue
        values = {
            "name": name,
            "most": _number(most),
            "total": _number(EXACT.multiply(most, terms.uses or 1)),
        }
        yield (
            _("%(name)s may be any number from 0 to %(most)s in each call, so up to %(total)s in all.")
            % values
        )


def _number(number: Decimal) -> str:
    """Write a number with every digit. In Spanish, 1.125 would be read as over a thousand."""
    return f"{number:f}".replace(".", formats.get_format("DECIMAL_SEPARATOR"))


def _rules(rules: Collection[str], tool: str) -> str:
    named = [_("rule %(rule)s") % {"rule": name} for name in sorted(rules) if name]
    always = [_("the hold on every call of %(tool)s") % {"tool": tool}] if "" in rules else []
    words = _(
        "It answers only %(holds)s. Any other rule still asks, and whatever the policy refuses is refused."
    )
    return words % {"holds": ", ".join([*always, *named])}
