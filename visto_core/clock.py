"""The database's time. Deadlines are set on one machine and applied on another, whose clocks may differ."""

import time
from datetime import UTC, datetime, timedelta

from django.db import connection
from django.utils import timezone

_TRUSTED_SECONDS = 2
_offset, _compared_at = timedelta(), 0.0


def now() -> datetime:
    if not is_compared() and connection.vendor == "postgresql":
        connection.ensure_connection()
        with connection.wrap_database_errors:
            asked = datetime.now(UTC)
            compare(connection.connection.execute("SELECT clock_timestamp()").fetchone()[0], asked)
    return timezone.now() + _offset


def is_compared() -> bool:
    """Whether `now` need not ask. By the wall clock, so that one which has just been set is asked about."""
    return abs(time.time() - _compared_at) <= _TRUSTED_SECONDS


def compare(theirs: datetime, asked: datetime) -> None:
    """The database has just said `theirs`, at some moment since we `asked`."""
    global _offset, _compared_at
    # Moved no further than it must be, so that a slow answer does not make time jump.
    _offset = min(max(_offset, theirs - datetime.now(UTC)), theirs - asked)
    _compared_at = time.time()
