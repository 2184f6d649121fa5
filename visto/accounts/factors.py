"""Second factors: an authenticator app, passkeys and recovery codes.

django-allauth stores and checks them. Its pages and its way of logging in are not used.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from types import ModuleType

from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal import auth as totp
from allauth.mfa.utils import decrypt
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, QuerySet
from django.http import HttpRequest
from django.utils.crypto import constant_time_compare
from django.utils.translation import gettext as _

from approvals.errors import LoginTooOld
from audit import log
from audit.actions import Action
from visto.accounts import logins, sessions
from visto.accounts.factor_adapter import NoKeyOpensIt
from visto.accounts.models import User
from visto.oauth import logins as program_logins
from visto_core import clock, stored_secrets
from visto_core.actors import Actor, Permission, requires

RECENT_LOGIN = timedelta(minutes=10)
FIRST_WITHIN = timedelta(hours=1)
APP, PASSKEY, CODES = "totp", "webauthn", "recovery_codes"
# Where allauth keeps each kind's secret. A passkey has none.
_SECRETS = {APP: "secret", CODES: "seed"}


@dataclass(frozen=True)
class Factors:
    app: Authenticator | None
    passkeys: list[Authenticator]
    codes_left: int


def passkeys() -> ModuleType:
    return import_module("visto.accounts.passkeys")


def of(user: User) -> Factors:
    rows = list(_rows(user).order_by("pk"))
    used = [row.data["used_mask"].bit_count() for row in rows if row.type == CODES]
    return Factors(
        app=next((row for row in rows if row.type == APP), None),
        passkeys=[row for row in rows if row.type == PASSKEY],
        codes_left=settings.MFA_RECOVERY_CODE_COUNT - used[0] if used else 0,
    )


def has_any(user: User) -> bool:
    return _rows(user).exclude(type=CODES).exists()


def is_owed(request: HttpRequest) -> bool:
    """Whether this session's person must set one up before anything else."""
    if not (settings.REQUIRE_SECOND_FACTOR and isinstance(request.user, User)):
        return False
    return sessions.used_a_password(request) and not has_any(request.user)


def may_change(by: Actor) -> bool:
    return by.logged_in_within(RECENT_LOGIN) or may_add_a_first(by)


def may_add_a_first(by: Actor) -> bool:
    """A provider's session is not enough: whoever sat down at it would make their logins fresh for good."""
    is_expected = User.objects.filter(pk=by.id or 0, first_factor_until__gt=clock.now()).exists()
    return is_expected and not Authenticator.objects.filter(user_id=by.id).exists()


@requires(Permission.USE)
def add_app(user: User, secret: str, code: str, *, by: Actor) -> list[str]:
    """Returns the recovery codes that come with a first factor."""
    with _changing(user, by):
        if _rows(user).filter(type=APP).exists():
            raise ValidationError(_("You have an authenticator app already. Remove it first."))
        if not _takes(totp.TOTP.activate(user, secret).instance, code):
            raise ValidationError(_("That code is wrong. Check your phone's clock, and try the next one."))
        return _added(user, APP)


@requires(Permission.USE)
def add_passkey(user: User, name: str, answer: str, *, by: Actor) -> list[str]:
    """`answer` is the browser's, to `passkeys().challenge_to_add`. Returns what `add_app` does."""
    with _changing(user, by):
        passkeys().add(user, name, answer)
        return _added(user, PASSKEY)


@requires(Permission.USE)
def remove(user: User, factor_id: int, *, by: Actor) -> None:
    """The recovery codes go with the last one."""
    with _changing(user, by):
        if factor := _rows(user).exclude(type=CODES).filter(pk=factor_id).first():
            factor.delete()
            if not has_any(user):
                _rows(user).delete()
            logins.record(Action.USER_FACTOR_REMOVED, user, factor=factor.type)


@requires(Permission.USE)
def replace_recovery_codes(user: User, *, by: Actor) -> list[str]:
    with _changing(user, by):
        if not has_any(user):
            raise ValidationError(_("Add an authenticator app or a passkey first."))
        _rows(user).filter(type=CODES).delete()
        codes: list[str] = RecoveryCodes.activate(user).generate_codes()
        logins.record(Action.USER_RECOVERY_CODES_MADE, user)
        return codes


@requires(Permission.ADMINISTER)
@transaction.atomic
def reset(user: User, *, by: Actor) -> bool:
    """For somebody who lost theirs, perhaps with a session open on it. False if there was nothing to do.

    Somebody with single sign-on, whose provider may confirm no login, can then add a first one for a while.
    """
    lock(user)
    had_any = _rows(user).delete()[0]
    if hasattr(user, "identity"):
        User.objects.filter(pk=user.pk).update(first_factor_until=clock.now() + FIRST_WITHIN)
    elif not had_any:
        return False
    _end_sessions(user, by)
    log.record(Action.USER_FACTORS_RESET, actor=by, row=user, data={"user": user.username})
    return True


def lock(user: User) -> User:
    """Whatever changes or spends a person's factors holds this."""
    return User.objects.select_for_update(no_key=True).get(pk=user.pk)


def spend(user: User, code: str, passkey: str) -> str | None:
    """The kind of factor that this answer proves, if any. It will not prove it again. Hold `lock`."""
    if passkey:
        found = passkeys().that_signed(user, passkey)
    else:
        found = next((row for row in _rows(user).exclude(type=PASSKEY) if _takes(row, code)), None)
    if found is None:
        return None
    found.refresh_from_db()
    found.record_usage()
    return str(found.type)


def encrypt_again() -> list[str]:
    """As `stored_secrets.encrypt_again`. Returns the names of those with a factor that no key opens."""
    unreadable = set()
    for row in Authenticator.objects.filter(type__in=_SECRETS).select_related("user"):
        name = _SECRETS[row.type]
        if not isinstance(secret := stored_secrets.decrypt(stored := row.data[name]), str):
            unreadable.add(row.user.username)
        elif not stored_secrets.is_under_current_key(stored):
            with transaction.atomic():
                # Read again, since a code may have been spent meanwhile.
                for current in _rows(lock(row.user)).filter(pk=row.pk):
                    current.data[name] = stored_secrets.encrypt(secret)
                    current.save(update_fields=["data"])
    return sorted(unreadable)


def _rows(user: User) -> QuerySet[Authenticator]:
    return Authenticator.objects.filter(user_id=user.pk)


@contextmanager
def _changing(user: User, by: Actor) -> Iterator[None]:
    if by != user.actor:
        raise by.refusal()
    with transaction.atomic():
        lock(user)
        if not may_change(by):
            raise LoginTooOld(_("Log in again to change your second factor."))
        yield


def _added(user: User, kind: str) -> list[str]:
    codes = []
    if not _rows(user).filter(type=CODES).exists():
        codes = RecoveryCodes.activate(user).generate_codes()
        # They began with the password alone.
        _end_sessions(user, user.actor)
    logins.record(Action.USER_FACTOR_ADDED, user, factor=kind)
    return codes


def _end_sessions(user: User, by: Actor) -> None:
    User.objects.filter(pk=user.pk).update(session_epoch=F("session_epoch") + 1)
    user.refresh_from_db(fields=["session_epoch"])
    program_logins.end_with_the_sessions(user, by=by)


def _takes(factor: Authenticator, typed: str) -> bool:
    code = "".join(typed.replace("-", " ").split())
    with suppress(NoKeyOpensIt):
        return _app_takes(factor, code) if factor.type == APP else RecoveryCodes(factor).validate_code(code)
    return False


def _app_takes(app: Authenticator, code: str) -> bool:
    """allauth would remember a used code in the cache, which here is each process's own."""
    secret = decrypt(app.data["secret"])
    for step in totp.yield_hotp_counters_from_time():
        expected = totp.format_hotp_value(totp.hotp_value(secret, step))
        if step > app.data.get("last_step", 0) and constant_time_compare(code, expected):
            app.data["last_step"] = step
            app.save(update_fields=["data"])
            return True
    return False
