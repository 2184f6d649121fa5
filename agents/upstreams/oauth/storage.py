"""The rows of tokens. A renewal is claimed in its row, so no lock is held while a server is asked."""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from enum import StrEnum
from functools import cache
from typing import Any, TypeVar

from django.db import Error, close_old_connections, transaction
from django.db.models import F, Q, QuerySet

from agents.upstreams.models import Upstream
from agents.upstreams.oauth.errors import OAuthFailed
from agents.upstreams.oauth.models import AccountConnection
from agents.upstreams.oauth.protocol import Issued
from audit import log
from audit.actions import Action
from visto_core import clock
from visto_core.actors import VISTO, Actor

T = TypeVar("T")
# Longer than a renewal may take, with the storing of its token.
CLAIM = timedelta(seconds=60)
_EARLY, _LONGEST_LIFE = timedelta(minutes=1), timedelta(days=3650)


class Ending(StrEnum):
    DISCONNECTED = "disconnected"
    SWITCHED_OFF = "switched_off"
    MOVED = "moved"
    EXPIRED = "expired"
    RESTORED = "restored"


async def do(work: Callable[[], T]) -> T:
    """Use the database from any event loop."""

    def run() -> T:
        # As before a request: the thread's connection is kept, unless it is old or broken.
        close_old_connections()
        try:
            return work()
        except Error:
            raise OAuthFailed("Visto could not read or store its token") from None

    return await asyncio.get_running_loop().run_in_executor(_threads_of(os.getpid()), run)


@cache
def _threads_of(process: int) -> ThreadPoolExecutor:
    """A forked worker has none of its parent's threads. They are few, since each takes a connection."""
    return ThreadPoolExecutor(2, "tokens")


def load(upstream: Upstream, person: int | None) -> AccountConnection | None:
    """Read the connection that was made for this upstream's present address."""
    rows = AccountConnection.objects.filter(upstream=upstream, moves=upstream.moves, person=person)
    if person:
        return rows.filter(person__is_active=True).first()
    if (row := rows.first()) and not row.is_unreadable:
        return row
    with transaction.atomic():
        if not lock_unless_moved(upstream.pk, upstream.moves):
            raise OAuthFailed("its settings have just changed")
        if row:
            rows.filter(pk=row.pk).delete()
        blank = {"moves": upstream.moves, "connected_at": clock.now()}
        return AccountConnection.objects.get_or_create(upstream=upstream, person=None, defaults=blank)[0]


def lock_unless_moved(upstream_id: int, moves: int) -> bool:
    return bool(Upstream.objects.select_for_update(no_key=True).filter(pk=upstream_id, moves=moves).first())


def claim(row: AccountConnection) -> bool:
    """Take the one turn to renew a token, unless its row has changed since it was read."""
    now = clock.now()
    is_free = Q(claimed_until=None) | Q(claimed_until__lte=now)
    if not _as_read(row).filter(is_free).update(claimed_until=now + CLAIM, version=F("version") + 1):
        return False
    row.version += 1
    return True


def release(row: AccountConnection) -> None:
    _as_read(row).update(claimed_until=None)


def store(row: AccountConnection, issued: Issued) -> None:
    """Keep a renewed token, unless the connection was ended or made anew meanwhile."""
    values = {**columns_for(issued), "claimed_until": None, "version": F("version") + 1}
    _as_read(row).update(**values)


def columns_for(issued: Issued) -> dict[str, Any]:
    """With no new refresh token, the old one stays good."""
    values: dict[str, Any] = {"access_token": issued.access_token, "renew_at": None, "expires_at": None}
    if issued.refresh_token:
        values["refresh_token"] = issued.refresh_token
    if issued.expires_in:
        life = timedelta(seconds=min(issued.expires_in, _LONGEST_LIFE.total_seconds()))
        values["expires_at"] = clock.now() + life
        values["renew_at"] = values["expires_at"] - min(_EARLY, life / 5)
    return values


def note_lacking_scope(row: AccountConnection, scope: str) -> None:
    AccountConnection.objects.filter(pk=row.pk).update(lacking_scope=scope)


@transaction.atomic
def expire(row: AccountConnection) -> None:
    end(lock(_as_read(row)), Ending.EXPIRED, by=VISTO)


def lock(rows: QuerySet[AccountConnection]) -> list[AccountConnection]:
    """Call it before the transaction's first audit entry, since the chain's lock comes last."""
    return list(rows.select_for_update(of=["self"]).select_related("upstream", "person").order_by("pk"))


def end(locked: Sequence[AccountConnection], why: Ending, *, by: Actor) -> None:
    for row in locked:
        row.delete()
        if row.person:
            data = {"user": row.person.get_username(), "upstream": row.upstream.name, "reason": why.value}
            log.record(Action.UPSTREAM_DISCONNECTED, actor=by, row=row.upstream, data=data)


def end_the_outdated(before: Upstream, after: Upstream, *, by: Actor) -> None:
    """End what a change of a locked upstream has outdated. People's connections outlive a new secret."""
    rows = AccountConnection.objects.filter(upstream=after)
    if before.moves != after.moves:
        end(lock(rows), Ending.MOVED, by=by)
    elif before.client_secret != after.client_secret:
        rows.filter(person=None).delete()


def lock_all() -> list[AccountConnection]:
    return lock(AccountConnection.objects.all())


def lock_those_of(person: int) -> list[AccountConnection]:
    return lock(AccountConnection.objects.filter(person=person))


def require_the_same_issuer(upstream: Upstream, issuer: str) -> None:
    """Keep an upstream from having its client's secret sent to a server that it names later."""
    issuer = issuer or upstream.hint
    rows = Upstream.objects.filter(pk=upstream.pk, moves=upstream.moves)
    if not rows.filter(found_issuer__in=("", issuer)).update(found_issuer=issuer):
        raise OAuthFailed("it names another authorization server now. An admin must give its issuer")


def _as_read(row: AccountConnection) -> QuerySet[AccountConnection]:
    return AccountConnection.objects.filter(pk=row.pk, version=row.version)
