"""What every call asks. It is plain SQL, because the ORM takes longer to write these than to run them."""

from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connection

from agents.models import Agent
from policies.models import Policy

# These fragments are also part of the statements of approvals.fast.
AGENT = "agents_agent agent JOIN policies_policy policy ON policy.id = agent.policy_id"
IS_PAUSED = "EXISTS (SELECT 1 FROM agents_pause WHERE agent_id = agent.id OR agent_id IS NULL)"
HAS_KEY = "agent.id = (SELECT agent_id FROM agents_apikey WHERE digest = %(key)s AND revoked_at IS NULL)"
AGENT_COLUMNS = f"agent.id, agent.name, agent.policy_id, agent.program, policy.current_id, {IS_PAUSED}"


def agent_with_key(digest: str) -> tuple[int, str] | None:
    """Its id and name."""
    return next(iter(_rows(f"SELECT id, name FROM agents_agent agent WHERE {HAS_KEY}", key=digest)), None)


def agent_as_of_now(agent_id: int) -> Agent:
    """With its current policy, and whether it is paused."""
    return agent_from(*_rows(f"SELECT {AGENT_COLUMNS} FROM {AGENT} WHERE agent.id = %(id)s", id=agent_id)[0])


def agent_from(id: int, name: str, policy_id: int, program: str, version_id: str, is_paused: bool) -> Agent:
    """From AGENT_COLUMNS. Any other field is read when it is asked for."""
    fields = ["id", "name", "policy_id", "program"]
    agent = Agent.from_db(DEFAULT_DB_ALIAS, fields, [id, name, policy_id, program])
    agent.policy = Policy.from_db(DEFAULT_DB_ALIAS, ["id", "current_id"], [policy_id, version_id])
    agent.is_paused = bool(is_paused)
    return agent


def call_number(run_id: UUID, tool_call_id: str, digest: str) -> int | None:
    """An edited call answers to both its digests, but one that was asked with this digest comes first."""
    found = _rows(
        "SELECT asked_digest <> %(digest)s, number FROM agents_call"
        " WHERE run_id = %(run)s AND tool_call_id = %(id)s AND %(digest)s IN (asked_digest, digest)",
        run=run_id.hex,
        id=tool_call_id,
        digest=digest,
    )
    return min(found)[1] if found else None


def _rows(sql: str, **values: Any) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
        return cursor.fetchall()
