"""Why a person is asked, and who is still needed."""

from collections import Counter
from collections.abc import Iterator

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from approvals.doubts import Doubt
from approvals.models import Approval
from approvals.review.votes import NeededVote
from policies.engine import layers
from policies.engine.violations import Code
from visto.pages.wording import policy as wording

CAUSES = {
    Code.APPROVAL_REQUIRED: gettext_lazy("Held for approval"),
    Code.TOOL_NOT_ALLOWED: gettext_lazy("Tool not allowed"),
    Code.MAX_ITERATIONS: gettext_lazy("Too many calls in the run"),
    Code.MAX_COST: gettext_lazy("Over budget"),
    Code.MAX_TOKENS: gettext_lazy("Too many tokens"),
    Code.RATE_LIMIT: gettext_lazy("Too many calls a minute"),
    Code.INVALID_ARGUMENTS: gettext_lazy("Invalid arguments"),
    Code.RULE: gettext_lazy("Refused by a rule"),
    Code.ORDER: gettext_lazy("Out of order"),
    Code.DUPLICATE: gettext_lazy("Duplicate"),
    Code.RULE_ERROR: gettext_lazy("A rule could not be evaluated"),
    Code.AGENT_PAUSED: gettext_lazy("Agent paused"),
    Code.RUN_CLOSED: gettext_lazy("Run closed"),
    Code.NOT_SENT: gettext_lazy("Not sent"),
    Code.RUN_NEEDED: gettext_lazy("Conversation not named"),
    Code.REJECTED: gettext_lazy("Already rejected"),
}


def reasons(approval: Approval) -> Iterator[tuple[str, str]]:
    """Yield the rule's name and a sentence for each demand."""
    call = approval.call
    rules = layers.rules_by_demand(call.judged_by)
    for demand, terms in approval.demands.items():
        policy, name = layers.origin_of(demand, call.judged_by)
        if rule := rules.get(demand):
            why = rule.message or wording.rule(rule)
        elif name in Doubt.values:
            name, why = "", str(Doubt(name).label)
        elif call.tool not in policy.listed:
            why = _("The policy does not list %(tool)s, and asks about such tools.") % {"tool": call.tool}
        else:
            why = _("The policy holds every call of %(tool)s.") % {"tool": call.tool}
        if policy.baseline:
            why = f"{wording.from_the_baseline(policy)} {why}"
        yield name, f"{why} {wording.terms(terms)}"
    if not approval.demands and not call.was_edited:
        yield "", _("No rule asks about it. It was about to be tried again when the backup was taken.")
    elif not approval.demands:
        yield "", _("It was held as the agent asked it. No rule asks about it as edited.")


def still_needed(missing: list[NeededVote]) -> str:
    parts = []
    for need, count in Counter(missing).items():
        if need.groups:
            words = ngettext("%(count)d member of %(group)s", "%(count)d members of %(group)s", count)
        else:
            words = ngettext("%(count)d operator", "%(count)d operators", count)
        parts.append(words % {"count": count, "group": " / ".join(sorted(need.groups))})
    return ", ".join(parts)
