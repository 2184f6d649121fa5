"""Agents' keys."""

import secrets

from django.db import transaction

from agents import lookups
from agents.models import Agent, ApiKey, Credential
from audit import log
from audit.actions import Action
from visto_core import canonical, clock
from visto_core.actors import Actor, Permission, requires

PREFIX = "visto_a_"


def mint(credential: Credential, prefix: str) -> str:
    """Save `credential` with a new secret, and return the secret. It is never seen again."""
    secret = prefix + secrets.token_urlsafe(32)
    # A plain digest is enough: 256 random bits cannot be guessed, however fast the hash.
    credential.digest, credential.prefix = canonical.sha256(secret), secret[: len(prefix) + 6]
    credential.save()
    return secret


@requires(Permission.MANAGE)
@transaction.atomic
def issue(agent: Agent, *, by: Actor) -> str:
    key = ApiKey(agent=agent)
    secret = mint(key, PREFIX)
    log.record(Action.KEY_ISSUED, actor=by, about=log.Subject(agent=agent.name), data={"key": key.prefix})
    return secret


@requires(Permission.MANAGE)
@transaction.atomic
def revoke(key: ApiKey, *, by: Actor) -> None:
    if ApiKey.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=clock.now()):
        log.record(
            Action.KEY_REVOKED, actor=by, about=log.Subject(agent=key.agent.name), data={"key": key.prefix}
        )


def agent_for(secret: str) -> Actor | None:
    found = lookups.agent_with_key(canonical.sha256(secret))
    return Actor.agent(*found) if found else None
