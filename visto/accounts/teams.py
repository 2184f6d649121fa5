"""Adding and describing teams."""

from collections.abc import Iterable

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.utils.translation import gettext as _

from audit import changes, log
from audit.actions import Action
from visto_core.actors import Actor, Permission, requires
from visto_core.teams.models import Team


@requires(Permission.ADMINISTER)
@transaction.atomic
def add(team: Team, *, by: Actor) -> Team:
    team.name = team.name.lower()
    team.full_clean()
    try:
        team.save(force_insert=True)
    except IntegrityError:
        raise ValidationError({"name": _("A team with this name has just been added.")}) from None
    log.record(Action.TEAM_ADDED, actor=by, row=team, data=_details(team))
    return team


@requires(Permission.ADMINISTER)
@transaction.atomic
def describe(team: Team, *, by: Actor) -> Team:
    before = Team.objects.select_for_update(no_key=True).get(pk=team.pk)
    team.clean_fields()
    team.save(update_fields=["description"])
    changes.record(Action.TEAM_CHANGED, _details(team), _details(before), by=by, row=team)
    return team


def known(names: Iterable[str]) -> list[str]:
    """In any letter case. Raises ValidationError for one that does not exist."""
    wanted = sorted({name.lower() for name in names})
    found = set(Team.objects.filter(pk__in=wanted).values_list("pk", flat=True)) if wanted else set()
    if missing := [name for name in wanted if name not in found]:
        raise ValidationError(_("There is no team named %(name)s.") % {"name": missing[0][:64]})
    return wanted


def _details(team: Team) -> dict[str, str]:
    return {"team": team.name, "description": team.description}
