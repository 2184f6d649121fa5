"""Adding people, and their tokens. What an admin grants is audited."""

from collections.abc import Iterable

from django.contrib.auth.models import Group
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from agents import keys
from audit import log, prepared
from policies import fields
from visto.accounts.models import Token, User
from visto_core import canonical

TOKEN_PREFIX = "visto_u_"
_with_token = prepared.Query(
    lambda digest: User.objects.filter(tokens__digest=digest, tokens__revoked_at=None, is_active=True)
)


def add(
    name: str,
    role: str,
    *,
    by: object,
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


@transaction.atomic
def save(user: User, groups: Iterable[str], *, by: object) -> User:
    action = "user.changed" if user.pk else "user.added"
    names = sorted(set(map(group_name, groups)))
    if not user.password:
        user.set_unusable_password()
    user.full_clean()
    user.save()
    user.groups.set([Group.objects.get_or_create(name=name)[0] for name in names])
    data = {"user": user.username, "role": user.role, "groups": names, "active": user.is_active}
    log.record(action, actor=by, data=data)
    return user


@transaction.atomic
def withdraw_role(user: User, *, by: object) -> None:
    """With no role, open sessions and tokens can do nothing."""
    user.role, user.is_superuser = "", False
    user.save()
    user.groups.clear()
    data = {"user": user.username, "role": "", "groups": [], "active": user.is_active}
    log.record("user.changed", actor=by, data=data)


def group_name(text: str) -> str:
    """Groups are named as policies name them, in lower case."""
    try:
        return fields.name(text).lower()
    except ValueError as error:
        raise ValidationError(str(error)) from None


def set_password(user: User, password: str, *, by: object) -> None:
    validate_password(password, user)
    user.set_password(password)
    with transaction.atomic():
        user.save(update_fields=["password"])
        log.record("user.password_changed", actor=by, data={"user": user.username})


@transaction.atomic
def issue_token(user: User, *, by: object) -> str:
    token = Token(user=user)
    secret = keys.mint(token, TOKEN_PREFIX)
    log.record("token.issued", actor=by, data={"user": user.username, "key": token.prefix})
    return secret


@transaction.atomic
def revoke_token(token: Token, *, by: object) -> None:
    if Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        log.record("token.revoked", actor=by, data={"user": token.user.username, "key": token.prefix})


def person_for(secret: str) -> User | None:
    return _with_token.first(canonical.sha256(secret))
