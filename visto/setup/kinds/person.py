from dataclasses import replace
from typing import Any

from django.utils.translation import gettext_lazy as _
from rest_framework import serializers

from visto.accounts import people, teams
from visto.accounts.models import Role, User
from visto.api.bodies import OPTIONAL, Text
from visto.setup.kinds.description import (
    NAME,
    Field,
    Resource,
    flag,
    names,
)
from visto_core.actors import Actor


def _store(kind: Resource, user: User | None, name: str, fields: dict[str, Any], by: Actor) -> None:
    before = kind.document(user) if user else {}
    user = user or User(username=name)
    wanted = {**({"all_teams": False} if fields.get("teams") else {}), **fields}
    if "groups" in fields:
        wanted["groups"] = sorted({*map(people.group_name, fields["groups"])})
    if "teams" in fields:
        wanted["teams"] = teams.known(fields["teams"])
    if not before or any(before[field] != value for field, value in wanted.items()):
        wanted = {"groups": [], "teams": [], "active": True, **before, **wanted}
        kind.assign(user, wanted, by)
        people.save(user, wanted["groups"], by=by, teams=wanted["teams"])


PEOPLE = Resource(
    "person",
    User,
    [
        replace(NAME, column="username"),
        Field("role", _("Role"), serializers.ChoiceField(Role.choices, **OPTIONAL)),
        Field("email", _("Email"), Text(max_length=254, **OPTIONAL)),
        Field("groups", _("Approver groups"), names(), read=lambda user: sorted(user.actor.groups)),
        Field("teams", _("Teams"), names(), read=lambda user: sorted(user.actor.teams)),
        Field("all_teams", _("All teams"), flag("False if left out where `teams` names any.")),
        Field("active", _("Switched on"), flag(), column="is_active"),
    ],
    plural="people",
    store=_store,
    named_by="username",
    team_filter="teams",
    prefetch=["groups", "teams"],
    has_files=False,
)
