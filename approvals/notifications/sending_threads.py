"""Deliveries are sent on threads of their own, a few for each channel.

So a receiver that hangs holds up only its own channel, and takes no slot from hosted runs or the sweeper.
"""

import logging
import os
import threading
import time
from dataclasses import dataclass, field
from uuid import UUID

from django.db import connection

from approvals.notifications import sending
from approvals.notifications.models import BULK, Delivery
from visto_core import clock, shutdown

THREADS = 4
# The sweeper offers the rest again.
MOST_WAITING = 1000

logger = logging.getLogger(__name__)


@dataclass
class _Lane:
    # In order, and each once.
    waiting: dict[UUID, None] = field(default_factory=dict)
    # Likewise, but sent only while nothing else waits.
    bulk: dict[UUID, None] = field(default_factory=dict)
    threads: int = 0


class _Lanes:
    def __init__(self) -> None:
        self._by_channel: dict[int, _Lane] = {}
        self._lock = threading.Lock()

    def add(self, channel_id: int, delivery_id: UUID, event: str = "") -> None:
        with self._lock:
            lane = self._by_channel.setdefault(channel_id, _Lane())
            queue = lane.bulk if event == BULK else lane.waiting
            if len(queue) < MOST_WAITING:
                queue[delivery_id] = None
            if lane.threads < THREADS:
                threading.Thread(target=self._work, args=[lane], name="deliveries", daemon=True).start()
                lane.threads += 1

    def _work(self, lane: _Lane) -> None:
        while delivery_id := self._next(lane):
            try:
                sending.deliver(delivery_id)
            except Exception:
                logger.exception("Could not deliver %s", delivery_id)
                connection.close()
        connection.close()

    def _next(self, lane: _Lane) -> UUID | None:
        with self._lock:
            queue = lane.waiting or lane.bulk
            if queue and shutdown.seconds_since() is None:
                first = next(iter(queue))
                del queue[first]
                return first
            lane.threads -= 1
        return None


_lanes = _Lanes()
# A child has none of its parent's threads.
os.register_at_fork(after_in_child=_lanes.__init__)  # type: ignore[misc]


def hand_over(delivery_id: UUID) -> None:
    for row in Delivery.objects.filter(pk=delivery_id).values_list("channel", "pk", "event"):
        _lanes.add(*row)


def hand_over_all_that_are_ready() -> None:
    """Queue what is due, newest first, so that one channel's backlog does not hide the rest."""
    ready = Delivery.objects.filter(due_at__isnull=False, not_before__lte=clock.now())
    for rows in (ready.exclude(event=BULK), ready.filter(event=BULK)):
        for row in rows.order_by("-not_before").values_list("channel", "pk", "event")[:200]:
            _lanes.add(*row)


def finish(seconds: float) -> None:
    """Give what is being sent the time to be recorded, or it is sent again at the next start."""
    until = time.monotonic() + seconds
    for thread in threading.enumerate():
        if thread.name == "deliveries":
            thread.join(max(until - time.monotonic(), 0))
