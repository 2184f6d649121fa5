"""Adding and changing agents, their models and their tools."""

from urllib.parse import urlsplit

from django.db import transaction

from agents.hosted.models import HttpTool, ModelSetup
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


@transaction.atomic
def set_model(setup: ModelSetup, *, by: object) -> None:
    setup.full_clean()
    setup.save()
    fields = ("model", "base_url", "key_variable", "system_prompt", "input_price", "output_price", "tools")
    data = {"policy": setup.agent.policy.name, **{name: getattr(setup, name) for name in fields}}
    log.record("agent.changed", actor=by, about=log.Subject(agent=setup.agent.name), data=data)


@transaction.atomic
def save_tool(tool: HttpTool, *, by: object) -> None:
    action = "tool.changed" if tool.pk else "tool.added"
    tool.full_clean()
    tool.save()
    # The rest of a URL can hold a secret.
    data = {"host": urlsplit(tool.url).netloc, "read_only": tool.read_only, "idempotent": tool.idempotent}
    log.record(action, actor=by, about=log.Subject(tool=tool.name), data=data)
