"""Waiting clients, held on the event loop. However many wait, they share two threads and two connections."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from django.db import connection
from django.db.models import Q

from agents.models import Call, CallStatus
from approvals import wakeups
from approvals.storage import statements
from visto_core.actors import VISTO
from visto_core.postgres import direct

WAIT_HEADER = "x-visto-wait"
AWAITED = Q(status=CallStatus.PENDING) | Q(status=CallStatus.RUNNING, visto_sends=True)
POLL_SECONDS = 1.0
# With a listener the poll is only a safety net.
SLOW_POLL_SECONDS = 10.0
_BATCH = 500

logger = logging.getLogger(__name__)


class Waiters:
    def __init__(self) -> None:
        self._waiting: dict[str, set[asyncio.Future[str]]] = {}
        self._loop = asyncio.get_running_loop()
        self._stopping = threading.Event()
        self._listening_until = 0.0
        # A decision may have slipped by the listener.
        self._missed = threading.Event()

    def start(self) -> None:
        wakeups.call_decided.connect(self._decided)
        jobs = [self._poll, self._listen] if connection.vendor == "postgresql" else [self._poll]
        for job in jobs:
            threading.Thread(target=self._keep_up, args=[job], name="waits", daemon=True).start()

    def stop(self) -> None:
        """Send everyone away with no news, so that they ask again and the process can end."""
        self._stopping.set()
        for call_id in list(self._waiting):
            self._resolve(call_id, "")

    @contextmanager
    def watch(self, call_id: str) -> Iterator[asyncio.Future[str]]:
        """A future of the call's next status. Watch first and read after, or a decision can slip by."""
        future: asyncio.Future[str] = self._loop.create_future()
        self._waiting.setdefault(call_id, set()).add(future)
        if self._stopping.is_set():
            future.set_result("")
        try:
            yield future
        finally:
            self._waiting[call_id].discard(future)
            if not self._waiting[call_id]:
                del self._waiting[call_id]

    def _resolve(self, call_id: str, status: str) -> None:
        for future in self._waiting.get(call_id, ()):
            if not future.done():
                future.set_result(status)

    def _decided(self, call_id: str, status: str, **kwargs: Any) -> None:
        if not self._stopping.is_set():
            self._loop.call_soon_threadsafe(self._resolve, call_id, status)

    def _keep_up(self, job: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            try:
                job()
            except Exception as error:
                logger.warning("Waiting clients lost the database, and will try again: %s", error)
            connection.close()
            self._stopping.wait(POLL_SECONDS)

    def _poll(self) -> None:
        while not self._stopping.wait(POLL_SECONDS):
            if self._missed.is_set() or time.monotonic() > self._listening_until:
                self._missed.clear()
                self._catch_up()

    def _catch_up(self) -> None:
        call_ids = list(self._waiting)
        for start in range(0, len(call_ids), _BATCH):
            moved = (
                Call.objects.visible_to(VISTO)
                .filter(pk__in=call_ids[start : start + _BATCH])
                .exclude(AWAITED)
            )
            for call_id, status in moved.values_list("pk", "status"):
                self._decided(str(call_id), status)

    def _listen(self) -> None:
        with closing(direct.connect()) as listener:
            if not listener.is_direct:
                logger.warning(
                    "Behind a pooler, waits end up to a second late. Set VISTO_DIRECT_DATABASE_URL."
                )
                self._stopping.wait()
                return
            try:
                while not self._stopping.is_set():
                    # Said again and again, because a link that has gone silent looks like one with no news.
                    listener.connection.execute(statements.LISTEN)
                    self._listening_until = time.monotonic() + SLOW_POLL_SECONDS + POLL_SECONDS
                    self._missed.set()
                    for notice in listener.connection.notifies(timeout=SLOW_POLL_SECONDS):
                        self._decided(*notice.payload.split())
            finally:
                self._listening_until = 0
