"""Finds a person's data, so that it can be erased.

The search of runs reads an index of some fields. This reads every column that is marked as people's data,
and every entry of the log, since a miss would leave their data.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain, islice
from operator import add
from typing import Any
from uuid import UUID

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db.models import BigIntegerField, BinaryField, Model, QuerySet, TextField, Value
from django.db.models.functions import Cast, Coalesce
from django.utils.translation import gettext as _

from agents import erased_ids, masking, run_tables
from agents.batches import Bytes
from agents.models import Run, RunData
from agents.search.text import fold
from audit import log
from audit.actions import Action
from audit.models import Entry
from visto_core import personal_data
from visto_core.actors import Actor, Permission, requires
from visto_core.filtering import id_range
from visto_core.personal_data import Holds

MOST = 400
SHORTEST = 3

_ROWS_A_BATCH = 500
_BYTES_A_BATCH = 2_000_000
# Also of JSON inside a string, where the backslash is doubled.
_ESCAPE = re.compile(r'\\+(?:u([0-9a-fA-F]{4})|[nrt]|(["/]))?')
_PAYLOAD = Entry._meta.get_field("payload")


@dataclass(frozen=True)
class Match:
    # The words around it. There are none where it is masked.
    excerpt: str = ""
    # A customer named Price may have nothing to do with the field `price`.
    is_only_a_key: bool = False


@dataclass
class Found:
    # Masked.
    runs: list[tuple[Run, Match]] = field(default_factory=list)
    # Entries and rows that belong to no run.
    others: list[tuple[Model, Match]] = field(default_factory=list)
    has_more: bool = False
    includes_masked: bool = False
    # Only the runs of the reader's own teams were read.
    is_of_own_teams: bool = False


class _Words:
    """Matches whole words in any letter case, with or without accents, and joined as in an id or address."""

    def __init__(self, typed: str) -> None:
        self.folded = fold(typed)
        self._longest = max(self.folded.split(" "), key=len)
        joined = "[ ._+-]".join(map(re.escape, self.folded.split(" ")))
        self._anywhere = re.compile(rf"(?<![^\W_]){joined}(?![^\W_])")
        self._in_a_value = re.compile(rf'{self._anywhere.pattern}(?![^"]{{0,40}}" ?:)')

    def may_be_in(self, value: Any) -> bool:
        return self._longest in _readable(value)

    def match(self, value: Any) -> Match | None:
        text = _readable(value)
        found = self._in_a_value.search(text) or self._anywhere.search(text)
        if not found:
            return None
        return Match(text[max(found.start() - 40, 0) : found.end() + 40], found.re is self._anywhere)


@dataclass(frozen=True)
class _Cell:
    """One column of one row, with the key of whatever it belongs to."""

    owner: Any
    column: Any
    value: Any

    @property
    def content(self) -> Any:
        """The value as data. A record gives only what people, agents and tools put in it."""
        if self.column is _PAYLOAD:
            return masking.personal_values(Entry(payload=self.value).data or {})
        if not personal_data.is_json_text(self.column) or not isinstance(self.value, str):
            return self.value
        data = json.loads(self.value)
        return masking.personal_values(data) if personal_data.mark_of(self.column).is_record else data


@requires(Permission.READ_AUDIT)
def find(typed: str, among: QuerySet[Run], *, by: Actor) -> Found:
    """Find what has these words or, given a run's id or its start, that run."""
    words = _Words(typed)
    if len(words.folded) < SHORTEST:
        raise ValidationError(_("Give at least %(count)d characters.") % {"count": SHORTEST})
    among = (among & Run.objects.managed_by(by)).prefetch_related("agent__policy").order_by("pk")
    ids = id_range(typed)
    found = {run: Match(str(run.pk)) for run in among.filter(pk__range=ids)[:MOST]} if ids else {}
    others: list[tuple[Model, Match]] = []
    if not found:
        found = dict(islice(_runs(among, words, by), MOST + 1))
        others = list(islice(chain(_rows(words, by), _entries(words, by)), MOST + 1))
    runs = sorted(list(found)[:MOST], key=lambda run: run.created_at, reverse=True)
    return Found(
        runs=[(run, found[run]) for run in masking.shown(runs, to=by)],
        others=others[:MOST],
        has_more=max(len(found), len(others)) > MOST,
        includes_masked=by.may(Permission.MANAGE),
        is_of_own_teams=not by.all_teams,
    )


def other_entries(by: Actor) -> QuerySet[Entry]:
    """Return the entries of no run that this person may erase one by one."""
    entries = log.erasable(Entry.objects.visible_to(by).filter(run=""))
    return entries if by.all_teams else entries.filter(action=Action.AUDIT_EXPORTED)


def other_tables(by: Actor) -> list[Any]:
    """Return the models outside runs that have marked columns. Their rows may be of any team."""
    if not by.all_teams:
        return []
    of_runs = {table.model for table in run_tables.all_tables()}
    outside = [model for model in apps.get_models() if model not in of_runs]
    return [model for model in outside if personal_data.columns(model, Holds.TEXT)]


def _runs(among: QuerySet[Run], words: _Words, by: Actor) -> Iterator[tuple[Run, Match]]:
    for ids in _batches(among):
        found: dict[UUID, tuple[Run, Match]] = {}
        for cell in _cells_of_runs(ids):
            run_id = UUID(str(cell.owner))
            if run_id in found and not found[run_id][1].is_only_a_key:
                continue
            if not words.may_be_in(cell.value) or not (real := words.match(cell.content)):
                continue
            if run_id in found and real.is_only_a_key:
                continue
            run = among.get(pk=run_id)
            if shown := _match_as_shown(run, cell, words):
                found[run_id] = run, shown
            # Whoever writes policies can already test the real values, with a backtest.
            elif by.may(Permission.MANAGE):
                found[run_id] = run, Match(is_only_a_key=real.is_only_a_key)
        yield from found.values()


def _match_as_shown(run: Run, cell: _Cell, words: _Words) -> Match | None:
    if not issubclass(cell.column.model, RunData | Entry):
        return None
    return words.match(masking.of(run).value(cell.content))


def _cells_of_runs(ids: Sequence[UUID]) -> Iterator[_Cell]:
    """What people can be shown comes first, since only that gives an excerpt."""
    tables = sorted(run_tables.all_tables(), key=lambda table: not issubclass(table.model, RunData))
    for table in tables:
        marked = personal_data.columns(table.model, Holds.TEXT, Holds.ID, Holds.COPY)
        searched = [column for column in marked if personal_data.mark_of(column).is_searched]
        for cell in _cells(table.rows_of(ids), table.path, list(filter(personal_data.is_text, searched))):
            is_emptied = cell.value == personal_data.mark_of(cell.column).erased
            if not (is_emptied or erased_ids.is_sealed(cell.value)):
                yield cell
    yield from _cells(log.erasable(Entry.objects.filter(run__in=list(map(str, ids)))), "run", [_PAYLOAD])


def _entries(words: _Words, by: Actor) -> Iterator[tuple[Model, Match]]:
    for sequences in _batches(other_entries(by)):
        for cell in _cells(Entry.objects.filter(pk__in=sequences), "pk", [_PAYLOAD]):
            match = words.match(cell.content) if words.may_be_in(cell.value) else None
            if match := match or _searched_for_a_part(cell.value, words):
                yield Entry.objects.get(pk=cell.owner), match


def _searched_for_a_part(payload: str, words: _Words) -> Match | None:
    """An export that searched for a surname tells of the person too."""
    if '"search"' not in payload:
        return None
    chosen = (Entry(payload=payload).data or {}).get("filter")
    searched = fold(str(chosen.get("search", ""))) if isinstance(chosen, dict) else ""
    if words.folded in searched or (len(searched) >= SHORTEST and searched in words.folded):
        return Match(searched)
    return None


def _rows(words: _Words, by: Actor) -> Iterator[tuple[Model, Match]]:
    for model in other_tables(by):
        columns = personal_data.columns(model, Holds.TEXT)
        for row in model.objects.visible_to(by).iterator(_ROWS_A_BATCH):
            if match := words.match([getattr(row, column.attname) for column in columns]):
                yield row, match


def _batches(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    rows = rest = rows.order_by("pk")
    while keys := list(rest.values_list("pk", flat=True)[:_ROWS_A_BATCH]):
        yield keys
        rest = rows.filter(pk__gt=keys[-1])


def _cells(rows: QuerySet[Any], owner: str, columns: list[Any]) -> Iterator[_Cell]:
    """Read the columns that are not empty, in flat memory however large a row is."""
    if not columns:
        return
    rows, names = rows.order_by("pk"), [column.name for column in columns]
    sizes = list(rows.values_list("pk", reduce(add, map(_size, columns))))
    start, total = 0, 0
    for at, (last, size) in enumerate(sizes):
        total += size
        if total < _BYTES_A_BATCH and at < len(sizes) - 1:
            continue
        for key, *values in rows.filter(pk__gte=sizes[start][0], pk__lte=last).values_list(owner, *names):
            for column, value in zip(columns, values, strict=True):
                if value:
                    yield _Cell(key, column, value)
        start, total = at + 1, 0


def _size(column: Any) -> Any:
    text = column.name if isinstance(column, BinaryField) else Cast(column.name, TextField())
    return Coalesce(Bytes(text), Value(0), output_field=BigIntegerField())


def _readable(value: Any) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    if "\\" in text:
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else found[2] or " ", text)
    return fold(text)
