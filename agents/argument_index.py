"""Finds calls by the values of their arguments, for `after` and `once`.

Every argument of every live call that is not refused outright has a row, so a rule that is added later
needs nothing built. The index only narrows the search: the rule still compares the arguments themselves.
"""

import hashlib
import json
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.db.models import IntegerField, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.lookups import Exact

from agents.models import ArgumentKey, Call
from policies.history import ALL_ARGUMENTS, MISSING
from visto_core import sql

# A call with more names than this, counting those inside objects, is a candidate in every search.
MOST_NAMES = 256
_LONGEST_NAME = 1000
_MOST_USED = 4
_ENOUGH_TO_BE_COMMON = 500


def keys(agent_id: int, arguments: Any) -> list[int]:
    """A migration has stored these, so a change to them needs another."""
    digests: dict[int, bytes] = {}
    whole = _key(agent_id, ALL_ARGUMENTS, _digest(arguments, digests))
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
    return [*{whole, *(_key(agent_id, name, _digest(value, digests)) for name, value in entries)}]


def add(call: Call) -> None:
    """After an edit the old rows stay. They can only offer a call that the rule then passes over."""
    found = {f"key{at}": key for at, key in enumerate(keys(call.run.agent_id, call.arguments))}
    rows = ", ".join(f"(%({name})s, %(run)s, %(tool)s, %(call)s)" for name in found)
    statement = f'INSERT INTO agents_argumentkey ("key", run_id, tool, call_id) VALUES {rows}'
    same = {"run": call.run_id.hex, "tool": call.tool.lower(), "call": call.pk.hex}
    sql.rows(f"{statement} ON CONFLICT DO NOTHING", **same, **found)


def search(agent_id: int, wanted: Mapping[str, Any], where: Q, calls: QuerySet[Call]) -> QuerySet[Any] | None:
    """The ids of those `calls` that may have the wanted values. None if no value can be looked up.

    `where` is about the run and the tool.
    """
    given = [(name, value) for name, value in sorted(wanted.items()) if value is not MISSING][:_MOST_USED]
    each = [
        ArgumentKey.objects.filter(where, key__in=_either(agent_id, name, value)) for name, value in given
    ]
    if not each:
        return None
    first = _rarest(each)
    this = {"run": OuterRef("run"), "tool": OuterRef("tool"), "call": OuterRef("call")}
    others = [_has_one(rows.filter(**this)) for rows in each if rows is not first]
    return first.filter(*others, _has_one(calls.filter(pk=OuterRef("call")))).values_list("call", flat=True)


def _either(agent_id: int, name: str, value: Any) -> list[int]:
    key = _key(agent_id, name, _digest(value, {}))
    return [key] if name == ALL_ARGUMENTS else [key, _unlisted(agent_id)]


def _rarest(each: Sequence[QuerySet[ArgumentKey]]) -> QuerySet[ArgumentKey]:
    """Of `same: [customer, invoice]`, one value may be in every call."""
    rare = (rows for rows in each[:-1] if not rows.values("key")[_ENOUGH_TO_BE_COMMON:].exists())
    return next(rare, each[-1])


def _has_one(rows: QuerySet[Any]) -> Exact:
    """Not EXISTS, which a planner may turn round, and then read all of an agent's calls."""
    return Exact(Subquery(rows.order_by().values(one=Value(1))[:1], output_field=IntegerField()), 1)


def _key(agent_id: int, name: str, digest: bytes) -> int:
    return int.from_bytes(_hash([f"{agent_id} {name[:_LONGEST_NAME]}".encode(), digest])[:8], signed=True)


def _unlisted(agent_id: int) -> int:
    return _key(agent_id, ALL_ARGUMENTS, b"")


def _digest(value: Any, known: dict[int, bytes]) -> bytes:
    """Equal where `policies.history.comparable` is. `known` keeps nested objects from being read again."""
    if not isinstance(value, dict):
        return _hash([json.dumps(_whole_numbers(value), sort_keys=True).encode()])
    if id(value) not in known:
        known[id(value)] = _hash(key.encode() + _digest(value[key], known) for key in sorted(value))
    return known[id(value)]


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _hash(parts: Iterable[bytes]) -> bytes:
    return hashlib.blake2b(b"\0".join(parts), digest_size=16).digest()
