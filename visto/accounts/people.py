"""Adding people, and their tokens. What an admin grants is audited."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.contrib.auth.models import Group
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import IntegrityError, transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from agents import expiry, keys
from agents.upstreams.oauth import storage as connections
from audit import changes, log
from audit.actions import Action
from policies.format import fields
from visto.accounts import logins, slack_links, storage
from visto.accounts.models import OVERSEERS, PERMISSIONS, Token, User
from visto.accounts.teams import known as known_teams
from visto.oauth import logins as program_logins
from visto_core import canonical, clock
from visto_core.actors import Actor, Kind, Permission, requires
from visto_core.teams.models import Team

TOKEN_PREFIX = "visto_u_"
PASSWORD_HELP = gettext_lazy("At least 8 characters. Not a common password, only digits, or like the name.")


class SignInTooOld(Exception):
    """A token's owner has not come through the provider lately. Its text is for the token's holder."""


@requires(Permission.ADMINISTER)
def add(
    name: str,
    role: str,
    *,
    by: Actor,
    password: str | None = None,
    email: str = "",
    groups: Iterable[str] = (),
    teams: Iterable[str] = (),
) -> User:
    user = User(username=name, role=role, email=email)
    if password is not None:
        validate_password(password, user)
    # Hashing is slow, so it stays outside the transaction.
    user.set_password(password)
    return save(user, groups, by=by, teams=teams)


@requires(Permission.ADMINISTER)
@transaction.atomic
def save(user: User, groups: Iterable[str], *, by: Actor, teams: Iterable[str] | None = None) -> User:
    """With no `teams`, they keep those that they have."""
    if user.pk is None and user.password and user.has_usable_password():
        _require_a_say_in_passwords(by)
    names = sorted(set(map(group_name, groups)))
    if not user.password:
        user.set_unusable_password()
    user.full_clean()
    _store(user, names, None if teams is None else known_teams(teams), by)
    return user


@requires(Permission.ADMINISTER)
@transaction.atomic
def withdraw_role(user: User, *, by: Actor) -> None:
    user.role, user.is_superuser = "", False
    _store(user, [], None, by)


@requires(Permission.ADMINISTER, alone=True)
@transaction.atomic
def switch_off(name: str, *, by: Actor) -> None:
    user = User.objects.select_for_update(no_key=True).get(username=name)
    groups = sorted(user.actor.groups)
    user.is_active = False
    _store(user, groups, None, by)


def _store(user: User, groups: list[str], teams: list[str] | None, by: Actor) -> None:
    before = User.objects.select_for_update(no_key=True).filter(pk=user.pk).first()
    if before and before.actor == by and (before.role, before.is_active) != (user.role, user.is_active):
        # So that there is always an admin left.
        raise ValidationError(_("You cannot change your own role, or switch yourself off."))
    had = sorted(before.actor.teams) if before else []
    teams = had if teams is None else teams
    if not Team.objects.exists():
        user.all_teams = user.role in OVERSEERS
    elif user.all_teams is None and teams:
        user.all_teams = False
    if before and before.actor == by and not user.all_teams:
        raise ValidationError(_("You cannot take all teams away from yourself."))
    # Coming back counts too: an earlier release left the sessions and tokens of those it switched off.
    shut_out = before and (before.is_active, bool(before.role)) != (user.is_active, bool(user.role))
    user.session_epoch = before.session_epoch + bool(shut_out) if before else 0
    earlier = _details(before, sorted(before.actor.groups), had) if before else None
    try:
        user.save()
    except IntegrityError:
        raise ValidationError(_("Somebody with this name has just been added.")) from None
    user.groups.set([Group.objects.get_or_create(name=name)[0] for name in groups])
    user.teams.set(Team.objects.filter(pk__in=teams))
    # All are locked before the first entry is written, since the audit chain's lock comes last.
    tokens = user.tokens.select_for_update(no_key=True).filter(revoked_at=None)
    to_revoke = list(tokens) if shut_out else []
    to_end = connections.lock_those_of(user.pk) if shut_out else []
    lost = program_logins.without_access(program_logins.lock_those_of(user))
    if shut_out:
        slack_links.unlink(user, by=by)
    program_logins.end(lost, program_logins.Reason.NO_ACCESS, by=by)
    connections.end(to_end, connections.Ending.SWITCHED_OFF, by=by)
    for token in to_revoke:
        revoke_token(token, by=by)
    action = Action.USER_CHANGED if before else Action.USER_ADDED
    changes.record(action, _details(user, groups, teams), earlier, by=by, row=user)


def _details(user: User, groups: list[str], teams: list[str]) -> dict[str, Any]:
    plain = {"role": user.role, "groups": groups, "active": user.is_active, "email": user.email}
    return {"user": user.username, **plain, "teams": teams, "all_teams": user.all_teams}


def empty_groups(names: Iterable[str]) -> list[str]:
    """Those of these approver groups in which nobody can decide: most often a misspelling."""
    return sorted(set(names) - staffed_groups())


def staffed_groups() -> set[str]:
    """Name the approver groups in which somebody can decide."""
    roles = [role for role, permissions in PERMISSIONS.items() if Permission.DECIDE in permissions]
    staffed = Group.objects.filter(user__is_active=True, user__role__in=roles).values_list("name", flat=True)
    return {name.lower() for name in staffed.distinct()}


def group_name(text: str) -> str:
    """Groups are named as policies name them, in lower case."""
    try:
        return fields.name(text).lower()
    except ValueError as error:
        raise ValidationError(str(error)) from None


def set_password(user: User, password: str, *, by: Actor) -> None:
    """Anybody may set their own. It ends a lock-out, which was about guesses at the old one."""
    if by != user.actor:
        _require_a_say_in_passwords(by)
    validate_password(password, user)
    user.set_password(password)
    with transaction.atomic():
        user.save(update_fields=["password"])
        program_logins.end_with_the_sessions(user, by=by)
        log.record(Action.USER_PASSWORD_CHANGED, actor=by, data={"user": user.username})
        logins.forget_failures(user, by)


def _require_a_say_in_passwords(by: Actor) -> None:
    by.require(Permission.ADMINISTER)
    if by.is_under_dual_control:
        raise PermissionDenied(
            _("Under dual control nobody sets another person's password. Mail them a link.")
        )


@requires(Permission.READ)
@transaction.atomic
def issue_token(user: User, *, by: Actor, expires_at: datetime | None = None) -> str:
    """Never for another person, since whoever holds a token can vote as its owner."""
    if by.kind is Kind.PERSON and by != user.actor:
        raise PermissionDenied(_("A token is issued only by its owner, on their account page."))
    token = Token(user=user, expires_at=expiry.checked(expires_at))
    secret = keys.mint(token, TOKEN_PREFIX)
    data = {"user": user.username, "key": token.prefix, **expiry.for_the_log(expires_at)}
    log.record(Action.TOKEN_ISSUED, actor=by, data=data)
    return secret


@requires(Permission.READ)
@transaction.atomic
def revoke_token(token: Token, *, by: Actor) -> None:
    """Anybody may revoke their own."""
    if by != token.user.actor:
        by.require(Permission.ADMINISTER)
    if Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=clock.now()):
        log.record(Action.TOKEN_REVOKED, actor=by, data={"user": token.user.username, "key": token.prefix})


def person_for(secret: str) -> Actor | None:
    digest = canonical.sha256(secret)
    owner = storage.owner_of_token(digest)
    if owner is None:
        return None
    if owner.must_sign_in:
        raise SignInTooOld(f"{owner} must log in to Visto with single sign-on. This token then works again.")
    keys.note_use(Token, digest)
    return owner.actor
