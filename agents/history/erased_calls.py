"""Lets `once` and `total` recognise a call whose arguments were erased, and nobody else.

Every argument of a call that was made leaves a keyed digest, so a rule that is added later works too.
A sum needs the number itself, so that is kept only where the policy already adds it up.
Stored digests cannot be made again: how they are computed, here and in `value_digest`, must never change.
"""

import hmac
import json
import secrets
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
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
from policies.engine.history import ALL_ARGUMENTS, MADE, MISSING, Unknowable, argument, share

# Starts a call's `digest` once it is keyed.
SEALED = "erased:"
MOST_CALLS, MOST_BYTES, MOST_ROWS = 200, 2_000_000, 2000
# The id too, since clients make it from a digest of the arguments.
_SEALED_COLUMNS = ("digest", "asked_digest", "tool_call_id")
_ENOUGH_TO_BE_COMMON = 500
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

    def value(self, agent: int, name: str | None, value: Any, known: dict[int, bytes] | None = None) -> int:
        digest = None if value is MISSING else value_digest(value, {} if known is None else known).hex()
        return int.from_bytes(self._sign("value", agent, name, digest)[:8], signed=True)

    def seal(self, within: UUID | int, text: str) -> str:
        return (SEALED + self._sign("call", str(within), text).hex())[:64]

    def _sign(self, *parts: Any) -> bytes:
        return hmac.digest(self._secret, json.dumps(parts).encode(), "sha256")


def key_for_sealing() -> Key | None:
    """None if this process cannot open it. A second key would leave the first one's calls unknown."""
    stored = RetentionKey.objects.get_or_create(pk=1, defaults={"secret": secrets.token_hex(32)})[0]
    return None if stored.is_unreadable else Key(stored.secret)


def stored_key() -> Key | None:
    """Return the key, unless nothing was erased yet or this process cannot open it."""
    stored = RetentionKey.objects.first()
    return None if stored is None or stored.is_unreadable else Key(stored.secret)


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
        "arguments_json",
        "created_at",
        "finished_at",
    )
    calls = Call.objects.filter(pk__in=ids).select_related("run__agent__policy")
    sealed, rows = [], []
    for call in calls.only(*columns, "run__erased_at", "run__finished_at", "run__agent"):
        # An erased call has no arguments left to remember.
        was_made = call.live_agent_id and call.status in MADE and not call.run.erased_at
        if was_made and (for_later_rules or _is_counted(call)):
            rows += _rows(call, key)
        if call.run.finished_at and call.created_at > call.run.finished_at:
            # A server without the key may have taken an old call for a new one. They must not collide.
            call.tool_call_id = str(call.pk)
        for column in _SEALED_COLUMNS:
            setattr(call, column, key.seal(call.run_id, getattr(call, column)))
        sealed.append(call)
        if len(rows) >= MOST_ROWS:
            break
    ErasedArgument.objects.bulk_create(rows)
    Call.objects.bulk_update(sealed, _SEALED_COLUMNS)
    return not unsealed.exists()


def include(agent: int, wanted: Wanted) -> bool:
    """Whether an erased call of this agent is one that `once` is looking for. Raises Unknowable."""
    if not (wanted.values and (stored := RetentionKey.objects.first())):
        return False
    if stored.is_unreadable:
        calls = Call.objects.filter(Exists(rows_of("pk")), live_agent=agent)
        if _any(calls, wanted):
            raise Unknowable(_NO_KEY)
        return False
    key = Key(stored.secret)
    values = {key.name(agent, name): key.value(agent, name, value) for name, value in wanted.values.items()}
    given = {key.name(agent, name) for name, value in wanted.values.items() if value is not MISSING}
    recent = ErasedArgument.objects.filter(Q(latest__gte=wanted.since) if wanted.since else Q())

    def agreeing(start: int, present: set[int]) -> QuerySet[ErasedArgument]:
        rows = recent.filter(value=start)
        for name, value in values.items():
            its = rows_of("call").filter(name=name)
            rows = rows.filter(
                Exists(its.filter(value=value)) if name in present else ~Exists(its.exclude(value=value))
            )
        return rows

    complete, partial = (key.value(agent, _IS_COMPLETE, each) for each in (True, False))
    # Of `same: [customer, invoice]`, one value may be in every call. So the search starts from a rare one.
    *others, last = [values[name] for name in sorted(given)] or [complete]
    rare = (each for each in others if not recent.filter(value=each)[_ENOUGH_TO_BE_COMMON:].exists())
    if _any(agreeing(next(rare, last), given), wanted, "call__"):
        return True
    if _any(agreeing(partial, set(values)), wanted, "call__"):
        return True
    if _any(agreeing(partial, set()), wanted, "call__"):
        raise Unknowable(_TOO_MANY)
    return False


def shares(agent: int, calls: Sequence[UUID], values: Mapping[str, Any], of: str | None) -> Iterator[Decimal]:
    """What each of these sealed calls adds to a total, if it had these values. Raises Unknowable."""
    if (stored := RetentionKey.objects.first()) is None:
        return
    if stored.is_unreadable:
        raise Unknowable(_NO_KEY)
    key = Key(stored.secret)
    wanted = {key.name(agent, name): key.value(agent, name, value) for name, value in values.items()}
    needed, mark = {*wanted, *([key.name(agent, of)] if of else [])}, key.name(agent, _IS_COMPLETE)
    complete, summed = key.value(agent, _IS_COMPLETE, True), of and key.name(agent, of)
    # A call that has no rows was forgotten on request.
    kept: dict[UUID, dict[int, ErasedArgument]] = defaultdict(dict)
    for row in ErasedArgument.objects.filter(call__in=calls, name__in=[*needed, mark]):
        kept[row.call_id][row.name] = row
    for rows in kept.values():
        if any(name in rows and rows[name].value != value for name, value in wanted.items()):
            continue
        if not needed <= rows.keys():
            if rows[mark].value != complete:
                raise Unknowable(_TOO_MANY)
        elif not summed:
            yield Decimal(1)
        elif rows[summed].amount:
            yield Decimal(rows[summed].amount)
        else:
            raise Unknowable(
                f"a call in its window was erased before any rule added up {of}. "
                "An admin must give the rule a `within` that is shorter than the retention time"
            )


def rows_of(call: str) -> QuerySet[ErasedArgument]:
    """For a subquery, whose outer query has the call in this column."""
    return ErasedArgument.objects.filter(call=OuterRef(call))


def _any(rows: QuerySet[Any], wanted: Wanted, call: str = "") -> bool:
    """Whether one of these is a call of the wanted tools that counts. `call` is the way to it."""
    recent = Q(**{f"{call}finished_at__gte": wanted.since}) if wanted.since else Q()
    counts = Q(**{f"{call}status": CallStatus.SUCCEEDED}) & recent
    counts |= Q(**{f"{call}status__in": MADE - {CallStatus.SUCCEEDED}})
    named = Q(**{f"{call}tool__lower__in": wanted.tools.names})
    for pattern in wanted.tools.wildcards:
        named |= Q(**{f"{call}tool__istartswith": pattern.partition("*")[0]})
    tools = rows.filter(counts, named).order_by().values_list(f"{call}tool", flat=True)
    # The database knows only how a pattern starts.
    while found := list(tools[:1]):
        if found[0] in wanted.tools:
            return True
        tools = tools.exclude(**{f"{call}tool": found[0]})
    return False


def _is_counted(call: Call) -> bool:
    rules = call.run.agent.current_policy.rules
    return any(call.tool in rule.tools for rule in rules if rule.once or rule.total)


def _rows(call: Call, key: Key) -> list[ErasedArgument]:
    agent, arguments = call.run.agent, call.arguments
    named: dict[Any, Any] = dict(islice(_named(arguments), MOST_NAMES + 1))
    is_complete = len(named) <= MOST_NAMES
    rules = agent.current_policy.rules
    summed = {rule.total.of for rule in rules if rule.total and rule.total.of and call.tool in rule.tools}
    if not is_complete:
        compared = [
            name for rule in rules for each in (rule.once, rule.total) if each for name in each.same or ()
        ]
        named |= {name: argument(arguments, name) for name in [*compared, *summed]}
    named |= {ALL_ARGUMENTS: arguments, _IS_COMPLETE: is_complete}
    known: dict[int, bytes] = {}
    return [
        ErasedArgument(
            call_id=call.pk,
            name=key.name(agent.pk, name),
            value=key.value(agent.pk, name, value, known),
            latest=call.finished_at or _STILL_UNKNOWN,
            amount=str(share(arguments, name)) if name in summed else "",
        )
        for name, value in named.items()
    ]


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
