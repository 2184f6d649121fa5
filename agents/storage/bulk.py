"""Statements over many rows, which the ORM writes too slowly or cannot write."""

import json
from collections.abc import Collection
from typing import Any

from django.db import connection
from django.db.models import Q
from django.db.models.expressions import RawSQL

from agents.models import Call, Message
from visto_core import sql

# One step down the index for each different key.
_KEYS_IN_USE = """SELECT key FROM (
    WITH RECURSIVE found(key) AS (
        SELECT min(mask_key) FROM agents_runtext UNION ALL
        SELECT (SELECT min(mask_key) FROM agents_runtext WHERE mask_key > key)
        FROM found WHERE key IS NOT NULL
    ) SELECT key FROM found
) keys WHERE key IS NOT NULL"""


def mask_keys_in_use() -> list[int]:
    return [key for (key,) in sql.rows(_KEYS_IN_USE)]


def one_of(ids: list[str]) -> Q:
    """Match these runs, with one parameter. The ORM would take longer over thousands than the search did."""
    is_postgres = connection.vendor == "postgresql"
    each = "jsonb_array_elements_text(%s::jsonb)::uuid" if is_postgres else "value FROM json_each(%s)"
    return Q(pk__in=RawSQL(f"SELECT {each}", [json.dumps(ids)]))


def insert(model: type[Call | Message], columns: Collection[str], rows: list[Any]) -> None:
    """Store plain rows. Making and preparing a model instance for each took most of an import."""
    names, places = ", ".join(map(connection.ops.quote_name, columns)), ", ".join(["%s"] * len(columns))
    with connection.cursor() as cursor:
        cursor.executemany(f"INSERT INTO {model._meta.db_table} ({names}) VALUES ({places})", rows)
