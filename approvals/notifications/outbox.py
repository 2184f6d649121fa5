"""Who is told of what. Rows are written in the change's own transaction, and sent after it commits."""

from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import transaction

from agents.models import Call, Run
from approvals import wakeups
from approvals.models import Approval, ApprovalStatus
from approvals.notifications import digests
from approvals.notifications.models import COMES_WITH, Channel, Delivery, Event, Kind
from approvals.review import reach, votes
from approvals.storage import statements
from policies.models import PolicyVersion
from visto_core import clock
from visto_core.actors import Actor, Permission

RESEND_AFTER = timedelta(seconds=15)
_CALLS_TO_ACT = (Event.REQUESTED, Event.EXPIRING, Event.ESCALATED)
# The events that are not for approvers, with what a person needs to be told. Groups have no say in them.
_READERS: dict[str, Permission] = {
    Event.POLICY_CHANGED: Permission.MANAGE,
    Event.PROPOSED: Permission.MANAGE,
    Event.UNREACHABLE: Permission.MANAGE,
    Event.CHECKPOINT: Permission.READ_AUDIT,
    Event.NO_CHECKPOINT: Permission.READ_AUDIT,
}


def may_hear(person: Actor, news: Delivery) -> bool:
    """Asked when a delivery is queued, and again when it is sent."""
    is_theirs = person.has_team if news.event == Event.PROPOSED else person.sees
    if not (person.email and all(map(is_theirs, news.teams_concerned))):
        return False
    if news.approval and news.event not in _READERS:
        return votes.may_decide(person, news.approval)
    return person.may(_READERS.get(news.event, Permission.DECIDE))


def may_carry(channel: Channel, news: Delivery) -> bool:
    """Only a channel with no team hears of every team. It is asked twice, as `may_hear` is."""
    return channel.team_id is None or news.teams_concerned == {channel.team_id}


def listening(event: str, among: Sequence[Channel] | None = None) -> list[Channel]:
    ticked = COMES_WITH.get(event, event)
    return [channel for channel in (_enabled() if among is None else among) if ticked in channel.events]


def _enabled() -> list[Channel]:
    return statements.enabled_channels(Channel)


def reaching_nobody(channels: Sequence[Channel]) -> list[Channel]:
    """Those that would write to people and find none. They leave no delivery to show it."""
    to_people = [channel for channel in channels if channel.goes_to_people]
    people = reach.people() if to_people else []

    def is_heard(channel: Channel) -> bool:
        # That an admin hears of policies must not hide that nobody hears of calls.
        events = [event for event in channel.events if event not in _READERS] or channel.events
        return any(
            may_hear(person, Delivery(event=event, facts={"teams": [channel.team_id]}))
            and _reaches(channel, person, event)
            for event in events
            for person in people
        )

    return [channel for channel in to_people if not is_heard(channel)]


def post(deliveries: Sequence[Delivery]) -> None:
    if not deliveries:
        return
    for delivery in deliveries:
        delivery.due_at = delivery.due_at or clock.now() + RESEND_AFTER
    Delivery.objects.bulk_create(deliveries, ignore_conflicts=True)
    transaction.on_commit(partial(_enqueue, [each for each in deliveries if not each.is_digest]))


def publish(event: Event, *about: Any, **more: Any) -> None:
    """`prepare` and `post` in one."""
    post(prepare(event, *about, **more))


def prepare(
    event: Event,
    run: Run | None = None,
    call: Call | None = None,
    approval: Approval | None = None,
    *,
    policy_version: PolicyVersion | None = None,
    facts: dict[str, Any] | None = None,
    only: Collection[str] = (),
) -> list[Delivery]:
    """The deliveries of an event, not yet stored."""
    about = {"run": run, "call": call, "approval": approval, "policy_version": policy_version}
    channels, events, found = _enabled(), [event], []
    if approval and (approval.only_requester or (approval.operators_done and event in _CALLS_TO_ACT)):
        return _updates(channels, approval=approval)
    has_listeners = event == Event.REQUESTED and listening(Event.UNREACHABLE, channels)
    if has_listeners and approval and reach.is_out_of_reach(approval):
        events.append(Event.UNREACHABLE)
    for each in events:
        delivery = partial(Delivery, event=each, facts=facts, **about)
        audience = _audience(delivery(), listening(each, channels), only)
        found += digests.fold([delivery(channel=channel, person_id=person) for channel, person in audience])
    if approval:
        found += _updates(channels, approval=approval)
    elif event == Event.FINISHED:
        # A request that is cancelled with its run is no event of its own.
        found += _updates(channels, run=run, approval__status=ApprovalStatus.CANCELLED)
    return found


def refresh(approval: Approval) -> None:
    """Bring a locked request's messages in Slack up to date, after a change that is no event."""
    post(_updates(_enabled(), approval=approval))


def update_of(delivery: Delivery) -> Delivery:
    """For the message that this one posted, or updated."""
    posted = {"posted_as": delivery.posted_as, "event": delivery.event}
    return Delivery(
        channel_id=delivery.channel_id,
        event=Event.UPDATED,
        run_id=delivery.run_id,
        approval_id=delivery.approval_id,
        facts=posted if delivery.posted_as else delivery.facts,
    )


def _updates(channels: list[Channel], **about: Any) -> list[Delivery]:
    """Whichever events the channel ticks."""
    if not (in_slack := [channel for channel in channels if channel.kind == Kind.SLACK]):
        return []
    return [*map(update_of, Delivery.objects.filter(channel__in=in_slack, **about).exclude(posted_as=""))]


def _audience(
    news: Delivery, channels: list[Channel], only: Collection[str]
) -> Iterator[tuple[Channel, int | None]]:
    """The one choice of channels, and of people by their ids, for every event.

    Of an approval, tell those whom it is addressed to or, given `only`, those groups.
    """
    channels, approval = [channel for channel in channels if may_carry(channel, news)], news.approval
    if approval and channels:
        asked = {*only} or {group for need in votes.needed(approval) for group in need.groups}
        asked |= set() if only else {*approval.escalated_to}
        channels = [channel for channel in channels if not channel.group or channel.group in asked]
    wanted = votes.NeededVote(frozenset(only))
    people = reach.people() if any(channel.goes_to_people for channel in channels) else []
    untold = [person for person in people if wanted.fits(person.groups) and may_hear(person, news)]
    for channel in channels:
        if not channel.goes_to_people:
            yield channel, None
            continue
        for person in [person for person in untold if _reaches(channel, person, news.event)]:
            untold.remove(person)
            yield channel, person.id


def _reaches(channel: Channel, person: Actor, event: str) -> bool:
    return not channel.group or channel.group in person.groups or event in _READERS


def _enqueue(deliveries: Sequence[Delivery]) -> None:
    for delivery in deliveries:
        # A broker that is down costs the request one wait, not one for each person.
        if not wakeups.enqueue("approvals.deliver", delivery.id):
            return
