"""Where a grant can be had, and giving one. approvals.decisions does that as part of an approval."""

from dataclasses import dataclass
from datetime import timedelta

from django.utils.translation import gettext as _

from agents.models import Call
from approvals import lifecycle
from approvals.errors import GrantRefused
from approvals.grants.models import Grant
from approvals.grants.terms import GrantTerms, Scope
from approvals.models import Approval
from approvals.review import votes
from audit.actions import Action
from policies.engine import layers
from policies.engine.history import amount
from policies.format.definition import AgentPolicy, Rule
from policies.format.fields import format_duration
from visto_core import canonical, clock
from visto_core.actors import Actor


@dataclass(frozen=True)
class Offer:
    longest: timedelta
    # The arguments that must stay as they are, each with the rule that asked about it.
    fixed: dict[str, str]


def offer(approval: Approval, to: Actor) -> Offer:
    """The most that this person could grant with their approval. Raises GrantRefused if nothing."""
    call, demands = approval.call, approval.demands
    agent = call.run.agent
    if (call.baseline_version_id, call.policy_version_id) != (
        agent.baseline_id,
        agent.policy.current_id,
    ) or any(layers.origin_of(name, agent.policies)[0].observes for name in demands):
        raise GrantRefused(_("The policy has changed since this call was held, so it takes no grant."))
    if not demands:
        raise GrantRefused(_("No rule asks about this call as it now stands, so there is nothing to grant."))
    asking = {name: rule for name, rule in layers.rules_by_demand(agent.policies).items() if name in demands}
    for name, rule in asking.items():
        if not rule.can_be_granted:
            words = _("Rule %(rule)s must ask each time, so this call takes no grant.")
            raise GrantRefused(words % {"rule": name})
    if approval.fresh_login:
        raise GrantRefused(_("Each such call needs a fresh login, so it takes no grant."))
    lengths = [terms.grantable for terms in demands.values() if terms.grantable]
    if len(lengths) < len(demands):
        raise GrantRefused(_("The policy allows no grant for this call."))
    if not votes.is_enough_alone(to, call, demands):
        raise GrantRefused(
            _("Your vote alone would not approve a new call like this, so you cannot grant it.")
        )
    fixed: dict[str, str] = {}
    for name, rule in asking.items():
        policy = layers.origin_of(name, agent.policies)[0]
        fixed |= dict.fromkeys(_asked_about(rule, policy, call), name)
    return Offer(min(lengths), fixed)


def is_on_offer(approval: Approval, to: Actor) -> bool:
    try:
        offer(approval, to)
    except GrantRefused:
        return False
    return True


def vet(approval: Approval, terms: GrantTerms, by: Actor) -> None:
    """Raise unless these terms can be had. It changes nothing."""
    terms.check()
    offered, arguments = offer(approval, by), approval.call.arguments
    if terms.lasts > offered.longest:
        words = _("A grant for this call can last %(time)s at most.")
        raise GrantRefused(words % {"time": format_duration(offered.longest)})
    for name in (*terms.vary, *terms.at_most):
        values = {"name": name[:80], "rule": offered.fixed.get(name)}
        if name not in arguments:
            raise GrantRefused(_("This call has no top-level argument named %(name)s.") % values)
        if name in offered.fixed:
            raise GrantRefused(_("Rule %(rule)s asked about %(name)s, so it cannot vary.") % values)
        if name in terms.at_most and amount(arguments[name]) is None:
            raise GrantRefused(_("%(name)s is not a number of 0 or more, so it takes no bound.") % values)


def give(approval: Approval, terms: GrantTerms, by: Actor) -> None:
    """With a locked approval that this person has just approved, and terms that `vet` has passed."""
    call, now = approval.call, clock.now()
    assert by.id
    assert call.policy_version_id
    grant = approval.grant = Grant.objects.create(
        call=call,
        agent=call.run.agent,
        given_by_id=by.id,
        policy_version_id=call.policy_version_id,
        baseline_version_id=call.baseline_version_id,
        rules=sorted(approval.demands),
        tool=call.tool,
        arguments_json=call.arguments_json,
        shown_json=call.facts.shown_json,
        on_behalf_of=call.run.on_behalf_of,
        destination=call.destination,
        for_all_runs=terms.scope == Scope.AGENT,
        vary=sorted(set(terms.vary)),
        at_most_json=canonical.dumps(dict(terms.at_most)),
        uses=terms.uses,
        created_at=now,
        expires_at=now + terms.lasts,
    )
    approval.save(update_fields=["grant"])
    data = {
        "grant": str(grant.pk),
        "approval": str(approval.pk),
        "arguments": call.arguments,
        "digest": call.public_digest,
        "on_behalf_of": grant.on_behalf_of,
        "for": format_duration(terms.lasts),
        "uses": terms.uses,
        "scope": str(terms.scope),
        "vary": grant.vary,
        "at_most": dict(terms.at_most),
        "rules": [name or None for name in grant.rules],
        **call.versions_on_record,
    }
    lifecycle.record(Action.GRANT_GIVEN, call, by=by, data=data)


def _asked_about(rule: Rule, policy: AgentPolicy, call: Call) -> set[str]:
    """Return the top-level keys that it fixes. A name with a dot is one, or a path that starts at one."""
    names = rule.fixed_arguments
    for fact in policy.facts_behind(rule):
        names.update(call.arguments if fact.reads_any_argument else fact.arguments_read)
    return {key for name in names for key in (name, name.partition(".")[0])}
