"""How the desk has been doing."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from django.db.models import Case, Count, F, Q, When
from django.utils import timezone

from approvals.models import Approval, ApprovalStatus
from audit.models import Entry
from policies.violations import Code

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


@dataclass(frozen=True)
class Statistics:
    days: list[Day]
    causes: list[tuple[str, int]]
    tools: list[ToolRate]
    decided: int
    median_wait: timedelta | None


def recent() -> Statistics:
    since = timezone.localtime().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=DAYS - 1)
    decided = Approval.objects.filter(
        created_at__gte=since, status__in=[ApprovalStatus.APPROVED, ApprovalStatus.REJECTED]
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
    days, causes = _violations(since)
    return Statistics(
        days=days,
        causes=causes,
        tools=[ToolRate(*row) for row in by_tool.order_by("-total", "call__tool")[:12]],
        decided=count,
        median_wait=sum(middle, timedelta()) / len(middle) if middle else None,
    )


def _violations(since: datetime) -> tuple[list[Day], list[tuple[str, int]]]:
    entries = Entry.objects.filter(action="policy.violation", at__gte=since).order_by()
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
