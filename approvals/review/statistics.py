"""Counts of holds, refusals and decisions, for the home page and the metrics."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from django.db.models import Case, Count, F, Q, QuerySet, When
from django.utils import timezone

from agents.models import Agent
from approvals.models import DECIDED, OF_OPERATORS, Approval, ApprovalStatus
from audit.actions import Action
from audit.models import Entry
from policies.engine.violations import Code
from visto_core.actors import Actor

DAYS = 14


@dataclass(frozen=True)
class Day:
    date: date
    holds: int
    refusals: int

    @property
    def total(self) -> int:
        return self.holds + self.refusals


@dataclass(frozen=True)
class ToolRate:
    tool: str
    approved: int
    decided: int

    @property
    def share(self) -> float:
        return self.approved / self.decided


@dataclass(frozen=True)
class Statistics:
    days: list[Day]
    causes: list[tuple[str, int]]
    tools: list[ToolRate]
    decided: int
    median_wait: timedelta | None


def recent(reader: Actor) -> Statistics:
    since = timezone.localtime().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=DAYS - 1)
    decided = Approval.objects.visible_to(reader).filter(
        OF_OPERATORS, created_at__gte=since, status__in=DECIDED
    )
    count = decided.count()
    waits = (
        decided.annotate(wait=F("decided_at") - F("created_at"))
        .order_by("wait")
        .values_list("wait", flat=True)
    )
    middle = list(waits[(count - 1) // 2 : count // 2 + 1]) if count else []
    by_tool = decided.values_list("call__tool").annotate(
        approved=Count("pk", filter=Q(status=ApprovalStatus.APPROVED)), total=Count("pk")
    )
    days, causes = _violations(reader, since)
    return Statistics(
        days=days,
        causes=causes,
        tools=[ToolRate(*row) for row in by_tool.order_by("-total", "call__tool")[:12]],
        decided=count,
        median_wait=sum(middle, timedelta()) / len(middle) if middle else None,
    )


def violations_by_code(reader: Actor) -> dict[str, int]:
    return dict(_violation_entries(reader).values_list("code").annotate(Count("pk")))


def _violation_entries(reader: Actor) -> QuerySet[Entry]:
    # Only to be counted. Whoever may read runs may know how many calls were stopped, without reading the log.
    found = Entry.objects.filter(action=Action.POLICY_VIOLATION).order_by()
    return found.filter(Entry.within_teams_of(reader)) if Agent.hidden_from(reader).exists() else found


def _violations(reader: Actor, since: datetime) -> tuple[list[Day], list[tuple[str, int]]]:
    entries = _violation_entries(reader).filter(at__gte=since)
    # The days' bounds are worked out here, since the database may not know the reader's zone.
    starts = [since + timedelta(days=offset) for offset in range(DAYS)]
    day = Case(*(When(at__gte=starts[offset], then=offset) for offset in reversed(range(DAYS))))
    by_day: Counter[tuple[int, bool]] = Counter()
    causes: Counter[str] = Counter()
    for offset, code, count in entries.values_list(day, "code").annotate(count=Count("pk")):
        by_day[offset, code == Code.APPROVAL_REQUIRED] += count
        causes[code] += count
    days = [
        Day(start.date(), by_day[offset, True], by_day[offset, False]) for offset, start in enumerate(starts)
    ]
    return days, causes.most_common()
