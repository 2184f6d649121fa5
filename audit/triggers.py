"""Database triggers for every model that has an `append_only` attribute: the columns that may be emptied."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.db import connection, transaction

_REFUSE = """
CREATE OR REPLACE FUNCTION visto_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN RAISE integrity_constraint_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only'; END $$
"""


def install(**kwargs: Any) -> None:
    """Runs after every migrate, because SQLite drops a table's triggers when it rebuilds the table."""
    on_sqlite = connection.vendor == "sqlite"
    with transaction.atomic(), connection.cursor() as cursor:
        remove()
        if not on_sqlite:
            cursor.execute(_REFUSE)
        for table, name, event, condition in _triggers():
            when = f"WHEN ({condition})" if condition else ""
            if on_sqlite:
                body = f"{when} BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
            else:
                each = "STATEMENT" if event == "TRUNCATE" else "ROW"
                body = f"FOR EACH {each} {when} EXECUTE FUNCTION visto_refuse()"
            cursor.execute(f"CREATE TRIGGER {name} BEFORE {event} ON {table} {body}")


def remove() -> None:
    with connection.cursor() as cursor:
        for table, name, _, _ in _triggers():
            cursor.execute(
                f"DROP TRIGGER IF EXISTS {name}" + ("" if connection.vendor == "sqlite" else f" ON {table}")
            )


def _triggers() -> Iterator[tuple[str, str, str, str]]:
    tables = connection.introspection.table_names()
    for model in apps.get_models():
        table, erasable = model._meta.db_table, getattr(model, "append_only", None)
        if erasable is None or table not in tables:
            continue
        with connection.cursor() as cursor:
            columns = [
                column.name for column in connection.introspection.get_table_description(cursor, table)
            ]
        changes = " OR ".join(
            f"NEW.\"{column}\" <> ''" if column in erasable else f'NEW."{column}" <> OLD."{column}"'
            for column in columns
        )
        yield table, f"{table}_no_update", "UPDATE", changes
        yield table, f"{table}_no_delete", "DELETE", ""
        if connection.vendor == "sqlite":
            # INSERT OR REPLACE deletes a row without firing the delete trigger.
            key = model._meta.pk.column
            yield (
                table,
                f"{table}_no_replace",
                "INSERT",
                f"EXISTS (SELECT 1 FROM {table} WHERE {key} = NEW.{key})",
            )
        else:
            yield table, f"{table}_no_truncate", "TRUNCATE", ""


def installed() -> bool:
    on_sqlite = connection.vendor == "sqlite"
    with connection.cursor() as cursor:
        cursor.execute("SELECT name FROM sqlite_master" if on_sqlite else "SELECT tgname FROM pg_trigger")
        present = {name for (name,) in cursor.fetchall()}
    return all(name in present for _, name, _, _ in _triggers())
