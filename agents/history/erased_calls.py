"""Lets `once` and `total` recognise a call whose arguments were erased, and nobody else.

Every argument of a call that was made leaves a keyed digest, so a rule that is added later works too.
A value that is not in its one spelling leaves a second digest, of that spelling.
A sum needs the number itself, so that is kept only where the policy already adds it up.
Stored digests cannot be made again: how they are computed, here and in `value_digest`, must never change.
"""

import hmac
import json
import secrets
import unicodedata
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from agents.batches import Bytes
from agents.history.argument_index import MOST_NAMES, Wanted, value_digest
from agents.models import Call, CallStatus, ErasedArgument, RetentionKey
from agents.storage import lookups
from policies.engine.counting import folded
from policies.engine.history import ALL_ARGUMENTS, MADE, MISSING, Unknowable, argument
from visto_core import canonical, sql

# Starts a call's `digest` once it is keyed.
SEALED = "erased:"
MOST_CALLS, MOST_BYTES, MOST_ROWS = 200, 2_000_000, 2000
# The id too, since clients make it from a digest of the arguments.
_SEALED_COLUMNS = ("digest", "asked_digest", "tool_call_id")
_ENOUGH_TO_BE_COMMON = 500
_FIRST_BATCH, _BATCH = 10, 500
_STILL_UNKNOWN = datetime(9000, 1, 1, tzinfo=UTC)
# In place of a name: whether all of the call's names have a row.
_IS_COMPLETE = None
_NO_KEY = (
    "no secret key opens what is kept of erased calls. "
    "An admin must add the earlier key to VISTO_OLD_SECRET_KEYS"
)
_TOO_MANY = "an erased call had too many arguments to keep, and may have been the same"


class Key:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()

    def name(self, agent: int, name: str | None) -> int:
        return int.from_bytes(self._sign("name", agent, name)[:8], signed=True)

    def folded_name(self, agent: int, name: str | None) -> int:
        """Return the name of the row that has the argument in its one spelling."""
        return int.from_bytes(self._sign("folded", agent, name)[:8], signed=True)

    def value(self, agent: int, name: str | None, value: Any, known: dict[int, bytes] | None = None) -> int:
        digest = None if value is MISSING else value_digest(value, {} if known is None else known).hex()
        return int.from_bytes(self._sign("value", agent, name, digest)[:8], signed=True)

    def seal(self, within: UUID | int | str, text: str) -> str:
        return (SEALED + self._sign("call", str(within), text).hex())[:64]

    def _sign(self, *parts: Any) -> bytes:
        return hmac.digest(self._secret, json.dumps(parts).encode(), "sha256")


def key_for_sealing() -> Key | None:
    """None if this process cannot open it. A second key would leave the first one's calls unknown."""
    stored = RetentionKey.objects.get_or_create(pk=1, defaults={"secret": secrets.token_hex(32)})[0]
    return None if stored.is_unreadable else Key(stored.secret)


def stored_key() -> Key | None:
    """Return the key, unless nothing was erased yet or this process cannot open it."""
    stored = _key_row()
    return None if stored is None or stored.is_unreadable else Key(stored.secret)


def key_query() -> sql.Query:
    return sql.select(RetentionKey, "id = 1")


def _key_row() -> RetentionKey | None:
    return next(iter(sql.as_instances(RetentionKey, key_query().rows())), None)


def call_number(run: UUID, tool_call_id: str, digest: str) -> int | None:
    """`lookups.call_number`, for a call that has been sealed."""
    if (key := stored_key()) is None:
        return None
    return lookups.call_number(run, key.seal(run, tool_call_id), key.seal(run, digest))


def seal(runs: Sequence[UUID], key: Key, *, for_later_rules: bool) -> bool:
    """Key the digests of some calls of these locked runs, and say whether that was the last of them.

    Without `for_later_rules`, only the calls that a rule counts today are remembered.
    """
    unsealed = Call.objects.filter(run__in=runs).exclude(digest__startswith=SEALED).order_by()
    ids, total = [], 0
    for call_id, size in unsealed.values_list("pk", Bytes("arguments_json"))[:MOST_CALLS]:
        if total < MOST_BYTES:
            ids.append(call_id)
            total += size
    columns = (
        *_SEALED_COLUMNS,
        "live_agent",
        "tool",
        "status",
        "did_not_run",
        "arguments_json",
        "created_at",
        "finished_at",
    )
    calls = Call.objects.filter(pk__in=ids).select_related("run__agent__policy")
    sealed, rows = [], []
    for call in calls.only(*columns, "run__erased_at", "run__finished_at", "run__agent"):
        # An erased call has no arguments left to remember.
        may_have_acted = call.status in MADE or (call.status == CallStatus.FAILED and not call.did_not_run)
        was_made = call.live_agent_id and may_have_acted and not call.run.erased_at
        if was_made and (for_later_rules or _is_counted(call)):
            rows += _rows(call, key)
        if call.run.finished_at and call.created_at > call.run.finished_at:
            # A server without the key may have taken an old call for a new one. They must not collide.
            call.tool_call_id = str(call.pk)
        for column in _SEALED_COLUMNS:
            setattr(call, column, key.seal(call.run_id, getattr(call, column)))
        call.salt = ""
        sealed.append(call)
        if len(rows) >= MOST_ROWS:
            break
    ErasedArgument.objects.bulk_create(rows)
    Call.objects.bulk_update(sealed, [*_SEALED_COLUMNS, "salt"])
    return not unsealed.exists()


@dataclass(frozen=True)
class _Value:
    """The digests by which a sealed call is known to have had one of the wanted values."""

    # The first is that of the row that every argument has.
    names: list[int]
    digests: list[int]
    is_missing: bool


def matching(agent: int, wanted: Wanted, of: str | None = None) -> Iterator[tuple[UUID, Decimal, bool]]:
    """Yield each erased call that is wanted: its id, what it adds, and whether it failed.

    Raises Unknowable, once the calls that it is sure of have been yielded.
    """
    if (stored := _key_row()) is None:
        return
    if stored.is_unreadable:
        calls = Call.objects.filter(Exists(rows_of("pk")), wanted.counts(), wanted.may_be_named())
        tools = calls.filter(live_agent=agent).order_by().values_list("tool", flat=True).distinct()
        if any(tool in wanted.tools for tool in tools):
            raise Unknowable(_NO_KEY)
        return
    key = Key(stored.secret)
    for batch in _candidates(agent, key, wanted):
        for id, amount in _shares(agent, key, list(batch), wanted, of):
            yield id, amount, batch[id] == CallStatus.FAILED


def shares(
    agent: int, calls: Sequence[UUID], wanted: Wanted, of: str | None
) -> Iterator[tuple[UUID, Decimal]]:
    """Yield what each of these sealed calls adds to a total, if it had the values. Raises Unknowable."""
    if (stored := _key_row()) is None:
        return
    if stored.is_unreadable:
        raise Unknowable(_NO_KEY)
    yield from _shares(agent, Key(stored.secret), calls, wanted, of)


def _candidates(agent: int, key: Key, wanted: Wanted) -> Iterator[dict[UUID, str]]:
    """Yield the statuses of the calls that may be wanted, by id. The first few often settle the question."""
    values = _values(agent, key, wanted)
    recent = ErasedArgument.objects.filter(Q(latest__gte=wanted.since) if wanted.since else Q())
    complete, partial = ([key.value(agent, _IS_COMPLETE, each)] for each in (True, False))
    # Of `same: [customer, invoice]`, one value may be in every call. So the search starts from a rare one.
    *others, last = [value.digests for value in values if not value.is_missing] or [complete]
    rare = (each for each in others if not recent.filter(value__in=each)[_ENOUGH_TO_BE_COMMON:].exists())
    seen: set[UUID] = set()
    # A call with too many arguments may lack a value's row, so all such calls are looked at too.
    for start in (next(rare, last), partial):
        rows = recent.filter(wanted.counts("call__"), wanted.may_be_named("call__"), value__in=start)
        for value in values:
            its = rows_of("call").filter(name__in=value.names)
            rows = rows.filter(Exists(its.filter(value__in=value.digests)) | ~Exists(its))
        for batch in _few_then_all(rows.order_by().values_list("call", "call__tool", "call__status")):
            found = {id: status for id, tool, status in batch if tool in wanted.tools and id not in seen}
            seen.update(found)
            yield found


def _few_then_all(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    if first := list(rows[:_FIRST_BATCH]):
        yield first
    if len(first) == _FIRST_BATCH:
        every = list(rows)
        for start in range(0, len(every), _BATCH):
            yield every[start : start + _BATCH]


def _shares(
    agent: int, key: Key, calls: Sequence[UUID], wanted: Wanted, of: str | None
) -> Iterator[tuple[UUID, Decimal]]:
    values = _values(agent, key, wanted)
    mark, complete = key.name(agent, _IS_COMPLETE), key.value(agent, _IS_COMPLETE, True)
    summed = key.name(agent, of)
    names = [mark, summed, *(name for value in values for name in value.names)]
    # A call that has no rows was forgotten on request.
    kept: dict[UUID, dict[int, tuple[int, str]]] = defaultdict(dict)
    found = ErasedArgument.objects.filter(call__in=calls, name__in=names)
    for call, name, digest, amount in found.values_list("call", "name", "value", "amount"):
        kept[call][name] = digest, amount
    is_in_doubt = False
    for call, rows in kept.items():
        recorded = [value for value in values if value.names[0] in rows]
        if not all(_has(rows, value) for value in recorded):
            continue
        absent = [value for value in values if value.names[0] not in rows]
        lacks_its_amount = of is not None and summed not in rows
        if (absent or lacks_its_amount) and rows[mark][0] != complete:
            is_in_doubt = True
        elif lacks_its_amount or not all(value.is_missing for value in absent):
            continue
        elif of is None:
            yield call, Decimal(1)
        elif amount := rows[summed][1]:
            yield call, Decimal(amount)
        else:
            raise Unknowable(
                f"a call in its window was erased before any rule added up {of}. "
                "An admin must give the rule a `within` that is shorter than the retention time"
            )
    if is_in_doubt:
        raise Unknowable(_TOO_MANY)


def _has(rows: Mapping[int, tuple[int, str]], value: _Value) -> bool:
    return any(name in rows and rows[name][0] in value.digests for name in value.names)


def _values(agent: int, key: Key, wanted: Wanted) -> list[_Value]:
    found = []
    for name, value in wanted.values.items():
        names, spellings = [key.name(agent, name)], [value]
        if not wanted.exact:
            names.append(key.folded_name(agent, name))
            spellings = _spellings(value)
        digests = {key.value(agent, name, each) for each in spellings}
        found.append(_Value(names, sorted(digests), value is MISSING))
    return found


def _spellings(value: Any) -> list[Any]:
    """List the value, its one spelling, and the usual others.

    A call that 0.2.0 or earlier sealed has a digest only of the value as it was written.
    """
    one = folded(value)
    if isinstance(one, bool) or not isinstance(one, str | int | float):
        return [value, one]
    text = str(canonical.with_whole_numbers(one))
    cases = {text, text.upper(), text.title(), text.capitalize(), str(value).strip()}
    forms = {unicodedata.normalize(form, each) for each in cases for form in ("NFC", "NFD")}
    padded = {spaced for each in forms for spaced in (each, f"{each} ", f" {each}")}
    return [value, one, *(each for each in padded if folded(each) == one)]


def rows_of(call: str) -> QuerySet[ErasedArgument]:
    """For a subquery, whose outer query has the call in this column."""
    return ErasedArgument.objects.filter(call=OuterRef(call))


def _is_counted(call: Call) -> bool:
    return any(call.tool in grouping.tools for grouping in call.run.agent.groupings)


def _rows(call: Call, key: Key) -> list[ErasedArgument]:
    agent, arguments = call.run.agent, call.arguments
    named: dict[Any, Any] = dict(islice(_named(arguments), MOST_NAMES + 1))
    is_complete = len(named) <= MOST_NAMES
    groupings = agent.groupings
    summed = {each.of: each.share(arguments) for each in groupings if each.of and call.tool in each.tools}
    if not is_complete:
        compared = [name for grouping in groupings for name in grouping.same or ()]
        named |= {name: argument(arguments, name) for name in [*compared, *summed]}
    named |= {ALL_ARGUMENTS: arguments, _IS_COMPLETE: is_complete}
    latest = call.finished_at or _STILL_UNKNOWN
    # All are made first and kept, because `known` goes by the identity of what it has read.
    spellings = {name: folded(value) for name, value in named.items()}
    known: dict[int, bytes] = {}
    rows = []
    for name, value in named.items():
        digest = key.value(agent.pk, name, value, known)
        amount = str(summed.get(name, ""))
        rows.append(
            ErasedArgument(
                call=call, name=key.name(agent.pk, name), value=digest, latest=latest, amount=amount
            )
        )
        if spellings[name] != value:
            digest = key.value(agent.pk, name, spellings[name], known)
            rows.append(
                ErasedArgument(call=call, name=key.folded_name(agent.pk, name), value=digest, latest=latest)
            )
    return rows


def _named(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each name that `policies.engine.history.argument` finds, once, outermost first."""
    objects = deque([("", arguments)])
    while objects:
        path, inside = objects.popleft()
        for name, value in inside.items():
            if not path or ("." not in name and path + name not in arguments):
                yield path + name, value
            if isinstance(value, dict) and "." not in name:
                objects.append((f"{path}{name}.", value))
