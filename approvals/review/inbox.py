"""What people are shown of held calls."""

from dataclasses import dataclass

from django.contrib.auth.models import AbstractUser
from django.db.models import Q, QuerySet
from django.utils import timezone

from agents import masking
from agents.models import Call, CallStatus
from approvals.models import Approval, ApprovalStatus
from approvals.review import votes
from policies.summaries import summary

APPROVALS = Approval.objects.select_related("call__run__agent__policy", "decided_by").prefetch_related(
    "votes__person__groups"
)


def waiting() -> QuerySet[Approval]:
    """The nearest deadline first."""
    found = APPROVALS.filter(status=ApprovalStatus.PENDING, expires_at__gt=timezone.now())
    return found.order_by("expires_at", "id")


def addressed_to(person: AbstractUser, approvals: QuerySet[Approval]) -> QuerySet[Approval]:
    """Narrows by group in the database. `votes.would_count` has the last word on each row."""
    groups, mine = votes.groups_of(person), Q(pk__in=[])
    for demands in approvals.order_by().values_list("demands_json", flat=True).distinct():
        named = [terms.get(key) for terms in demands.values() for key in ("group", "escalate_to")]
        if not demands or any("group" not in terms for terms in demands.values()) or set(named) & set(groups):
            mine |= Q(demands_json=demands)
    return approvals.filter(mine).exclude(votes__person=person.pk)


@dataclass(frozen=True)
class Request:
    approval: Approval
    # With redacted values masked.
    call: Call
    summary: str
    missing: list[votes.NeededVote]
    is_mine: bool
    may_decide: bool


def request_for(person: AbstractUser, approval: Approval) -> Request:
    call = masking.masked_call(approval.call)
    is_open = approval.status == ApprovalStatus.PENDING and approval.expires_at > timezone.now()
    return Request(
        approval=approval,
        call=call,
        summary=summary(call.run.agent.current_policy, call.tool, call.arguments),
        missing=votes.missing(approval) if is_open else [],
        is_mine=is_open and votes.would_count(person, approval),
        may_decide=is_open and votes.may_decide(person, approval),
    )


def rejected_before(call: Call) -> Approval | None:
    """The last time that people said no to this agent making this very call."""
    same = Call.objects.filter(
        Q(digest=call.digest) | Q(asked_digest=call.asked_digest),
        live_agent=call.run.agent_id,
        tool__lower=call.tool.lower(),
        status=CallStatus.REJECTED,
    )
    return Approval.objects.filter(call__in=same.exclude(pk=call.pk)).order_by("-decided_at").first()
