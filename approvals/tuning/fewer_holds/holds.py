"""The calls that a policy has held, each as the agent asked it, with what people made of it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import Case, F, Q, QuerySet, When

from agents.batches import Bytes
from agents.models import Call
from approvals.models import DECIDED, OF_OPERATORS, Approval, ApprovalStatus
from audit.actions import Action
from audit.models import Entry
from policies.engine.violations import BASELINE
from policies.models import Policy
from visto_core import clock
from visto_core.actors import Actor

T = TypeVar("T")

MOST_HOLDS = 10_000
# Of their arguments together.
MOST_BYTES = 20_000_000
# Objections are few, and worth looking further back for.
OBJECTION_DAYS = 365
_A_BATCH = 500
_ASKED = Case(When(call__asked_json="", then=F("call__arguments_json")), default=F("call__asked_json"))
# Erasure keeps who edited a call, and not what they changed.
_EDITED = Q(call__run__erased_at=None) & ~Q(call__digest=F("call__asked_digest")) | Q(
    call__run__erased_at__isnull=False, edited_by__isnull=False
)


class Outcome(StrEnum):
    APPROVED = "approved"
    EDITED = "edited"
    REJECTED = "rejected"
    EXPIRED = "expired"
    # It still waits, or its run closed.
    UNDECIDED = "undecided"


@dataclass(slots=True)
class Hold:
    approval: UUID
    call: UUID
    run: UUID
    tool: str
    version: str
    outcome: Outcome
    asked_at: datetime
    wait: timedelta | None
    # The rules that asked. A tool that is always held has the empty name.
    rules: frozenset[str]
    # Of those, the ones that are known to have asked before any edit.
    first_rules: frozenset[str]
    is_erased: bool
    # Not masked. None until they are loaded, and for an erased run.
    arguments: dict[str, Any] | None = None

    @property
    def is_objection(self) -> bool:
        return self.outcome in (Outcome.EDITED, Outcome.REJECTED)


@dataclass(frozen=True)
class Period:
    """Every hold since a moment, the newest first."""

    since: datetime
    holds: list[Hold]
    # There were too many, so it begins later than was asked for.
    is_cut: bool


def recent(reader: Actor, policy: Policy, days: int) -> Period:
    """Leave out what the baseline held too, since no change to this policy would spare that."""
    period = _read(_of(reader, policy), days)
    own = [hold for hold in period.holds if not any(name.startswith(BASELINE) for name in hold.first_rules)]
    return replace(period, holds=own)


def objections(reader: Actor, policy: Policy, tool: str | None = None) -> Period:
    """Return the holds that people rejected or edited.

    They are read apart, so that approvals cannot crowd them out. An agent that was given this policy brings
    along what people objected to under its earlier one.
    """
    its_own = Q(call__policy_version__policy=policy) | Q(call__run__agent__policy=policy)
    found = Approval.objects.visible_to(reader).filter(
        OF_OPERATORS, its_own, Q(status=ApprovalStatus.REJECTED) | _EDITED
    )
    return _read(found.filter(call__tool__iexact=tool) if tool else found, OBJECTION_DAYS)


def load_arguments(holds: Sequence[Hold]) -> None:
    by_call = {hold.call: hold for hold in holds if hold.arguments is None and not hold.is_erased}
    for ids in batched(list(by_call)):
        # One that has been erased meanwhile would seem to have had no arguments.
        calls = Call.objects.filter(pk__in=ids, run__erased_at=None).order_by()
        for id, asked, arguments in calls.values_list("pk", "asked_json", "arguments_json"):
            by_call[id].arguments = json.loads(asked or arguments)


def batched(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _A_BATCH] for start in range(0, len(items), _A_BATCH))


def _of(reader: Actor, policy: Policy) -> QuerySet[Approval]:
    return Approval.objects.visible_to(reader).filter(OF_OPERATORS, call__policy_version__policy=policy)


def _read(approvals: QuerySet[Approval], days: int) -> Period:
    since = clock.now() - timedelta(days=days)
    found = approvals.filter(created_at__gte=since).order_by("-created_at")
    rows = found.values_list(
        *(Bytes(_ASKED), "pk", "call", "call__run", "call__tool", "call__policy_version"),
        *("status", Case(When(_EDITED, True), default=False), "created_at", "decided_at"),
        *("demands_json", "call__run__erased_at"),
    )
    holds: list[Hold] = []
    edited, total, is_cut = [], 0, False
    for size, *row in rows[: MOST_HOLDS + 1]:
        if is_cut := len(holds) == MOST_HOLDS or total > MOST_BYTES:
            break
        *ids, status, was_edited, asked_at, decided_at, demands, erased_at = row
        approval, call, run, tool, version = ids
        wait, rules = decided_at - asked_at if status in DECIDED else None, frozenset(demands)
        outcome = _outcome(status, was_edited)
        holds.append(
            Hold(approval, call, run, tool, version, outcome, asked_at, wait, rules, rules, bool(erased_at))
        )
        edited += holds[-1:] * was_edited
        total += size
    _add_dropped_rules(edited)
    return Period(holds[-1].asked_at if is_cut else since, holds, is_cut)


def _outcome(status: str, was_edited: bool) -> Outcome:
    if status == ApprovalStatus.REJECTED:
        return Outcome.REJECTED
    if was_edited:
        return Outcome.EDITED
    return (
        Outcome(status) if status in (ApprovalStatus.APPROVED, ApprovalStatus.EXPIRED) else Outcome.UNDECIDED
    )


def _add_dropped_rules(edited: Sequence[Hold]) -> None:
    """Give edited holds back the rules that first asked.

    An edit that meets a rule takes it off the request, and only the log still has its name.
    """
    for batch in batched(edited):
        dropped: dict[str, list[set[str]]] = defaultdict(list)
        entries = Entry.objects.filter(
            run__in={str(hold.run) for hold in batch},
            call__in=[str(hold.call) for hold in batch],
            action=Action.APPROVAL_EDITED,
        )
        for entry in entries.only("call", "payload").order_by("sequence").iterator(50):
            demands = (entry.data or {}).get("demands_dropped", ())
            dropped[entry.call].append({demand["rule"] or "" for demand in demands})
        for hold in batch:
            each_edit = dropped[str(hold.call)]
            hold.first_rules = frozenset(each_edit[0] if each_edit else ())
            hold.rules = hold.rules.union(*each_edit)
