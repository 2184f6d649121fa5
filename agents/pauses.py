"""The pause switch. While it is on, the gate refuses every call."""

from django.db import transaction

from agents.models import Agent, Pause
from audit import log
from audit.actions import Action
from visto_core.actors import Actor, Permission, requires


@requires(Permission.OPERATE)
@transaction.atomic
def pause(agent: Agent | None, *, by: Actor) -> None:
    """With no agent, pause them all."""
    if Pause.objects.get_or_create(agent=agent, defaults={"by": str(by)})[1]:
        log.record(Action.AGENT_PAUSED, actor=by, about=log.Subject(agent=agent.name if agent else ""))


@requires(Permission.MANAGE)
@transaction.atomic
def resume(agent: Agent | None, *, by: Actor) -> None:
    if Pause.objects.filter(agent=agent).delete()[0]:
        log.record(Action.AGENT_RESUMED, actor=by, about=log.Subject(agent=agent.name if agent else ""))


def all_paused() -> bool:
    return Pause.objects.filter(agent=None).exists()
