from typing import Any

from visto.accounts import teams
from visto.setup.kinds.description import (
    DESCRIPTION,
    NAME,
    Resource,
)
from visto_core.actors import Actor
from visto_core.teams.models import Team


def _store(kind: Resource, team: Team | None, name: str, fields: dict[str, Any], by: Actor) -> None:
    if team is None:
        teams.add(Team(name=name, **fields), by=by)
    elif kind.assign(team, fields, by):
        teams.describe(team, by=by)


TEAMS = Resource("team", Team, [NAME, DESCRIPTION], plural="teams", store=_store, team_filter="")
