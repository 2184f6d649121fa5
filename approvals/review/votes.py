"""Who may decide a held call, and whether the votes are enough."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import AbstractUser
from django.db.models import Q
from django.utils import timezone

from approvals.models import Approval
from policies.definition import ApprovalTerms

Groups = Collection[str]


@dataclass(frozen=True)
class NeededVote:
    """A place for one member of any of `groups`. With no groups, for anyone who may decide."""

    groups: frozenset[str]

    def fits(self, groups: Groups) -> bool:
        return not self.groups or not self.groups.isdisjoint(groups)


def seats(approval: Approval) -> list[NeededVote]:
    """Different groups need different people. Demands on one group overlap, as do those on anyone at all."""
    demands = list(approval.demands.values())
    age = timezone.now() - approval.created_at

    def open_to(terms: ApprovalTerms) -> frozenset[str]:
        escalated = terms.escalate_after is not None and age >= terms.escalate_after
        return frozenset(filter(None, [terms.group, terms.escalate_to if escalated else None]))

    found = []
    for group in sorted({terms.group for terms in demands if terms.group}):
        on_group = [terms for terms in demands if terms.group == group]
        for place in range(max(terms.quorum or 1 for terms in on_group)):
            sharing = [open_to(terms) for terms in on_group if (terms.quorum or 1) > place]
            found.append(NeededVote(frozenset.intersection(*sharing)))
    anyone = max((terms.quorum or 1 for terms in demands if not terms.group), default=1)
    return found + [NeededVote(frozenset())] * (anyone - len(found))


def unfilled(all_seats: Sequence[NeededVote], voters: Sequence[Groups]) -> list[NeededVote]:
    """NeededVote as many voters as can be, moving those who sit already where that makes room."""
    sitting: dict[int, Groups] = {}

    def seat(voter: Groups, tried: set[int]) -> bool:
        for index, place in enumerate(all_seats):
            if index not in tried and place.fits(voter):
                tried.add(index)
                if index not in sitting or seat(sitting[index], tried):
                    sitting[index] = voter
                    return True
        return False

    for voter in voters:
        seat(voter, set())
    return [place for index, place in enumerate(all_seats) if index not in sitting]


def missing(approval: Approval, *also: AbstractUser) -> list[NeededVote]:
    """The seats that the votes so far, and those of `also`, leave empty. People count as they stand today."""
    voters = {*approval.voters, *also}
    all_seats = seats(approval)
    by_group = any(seat.groups for seat in all_seats)
    counted = [person for person in voters if may_vote(person, approval)]
    return unfilled(all_seats, [groups_of(person) if by_group else () for person in counted])


def may_decide(person: AbstractUser, approval: Approval) -> bool:
    """Whether the request is addressed to this person. That is enough to reject it."""
    if not person.has_perm("approvals.decide_approval"):
        return False
    return any(not terms.group for terms in approval.demands.values()) or any(
        seat.fits(groups_of(person)) for seat in seats(approval)
    )


def may_vote(person: AbstractUser, approval: Approval) -> bool:
    return may_decide(person, approval) and not is_barred(person, approval)


def would_count(person: AbstractUser, approval: Approval) -> bool:
    """Whether this person's approval would bring the request nearer to done."""
    with_them = missing(approval, person)
    return may_vote(person, approval) and (not with_them or len(with_them) < len(missing(approval)))


def is_barred(person: AbstractUser, approval: Approval) -> bool:
    requester = approval.call.run.on_behalf_of.strip().casefold()
    is_requester = bool(requester) and requester in (person.username.casefold(), person.email.casefold())
    return is_requester and any(terms.four_eyes for terms in approval.demands.values())


def is_known(requester: str) -> bool:
    name = requester.strip()
    found = get_user_model().objects.filter(Q(username__iexact=name) | Q(email__iexact=name))
    return bool(name) and found.exists()


def groups_of(person: Any) -> Groups:
    if not hasattr(person, "_group_names"):
        person._group_names = {group.name.lower() for group in person.groups.all()}
    return person._group_names
