"""The gate's side of a grant: whether one answers a hold, and counting the use."""

import json
from typing import Any

from django.db.models import F, Q

from agents.models import NEW, Call
from approvals import lifecycle
from approvals.grants.models import Grant, GrantStatus, GrantUse, live, with_status
from approvals.review import votes
from approvals.storage import locks
from audit.actions import Action
from policies import versions
from policies.engine import facts, layers
from policies.engine.history import same_value
from policies.engine.violations import PolicyViolationError


def answering(call: Call, hold: PolicyViolationError, destination: str) -> Grant | None:
    """The grant that lets this locked call go, itself locked. The oldest comes first."""
    if call.was_held or not all(terms.grantable for terms in hold.demands.values()):
        return None
    is_new, run, arguments = call.status == NEW, call.run, call.arguments
    # A call that is tried again has had its use. It goes on under the same grant, or is held.
    its_own = GrantUse.objects.filter(call=call.pk).values("grant")
    grants = live() if is_new else Grant.objects.filter(pk__in=its_own)
    like_it = grants.filter(
        Q(for_all_runs=True) | Q(call__run=run.pk),
        agent=run.agent_id,
        policy_version=call.policy_version_id,
        baseline_version=call.baseline_version_id,
        tool=call.tool,
        on_behalf_of=run.on_behalf_of,
        call__run__person=run.person_id,
        destination=destination,
    )
    for found in like_it:
        if not (hold.demands.keys() <= set(found.rules) and found.terms.cover(arguments, found.arguments)):
            continue
        if not same_value(facts.shown(call.facts.now), json.loads(found.shown_json or "{}")):
            continue
        locks.lock_grant(found.pk)
        as_of_now = with_status(Grant.objects.select_related("given_by"), counting_uses=is_new)
        grant = as_of_now.defer("arguments_json").get(pk=found.pk)
        if grant.status == GrantStatus.LIVE and has_its_vote(grant, call):
            return grant
    return None


def has_its_vote(grant: Grant, call: Call) -> bool:
    """Whether its giver, as they stand today, could approve this call alone."""
    terms = layers.terms_by_demand(versions.load_all(grant.baseline_version_id, grant.policy_version_id))
    return votes.is_enough_alone(grant.given_by.actor, call, {name: terms[name] for name in grant.rules})


def count(grant: Grant, call: Call, hold: dict[str, Any]) -> None:
    """A new call takes one use of a locked grant. The entry is also the record of the hold that it lifts."""
    Grant.objects.filter(pk=grant.pk).update(used=F("used") + 1)
    GrantUse.objects.create(call_id=call.pk, grant=grant)
    data = {**hold, "digest": call.public_digest, "grant": str(grant.pk), "given_by": str(grant.given_by)}
    data |= {"use": grant.used + 1, "uses": grant.uses}
    lifecycle.record(Action.GRANT_USED, call, by=call.run.agent.actor, data=data)
