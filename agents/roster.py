"""Adding and changing agents."""

from django.db import transaction

from agents.models import Agent
from audit import log


@transaction.atomic
def save(agent: Agent, *, by: object) -> Agent:
    action = "agent.changed" if agent.pk else "agent.added"
    agent.full_clean()
    # The running total of its cost belongs to the gate.
    agent.save(update_fields=["policy", "description"] if agent.pk else None)
    data = {"policy": agent.policy.name, "program": agent.program}
    log.record(action, actor=by, about=log.Subject(agent=agent.name), data=data)
    return agent
