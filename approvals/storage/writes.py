"""How the lifecycle stores a row. `Model.save` is slower, and all of this happens under the run's lock."""

from collections.abc import Iterable
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections

from visto_core import sql


def insert(row: Any) -> None:
    values = _values(row, row._meta.concrete_fields)
    columns, places = ", ".join(f'"{name}"' for name in values), ", ".join(f"%({name})s" for name in values)
    sql.rows(f"INSERT INTO {row._meta.db_table} ({columns}) VALUES ({places})", **values)
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(row: Any, fields: Iterable[str]) -> None:
    values = _values(row, map(row._meta.get_field, fields))
    changes = ", ".join(f'"{name}" = %({name})s' for name in values)
    sql.rows(f"UPDATE {row._meta.db_table} SET {changes} WHERE id = %(id)s", id=row.pk.hex, **values)


def _values(row: Any, fields: Iterable[Any]) -> dict[str, Any]:
    database = connections[DEFAULT_DB_ALIAS]
    return {field.column: field.get_db_prep_save(getattr(row, field.attname), database) for field in fields}
