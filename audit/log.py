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
# A batch is cut short at this many characters of payload.
_BATCH_SIZE = 8_000_000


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
    at, salt = timezone.now(), secrets.token_hex(chain.SALT_LENGTH // 2)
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


def erase(entries: QuerySet[Entry], *, by: object, about: Subject = Subject(), **data: Any) -> int:  # noqa: B008, RUF100
    """Empty these entries' payloads and record which they were, in the caller's transaction."""
    entries = erasable(entries)
    sequences = sorted(entries.values_list("sequence", flat=True))
    for start in range(0, len(sequences), 500):
        Entry.objects.filter(pk__in=sequences[start : start + 500]).update(payload="", salt="")
    data |= {"count": len(sequences), "entries": chain.ranges(sequences)}
    record(chain.ERASURE, actor=by, about=about, data=data)
    return len(sequences)


def erasable(entries: QuerySet[Entry]) -> QuerySet[Entry]:
    return entries.exclude(salt="").exclude(action=chain.ERASURE).order_by()


def links(entries: QuerySet[Entry], after: int | None = None) -> Iterator[chain.Link]:
    """Oldest first, a batch at a time, with no cursor or transaction held between batches.

    It reads on until nothing is left, so an erasure that happens meanwhile comes with its entry.
    """
    rows = entries.order_by("sequence").values_list(*chain.Link._fields)
    while batch := _batch(rows if after is None else rows.filter(sequence__gt=after)):
        yield from batch
        after = batch[-1].sequence


def _batch(rows: QuerySet[Any, Any]) -> list[chain.Link]:
    batch, size = [], 0
    for sequence, at, *rest in rows[:_BATCH].iterator(50):
        batch.append(chain.Link(sequence, chain.timestamp(at), *rest))
        if (size := size + len(rest[-1])) > _BATCH_SIZE:
            break
    return batch


def tip() -> chain.Tip:
    head = Head.objects.filter(pk=1).first() or Head()
    return chain.Tip(head.sequence, head.hash)


def verify(*known: chain.Tip) -> chain.Tip:
    return chain.verify(links(Entry.objects.all()), tip(), *known)
