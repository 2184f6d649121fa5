"""People are told of a call once, and of an agent only so often. What comes after goes into a digest."""

import uuid
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

from approvals.notifications.models import Delivery, Kind
from visto_core import clock

# For one reader, of one agent and one kind of event.
MOST_NOTICES, WITHIN = 10, timedelta(minutes=10)
EVERY_SECONDS = 60


def fold(deliveries: list[Delivery]) -> list[Delivery]:
    """Of one event, with a digest in the place of each that is one too many. A webhook gets every event."""
    channels = {each.channel_id for each in deliveries if each.channel.kind != Kind.WEBHOOK}
    if not channels or (run := deliveries[0].run) is None:
        return deliveries
    event, call, now = deliveries[0].event, deliveries[0].call, clock.now()
    recent = Delivery.objects.filter(is_digest=False, created_at__gt=now - WITHIN, channel__in=channels)
    told: dict[Any, list[tuple[Any, str]]] = defaultdict(list)
    for channel, person, call_id, digest in recent.filter(event=event, run__agent=run.agent_id).values_list(
        "channel", "person", "call", "call__digest"
    ):
        told[channel, person].append((call_id, digest))

    def is_one_too_many(delivery: Delivery) -> bool:
        earlier = told[delivery.channel_id, delivery.person_id]
        # A call that is asked about again, as after a restore, is news.
        is_repeat = call and any(id != call.pk and digest == call.digest for id, digest in earlier)
        return bool(is_repeat) or len(earlier) >= MOST_NOTICES

    return [_digest(each, run.agent_id, now) if is_one_too_many(each) else each for each in deliveries]


def _digest(delivery: Delivery, agent_id: int, now: datetime) -> Delivery:
    """All that fall in one period have one id, so only the first is stored."""
    period = int(now.timestamp()) // EVERY_SECONDS
    name = f"{delivery.channel_id} {delivery.person_id} {delivery.event} {agent_id} {period}"
    delivery.id, delivery.is_digest = uuid.uuid5(uuid.NAMESPACE_URL, name), True
    delivery.call = delivery.approval = None
    # A little after the period, so that its last events have been committed.
    delivery.not_before = delivery.due_at = datetime.fromtimestamp((period + 1) * EVERY_SECONDS + 2, UTC)
    return delivery
