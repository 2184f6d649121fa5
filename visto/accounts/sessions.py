"""A person's sessions: how and when each began, and ending them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.signals import user_logged_in
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.core import signing
from django.db import transaction
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

from audit.actions import Action
from visto.accounts import logins
from visto.accounts.models import User
from visto_core import clock
from visto_core.actors import Actor, Kind, Permission, requires

# A change would void what was made with it.
_SALT = "visto.accounts.sessions"

# In the session. One from version 0.1.0 has none.
_LOGIN = "visto_login"
# Short, so that whoever uses Visto signs in long before their tokens need it: see `User.must_sign_in`.
_FROM_PROVIDER_LASTS = timedelta(days=1)


@dataclass(frozen=True)
class OpenSession:
    key: str = field(repr=False)
    began_at: datetime | None
    user_agent: str

    @property
    def handle(self) -> str:
        """For pages. The key itself would let whoever saw it in."""
        return salted_hmac(_SALT, self.key, algorithm="sha256").hexdigest()[:24]


def begin(request: HttpRequest, user: User, **noted: str) -> None:
    """Log in somebody who has passed every check."""
    # First, so that no login goes unrecorded.
    logins.record(Action.USER_LOGGED_IN, user, **noted)
    if request.user == user:
        # Django would keep the key, and a copy of the old cookie would become a fresh login too.
        request.session.cycle_key()
    auth.login(request, user, backend="visto.accounts.logins.Backend")


def begin_from_provider(
    request: HttpRequest, user: User, authenticated_at: datetime | None, **noted: str
) -> None:
    begin(request, user, **noted)
    proved_at = authenticated_at and authenticated_at.isoformat()
    request.session[_LOGIN] |= {"proved_at": proved_at, "with_password": False}
    request.session.set_expiry(_FROM_PROVIDER_LASTS)


@receiver(user_logged_in)
def _note_the_login(request: HttpRequest, **kwargs: Any) -> None:
    now, user_agent = clock.now().isoformat(), request.META.get("HTTP_USER_AGENT", "")[:300]
    request.session[_LOGIN] = {"at": now, "proved_at": now, "with_password": True, "user_agent": user_agent}
    # Django would count from each write to the session, so its holder could keep it for ever.
    request.session.set_expiry(timedelta(seconds=settings.SESSION_COOKIE_AGE))


def logged_in_at(request: HttpRequest) -> datetime | None:
    return _time(request.session.get(_LOGIN, {}).get("proved_at"))


def used_a_password(request: HttpRequest) -> bool:
    has_one = isinstance(request.user, User) and request.user.has_usable_password()
    return bool(request.session.get(_LOGIN, {}).get("with_password", has_one))


def is_allowed(request: HttpRequest) -> bool:
    """Turning passwords off also stops the sessions that began with one."""
    if isinstance(request.user, User) and request.user.must_sign_in:
        return False
    return settings.LOCAL_PASSWORDS or not used_a_password(request)


@requires(Permission.USE)
def own(*, by: Actor) -> list[OpenSession]:
    """The newest first."""
    if by.kind is not Kind.PERSON:
        raise by.refusal()
    user = User.objects.get(pk=by.id or 0)
    # A session with another hash ended when the password changed, though its row is still there.
    hashes = {user.get_session_auth_hash(), *user.get_session_auth_fallback_hash()}
    return [
        OpenSession(key, _time(data.get(_LOGIN, {}).get("at")), data.get(_LOGIN, {}).get("user_agent", ""))
        for key, data in _unexpired()
        if data.get(auth.SESSION_KEY) == str(user.pk) and data.get(auth.HASH_SESSION_KEY) in hashes
    ]


@requires(Permission.USE)
def end(handle: str, *, by: Actor) -> None:
    """One of one's own. Any other handle ends nothing."""
    keys = [each.key for each in own(by=by) if each.handle == handle]
    with transaction.atomic():
        if Session.objects.filter(pk__in=keys).delete()[0]:
            logins.record(Action.USER_SESSION_ENDED, User.objects.get(pk=by.id or 0))


def _unexpired() -> Iterator[tuple[str, dict[str, Any]]]:
    """Django's table does not say whose a session is, so each is opened."""
    rows = Session.objects.filter(expire_date__gt=clock.now()).order_by("-expire_date")
    salt = SessionStore().key_salt
    for key, stored in rows.values_list("session_key", "session_data").iterator():
        try:
            yield key, signing.loads(stored, salt=salt)
        except signing.BadSignature:
            continue


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
