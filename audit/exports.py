"""Handing the log out, which is itself an entry."""

from collections.abc import Iterable, Iterator

from django.db import transaction

from audit import formats, log
from audit.filters import LogFilter

_CHUNK = 64 * 1024


def export(found: LogFilter, format: str, *, by: object) -> Iterator[str]:
    """Record the export now, and stream the entries of a valid filter, oldest first."""
    with transaction.atomic():
        log.record("audit.exported", actor=by, data={"format": format, "filter": found.chosen})
    return _chunks(formats.WRITERS[format](log.links(found.qs), bool(found.chosen)))


def _chunks(lines: Iterable[str]) -> Iterator[str]:
    chunk, size = [], 0
    for line in lines:
        chunk.append(line)
        if (size := size + len(line)) >= _CHUNK:
            yield "".join(chunk)
            chunk, size = [], 0
    yield "".join(chunk)
