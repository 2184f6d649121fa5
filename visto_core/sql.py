"""For the few statements of every call, which the ORM takes longer to write than the database to run."""

from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from django.core.exceptions import EmptyResultSet
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import Model, QuerySet

M = TypeVar("M", bound=Model)


def rows(statement: str, **values: Any) -> list[Any]:
    """On PostgreSQL it is prepared, so its text should be one of a fixed few."""
    database: Any = connections[DEFAULT_DB_ALIAS]
    # Django cannot log the text of a prepared statement.
    prepares = database.vendor == "postgresql" and not database.queries_logged
    with database.preparing_cursor() if prepares else database.cursor() as cursor:
        cursor.execute(statement, values)
        return cursor.fetchall() if cursor.description else []


def plain_rows(rows: QuerySet[Any, Any]) -> list[Any]:
    """Run a query with none of the ORM's work for each row."""
    with suppress(EmptyResultSet), connection.cursor() as cursor:
        cursor.execute(*rows.query.sql_with_params())
        return cursor.fetchall()
    return []


def instances(model: type[M], where: str, **values: Any) -> list[M]:
    """As `model.objects.raw`, which takes several times as long."""
    select, names, converters = _columns(model)
    database, found = connections[DEFAULT_DB_ALIAS], []
    for row in map(list, rows(f"{select} WHERE {where}", **values)):
        for at, column, convert in converters:
            row[at] = convert(row[at], column, database)
        found.append(model.from_db(DEFAULT_DB_ALIAS, names, row))
    return found


@cache
def _columns(model: Any) -> tuple[str, list[str], list[Any]]:
    database, table, fields = connections[DEFAULT_DB_ALIAS], model._meta.db_table, model._meta.concrete_fields
    converters = [
        (at, column, convert)
        for at, column in enumerate(field.get_col(table) for field in fields)
        for convert in (*database.ops.get_db_converters(column), *column.get_db_converters(database))
    ]
    listed = ", ".join(f'"{field.column}"' for field in fields)
    return f"SELECT {listed} FROM {table}", [field.attname for field in fields], converters
