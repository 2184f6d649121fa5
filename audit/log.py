"""Writing the log, and reading it back as a chain."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from django.db import connection
from django.db.models import Case, Func, QuerySet, TextField, When
from django.db.models.functions import Length
from django.db.models.lookups import LessThanOrEqual

from audit import chain, storage
from audit.actions import Action
from audit.models import Entry, Head, Mention
from visto_core import canonical, clock, sql
from visto_core.actors import Actor
from visto_core.visibility import Visible

_BATCH = 2000
# A longer payload is read on its own, which bounds the size of a batch.
_SHORT = 8000
_COPIED = chain.Link._fields[2:-1]


@dataclass(frozen=True)
class Subject:
    """What an entry is about."""

    agent: str = ""
    run: str = ""
    call: str = ""
    tool: str = ""


# The entries written inside `watching`, each with the row that it is about.
_watched: ContextVar[list[tuple[Entry, Visible | None]] | None] = ContextVar("watched", default=None)


@contextmanager
def watching() -> Iterator[list[tuple[Entry, Visible | None]]]:
    """Every change to the set-up writes an entry, so this tells what a service has changed."""
    written: list[tuple[Entry, Visible | None]] = []
    token = _watched.set(written)
    try:
        yield written
    finally:
        _watched.reset(token)


def record(
    action: Action,
    *,
    actor: Actor,
    about: Subject = Subject(),  # noqa: B008, RUF100
    row: Visible | None = None,
    code: str = "",
    data: Mapping[str, Any] | None = None,
) -> Entry:
    """Append an entry in the caller's transaction. This takes the last lock: call it late.

    `row` is the part of the set-up that has changed. The entry is visible to that row's team.
    """
    data = {**(data or {}), **({"seconded_by": actor.seconded_by} if actor.seconded_by else {})}
    head = storage.locked_head()
    at, salt = clock.now(), secrets.token_hex(chain.SALT_LENGTH // 2)
    payload = canonical.dumps(canonical.storable(data, depth=-2))
    link = chain.Link(
        sequence=head.sequence + 1,
        at=chain.timestamp(at),
        action=str(action),
        actor=str(actor),
        **vars(about),
        code=code,
        payload_digest=chain.payload_digest(salt, payload),
        previous=head.hash,
        hash="",
        salt=salt,
        payload=payload,
    )
    values = {**link._asdict(), "at": connection.ops.adapt_datetimefield_value(at), "hash": link.own_hash()}
    storage.append(values)
    if row and row.team_path and not about.agent:
        Mention.objects.create(sequence=link.sequence, table=row._meta.label, row=str(row.pk))
    entry = Entry(**{**values, "at": at})
    if (written := _watched.get()) is not None:
        written.append((entry, row))
    return entry


def erase(entries: QuerySet[Entry], *, by: Actor, about: Subject = Subject(), **data: Any) -> int:  # noqa: B008, RUF100
    """Empty these entries' payloads and record which they were, in the caller's transaction."""
    entries = erasable(entries)
    sequences = sorted(entries.values_list("sequence", flat=True))
    for start in range(0, len(sequences), 500):
        Entry.objects.filter(pk__in=sequences[start : start + 500]).update(payload="", salt="")
    data |= {"count": len(sequences), "entries": chain.ranges(sequences)}
    record(Action.AUDIT_ERASED, actor=by, about=about, data=data)
    return len(sequences)


def erasable(entries: QuerySet[Entry]) -> QuerySet[Entry]:
    return entries.exclude(salt="").exclude(action=Action.AUDIT_ERASED).order_by()


def links(entries: QuerySet[Entry], after: int | None = None) -> Iterator[chain.Link]:
    """Oldest first, a batch at a time, with no cursor or transaction held between batches.

    It reads on until nothing is left, so an erasure that happens meanwhile comes with its entry.
    """
    short = Case(When(LessThanOrEqual(Length("payload"), _SHORT), "payload"))
    rows = entries.order_by("sequence").values_list("sequence", _Timestamp("at"), *_COPIED, short)
    while batch := sql.plain_rows((rows if after is None else rows.filter(sequence__gt=after))[:_BATCH]):
        for row in batch:
            if row[-1] is None:
                # With its salt, in case it was erased since.
                row = (*row[:-2], *Entry.objects.values_list("salt", "payload").get(pk=row[0]))
            yield chain.Link._make(row)
        after = batch[-1][0]


class _Timestamp(Func):
    """As `chain.timestamp` writes it. Making a datetime of each took longer than hashing the entry."""

    output_field = TextField()
    # No spelling may hide a change, as YYYY would hide a year BC.
    template = (
        "CASE WHEN %(expressions)s NOT BETWEEN '0001-01-01' AND '9999-12-31' THEN %(expressions)s::text ELSE"
        """ to_char(%(expressions)s AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') END"""
    )

    def as_sqlite(self, compiler: Any, connection: Any, **kwargs: Any) -> Any:
        # It is stored with a space, and with no fraction when that is zero.
        ending = "CASE length(%(expressions)s) WHEN 19 THEN '.000000Z' ELSE 'Z' END"
        return self.as_sql(compiler, connection, template=f"replace(%(expressions)s, ' ', 'T') || {ending}")


def tip() -> chain.Tip:
    head = Head.objects.filter(pk=1).first() or Head()
    return chain.Tip(head.sequence, head.hash)


def verify(*known: chain.Tip) -> chain.Tip:
    return chain.verify(links(Entry.objects.all()), tip(), *known)
