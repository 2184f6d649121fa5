"""Who is told of what. Rows are written in the change's own transaction, and sent after it commits."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from functools import partial

from django.contrib.auth import get_user_model
from django.db import transaction

from agents.models import Call, Run
from approvals import wakeups
from approvals.models import Approval
from approvals.notifications import digests
from approvals.notifications.models import Channel, Delivery, Event
from approvals.review import votes
from visto_core import clock, sql
from visto_core.actors import Actor, Permission

RESEND_AFTER = timedelta(seconds=15)


def may_act(person: Actor, approval: Approval | None) -> bool:
    if not person.email:
        return False
    return votes.may_decide(person, approval) if approval else person.may(Permission.DECIDE)


def reaching_nobody(channels: Sequence[Channel]) -> list[Channel]:
    """Those that would write to people and find none. They leave no delivery to show it."""
    to_people = [channel for channel in channels if channel.goes_to_people]
    people = _people(None, ()) if to_people else []
    return [channel for channel in to_people if not any(_reaches(channel, person) for person in people)]


def post(deliveries: Sequence[Delivery]) -> None:
    for delivery in deliveries:
        delivery.due_at = delivery.due_at or clock.now() + RESEND_AFTER
    Delivery.objects.bulk_create(deliveries, ignore_conflicts=True)
    transaction.on_commit(partial(_enqueue, [each for each in deliveries if not each.is_digest]))


def publish(
    event: Event,
    run: Run,
    call: Call | None = None,
    approval: Approval | None = None,
    *,
    only: Collection[str] = (),
) -> None:
    """Of an approval, tell those whom it is addressed to or, given `only`, those groups."""
    enabled = sql.instances(Channel, "enabled ORDER BY name")
    channels = [channel for channel in enabled if event in channel.events]
    if approval and channels:
        asked = {*only} or {group for need in votes.needed(approval) for group in need.groups}
        asked |= set() if only else {*approval.escalated_to}
        channels = [channel for channel in channels if not channel.group or channel.group in asked]
    people = _people(approval, only) if any(channel.goes_to_people for channel in channels) else []
    deliveries, told = [], set()
    for channel in channels:
        delivery = partial(Delivery, channel=channel, event=event, run=run, call=call, approval=approval)
        if not channel.goes_to_people:
            deliveries.append(delivery())
            continue
        for person in people:
            if person not in told and _reaches(channel, person):
                told.add(person)
                deliveries.append(delivery(person_id=person.id))
    if deliveries:
        post(digests.fold(deliveries))


def _reaches(channel: Channel, person: Actor) -> bool:
    return not channel.group or channel.group in person.groups


def _people(approval: Approval | None, only: Collection[str]) -> list[Actor]:
    found = get_user_model().objects.filter(is_active=True).exclude(email="").prefetch_related("groups")
    wanted = votes.NeededVote(frozenset(only))
    people = (person.actor for person in found)
    return [person for person in people if wanted.fits(person.groups) and may_act(person, approval)]


def _enqueue(deliveries: Sequence[Delivery]) -> None:
    for delivery in deliveries:
        # A broker that is down costs the request one wait, not one for each person.
        if not wakeups.enqueue("approvals.deliver", delivery.id):
            return
