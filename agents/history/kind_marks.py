"""Finds a run's calls by their kind, for `seen`. The caller holds the run's lock.

Marks are kept under a digest of the kind's members, and are made from the stored calls when they are first
needed. So it does not matter which policy, or which version of one, a call was made under. A mark says
nothing of a call's status, which is read afresh each time.
"""

import json
from collections.abc import Container, Iterator
from uuid import UUID

from django.db.models import Q

from agents import batches
from agents.models import NEW, STOPPED, Call, KindMark, KindScan, Vouch
from audit.actions import Action
from audit.models import Entry
from policies.engine.history import MAY_HAVE_RUN, PastCall, Witness
from policies.engine.kinds import OfKind
from policies.format.definition import AgentPolicy
from visto_core import sql

# The marks are brought up to date at least this often, so that no decision has more calls to look at.
CALLS_BETWEEN_SCANS = 32
_MARKS_A_PAGE = 32

_UP_TO = "SELECT up_to FROM agents_kindscan WHERE run_id = %(run)s AND kind = %(kind)s"
_SCANNED = """INSERT INTO agents_kindscan (run_id, kind, up_to) VALUES (%(run)s, %(kind)s, %(up_to)s)
    ON CONFLICT (run_id, kind) DO UPDATE SET up_to = excluded.up_to"""


def latest(call: Call, wanted: OfKind, most: int) -> list[Witness]:
    """Answer `History.of_kind` for this call."""
    _catch_up(call, wanted)
    marks = KindMark.objects.filter(run=call.run_id, kind=wanted.kind.digest).exclude(number=call.number)
    calls = Call.objects.filter(status__in=MAY_HAVE_RUN, did_not_run=False).reverse()
    found: list[Witness] = []
    page = marks
    # A few marks at a time, and their calls by id. Otherwise a planner may read all of the run's calls.
    while len(found) < most:
        ids = dict(page.order_by("-number").values_list("number", "call")[:_MARKS_A_PAGE])
        if not ids:
            break
        rows = list(calls.filter(pk__in=ids.values()).values_list("pk", "number", "tool"))
        vouched = _vouched([row[0] for row in rows], wanted.trust_key)
        found += [Witness(number, tool, str(id)) for id, number, tool in rows if id not in vouched]
        if len(ids) < _MARKS_A_PAGE:
            break
        page = marks.filter(number__lt=min(ids))
    return found[:most]


def is_of(call: Call, wanted: OfKind) -> bool:
    """Say whether a stored call that may have run is of the kind, or may be."""
    _catch_up(call, wanted)
    return KindMark.objects.filter(run=call.run_id, kind=wanted.kind.digest, number=call.number).exists()


def _vouched(calls: list[UUID], key: str | None) -> set[UUID]:
    if key is None:
        return set()
    return set(Vouch.objects.filter(call__in=calls, key=key).values_list("call", flat=True))


def is_due(number: int) -> bool:
    """Say whether a new call with this number must `keep_up`."""
    return number % CALLS_BETWEEN_SCANS == 0


def keep_up(call: Call, policy: AgentPolicy, read_only: Container[str]) -> None:
    """Look at the calls that no rule has asked about yet, if it is this new call's turn to."""
    if call.status != NEW or not is_due(call.number):
        return
    for kind in policy.kinds_looked_for:
        _catch_up(call, OfKind(kind, call.run.agent.name, read_only))


def look_again(call: Call) -> None:
    """Forget what is known of a call whose arguments were not these, or whose outcome is taken back."""
    KindScan.objects.filter(run=call.run_id, up_to__gte=call.number).update(up_to=call.number - 1)
    KindMark.objects.filter(run=call.run_id, number=call.number).delete()
    Vouch.objects.filter(call=call).delete()


def _catch_up(call: Call, wanted: OfKind) -> None:
    names = {"run": call.run_id.hex, "kind": wanted.kind.digest}
    scanned = sql.rows(_UP_TO, **names)
    up_to = scanned[0][0] if scanned else 0
    # A new call is not stored yet.
    last = call.number - 1 if call.status == NEW else call.run.iterations
    if up_to >= last:
        return
    marks = [
        KindMark(run_id=call.run_id, kind=wanted.kind.digest, number=number, call_id=id)
        for id, number in _of_the_kind(call.run_id, up_to, wanted)
    ]
    KindMark.objects.bulk_create(marks, ignore_conflicts=True)
    sql.rows(_SCANNED, up_to=last, **names)


def _of_the_kind(run_id: UUID, after: int, wanted: OfKind) -> Iterator[tuple[UUID, int]]:
    """Yield the id and the number of each later call that is of the kind, or may be."""
    # Only a late report can make one of these count, and then it is looked at again.
    never_ran = Q(status__in=STOPPED) | Q(did_not_run=True)
    unseen = Call.objects.filter(run=run_id, number__gt=after).exclude(never_ran)
    ids, sizes = {}, []
    for id, number, tool, size in unseen.values_list("pk", "number", "tool", batches.Bytes("arguments_json")):
        if wanted.kind.goes_by_arguments(tool):
            ids[number] = id
            sizes.append((number, size))
        elif wanted.kind.has_every_call(tool, wanted.read_only):
            yield id, number
    if not ids:
        return
    # What these really ran with is not stored with them.
    entries = Entry.objects.filter(run=str(run_id), action=Action.CALL_MISMATCHED)
    mismatched = set(entries.values_list("call", flat=True))
    for batch in batches.split(sizes):
        rows = Call.objects.filter(pk__in=[ids[number] for number in batch])
        for id, number, tool, arguments in rows.values_list("pk", "number", "tool", "arguments_json"):
            if str(id) in mismatched or wanted.may_include(PastCall(tool, json.loads(arguments))):
                yield id, number
