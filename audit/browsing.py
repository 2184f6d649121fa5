"""Reading the log a page at a time, newest first. Nothing is skipped over."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import QuerySet

from audit.actions import Action
from audit.filters import HOLD, VIOLATION, containing
from audit.models import Entry

SIZE = 50
# How many entries one page of a search reads.
SEARCH_WINDOW = 50_000
_ENDINGS = {
    Action.APPROVAL_APPROVED,
    Action.APPROVAL_REJECTED,
    Action.APPROVAL_COMPLETED,
    Action.APPROVAL_DECLINED,
    Action.APPROVAL_EXPIRED,
    Action.APPROVAL_CANCELLED,
}


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    # The next page holds the entries before this one.
    older: int | None
    # The search stopped at the end of its window, not at the end of a full page.
    paused: bool = False


def window(entries: QuerySet[Entry], *, search: str) -> tuple[QuerySet[Entry], int | None]:
    """The matches among the newest entries, and the oldest entry that was read if some were not."""
    entries = entries.order_by("-sequence")
    if not search:
        return entries, None
    edge = list(entries.values_list("sequence", flat=True)[SEARCH_WINDOW - 1 : SEARCH_WINDOW + 1])
    floor = edge[0] if len(edge) == 2 else None
    return entries.filter(containing(search), sequence__gte=floor or 0), floor


def page(entries: QuerySet[Entry], *, before: int | None = None, search: str = "") -> Page:
    entries, floor = window(entries if before is None else entries.filter(sequence__lt=before), search=search)
    found = list(entries[: SIZE + 1])
    if len(found) > SIZE:
        return Page(found[:SIZE], found[SIZE - 1].sequence)
    return Page(found, floor, paused=floor is not None)


def is_hold(entry: Entry) -> bool:
    return (entry.action, entry.code) == (VIOLATION, HOLD)


def outcomes(entries: Sequence[Entry]) -> dict[int, Entry]:
    """For each hold that has ended, by its sequence, the entry that ended it."""
    holds = [entry for entry in entries if is_hold(entry)]
    # The action is left to Python, so that the database goes by the run's index.
    related = Entry.objects.filter(
        run__in={hold.run for hold in holds}, call__in={hold.call for hold in holds}
    )
    endings = defaultdict(list)
    for entry in related.order_by().only("action", "actor", "call", "at"):
        if entry.action in _ENDINGS:
            endings[entry.call].append(entry)
    found = {}
    for hold in holds:
        if later := [entry for entry in endings[hold.call] if entry.sequence > hold.sequence]:
            found[hold.sequence] = min(later, key=lambda entry: entry.sequence)
    return found
