"""The two commonest requests, answered on the event loop: a call that is plainly allowed, and its result.

Nothing is decided here. The gate's own functions judge the call and shape its row. For any other case, or
if anything changes meanwhile, these give None, having stored nothing, and the ordinary path answers.
"""

import json
import time
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS
from psycopg import AsyncCursor

from agents import lookups, masking
from agents.models import Call, Run, call_digest
from approvals import gate, lifecycle
from policies import budgets, versions
from visto_core import clock

# Of a body, or of stored text that would have to be read. More could hold up the loop.
MOST_BYTES = 32_768
_QUICK_SECONDS = 0.002
_MOST_KEYS = 10_000

_RUN_FIELDS = (
    *("id", "agent_id", "origin", "visto_plans", "visto_runs_tools", "status", "on_behalf_of", "redacted"),
    *("values_learnt", "cost_usd", "tokens", "iterations", "version"),
)
_IS_SMALL = f"octet_length(run.input) + octet_length(run.labels::text) <= {MOST_BYTES}"
_READ = f"""
    SELECT {", ".join(f"run.{name}" for name in _RUN_FIELDS)}, {lookups.AGENT_COLUMNS}, clock_timestamp(),
        CASE WHEN {_IS_SMALL} THEN run.input END, CASE WHEN {_IS_SMALL} THEN run.labels END
    FROM {lookups.AGENT} JOIN agents_run run ON run.agent_id = agent.id
    WHERE run.id = %(run)s AND {lookups.HAS_KEY}
        AND NOT EXISTS (SELECT 1 FROM agents_call WHERE run_id = %(run)s AND tool_call_id = %(id)s)
"""

# The policy version that each key was last judged by. A result's statement checks that it still is.
_versions: dict[str, str | None] = {}
_slow_until: dict[int, float] = {}


async def ask(cursor: AsyncCursor[Any], key: str, run_id: UUID, request: gate.Request) -> gate.Answer | None:
    """`key` is the digest of the agent's key."""
    run = await _read(cursor, key, run_id, request.tool_call_id)
    if run is None or not gate.takes_new_calls(run) or not _is_self_contained(run, request.tool):
        return None
    call = gate.new_call(run, request, call_digest(request.tool, request.arguments))
    if masking.would_learn(run, call.arguments_json):
        return None
    began = time.thread_time()
    with budgets.hurried(_QUICK_SECONDS):
        check = gate.check(call)
    if time.thread_time() - began > 5 * _QUICK_SECONDS:
        # A condition cannot be interrupted, so this agent's next calls go where they hold up nobody.
        _slow_until[run.agent_id] = time.monotonic() + 10
    if check.violation or check.observed:
        return None
    call.attempt = gate.attempt_of(request)
    is_stored = await lifecycle.allow_at_once(cursor, call, key)
    return gate.Answer(gate.Instruction.ALLOW, call) if is_stored else None


async def report(cursor: AsyncCursor[Any], key: str, call_id: UUID, outcome: gate.Outcome) -> Call | None:
    if (version := _versions.get(key)) is None:
        return None
    policy, (_status, result, error) = versions.load(version), outcome.stored
    counts_for_the_day = policy.max_cost_usd_per_day is not None and outcome.cost_usd is not None
    if counts_for_the_day or masking.holds_a_value(policy.redact, result):
        return None
    values = {
        **{"call": call_id, "key": key, "version": version, "redacted": json.dumps(sorted(policy.redact))},
        **{"result": result, "error": error, "cost": outcome.cost_usd, "tokens": outcome.tokens},
        "most_bytes": MOST_BYTES,
    }
    step = lifecycle.SUCCEED if outcome.error is None else lifecycle.FAIL
    return await lifecycle.report_at_once(cursor, step, values)


async def _read(cursor: AsyncCursor[Any], key: str, run_id: UUID, tool_call_id: str) -> Run | None:
    """The key's own run, unless it has a call with this id already."""
    asked = datetime.now(UTC)
    await cursor.execute(_READ, {"run": run_id, "key": key, "id": tool_call_id})
    if (row := await cursor.fetchone()) is None:
        return None
    *agent, now, text, labels = row[len(_RUN_FIELDS) :]
    clock.compare(now, asked)
    run = Run.from_db(DEFAULT_DB_ALIAS, _RUN_FIELDS, row[: len(_RUN_FIELDS)])
    run.agent = lookups.agent_from(*agent)
    run.input, run.labels = text, labels
    if len(_versions) >= _MOST_KEYS:
        _versions.clear()
    _versions[key] = run.agent.policy.current_id
    return run


def _is_self_contained(run: Run, tool: str) -> bool:
    """Whether the run's own row is all that judging a call of this tool takes, and it may well be allowed."""
    policy = run.agent.current_policy
    if policy.counts_every_call or tool in policy.held or time.monotonic() < _slow_until.get(run.agent_id, 0):
        return False
    rules = policy.checks_for(tool)[1]
    if run.input is None:
        # Too long to read, which only a condition would notice.
        run.input, run.labels = "", {}
        return not rules
    return not any(rule.after or rule.once or (rule.condition and rule.condition.reads) for rule in rules)
