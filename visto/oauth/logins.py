"""Giving a login, and every way in which one ends.

Lock the person, then the agent, then logins by their ids, then a device's request, and the audit chain last.
"""

from collections.abc import Iterable
from datetime import timedelta
from enum import StrEnum
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import receiver
from django.utils.translation import gettext as _

from agents import configuration
from agents.models import Agent
from approvals.models import TakenBackLogin
from approvals.upkeep import restores
from audit import log
from audit.actions import Action
from visto.accounts.models import User
from visto.oauth.clients import Client
from visto.oauth.models import Audience, DeviceRequest, Login
from visto_core import clock
from visto_core.actors import Actor, Kind, Permission, requires

# How long a program has to fetch its first tokens.
COLLECT_WITHIN = timedelta(minutes=5)
MOST_LOGINS = 100


class Reason(StrEnum):
    """Why a login ended, as its audit entry says."""

    REVOKED = "revoked"
    LOGGED_OUT = "logged_out"
    REUSED = "reused"
    NO_ACCESS = "no_access"
    CREDENTIALS_CHANGED = "credentials_changed"
    RESTORED = "restored"


def may_go_on(login: Login) -> bool:
    """Say whether its person can still log in, and may still use its agent."""
    if not (settings.LOCAL_PASSWORDS or hasattr(login.user, "identity")):
        return False
    if login.user.must_sign_in:
        return False
    return Agent.usable_by(login.user.actor).filter(pk=login.agent_id).exists()


def live() -> QuerySet[Login]:
    return Login.objects.filter(expires_at__gt=clock.now()).select_related("user", "agent")


def locked(logins: QuerySet[Login]) -> list[Login]:
    return list(logins.select_for_update(of=["self"], no_key=True).order_by("pk"))


@requires(Permission.USE)
def of(user: User, *, by: Actor) -> list[Login]:
    """Anybody may list their own."""
    if by != user.actor:
        by.require(Permission.ADMINISTER)
    return list(live().filter(user=user.pk))


@requires(Permission.USE)
@transaction.atomic
def give(client: Client, agent_id: int, audience: Audience, *, by: Actor, **code: str) -> Login:
    """Only in one's own name."""
    if by.kind is not Kind.PERSON:
        raise by.refusal()
    # A change to either now comes first and is seen here, or comes later and ends this login.
    user = User.objects.select_for_update(no_key=True).get(pk=by.id or 0)
    agent = Agent.objects.select_for_update(no_key=True).filter(pk=agent_id).first()
    if agent is None or not Agent.usable_by(user.actor).filter(pk=agent_id).exists():
        raise ValidationError(_("Choose an agent that you may use."))
    now = clock.now()
    _delete(locked(user.logins.filter(expires_at__lte=now)))
    if user.logins.count() >= MOST_LOGINS:
        raise ValidationError(_("You have too many logins. Revoke some on your account page."))
    login = Login.objects.create(
        user=user,
        agent=agent,
        audience=audience,
        client_id=client.id,
        client_name=client.name,
        created_at=now,
        expires_at=now + COLLECT_WITHIN,
        **code,
    )
    returns_to = {"redirect_uri": login.redirect_uri.partition("?")[0]} if login.redirect_uri else {}
    _record(Action.LOGIN_GIVEN, login, by, **returns_to)
    return login


@requires(Permission.USE)
@transaction.atomic
def revoke(user: User, id: str, *, by: Actor) -> None:
    """End one of this person's. Any other id ends nothing."""
    theirs = [login.pk for login in of(user, by=by) if str(login.pk) == id]
    end(locked(live().filter(pk__in=theirs)), Reason.REVOKED, by=by)


def end(logins: list[Login], reason: Reason, *, by: Actor) -> None:
    """End logins that the caller's transaction has locked."""
    _delete(logins)
    for login in logins:
        if reason is not Reason.LOGGED_OUT:
            TakenBackLogin.objects.create(person=login.user, agent=login.agent, at=clock.now())
        _record(Action.LOGIN_ENDED, login, by, reason=reason)


def end_with_the_sessions(user: User, *, by: Actor) -> None:
    """Call it with the person locked. Whoever had one of their sessions could have given a login."""
    end(lock_those_of(user), Reason.CREDENTIALS_CHANGED, by=by)


def lock_those_of(user: User) -> list[Login]:
    return locked(live().filter(user=user))


def without_access(logins: Iterable[Login]) -> list[Login]:
    """Call this with the person or agent locked and changed. End them, or access would later revive them."""
    allowed: dict[tuple[int, int], bool] = {}
    lost = []
    for login in logins:
        pair = login.user_id, login.agent_id
        if pair not in allowed:
            allowed[pair] = may_go_on(login)
        if not allowed[pair]:
            lost.append(login)
    return lost


@receiver(configuration.changed)
def _after_a_change_to(agent: Agent, by: Actor, **kwargs: Any) -> None:
    lost = [login.pk for login in without_access(live().filter(agent=agent))]
    end(locked(live().filter(pk__in=lost)), Reason.NO_ACCESS, by=by)


@receiver(restores.finishing)
def _after_a_restore(by: Actor, **kwargs: Any) -> None:
    """Any of them may have been ended since the backup was taken."""
    logins = locked(live())
    DeviceRequest.objects.all().delete()
    end(logins, Reason.RESTORED, by=by)


def _delete(logins: Iterable[Login]) -> None:
    Login.objects.filter(pk__in=[login.pk for login in logins]).delete()


def _record(action: Action, login: Login, by: Actor, **more: str) -> None:
    data = {
        "login": str(login.pk),
        "user": login.user.username,
        "client": login.client_name,
        "resource": login.audience,
        **more,
    }
    log.record(action, actor=by, about=log.Subject(agent=login.agent.name), data=data)
