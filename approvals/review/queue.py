"""Waiting calls in the order in which a person works through them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

from django.db import models
from django.db.models import Case, F, Q, QuerySet, Value, When
from django.db.models.functions import Coalesce, Least
from django.utils.translation import gettext_lazy as _

from approvals.models import Approval
from approvals.review import inbox, oddities, votes
from approvals.review.oddities import Oddity
from policies.engine import layers
from visto_core.actors import Actor

# The next call is nearly always among so many, which is cheaper to see than who may decide all the rest.
_NEAR = 5


class Order(models.TextChoices):
    DEADLINE = "deadline", _("Deadline")
    NEED = "need", _("Needs me")
    AGE = "age", _("Age")
    LIKENESS = "like", _("Like calls")


@dataclass(frozen=True)
class Row(inbox.HeldCall):
    """A held call as a list shows it."""

    oddities: list[Oddity]
    # What each rule that asks says, or else its name.
    rules: list[str]
    voters: list[str]
    has_my_vote: bool


def rows(reader: Actor, ids: Iterable[UUID]) -> list[Row]:
    """Load those that the reader may see, in the order given."""
    wanted = list(dict.fromkeys(ids))
    by_id = inbox.approvals(reader).defer("call__result_json").in_bulk(wanted)
    stored = [by_id[id] for id in wanted if id in by_id]
    for approval in stored:
        # No row shows a result, and masking would fetch each one.
        approval.call.result_json = ""
    _share_agents(stored)
    shown = inbox.held_calls(reader, stored)
    odd = oddities.of_masked(stored, {held.call.pk: held.call for held in shown})
    return [
        Row(
            **vars(held),
            oddities=odd[approval.pk],
            rules=rules_asking(approval),
            voters=[person.name for person in approval.voters if person != reader],
            has_my_vote=reader in approval.voters,
        )
        for approval, held in zip(stored, shown, strict=True)
    ]


def _share_agents(approvals: Sequence[Approval]) -> None:
    """Give the runs of one agent one instance of it, so that what it looks up is looked up once."""
    agents: dict[int, Any] = {}
    for approval in approvals:
        run = approval.run
        run.agent = agents.setdefault(run.agent_id, run.agent)


def rules_asking(approval: Approval) -> list[str]:
    rules = layers.rules_by_demand(approval.call.judged_by)
    return [rules[name].message or rules[name].name for name in approval.demands_json if name in rules]


class Queue:
    """Some waiting calls in an order. A place in it is a call's own values, so a decided call keeps one."""

    def __init__(self, reader: Actor, found: QuerySet[Approval], order: Order) -> None:
        self.reader, self.found, self.order = reader, found, order

    @property
    def ids(self) -> QuerySet[Any]:
        """Only ids are sorted, since whole rows with their runs take ten times as long."""
        if self.order != Order.NEED:
            return _ids(self.found, _KEYS[self.order])
        is_mine = When(pk__in=self._mine.order_by().values("pk"), then=Value(0))
        return _ids(self.found, [Case(is_mine, default=Value(1)), *_KEYS[self.order]])

    def around(self, id: UUID, before: int, after: int) -> list[UUID]:
        """List a call between its neighbours, whether or not it still waits."""
        keys, none = _KEYS[self.order], self.found.none()
        above, its_part, below = none, self.found, none
        if self.order == Order.NEED:
            # Two parts, each by deadline. The other one is read only where the two meet.
            others = self.found.exclude(pk__in=self._mine.order_by().values("pk"))
            if self._mine.filter(pk=id).exists():
                its_part, below = self._mine, others
            else:
                above, its_part = self._mine, others
        earlier, later = _split(its_part, keys, id)
        upwards = _first(before, earlier.reverse(), _ids(above, keys).reverse())
        return [*reversed(upwards), id, *_first(after, later, _ids(below, keys))]

    def next_after(self, id: UUID) -> UUID | None:
        """Find the next call on which the reader's vote would count. After the last comes the first."""
        keys = _KEYS[self.order]
        _earlier, later = _split(self.found, keys, id)
        near = list(later[:_NEAR])
        by_id = inbox.approvals(self.reader).in_bulk(near)
        for each in near:
            if each in by_id and votes.would_count(self.reader, by_id[each]):
                return each
        earlier, later = _split(self._mine, keys, id)
        return later.first() or earlier.first()

    @cached_property
    def _mine(self) -> QuerySet[Approval]:
        return inbox.needing(self.reader, self.found)


_RUNS_OUT = Least("expires_at", Coalesce("stale_at", "expires_at"))
_KEYS: dict[Order, list[Any]] = {
    Order.DEADLINE: [_RUNS_OUT, F("id")],
    Order.NEED: [_RUNS_OUT, F("id")],
    Order.AGE: [F("created_at"), F("id")],
    Order.LIKENESS: [F("call__run__agent_id"), F("call__tool"), _RUNS_OUT, F("id")],
}


def _first(count: int, *lists: QuerySet[Any]) -> list[UUID]:
    found: list[UUID] = []
    for ids in lists:
        found += ids[: count - len(found)]
    return found


def _named(keys: Sequence[Any]) -> dict[str, Any]:
    return {f"key{place}": key for place, key in enumerate(keys)}


def _ids(found: QuerySet[Approval], keys: Sequence[Any]) -> QuerySet[Any]:
    named = _named(keys)
    return found.prefetch_related(None).alias(**named).order_by(*named).values_list("pk", flat=True)


def _split(found: QuerySet[Approval], keys: Sequence[Any], id: UUID) -> tuple[QuerySet[Any], QuerySet[Any]]:
    """Return the ids that come before a call, and those that come after it."""
    named = _named(keys)
    place = Approval.objects.annotate(**named).values(*named).get(pk=id)
    earlier, later, same = Q(), Q(), Q()
    for name, value in place.items():
        earlier |= same & Q(**{f"{name}__lt": value})
        later |= same & Q(**{f"{name}__gt": value})
        same &= Q(**{name: value})
    ids = _ids(found, keys)
    return ids.filter(earlier), ids.filter(later)
