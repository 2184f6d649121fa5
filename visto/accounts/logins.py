"""What logging in leaves in the audit log, and the lock-out, which django-axes counts by name."""

from typing import Any

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.signals import user_logged_out
from django.db import transaction
from django.db.models import Sum
from django.db.models.signals import pre_save
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

from audit import log
from audit.actions import Action
from audit.models import Entry
from visto.accounts.models import User
from visto_core import canonical, clock
from visto_core.actors import VISTO, Actor, Permission, requires

# How many failures may be logged for one name, or for all unknown names together, in one lock-out period.
MOST_FAILURES = 10


class Backend(ModelBackend):
    def authenticate(self, *args: Any, **kwargs: Any) -> Any:
        return super().authenticate(*args, **kwargs) if settings.LOCAL_PASSWORDS else None

    def get_all_permissions(self, user_obj: Any, obj: Any = None) -> set[str]:
        """Django's own permissions grant nothing here."""
        return set()


def counted_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """An unknown name is often a password, so it is counted under two bytes of a keyed hash.

    It then locks as a real name does, and a flood of names fills a bounded number of rows.
    """
    name = (credentials or {}).get("username") or ""
    if User.objects.filter(username=name).exists():
        return name
    return "unknown:" + salted_hmac("lock-out", name, algorithm="sha256").hexdigest()[:4]


def no_address(request: HttpRequest) -> str:
    """Behind a proxy everybody has the same address, or the one that they claim."""
    return "0.0.0.0"


@receiver(pre_save, sender=AccessAttempt)
def _forget_what_was_sent(instance: AccessAttempt, **kwargs: Any) -> None:
    instance.get_data = instance.post_data = instance.http_accept = ""


@transaction.atomic
def record(action: Action, user: User, **more: str) -> None:
    log.record(action, actor=user.actor, data={"user": str(user), **more})


@transaction.atomic
def record_failure(name: str) -> None:
    """`name` is a known person's, or empty."""
    data = {"user": name}
    recent = Entry.objects.filter(
        action=Action.USER_LOGIN_FAILED,
        at__gte=clock.now() - settings.AXES_COOLOFF_TIME,
        payload=canonical.dumps(data),
    )
    if recent.count() < MOST_FAILURES:
        log.record(Action.USER_LOGIN_FAILED, actor=VISTO, data=data)


@transaction.atomic
def record_wrong_password(typed_name: str, *, locked: bool) -> None:
    user = User.objects.filter(username=typed_name).first()
    record_failure(user.username if user else "")
    if user and locked:
        log.record(Action.USER_LOCKED_OUT, actor=VISTO, data={"user": user.username})


@receiver(user_logged_out)
def _logged_out(user: User | None, **kwargs: Any) -> None:
    if user:
        record(Action.USER_LOGGED_OUT, user)


@requires(Permission.ADMINISTER)
@transaction.atomic
def unlock(user: User, *, by: Actor) -> bool:
    """End the person's lock-out. Return False if they had none."""
    return user.username in locked_out() and forget_failures(user, by)


def forget_failures(user: User, by: Actor) -> bool:
    """Return whether that ended a lock-out."""
    was_locked_out = user.username in locked_out()
    forgotten, _ = AccessAttempt.objects.filter(username=user.username).delete()
    is_lifted = was_locked_out and forgotten > 0
    if is_lifted:
        log.record(Action.USER_UNLOCKED, actor=by, row=user, data={"user": user.username})
    return is_lifted


def locked_out() -> set[str]:
    """The names that cannot log in with a password now."""
    recent = AccessAttempt.objects.filter(attempt_time__gte=clock.now() - settings.AXES_COOLOFF_TIME)
    # axes keeps a row for each browser.
    counted = recent.values("username").annotate(failures=Sum("failures_since_start"))
    return {str(row["username"]) for row in counted.filter(failures__gte=settings.AXES_FAILURE_LIMIT)}
