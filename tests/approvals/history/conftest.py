"""Calls put straight into the database, in states that would take many requests to reach."""

from datetime import UTC, datetime, timedelta
from itertools import count
from uuid import UUID

import pytest

from agents.history import argument_index, erased_calls
from agents.models import NEW, REPORTED, STOPPED, Agent, Call, Run, call_digest
from tests.conftest import add_agent, set_policy
from visto_core import canonical

NOW = datetime(2026, 3, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
TOOLS = ["pay", "re*fund*"]
_ids = count(1)


@pytest.fixture
def bot(db):
    """An agent whose policy adds up `amount` over TOOLS."""
    rule = {"name": "cap", "tool": TOOLS, "total": {"of": "amount", "over": 1}, "effect": "deny"}
    return add_agent("bot", set_policy(allowed_tools=["*"], rules=[rule]))


@pytest.fixture
def other(bot):
    return Agent.objects.create(name="other", policy=bot.policy)


def start(agent):
    return Run.objects.create(agent=agent)


def store(run, tool="pay", arguments=None, status="succeeded", at=NOW, **fields):
    """Add a call to the run. Ids rise, so that a query with no order meets calls as they were stored."""
    run.iterations += 1
    digest = call_digest(tool, arguments or {})
    usual = {
        "live_agent": run.agent,
        "tool_call_id": f"call-{run.iterations}",
        "created_at": at,
        "finished_at": at if status in (*REPORTED, *STOPPED) else None,
    }
    call = Call.objects.create(
        id=UUID(int=next(_ids)),
        run=run,
        number=run.iterations,
        tool=tool,
        arguments_json=canonical.dumps(arguments or {}),
        digest=digest,
        asked_digest=digest,
        status=status,
        started_at=at,
        attempt="1",
        **usual | fields,
    )
    argument_index.add(call)
    return call


def new_call(run):
    return Call(run=run, live_agent=run.agent, number=run.iterations + 1, status=NEW)


def seal(*runs):
    return erased_calls.seal([run.pk for run in runs], erased_calls.key_for_sealing(), for_later_rules=True)
