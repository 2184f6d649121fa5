"""Adding and changing agents, their models and their tools."""

from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from agents.hosted import programs
from agents.hosted.models import HttpTool, ModelSetup
from agents.models import Agent
from audit import log
from audit.actions import Action
from policies import schemas
from visto_core.actors import Actor, Permission, requires


@requires(Permission.MANAGE)
@transaction.atomic
def save(agent: Agent, *, by: Actor) -> Agent:
    action = Action.AGENT_CHANGED if agent.pk else Action.AGENT_ADDED
    agent.full_clean()
    # The running total of its cost belongs to the gate.
    agent.save(update_fields=["policy", "description"] if agent.pk else None)
    data = {"policy": agent.policy.name, "program": agent.program}
    log.record(action, actor=by, about=log.Subject(agent=agent.name), data=data)
    return agent


@requires(Permission.MANAGE)
@transaction.atomic
def set_model(setup: ModelSetup, *, by: Actor) -> None:
    setup.full_clean()
    setup.save()
    fields = ("model", "base_url", "key_variable", "system_prompt", "input_price", "output_price", "tools")
    data = {"policy": setup.agent.policy.name, **{name: getattr(setup, name) for name in fields}}
    # A query can hold a secret.
    data["base_url"] = setup.base_url.partition("?")[0]
    log.record(Action.AGENT_CHANGED, actor=by, about=log.Subject(agent=setup.agent.name), data=data)


@requires(Permission.MANAGE)
@transaction.atomic
def save_tool(tool: HttpTool, *, by: Actor) -> None:
    action = Action.TOOL_CHANGED if tool.pk else Action.TOOL_ADDED
    if tool.name in programs.python_tools():
        raise ValidationError({"name": _("A built-in or installed tool has this name.")})
    try:
        tool.parameters = schemas.checked(tool.parameters)
    except ValueError as error:
        raise ValidationError({"parameters": str(error)}) from None
    tool.full_clean()
    tool.save()
    # The rest of a URL can hold a secret.
    data = {"host": urlsplit(tool.url).netloc, "read_only": tool.read_only, "idempotent": tool.idempotent}
    log.record(action, actor=by, about=log.Subject(tool=tool.name), data=data)
