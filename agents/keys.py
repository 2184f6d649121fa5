"""Agents' keys."""

import secrets
from datetime import datetime
from threading import Lock

from cachetools import TTLCache
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from agents import expiry
from agents.models import Agent, ApiKey, Credential
from agents.storage import lookups
from audit import log
from audit.actions import Action
from visto_core import canonical, clock
from visto_core.actors import Actor, Permission, requires

PREFIX = "visto_a_"
# The digests whose use this process has written down in the last minute.
_noted: TTLCache[str, bool] = TTLCache(10_000, ttl=60)
_noting = Lock()


def mint(credential: Credential, prefix: str) -> str:
    """Save `credential` with a new secret, and return the secret. It is never seen again."""
    secret = prefix + secrets.token_urlsafe(32)
    # A plain digest is enough: 256 random bits cannot be guessed, however fast the hash.
    credential.digest, credential.prefix = canonical.sha256(secret), secret[: len(prefix) + 6]
    credential.save()
    return secret


@requires(Permission.MANAGE)
@transaction.atomic
def issue(agent: Agent, *, by: Actor, expires_at: datetime | None = None) -> str:
    agent = Agent.objects.select_for_update(no_key=True).get(pk=agent.pk)
    agent.require_managed_by(by)
    if agent.archived_at:
        raise ValidationError(_("This agent is archived. Bring it back first."))
    key = ApiKey(agent=agent, expires_at=expiry.checked(expires_at))
    secret = mint(key, PREFIX)
    data = {"key": key.prefix, **expiry.for_the_log(expires_at)}
    log.record(Action.KEY_ISSUED, actor=by, about=log.Subject(agent=agent.name), row=agent, data=data)
    return secret


@requires(Permission.MANAGE, alone=True)
@transaction.atomic
def revoke(key: ApiKey, *, by: Actor) -> None:
    key.require_managed_by(by)
    if ApiKey.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=clock.now()):
        log.record(
            Action.KEY_REVOKED, actor=by, about=log.Subject(agent=key.agent.name), data={"key": key.prefix}
        )


def agent_for(secret: str) -> Actor | None:
    if not (found := lookups.agent_with_key(digest := canonical.sha256(secret))):
        return None
    note_use(ApiKey, digest)
    return Actor.agent(*found)


def note_use(kind: type[Credential], digest: str) -> None:
    """Once a minute, since a write for every request would cost as much as its decision."""
    with _noting:
        if digest in _noted:
            return
        _noted[digest] = True
    kind.objects.filter(digest=digest).update(last_used_at=clock.now())


def use_is_noted(digest: str) -> bool:
    with _noting:
        return digest in _noted
