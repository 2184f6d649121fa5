"""Writing the log, and reading it back as a chain."""

import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from audit import canonical, chain
from audit.models import Entry, Head

# A username cannot hold a colon, so nobody can pass for these.
SYSTEM = "visto:system"
COMMAND_LINE = "visto:command"
_BATCH = 2000


@dataclass(frozen=True)
class Subject:
    """What an entry is about."""

    agent: str = ""
    run: str = ""
    call: str = ""
    tool: str = ""


def record(
    action: str,
    *,
    actor: object,
    about: Subject = Subject(),  # noqa: B008, RUF100
    code: str = "",
    data: Mapping[str, Any] | None = None,
) -> Entry:
    """Append an entry in the caller's transaction. This takes the last lock: call it late."""
    head, _ = Head.objects.select_for_update(no_key=True).get_or_create(pk=1)
    at, salt = timezone.now(), secrets.token_hex(16)
    payload = canonical.dumps(canonical.storable(dict(data or {}), depth=-2))
    link = chain.Link(
        sequence=head.sequence + 1,
        at=chain.timestamp(at),
        action=action,
        actor=str(actor),
        **vars(about),
        code=code,
        payload_digest=chain.payload_digest(salt, payload),
        previous=head.hash,
        hash="",
        salt=salt,
        payload=payload,
    )
    entry = Entry.objects.create(**{**link._asdict(), "at": at, "hash": link.own_hash()})
    Head.objects.filter(pk=1).update(sequence=entry.sequence, hash=entry.hash)
    return entry


def links(entries: QuerySet[Entry]) -> Iterator[chain.Link]:
    """Oldest first, a batch at a time, with no cursor or transaction held between batches."""
    rows = entries.order_by("sequence").values_list(*chain.Link._fields)
    batch = list(rows[:_BATCH])
    while batch:
        for sequence, at, *rest in batch:
            yield chain.Link(sequence, chain.timestamp(at), *rest)
        batch = list(rows.filter(sequence__gt=batch[-1][0])[:_BATCH])


def tip() -> chain.Tip:
    head = Head.objects.filter(pk=1).first() or Head()
    return chain.Tip(head.sequence, head.hash)


def verify() -> chain.Tip:
    return chain.verify(links(Entry.objects.all()), known=tip())
