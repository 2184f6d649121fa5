"""Statements that are compiled once. At the gate, the ORM took longer to write its SQL than to run it.

It is here because every layer uses it, the log included. It reads half-public parts of Django's compiler.
"""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from selectors import EVENT_READ, PollSelector
from typing import Any, Generic, TypeVar

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.models import BooleanField, CharField, IntegerField, Model, QuerySet, TextField
from django.db.models import query as orm
from django.db.models.expressions import RawSQL

Row = TypeVar("Row")
_AS_THEY_ARE = (BooleanField, CharField, IntegerField, TextField)
# How long a connection and its plans are trusted, and how many characters a kept cursor may hold.
_FRESH_SECONDS = 5
_MOST_KEPT = 20_000


class Query(Generic[Row]):
    """A queryset of models or of `values_list`, filtered by the values that it is given.

    `build` runs once, on placeholders, so it must not look at them. Nothing is prefetched.
    """

    def __init__(self, build: Callable[..., QuerySet[Any, Row]]) -> None:
        self._build = build
        self._compiled: _Compiled | None = None

    def all(self, *values: Any) -> list[Row]:
        if self._compiled is None:
            self._compiled = _Compiled(self._build(*(RawSQL("%s", [_Slot(n)]) for n in range(len(values)))))
        return self._compiled.run(values)

    def first(self, *values: Any) -> Row | None:
        return next(iter(self.all(*values)), None)

    def get(self, *values: Any) -> Row:
        for row in self.all(*values):
            return row
        assert self._compiled
        raise _missing(self._compiled.model)


def insert(row: Model) -> None:
    """It does not call `Model.save`, and nor does `update`."""
    found = _write(row, *_insert(type(row)), is_new=True)
    if row.pk is None:
        row.pk = found
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(row: Model, *fields: str) -> None:
    """Write `fields` of a stored row or, with none, all of it."""
    _write(row, *_update(type(row), fields), is_new=False)


def _write(row: Model, sql: str, columns: list[Any], *, is_new: bool) -> Any:
    database = connections[DEFAULT_DB_ALIAS]
    values = [
        getattr(row, each.attname)
        if isinstance(each, _AS_THEY_ARE)
        else each.get_db_prep_save(each.pre_save(row, is_new), database)
        for each in columns
    ]
    if not (found := execute(sql, values)):
        raise _missing(type(row))
    return found[0][0]


def execute(sql: str, values: Sequence[Any]) -> list[Any]:
    """The rows of a statement whose text is one of a fixed few."""
    database: Any = connections[DEFAULT_DB_ALIAS]
    # Django cannot log the text of a prepared statement.
    if database.vendor != "postgresql" or database.queries_logged:
        with database.cursor() as cursor:
            cursor.execute(sql, values)
            return cursor.fetchall()
    return _session.execute(database, sql, values)


class _Session(threading.local):
    """What a thread keeps for its PostgreSQL connection."""

    def __init__(self) -> None:
        self._connection: Any = None
        self._fresh_until = 0.0
        # Django's own cursor writes the values into the text, so PostgreSQL would plan it again each time.
        # One for each statement also keeps how to convert its values.
        self._cursors: dict[str, psycopg.Cursor[Any]] = {}

    def execute(self, database: Any, sql: str, values: Sequence[Any]) -> list[Any]:
        self._connect(database)
        cursor = self._cursors.pop(sql, None) or psycopg.Cursor(database.connection)
        database.make_cursor(cursor).execute(sql, values)
        rows = cursor.fetchall()
        # A cursor holds on to its last values and rows.
        if sum(len(each) for each in chain(values, *rows) if type(each) is str) < _MOST_KEPT:
            self._cursors[sql] = cursor
        return rows

    def _connect(self, database: Any) -> None:
        is_fresh = time.monotonic() < self._fresh_until
        if is_fresh and not database.health_check_done and database.connection:
            # A server that has just gone away has said so, and looking is cheaper than Django's SELECT 1.
            database.health_check_done = _is_quiet(database.connection)
        database.close_if_health_check_failed()
        database.ensure_connection()
        if self._connection is not database.connection:
            self._connection, self._cursors = database.connection, {}
        if not is_fresh:
            # A plan made for a small table would go on reading all of it as it grows.
            with database.cursor() as cursor:
                cursor.execute("DISCARD PLANS")
            self._fresh_until = time.monotonic() + _FRESH_SECONDS


_session = _Session()


def _is_quiet(connection: psycopg.Connection[Any]) -> bool:
    if connection.closed:
        return False
    with PollSelector() as socket:
        socket.register(connection, EVENT_READ)
        return not socket.select(0)


def _missing(model: Any) -> Exception:
    return model.DoesNotExist(f"No such {model.__name__}.")


@dataclass(frozen=True)
class _Slot:
    position: int


class _Compiled:
    def __init__(self, rows: QuerySet[Any, Any]) -> None:
        compiler: Any = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        self._compiler, self.model, self._locks = compiler, rows.model, rows.query.select_for_update
        self._sql, self._parameters = compiler.as_sql()
        self._fields = {
            part.params[0]: lookup.lhs.target
            for lookup in compiler.query.where.leaves()
            for part in lookup.flatten()
            if isinstance(part, RawSQL)
        }
        columns = [column for column, _sql, _alias in compiler.select]
        self._converters = compiler.get_converters(columns)
        if rows._iterable_class is orm.ModelIterable:
            self._names = [columns[at].target.attname for at in compiler.klass_info["select_fields"]]
            populators: Any = orm.get_related_populators
            self._related = populators(compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS)
            self._shape: Callable[[Any], Any] = self._instance
        else:
            self._shape = (
                (lambda row: row[0]) if rows._iterable_class is orm.FlatValuesListIterable else tuple
            )

    def run(self, values: Sequence[Any]) -> list[Any]:
        database = connections[DEFAULT_DB_ALIAS]
        if self._locks and not database.in_atomic_block:
            raise transaction.TransactionManagementError("A lock outside a transaction holds nothing.")
        given = [
            self._fields[each].get_db_prep_value(values[each.position], database)
            if isinstance(each, _Slot)
            else each
            for each in self._parameters
        ]
        rows = self._compiler.apply_converters(execute(self._sql, given), self._converters)
        return [self._shape(row) for row in rows]

    def _instance(self, row: Any) -> Model:
        instance = self.model.from_db(DEFAULT_DB_ALIAS, self._names, row[: len(self._names)])
        for related in self._related:
            related.populate(row, instance)
        return instance


@cache
def _insert(model: Any) -> tuple[str, list[Any]]:
    meta = model._meta
    columns = [field for field in meta.concrete_fields if field is not meta.auto_field]
    names, slots = ", ".join(f'"{each.column}"' for each in columns), ", ".join(["%s"] * len(columns))
    return f'INSERT INTO "{meta.db_table}" ({names}) VALUES ({slots}) RETURNING "{meta.pk.column}"', columns


@cache
def _update(model: Any, fields: tuple[str, ...]) -> tuple[str, list[Any]]:
    meta = model._meta
    columns = [*map(meta.get_field, fields)] or [each for each in meta.concrete_fields if each is not meta.pk]
    changes = ", ".join(f'"{each.column}" = %s' for each in columns)
    where = f'WHERE "{meta.pk.column}" = %s RETURNING 1'
    return f'UPDATE "{meta.db_table}" SET {changes} {where}', [*columns, meta.pk]
