"""The gateway works on the event loop, and goes to a thread for the database and for large values."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from contextvars import Context
from functools import partial
from time import thread_time
from typing import TypeVar

from django.db import close_old_connections

from visto.serving.turns import Turns
from visto_relay import tasks

T = TypeVar("T")


class Database:
    def __init__(self, executor: Executor, turns: Turns) -> None:
        self._executor, self._turns = executor, turns

    async def do(self, caller: str, work: Callable[[], T], size: int = 0) -> T:
        """Do work on `size` bytes in the caller's turn. Raises Refused if that does not come."""
        return await self._do(partial(self._turns.take, size=size), caller, work, size)

    async def finish(self, caller: str, work: Callable[[], T]) -> T:
        """Do work for a call that has been sent. Putting it off would make its outcome doubtful."""
        return await self._do(self._turns.take_to_finish, caller, work)

    def in_a_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Do work for somebody who has a turn."""
        return asyncio.get_running_loop().run_in_executor(self._executor, Context().run, work)

    async def _do(
        self, take: Callable[[str], Awaitable[None]], caller: str, work: Callable[[], T], size: int = 0
    ) -> T:
        seconds = 0.0

        def timed() -> T:
            nonlocal seconds
            began = thread_time()
            # As around a request.
            close_old_connections()
            try:
                return work()
            finally:
                seconds = thread_time() - began

        def end(done: asyncio.Future[T]) -> None:
            tasks.need_not_be_awaited(done)
            self._turns.give_back(caller, seconds, size)

        try:
            await take(caller)
        except asyncio.CancelledError:
            # It may be an outcome, which must be recorded whatever becomes of its request.
            tasks.start(self._do(take, caller, work, size))
            raise
        try:
            doing = self.in_a_thread(timed)
        except RuntimeError:
            self._turns.give_back(caller, size=size)
            raise
        # A thread goes on when its request is cancelled, and keeps the turn until it ends.
        doing.add_done_callback(end)
        return await asyncio.shield(doing)
