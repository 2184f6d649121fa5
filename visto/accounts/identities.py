"""From what the provider says of somebody to a person here. Only issuer and subject say who it is."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.utils.translation import gettext as _

from visto.accounts import logins, people
from visto.accounts.models import OVERSEERS, Identity, User
from visto.accounts.provider import ALL_TEAMS, Provider
from visto_core.actors import VISTO
from visto_core.invisible import is_invisible
from visto_core.teams.models import Team


class Refused(Exception):
    """Its text is for the person."""


def admit(provider: Provider, claims: dict[str, Any]) -> User:
    known = User.objects.filter(identity__issuer=provider.issuer, identity__subject=claims["sub"]).first()
    try:
        return _admit(provider, claims, known)
    except Refused:
        logins.record_failure(known.username if known else "")
        raise


def _admit(provider: Provider, claims: dict[str, Any], known: User | None) -> User:
    # The groups are unknown, not gone, so nothing is taken away.
    if provider.left_out_groups(claims):
        raise Refused(
            _(
                "You are in too many groups for your sign-on provider to list them, so Visto cannot tell "
                "your role. Nothing in your account has changed. Ask an admin to have the provider send "
                "only the groups assigned to Visto, or to use app roles."
            )
        )
    role, groups = provider.grants(claims)
    if not role:
        if known and known.role:
            people.withdraw_role(known, by=VISTO)
        raise Refused(_("None of your groups has a role in Visto. Ask an admin."))
    if known and not known.is_active:
        raise Refused(_("Your account is switched off. Ask an admin."))
    user = known or User(username=_name(claims))
    if not known and User.objects.filter(name_key=user.username.casefold()).exists():
        raise Refused(_("Another account here already has your name. Ask an admin."))
    email = _email(claims) or user.email
    teams, all_teams = _teams(provider, claims, known, role)
    if known and (role, email, groups, teams, all_teams) == _as_stored(known):
        return user
    user.role, user.email, user.all_teams = role, email, all_teams
    try:
        with transaction.atomic():
            people.save(user, groups, by=VISTO, teams=teams)
            Identity.objects.get_or_create(user=user, issuer=provider.issuer, subject=claims["sub"])
    except ValidationError as error:
        problem = " ".join(error.messages)
        raise Refused(_("Visto cannot use your details: %(problem)s") % {"problem": problem}) from None
    except IntegrityError:
        raise Refused(_("Single sign-on did not work. Try again, or ask an admin.")) from None
    return user


def _teams(
    provider: Provider, claims: dict[str, Any], known: User | None, role: str
) -> tuple[set[str], bool]:
    """With no mapping, a person keeps the teams that an admin gave them, and gains none."""
    existing = set(Team.objects.values_list("pk", flat=True))
    if not existing:
        return set(), role in OVERSEERS
    if not provider.teams:
        if not known:
            return set(), False
        # An admin who is made an operator does not go on seeing every team.
        keeps_all = known.all_teams and (role == known.role or role in OVERSEERS)
        return set(known.actor.teams), keeps_all
    mapped = provider.mapped(provider.teams, claims)
    return mapped & existing, ALL_TEAMS in mapped


def _as_stored(user: User) -> tuple[Any, ...]:
    return user.role, user.email, {each.name for each in user.groups.all()}, user.actor.teams, user.all_teams


def _name(claims: dict[str, Any]) -> str:
    names = (_tidy(str(claims.get(claim) or "")) for claim in ("preferred_username", "email", "sub"))
    return next(filter(None, names), "")


def _tidy(name: str) -> str:
    """Few can change their name at the provider, so what nobody sees in it is dropped, not refused."""
    shown = "".join(each for each in name if each.isspace() or not is_invisible(each))
    # An acute accent is often typed for an apostrophe, and would be normalized to a space and a mark.
    return " ".join(User.normalize_username(shown.replace("\N{ACUTE ACCENT}", "'")).split())


def _email(claims: dict[str, Any]) -> str:
    """Empty if it is unverified, or one that Django does not take, such as josé@example.com."""
    if claims.get("email_verified") in (False, "false"):
        return ""
    try:
        return str(User._meta.get_field("email").clean(str(claims.get("email") or ""), None))
    except ValidationError:
        return ""
