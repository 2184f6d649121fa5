"""Work that goes on when the request that began it is cancelled."""

import asyncio
from collections.abc import Coroutine
from contextvars import Context
from typing import Any, TypeVar

T = TypeVar("T")
# The loop keeps only weak references.
_running: set[asyncio.Task[Any]] = set()


def start(work: Coroutine[Any, Any, T], context: Context | None = None) -> asyncio.Task[T]:
    task = asyncio.get_running_loop().create_task(work, context=context)
    _running.add(task)
    task.add_done_callback(_forget)
    return task


def future() -> asyncio.Future[Any]:
    made = asyncio.get_running_loop().create_future()
    made.add_done_callback(need_not_be_awaited)
    return made


def _forget(task: asyncio.Task[Any]) -> None:
    _running.discard(task)
    need_not_be_awaited(task)


def need_not_be_awaited(done: asyncio.Future[Any]) -> None:
    if not done.cancelled():
        done.exception()
