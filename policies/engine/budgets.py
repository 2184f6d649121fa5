"""What one decision may spend. Agents choose the input, and some input makes a check very slow."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from visto_core import canonical

# Fixed in the CEL package.
CONDITION_STEPS = 10_000
HISTORY_BYTES = 20_000_000
# What a call counts against that, besides its text.
A_ROW = 100
# Each value is looked for in each text, and this is the characters of all those searches.
SEARCH_CHARACTERS = 1_000_000_000
SCHEMA_SECONDS = 0.25
SCHEMA_SECONDS_A_MEGABYTE = 3

_hurry: ContextVar[float | None] = ContextVar("hurry", default=None)


class OverBudget(ValueError):
    """Its message names the budget, and never a value."""


@contextmanager
def hurried(seconds: float) -> Iterator[None]:
    """Shorten the time budget, for a caller that has the call judged again elsewhere if it runs out."""
    token = _hurry.set(seconds)
    try:
        yield
    finally:
        _hurry.reset(token)


class SchemaTime:
    """Counts the thread's own processor time, so that a busy machine refuses nothing."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._began = time.thread_time()
        self._steps = 0
        hurry = _hurry.get()
        self._seconds = hurry or SCHEMA_SECONDS
        # Large arguments earn more time, but are measured only if it is needed.
        self._unmeasured = None if hurry else arguments

    def spend(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps < 50:
            return
        self._steps = 0
        spent = time.thread_time() - self._began
        if spent > self._seconds and self._unmeasured is not None:
            self._seconds += SCHEMA_SECONDS_A_MEGABYTE * len(canonical.dumps(self._unmeasured)) / 1e6
            self._unmeasured = None
        if spent > self._seconds:
            raise OverBudget(
                f"it passed its time budget of {self._seconds:.2f} s. Send smaller or less nested arguments"
            )


def check_history(size: int, advice: str = "Start a new run") -> None:
    if size > HISTORY_BYTES:
        most = f"{HISTORY_BYTES // 10**6} MB"
        raise OverBudget(f"it would read more than its budget of {most} of earlier calls. {advice}")


def check_search(characters: int) -> None:
    if characters > SEARCH_CHARACTERS:
        raise OverBudget(
            "it passed its budget for finding where values came from. Send fewer of them at once"
        )
