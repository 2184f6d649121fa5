"""An operator vouches for a result that they have read, so that `seen` stops asking because of it."""

import re
from collections.abc import Collection
from uuid import UUID

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from agents.models import REPORTED, Call, Vouch
from agents.read_only import ReadOnlyTools
from approvals.models import Approval
from approvals.review import votes
from audit.actions import Action
from audit.models import Entry
from policies.engine import layers
from policies.engine.history import PastCall
from policies.engine.kinds import OfKind, Trust
from visto_core.actors import Actor

MOST_AT_ONCE = 100
# How Visto's clients and its gateway end an outcome of which they recorded only the start.
_CUT = re.compile(r'\[cut(?::| from) [\d,]+ characters\]"?$')


def keys_for(approval: Approval, call: Call, person: Actor) -> list[str]:
    """Return a key for each rule under which this person could vouch for this call. There may be none."""
    if call.run_id != approval.call.run_id or call.status not in REPORTED or call.did_not_run:
        return []
    # The model read all that the tool gave, so an operator must be able to.
    if _CUT.search((call.error or call.result_json)[-100:]) or _has_only_a_note(call):
        return []
    agent, past = approval.run.agent, PastCall(call.tool, call.arguments)
    return [
        trust.key
        for trust in _answered_by(approval, person)
        if OfKind(trust.kind, agent.name, ReadOnlyTools(agent)).may_include(past)
    ]


def _has_only_a_note(call: Call) -> bool:
    """Say whether its result is the note of the person who settled it, and not what the tool gave."""
    endings = (Action.CALL_SETTLED, Action.CALL_EXECUTED)
    entries = Entry.objects.filter(run=str(call.run_id), call=str(call.pk), action__in=endings)
    return entries.order_by("-sequence").values_list("action", flat=True).first() == Action.CALL_SETTLED


def vet(approval: Approval, call_ids: Collection[UUID], person: Actor) -> dict[str, list[str]]:
    """Return the keys for each id, which a vote keeps. Raises unless each call can be vouched for."""
    if len(call_ids) > MOST_AT_ONCE:
        words = _("Vouch for at most %(count)d results at once.")
        raise ValidationError({"trust": words % {"count": MOST_AT_ONCE}})
    found = {}
    for id in call_ids:
        call = Call.objects.filter(pk=id, run=approval.call.run_id).defer("result_json").first()
        found[str(id)] = keys_for(approval, call, person) if call else []
        if not found[str(id)]:
            words = _(
                "You cannot vouch for the call %(id)s. It must be a finished call of this run, "
                "and of the first kind under seen in a rule that asks you."
            )
            raise ValidationError({"trust": words % {"id": id}})
    return found


def take_effect(approval: Approval) -> None:
    """Store what the voters vouched for, now that the approval is complete."""
    if not _asking(approval):
        return
    for vote in approval.votes.exclude(trusted={}).select_related("person"):
        person = vote.person.actor
        if not votes.may_vote(person, approval):
            continue
        # The rules that ask may have changed since the vote.
        answered = {trust.key for trust in _answered_by(approval, person)}
        vouches = [
            Vouch(call_id=id, key=key) for id, keys in vote.trusted.items() for key in keys if key in answered
        ]
        Vouch.objects.bulk_create(vouches, ignore_conflicts=True)


def _asking(approval: Approval) -> dict[str, Trust]:
    """Return what can be vouched for under each rule that asks, by the rule's name."""
    rules = layers.rules_by_demand(approval.call.judged_by)
    return {name: rule.trust for name, rule in rules.items() if name in approval.demands_json and rule.trust}


def _answered_by(approval: Approval, person: Actor) -> list[Trust]:
    """Leave out the rules that ask the requester, or a group that this person is not in."""
    found = []
    for name, trust in _asking(approval).items():
        terms = approval.demands[name]
        groups = votes.open_to(terms, approval)
        if terms.by != "requester" and (not terms.group or not groups.isdisjoint(person.groups)):
            found.append(trust)
    return found
