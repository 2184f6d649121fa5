"""Times, however a file writes them."""

import re
from datetime import UTC, datetime
from typing import Any

HOW_TO_WRITE = "Write it like 2025-01-31T16:20:00Z"
# Unix time from 2001 to 2033, in any unit. No date that is written in digits alone looks like it.
_UNIX = re.compile(r"1[0-9]{9}(?:[0-9]{3}){0,3}(?:\.[0-9]+)?")


def moment(value: Any) -> datetime | None:
    """Read a datetime, ISO text, or Unix time in seconds, milliseconds, microseconds or nanoseconds."""
    if isinstance(value, str) and _UNIX.fullmatch(value):
        value = float(value)
    try:
        if type(value) in (int, float):
            unit = next((unit for unit in (1, 10**3, 10**6) if value < 10**11 * unit), 10**9)
            # A small number counts turns or elapsed seconds.
            return datetime.fromtimestamp(value / unit, UTC) if value >= 10**8 else None
        at = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError, OSError):
        return None


def timestamp(value: Any) -> datetime | None:
    """Read a field that is surely a time, and refuse text that is none."""
    at = moment(value)
    if at is None and isinstance(value, str) and value.strip():
        raise ValueError(f"has the timestamp {value!r:.40}. {HOW_TO_WRITE}")
    return at
