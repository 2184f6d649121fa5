"""Agents' keys."""

import secrets

from django.db import transaction
from django.utils import timezone

from agents import lookups
from agents.models import Agent, ApiKey, Credential
from audit import log
from visto_core import canonical

PREFIX = "visto_a_"


def mint(credential: Credential, prefix: str) -> str:
    """Save `credential` with a new secret, and return the secret. It is never seen again."""
    secret = prefix + secrets.token_urlsafe(32)
    # A plain digest is enough: 256 random bits cannot be guessed, however fast the hash.
    credential.digest, credential.prefix = canonical.sha256(secret), secret[: len(prefix) + 6]
    credential.save()
    return secret


@transaction.atomic
def issue(agent: Agent, *, by: object) -> str:
    key = ApiKey(agent=agent)
    secret = mint(key, PREFIX)
    log.record("key.issued", actor=by, about=log.Subject(agent=agent.name), data={"key": key.prefix})
    return secret


@transaction.atomic
def revoke(key: ApiKey, *, by: object) -> None:
    if ApiKey.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now()):
        log.record("key.revoked", actor=by, about=log.Subject(agent=key.agent.name), data={"key": key.prefix})


def agent_for(secret: str) -> Agent | None:
    found = lookups.agent_with_key(canonical.sha256(secret))
    # Its other fields are read only if something asks for them.
    return Agent.from_db("default", ["id", "name"], found) if found else None
