"""Tells the database, every second, which of an agent's calls still have a client waiting in this process."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from django.db import Error

from approvals.gateway import deliveries, process_messages
from visto.gateway.database import Database
from visto.serving.exchange import Refused
from visto_core import clock
from visto_relay import tasks
from visto_relay.gates import PRESENCE_SECONDS
from visto_relay.sessions import Receipt


@dataclass(frozen=True)
class Waiting:
    call: UUID
    request: str
    # The address of a letter that would say that it was cancelled, through another process.
    cancellation: str
    receipt: Receipt


class Presence:
    """One statement serves all the requests, however many they are."""

    def __init__(self, database: Database, caller: str) -> None:
        self._database, self._caller = database, caller
        self._waiting: dict[str, Waiting] = {}
        self._telling: asyncio.Task[None] | None = None

    def stay(self, waiting: Waiting) -> Callable[[], object]:
        """Give the function that ends the request's stay."""
        self._waiting[waiting.request] = waiting
        if self._telling is None or self._telling.done():
            self._telling = tasks.start(self._keep_telling())
        return partial(self._waiting.pop, waiting.request)

    async def _keep_telling(self) -> None:
        while True:
            await asyncio.sleep(PRESENCE_SECONDS)
            if not self._waiting:
                return
            with suppress(Error, Refused):
                for cancelled in await self._database.finish(self._caller, self._tell):
                    cancelled.receipt.settle(delivered=False)

    def _tell(self) -> list[Waiting]:
        """Give those that turn out to have been cancelled."""
        # Before the requests are read, so that the time is true however long this waited for its turn.
        now = clock.now()
        waiting = list(self._waiting.copy().values())
        cancelled = process_messages.has_come([each.cancellation for each in waiting if each.cancellation])
        there = [each for each in waiting if each.cancellation not in cancelled]
        deliveries.note_presence([each.call for each in there], [each.request for each in there], now)
        return [each for each in waiting if each.cancellation in cancelled]
