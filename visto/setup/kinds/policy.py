from operator import attrgetter
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext_lazy as _
from rest_framework import serializers

from agents import configuration
from approvals.errors import Conflict
from policies import files, versions
from policies.format.syntax import InvalidFile
from policies.models import Policy
from visto.api.bodies import OPTIONAL, Text
from visto.setup.kinds.description import (
    NAME,
    TEAM,
    Field,
    Resource,
    flag,
    team_named,
)
from visto_core.actors import Actor


def _store(kind: Resource, policy: Policy | None, name: str, fields: dict[str, Any], by: Actor) -> None:
    # Under an old name it would add a twin, and leave the agents' own policy as it is.
    if policy is None and (renamed := versions.formerly_named(name, by)):
        words = _("%(old)s was renamed to %(new)s. Use that name, or add another %(old)s in the browser.")
        raise ValidationError(words % {"old": name, "new": renamed[0].name})
    baseline, text = fields.get("baseline"), fields.get("text")
    if text is None and policy and policy.current and baseline not in (None, policy.is_baseline):
        text = policy.current.source
    if text is not None:
        try:
            text = versions.as_stored(text, baseline)
            if (its_name := files.parse(text).name) != name:
                raise ValidationError({"text": f"Its name is {its_name}, and not {name}."})
        except InvalidFile as error:
            raise ValidationError({"text": [str(problem) for problem in error.problems]}) from None
        team = team_named(fields.get("team"), by)
        try:
            # If somebody adds it meanwhile, it was not this caller's to replace.
            replacing = None if policy else 0
            applied = versions.apply(text, by=by, team=team, replacing=replacing, from_files=True)
            policy = applied[0].policy
        except versions.Superseded:
            raise Conflict(str(_("Somebody has just changed this. Try again."))) from None
    if policy and kind.assign(policy, fields, by):
        configuration.save_policy_settings(policy, by=by)


POLICIES = Resource(
    "policy",
    Policy,
    [
        NAME,
        Field("managed", _("Kept in files"), flag("It is kept in files, so no page changes it.")),
        Field(
            "baseline",
            _("Baseline"),
            flag("It binds every agent, as well as its own policy. Left out, the text says, or it stays."),
            read=attrgetter("is_baseline"),
        ),
        TEAM,
        Field(
            "archived",
            _("Archived"),
            serializers.BooleanField(read_only=True),
            read=lambda policy: bool(policy.archived_at),
        ),
        Field(
            "version",
            _("Version"),
            serializers.IntegerField(read_only=True),
            read=attrgetter("current.number"),
            is_derived=True,
        ),
        Field(
            "text",
            _("Its text"),
            Text(help_text="The policy, in YAML or JSON.", **OPTIONAL),
            read=attrgetter("current.source"),
            is_required=True,
            is_long=True,
        ),
    ],
    plural="policies",
    store=_store,
    prefetch=["current"],
    is_used_by_agents=True,
)
