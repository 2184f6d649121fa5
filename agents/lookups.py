"""What every call asks, in plain SQL: the ORM took longer to build them than they take."""

from typing import Any
from uuid import UUID

from django.db import connection


def agent_with_key(digest: str) -> tuple[int, str] | None:
    """Its id and name."""
    return _first(
        "SELECT a.id, a.name FROM agents_agent a JOIN agents_apikey k ON k.agent_id = a.id"
        " WHERE k.digest = %s AND k.revoked_at IS NULL",
        digest,
    )


def is_paused(agent_id: int) -> bool:
    return _first("SELECT 1 FROM agents_pause WHERE agent_id = %s OR agent_id IS NULL", agent_id) is not None


def call_number(run_id: UUID, tool_call_id: str, digest: str) -> int | None:
    """An edited call answers to both its digests, but one that was asked with this digest comes first."""
    found = _first(
        "SELECT number FROM agents_call WHERE run_id = %s AND tool_call_id = %s"
        " AND %s IN (asked_digest, digest) ORDER BY asked_digest <> %s, number",
        *(run_id.hex, tool_call_id, digest, digest),
    )
    return found and found[0]


def _first(sql: str, *parameters: Any) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchone()
