"""Finds calls by the values of their arguments, for `after`, `once` and `total`.

Every argument of every live call that is not refused outright has a row, so a rule that is added later
needs nothing built. The index only narrows the search: the rule still compares the arguments themselves.
"""

import hashlib
import json
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import connection

from agents.models import Call
from policies.engine.history import ALL_ARGUMENTS, MADE, MISSING
from policies.engine.patterns import ToolSet
from visto_core import canonical, sql

# A call with more names than this, counting those inside objects, is a candidate in every search.
MOST_NAMES = 256
_LONGEST_NAME = 1000
_MOST_USED = 4
_ENOUGH_TO_BE_COMMON = 500
_UNDER_WAY = tuple(sorted(MADE - {"succeeded"}))
# Not EXISTS, which a planner may turn round, and then read all of an agent's calls.
_HAS_TOO = """(
    SELECT 1 FROM agents_argumentkey WHERE "key" IN (%({})s, %(unlisted)s)
        AND run_id = one.run_id AND tool = one.tool AND call_id = one.call_id LIMIT 1
) = 1"""
_COUNTS = "(SELECT 1 FROM agents_call WHERE id = one.call_id AND {}) = 1"


@dataclass(frozen=True)
class Wanted:
    tools: ToolSet
    values: Mapping[str, Any]
    # Of a call that has succeeded.
    since: datetime | None
    # For `after`: only the run's earlier successes. Otherwise any call that is made or under way.
    before_in_run: bool


def keys(agent_id: int, arguments: Any) -> list[int]:
    """A migration has stored these, so a change to them needs another."""
    digests: dict[int, bytes] = {}
    whole = _key(agent_id, ALL_ARGUMENTS, value_digest(arguments, digests))
    entries: list[tuple[str, Any]] = []
    objects = deque([("", arguments)] if isinstance(arguments, dict) else [])
    while objects:
        path, inside = objects.popleft()
        if len(entries) + len(inside) > MOST_NAMES:
            return [whole, _unlisted(agent_id)]
        for name, value in inside.items():
            entries.append((path + name, value))
            if isinstance(value, dict):
                objects.append((f"{path}{name}."[:_LONGEST_NAME], value))
    return [*{whole, *(_key(agent_id, name, value_digest(value, digests)) for name, value in entries)}]


def keys_for(agent_id: int, name: str, value: Any) -> list[int]:
    """A call that has this argument has one of these."""
    return [_key(agent_id, name, value_digest(value, {})), _unlisted(agent_id)]


def add(call: Call) -> None:
    """After an edit the old rows stay. They can only offer a call that the rule then passes over."""
    found = {f"key{at}": key for at, key in enumerate(keys(call.run.agent_id, call.arguments))}
    rows = ", ".join(f"(%({name})s, %(run)s, %(tool)s, %(call)s)" for name in found)
    statement = f'INSERT INTO agents_argumentkey ("key", run_id, tool, call_id) VALUES {rows}'
    same = {"run": call.run_id.hex, "tool": call.tool.lower(), "call": call.pk.hex}
    sql.rows(f"{statement} ON CONFLICT DO NOTHING", **same, **found)


def search(call: Call, wanted: Wanted, most: int) -> list[Any] | None:
    """The ids of other calls of this one's agent that may be wanted. None if no value can be looked up."""
    agent = call.run.agent_id
    given = [(name, value) for name, value in sorted(wanted.values.items()) if value is not MISSING]
    if not (found := [_key(agent, name, value_digest(value, {})) for name, value in given[:_MOST_USED]]):
        return None
    values = {
        **{"run": call.run_id.hex, "number": call.number, "own": call.pk.hex, "most": most},
        "since": connection.ops.adapt_datetimefield_value(wanted.since),
        # All the arguments together have a key however many they are.
        "unlisted": found[0] if ALL_ARGUMENTS in wanted.values else _unlisted(agent),
    }
    named = [("=", name) for name in sorted(wanted.tools.names)]
    named += [("LIKE", pattern.partition("*")[0] + "%") for pattern in wanted.tools.wildcards]
    values |= {f"tool{at}": name for at, (_test, name) in enumerate(named)}
    tools = " OR ".join(f"tool {test} %(tool{at})s" for at, (test, _name) in enumerate(named))
    rows = f'FROM agents_argumentkey one WHERE "key" IN (%(key)s, %(unlisted)s) AND ({tools})'
    rows += " AND run_id = %(run)s" if wanted.before_in_run else ""
    # Of `same: [customer, invoice]`, one value may be in every call. So the search starts from a rare one.
    is_common = f"SELECT 1 {rows} LIMIT 1 OFFSET {_ENOUGH_TO_BE_COMMON}"
    first = next((key for key in found[:-1] if not sql.rows(is_common, key=key, **values)), found[-1])
    others = {f"key{at}": key for at, key in enumerate(found) if key != first}
    tests = [*map(_HAS_TOO.format, others), _COUNTS.format(_counts(wanted))]
    statement = f"SELECT call_id {rows} AND {' AND '.join(tests)} LIMIT %(most)s"
    return [call_id for (call_id,) in sql.rows(statement, key=first, **others, **values)]


def _counts(wanted: Wanted) -> str:
    done = "status = 'succeeded'" + (" AND finished_at >= %(since)s" if wanted.since else "")
    if wanted.before_in_run:
        return f"{done} AND number < %(number)s"
    return f"id <> %(own)s AND ({done} OR status IN {_UNDER_WAY})"


def _key(agent_id: int, name: str, digest: bytes) -> int:
    return int.from_bytes(_hash([f"{agent_id} {name[:_LONGEST_NAME]}".encode(), digest])[:8], signed=True)


def _unlisted(agent_id: int) -> int:
    return _key(agent_id, ALL_ARGUMENTS, b"")


def value_digest(value: Any, known: dict[int, bytes]) -> bytes:
    """Equal where `comparable` is. `known` keeps what is nested from being read again."""
    if not isinstance(value, dict | list):
        return _hash([json.dumps(canonical.with_whole_numbers(value)).encode()])
    if id(value) not in known:
        if isinstance(value, dict):
            known[id(value)] = _hash(key.encode() + value_digest(value[key], known) for key in sorted(value))
        else:
            known[id(value)] = _hash(
                [json.dumps(canonical.with_whole_numbers(value), sort_keys=True).encode()]
            )
    return known[id(value)]


def _hash(parts: Iterable[bytes]) -> bytes:
    return hashlib.blake2b(b"\0".join(parts), digest_size=16).digest()
