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
from approvals.notifications.models import Delivery
from visto_core import clock, shutdown

THREADS = 4
# The sweeper offers the rest again.
MOST_WAITING = 1000

logger = logging.getLogger(__name__)


@dataclass
class _Lane:
    # In order, and each once.
    waiting: dict[UUID, None] = field(default_factory=dict)
    threads: int = 0


class _Lanes:
    def __init__(self) -> None:
        self._by_channel: dict[int, _Lane] = {}
        self._lock = threading.Lock()

    def add(self, channel_id: int, delivery_id: UUID) -> None:
        with self._lock:
            lane = self._by_channel.setdefault(channel_id, _Lane())
            if len(lane.waiting) < MOST_WAITING:
                lane.waiting[delivery_id] = None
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
            if lane.waiting and shutdown.seconds_since() is None:
                lane.waiting.pop(first := next(iter(lane.waiting)))
                return first
            lane.threads -= 1
        return None


_lanes = _Lanes()
# A child has none of its parent's threads.
os.register_at_fork(after_in_child=_lanes.__init__)  # type: ignore[misc]


def hand_over(delivery_id: UUID) -> None:
    for channel_id in Delivery.objects.filter(pk=delivery_id).values_list("channel", flat=True):
        _lanes.add(channel_id, delivery_id)


def hand_over_all_that_are_ready() -> None:
    """Newest first, so that one channel's backlog does not hide the rest."""
    ready = Delivery.objects.filter(due_at__isnull=False, not_before__lte=clock.now())
    for channel_id, delivery_id in ready.order_by("-not_before").values_list("channel", "pk")[:200]:
        _lanes.add(channel_id, delivery_id)


def finish(seconds: float) -> None:
    """Give what is being sent the time to be recorded, or it is sent again at the next start."""
    until = time.monotonic() + seconds
    for thread in threading.enumerate():
        if thread.name == "deliveries":
            thread.join(max(until - time.monotonic(), 0))
