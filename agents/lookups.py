"""What every call asks."""

from uuid import UUID

from django.db.models import Q

from agents.models import Agent, Call, Pause
from audit.prepared import Query

_agent = Query(
    lambda digest: (
        Agent.objects.filter(keys__digest=digest, keys__revoked_at=None).order_by().values_list("pk", "name")
    )
)
_pauses = Query(lambda agent: Pause.objects.filter(Q(agent=agent) | Q(agent=None)).values_list("pk"))
_calls = Query(
    lambda run, tool_call_id, digest: (
        Call.objects.filter(Q(asked_digest=digest) | Q(digest=digest), run=run, tool_call_id=tool_call_id)
        .order_by()
        .values_list("number", "asked_digest")
    )
)


def agent_with_key(digest: str) -> tuple[int, str] | None:
    """Its id and name."""
    return _agent.first(digest)


def is_paused(agent_id: int) -> bool:
    return bool(_pauses.all(agent_id))


def call_number(run_id: UUID, tool_call_id: str, digest: str) -> int | None:
    """An edited call answers to both its digests, but one that was asked with this digest comes first."""
    found = [(asked != digest, number) for number, asked in _calls.all(run_id, tool_call_id, digest)]
    return min(found)[1] if found else None
