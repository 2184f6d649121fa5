"""Checks, when the set-up changes, that Visto would fetch facts only from tools that change nothing."""

from typing import Any

from django.core.exceptions import ValidationError
from django.dispatch import receiver
from django.utils.translation import gettext as _

from agents.models import Agent
from agents.toolboxes import finding
from agents.tools import ToolError
from policies import versions
from policies.agent_policy import AgentPolicy
from policies.models import PolicyVersion


def require_read_only(agent: Agent, policy: AgentPolicy) -> None:
    for name, fact in policy.facts.items():
        try:
            place = finding.find(agent, fact.tool)
        except ToolError:
            # It may yet be listed or added. Until then the calls that need it are refused.
            continue
        if place and not place.is_read_only:
            words = _(
                "The fact %(fact)s would have Visto call %(tool)s for %(agent)s, and that tool is "
                "not known to be read-only. If it is, say so in its own or its upstream's settings."
            )
            raise ValidationError(words % {"fact": name, "tool": fact.tool, "agent": agent.name})


@receiver(versions.added)
def _check_a_new_version(version: PolicyVersion, **kwargs: Any) -> None:
    policy = versions.policy_of(version)
    if policy.facts:
        agents = Agent.objects.filter(archived_at=None)
        for agent in agents if policy.baseline else agents.filter(policy=version.policy_id):
            require_read_only(agent, policy)
