"""What a change to policies, or to which agent has which, would have done to recorded calls."""

from django.db.models import Q

from agents.models import Agent
from approvals.tuning import service as tuning
from approvals.tuning.comparison import Comparison
from policies import files, versions
from policies.format.definition import AgentPolicy
from policies.models import Policy
from visto.setup.documents import Change
from visto_core.actors import Actor

# Shared among the agents, so that a page does not wait for a whole history.
MOST_CALLS = 5000


def of(changes: list[Change], *, by: Actor) -> list[tuple[Agent, Comparison]]:
    """For changes that have not been made. Each agent's policy of today is compared with its next."""
    # By the policy's next name.
    drafts = {each.after["name"]: each for each in changes if each.after and "text" in each.differing}
    by_policy = {each.key: name for name, each in drafts.items() if each.table}
    moved = {
        each.key: each.after["policy"]
        for each in changes
        if each.type == "agent" and each.before and each.after and "policy" in each.differing
    }
    agents = Agent.objects.managed_by(by).filter(archived_at=None).select_related("policy")
    concerned = list(agents.filter(Q(pk__in=moved) | Q(policy__in=by_policy)))

    def next_policy(agent: Agent) -> AgentPolicy:
        if (name := moved.get(agent.pk) or by_policy[agent.policy_id]) in drafts:
            return files.parse((drafts[name].after or {})["text"])
        return versions.load(Policy.objects.get(name=name).current_id)

    pairs = [(agent, next_policy(agent)) for agent in concerned]
    if baseline := _next_baseline(changes):
        pairs += [(agent, baseline) for agent in agents]
    share = MOST_CALLS // max(len(pairs), 1)
    return [(agent, tuning.compare(agent, draft, most_calls=share, by=by)) for agent, draft in pairs]


def _next_baseline(changes: list[Change]) -> AgentPolicy | None:
    """Return None if the baseline stays as it is."""
    found = None
    for change in changes:
        was, will_be = (
            bool(each and each.get("baseline") and not each["archived"])
            for each in (change.before, change.after)
        )
        if will_be and change.after and (not was or "text" in change.differing):
            return files.parse(change.after["text"])
        if was and not will_be:
            found = tuning.NO_BASELINE
    return found
