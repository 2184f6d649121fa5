"""Adding people, and their tokens. What an admin grants is audited."""

from collections.abc import Iterable

from django.contrib.auth.models import Group
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.utils.translation import gettext as _

from agents import keys
from audit import log
from audit.actions import Action
from policies import fields
from visto.accounts.models import Token, User
from visto_core import canonical, clock, sql
from visto_core.actors import Actor, Permission, requires

TOKEN_PREFIX = "visto_u_"


@requires(Permission.MANAGE)
def add(
    name: str,
    role: str,
    *,
    by: Actor,
    password: str | None = None,
    email: str = "",
    groups: Iterable[str] = (),
) -> User:
    user = User(username=name, role=role, email=email)
    if password is not None:
        validate_password(password, user)
    # Hashing is slow, so it stays outside the transaction.
    user.set_password(password)
    return save(user, groups, by=by)


@requires(Permission.MANAGE)
@transaction.atomic
def save(user: User, groups: Iterable[str], *, by: Actor) -> User:
    names = sorted(set(map(group_name, groups)))
    if not user.password:
        user.set_unusable_password()
    user.full_clean()
    _store(user, names, by)
    return user


@requires(Permission.MANAGE)
@transaction.atomic
def withdraw_role(user: User, *, by: Actor) -> None:
    user.role, user.is_superuser = "", False
    _store(user, [], by)


def _store(user: User, groups: list[str], by: Actor) -> None:
    before = User.objects.select_for_update(no_key=True).filter(pk=user.pk).first()
    if before and before.actor == by and (before.role, before.is_active) != (user.role, user.is_active):
        # So that there is always an admin left.
        raise ValidationError(_("You cannot change your own role, or switch yourself off."))
    # Coming back counts too: an earlier release left the sessions and tokens of those it switched off.
    shut_out = before and (before.is_active, bool(before.role)) != (user.is_active, bool(user.role))
    user.session_epoch = before.session_epoch + bool(shut_out) if before else 0
    try:
        user.save()
    except IntegrityError:
        raise ValidationError(_("Somebody with this name has just been added.")) from None
    user.groups.set([Group.objects.get_or_create(name=name)[0] for name in groups])
    # All are locked before the first entry is written, since the audit chain's lock comes last.
    tokens = user.tokens.select_for_update(no_key=True).filter(revoked_at=None)
    for token in list(tokens) if shut_out else ():
        revoke_token(token, by=by)
    data = {"user": user.username, "role": user.role, "groups": groups, "active": user.is_active}
    log.record(Action.USER_CHANGED if before else Action.USER_ADDED, actor=by, data=data)


def group_name(text: str) -> str:
    """Groups are named as policies name them, in lower case."""
    try:
        return fields.name(text).lower()
    except ValueError as error:
        raise ValidationError(str(error)) from None


def set_password(user: User, password: str, *, by: Actor) -> None:
    """Anybody may set their own."""
    if by != user.actor:
        by.require(Permission.MANAGE)
    validate_password(password, user)
    user.set_password(password)
    with transaction.atomic():
        user.save(update_fields=["password"])
        log.record(Action.USER_PASSWORD_CHANGED, actor=by, data={"user": user.username})


@requires(Permission.MANAGE)
@transaction.atomic
def issue_token(user: User, *, by: Actor) -> str:
    token = Token(user=user)
    secret = keys.mint(token, TOKEN_PREFIX)
    log.record(Action.TOKEN_ISSUED, actor=by, data={"user": user.username, "key": token.prefix})
    return secret


@requires(Permission.MANAGE)
@transaction.atomic
def revoke_token(token: Token, *, by: Actor) -> None:
    if Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=clock.now()):
        log.record(Action.TOKEN_REVOKED, actor=by, data={"user": token.user.username, "key": token.prefix})


def person_for(secret: str) -> Actor | None:
    its_owner = "SELECT user_id FROM accounts_token WHERE digest = %(digest)s AND revoked_at IS NULL"
    found = sql.instances(User, f"is_active AND id = ({its_owner})", digest=canonical.sha256(secret))
    return next((user.actor for user in found), None)
