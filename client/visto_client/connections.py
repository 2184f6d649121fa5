"""Async connections, kept between requests. Each belongs to one event loop, and programs start many."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import httpcore

_MOST_IDLE = 20


@dataclass
class _Shelf:
    room: int
    idle: list[httpcore.AsyncConnectionPool] = field(default_factory=list)

    async def until_the_loop_ends(self) -> AsyncIterator[None]:
        """A generator, since closing those is the one thing that a loop does for others as it ends."""
        try:
            yield
        finally:
            self.room = 0
            while self.idle:
                await self.idle.pop().aclose()


class Connections:
    """A client for each borrower, because httpcore looks through its whole pool at every request."""

    def __init__(self, connect: Callable[[], httpcore.AsyncConnectionPool]) -> None:
        self._connect = connect
        self._loops: dict[asyncio.AbstractEventLoop, tuple[_Shelf, AsyncIterator[None]]] = {}

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[httpcore.AsyncConnectionPool]:
        shelf = await self._shelf()
        client = shelf.idle.pop() if shelf.idle else self._connect()
        try:
            yield client
        finally:
            # httpcore itself drops a connection whose request was cut short.
            if len(shelf.idle) < shelf.room:
                shelf.idle.append(client)
            else:
                await client.aclose()

    def close(self) -> None:
        # A loop also closes a generator that is dropped.
        self._loops = {}

    async def _shelf(self) -> _Shelf:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            # Under Trio nothing is kept.
            return _Shelf(room=0)
        if known := self._loops.get(loop):
            return known[0]
        for ended in [each for each in [*self._loops] if each.is_closed()]:
            self._loops.pop(ended, None)
        shelf = _Shelf(_MOST_IDLE)
        keeper = shelf.until_the_loop_ends()
        self._loops[loop] = shelf, keeper
        await anext(keeper)
        return shelf
