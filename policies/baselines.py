"""The baseline: the one policy that every agent's calls must meet as well as their own."""

from django.core.exceptions import PermissionDenied, ValidationError
from django.utils.translation import gettext as _

from policies.models import IS_THE_BASELINE, Policy
from visto_core.actors import Actor


def current() -> Policy | None:
    return Policy.objects.filter(IS_THE_BASELINE).first()


def version_id() -> str | None:
    return Policy.objects.filter(IS_THE_BASELINE).values_list("current", flat=True).first()


def require_room_for(policy: Policy) -> None:
    """Raise unless this policy can be the baseline."""
    if policy.team_id:
        raise ValidationError(_("A baseline binds every agent, so it can have no team."))
    if other := Policy.objects.filter(IS_THE_BASELINE).exclude(pk=policy.pk).first():
        words = _("There is a baseline already: %(name)s. Change that one, or archive it first.")
        raise ValidationError(words % {"name": other.name})


def require_a_say_in_tools(by: Actor) -> None:
    """Guard a change to what a tool's name stands for, since the baseline goes by those names."""
    if not by.all_teams and (baseline := current()):
        words = _(
            "The baseline %(name)s goes by tools' names. So only an admin with all teams can add or move "
            "an upstream or a tool, change a prefix, pass on resources or prompts, or say that a tool "
            "only reads."
        )
        raise PermissionDenied(words % {"name": baseline.name})
