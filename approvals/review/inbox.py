"""What people are shown of held calls."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Q, QuerySet

from agents import masking
from agents.models import Call, CallStatus
from approvals.models import Approval, ApprovalStatus
from approvals.review import votes
from policies.summaries import summary
from visto_core import clock
from visto_core.actors import Actor


def approvals(reader: Actor) -> QuerySet[Approval]:
    found = Approval.objects.visible_to(reader).select_related("call__run__agent__policy", "decided_by")
    return found.prefetch_related("votes__person__groups")


def waiting(reader: Actor) -> QuerySet[Approval]:
    """The nearest deadline first."""
    found = approvals(reader).filter(status=ApprovalStatus.PENDING, expires_at__gt=clock.now())
    return found.order_by("expires_at", "id")


def addressed_to(person: Actor, found: QuerySet[Approval]) -> QuerySet[Approval]:
    """Narrows by group in the database. `votes.would_count` has the last word on each row."""
    mine = Q(pk__in=[])
    for demands in found.order_by().values_list("demands_json", flat=True).distinct():
        named = {terms.get(key) for terms in demands.values() for key in ("group", "escalate_to")}
        if not demands or any("group" not in terms for terms in demands.values()) or named & person.groups:
            mine |= Q(demands_json=demands)
    return found.filter(mine).exclude(votes__person=person.id)


@dataclass(frozen=True)
class HeldCall:
    # Masked.
    approval: Approval
    summary: str
    missing: list[votes.NeededVote]
    is_mine: bool
    may_decide: bool
    is_barred: bool

    @property
    def call(self) -> Call:
        return self.approval.call


def held_calls(reader: Actor, found: Iterable[Approval]) -> list[HeldCall]:
    stored = list(found)
    return [_held_call(reader, *pair) for pair in zip(stored, masking.shown(stored, to=reader), strict=True)]


def held_call(reader: Actor, approval: Approval) -> HeldCall:
    return held_calls(reader, [approval])[0]


def _held_call(reader: Actor, stored: Approval, shown: Approval) -> HeldCall:
    is_open = stored.status == ApprovalStatus.PENDING and stored.expires_at > clock.now()
    return HeldCall(
        approval=shown,
        summary=summary(shown.run.agent.current_policy, shown.call.tool, shown.call.arguments),
        missing=votes.missing(stored) if is_open else [],
        is_mine=is_open and votes.would_count(reader, stored),
        may_decide=is_open and votes.may_decide(reader, stored),
        is_barred=votes.is_barred(reader, stored),
    )


def rejected_before(reader: Actor, call: Call) -> Approval | None:
    """The last time that people said no to this agent making this very call."""
    same = Call.objects.filter(
        Q(digest=call.digest) | Q(asked_digest=call.asked_digest),
        live_agent=call.run.agent_id,
        tool__lower=call.tool.lower(),
        status=CallStatus.REJECTED,
    )
    found = Approval.objects.visible_to(reader).filter(call__in=same.exclude(pk=call.pk))
    return next(iter(masking.shown(found.order_by("-decided_at")[:1], to=reader)), None)
