"""The threads on which Django runs."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from threading import Lock
from typing import Any

_Job = tuple[Future[Any], Callable[[], Any]]


class WarmThreads(Executor):
    """Gives a job to the thread that worked last. If all are busy, jobs wait in the order of their coming.

    ThreadPoolExecutor takes its threads in rotation. Each has a database connection of its own, so after one
    busy moment every request would meet the coldest caches and the oldest plans.
    """

    def __init__(self, most: int) -> None:
        # Each starts its thread at its first job.
        self._idle = [ThreadPoolExecutor(1, thread_name_prefix=f"web-{at}") for at in range(most)]
        self._waiting: deque[_Job] = deque()
        self._lock = Lock()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            self._waiting.append((future, partial(fn, *args, **kwargs)))
            if self._idle:
                thread = self._idle.pop()
                thread.submit(self._work, thread)
        return future

    def _work(self, thread: ThreadPoolExecutor) -> None:
        job = self._next_for(thread)
        while job:
            tell = _run(*job)
            # Before anybody hears of the outcome, so that what they ask next comes to this thread.
            job = self._next_for(thread)
            tell()
            # It would keep a large answer in memory during the next job.
            del tell

    def _next_for(self, thread: ThreadPoolExecutor) -> _Job | None:
        with self._lock:
            if self._waiting:
                return self._waiting.popleft()
            self._idle.append(thread)
        return None


def _run(future: Future[Any], work: Callable[[], Any]) -> Callable[[], None]:
    """Do the work, unless it was cancelled. Return what passes on its outcome."""
    if not future.set_running_or_notify_cancel():
        return lambda: None
    try:
        return partial(future.set_result, work())
    except BaseException as error:
        return partial(future.set_exception, error)
