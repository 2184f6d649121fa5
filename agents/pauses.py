"""The pause switch. While it is on, the gate refuses every call."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from agents.models import Agent, Pause
from agents.storage import lookups
from audit import log
from audit.actions import Action
from visto_core.actors import Actor, Permission, requires
from visto_core.teams.models import Team

# Who the pause of all agents is by while a restore is unfinished. Being a row, it outlasts a crash.
RESTORING = "visto:restore"


@requires(Permission.OPERATE)
@transaction.atomic
def pause(agent: Agent | None, *, by: Actor) -> None:
    """With no agent, pause them all: for somebody who cannot see every team, each one that they see."""
    agents = [agent]
    if agent and not by.sees(agent.team_id):
        raise Agent.DoesNotExist("No such agent.")
    if not (agent or by.all_teams) and Team.objects.exists():
        agents = [*Agent.objects.visible_to(by).filter(archived_at=None)]
    # All are stored before the first entry is written, since the audit chain's lock comes last.
    found = [Pause.objects.get_or_create(agent=each, defaults={"by": str(by)}) for each in agents]
    for each, is_new in found:
        if is_new:
            log.record(Action.AGENT_PAUSED, actor=by, about=_subject(each))


@requires(Permission.MANAGE)
@transaction.atomic
def resume(agent: Agent | None, *, by: Actor) -> None:
    Pause(agent=agent).require_managed_by(by)
    for each in Pause.objects.select_for_update().filter(agent=agent):
        if each.by == RESTORING:
            raise ValidationError(_("A restore was cut short. On the server, run: visto agent resume --all"))
        Pause.objects.filter(pk=each.pk).delete()
        log.record(Action.AGENT_RESUMED, actor=by, about=_subject(each), row=each)


def _subject(pause: Pause) -> log.Subject:
    return log.Subject(agent=pause.agent.name if pause.agent else "")


def is_paused(agent_id: int) -> bool:
    return lookups.agent_as_of_now(agent_id).is_paused


def all_paused() -> bool:
    return Pause.objects.filter(agent=None).exists()
