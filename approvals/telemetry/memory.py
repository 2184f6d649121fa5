"""The parents of held calls and hosted runs, whose later spans are made by other requests and workers.

They are kept where the queue is: in Redis or, without it, in the one process. Losing one costs only a
span's place in its trace.
"""

import json
import logging
from collections.abc import Callable
from datetime import timedelta
from threading import Lock
from typing import Any
from uuid import UUID

from cachetools import LRUCache
from celery import current_app
from django.conf import settings

from approvals.telemetry.parents import Parent

# For those that are never forgotten, because the process that ended them was killed.
_KEPT_FOR = timedelta(days=30)
_here: LRUCache[UUID, Parent] = LRUCache(50_000)
_lock = Lock()

logger = logging.getLogger(__name__)


def keep(id: UUID, parent: Parent) -> None:
    if settings.REDIS_URL:
        _in_redis(lambda redis: redis.set(_key(id), json.dumps(parent), ex=_KEPT_FOR))
        return
    with _lock:
        _here[id] = parent


def recall(id: UUID, *, forget: bool = False) -> Parent | None:
    def read(redis: Any) -> Parent | None:
        steps = redis.pipeline().get(_key(id))
        found = (steps.delete(_key(id)) if forget else steps).execute()[0]
        return Parent(*json.loads(found)) if found else None

    if not settings.TRACES:
        return None
    if settings.REDIS_URL:
        return _in_redis(read)
    with _lock:
        return _here.pop(id, None) if forget else _here.get(id)


def _key(id: UUID) -> str:
    return f"visto-traceparent-{id}"


def _in_redis(work: Callable[[Any], Any]) -> Any:
    try:
        # The broker's connections, which have its TLS settings and its short time-outs.
        with current_app.connection_or_acquire() as broker:
            return work(broker.default_channel.client)
    except Exception as error:
        logger.warning("Redis did not answer, so a span may start a trace of its own: %s", error)
        return None
