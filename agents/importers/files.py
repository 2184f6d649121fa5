"""The records of a JSON or JSON Lines file, one at a time and in flat memory."""

import codecs
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from types import SimpleNamespace
from typing import IO, Any

import ijson

from agents.evaluation.records import RunRecord
from agents.importers import formats
from agents.importers.messages import is_message

MAX_DEPTH = 200
_OPENING, _CLOSING = {"start_map", "start_array"}, {"end_map", "end_array"}


class BadRecord(ValueError):
    pass


def runs(file: IO[bytes]) -> Iterator[RunRecord]:
    position = 1
    try:
        for record, tasks in _records(file):
            yield formats.read(record, tasks)
            position += 1
    except UnicodeDecodeError:
        raise BadRecord("The file is not UTF-8 text. Save it as UTF-8.") from None
    except ijson.JSONError as error:
        said = error.args[0].decode() if isinstance(error.args[0], bytes) else str(error)
        raise BadRecord(
            f"record {position}: it is not valid JSON ({said.splitlines()[0].strip('. ')})."
        ) from None
    except (ValueError, ArithmeticError) as error:
        raise BadRecord(f"record {position}: {error!s:.300}.") from None
    if position == 1:
        raise BadRecord("The file has no runs.")


def _records(file: IO[bytes]) -> Iterator[tuple[Any, dict[str, Any]]]:
    shape = _shape(file)
    if shape == "tau2":
        listed = (task for task in _values(file, "tasks.item") if isinstance(task, dict))
        tasks = {str(formats.whole(task.get("id"))): task for task in listed}
        yield from ((record, tasks) for record in _values(file, "simulations.item"))
    elif shape:
        values = _values(file, "item" if shape == "list" else "")
        for first in values:
            if not is_message(first):
                yield from ((record, {}) for record in chain([first], values))
            elif shape == "list":
                # Each list in the file is one conversation.
                yield from ((record, {}) for record in _values(file, ""))
            else:
                yield [first, *values], {}
            return


def _shape(file: IO[bytes]) -> str:
    """From the outermost keys of the first value. Empty for an empty file."""
    if not _rewound(file).read(65536).strip():
        return ""
    depth = 0
    for event, value in ijson.basic_parse(_rewound(file), multiple_values=True):
        depth += (event in _OPENING) - (event in _CLOSING)
        if depth == 1 and event == "start_array":
            return "list"
        if depth == 1 and (event, value) == ("map_key", "simulations"):
            return "tau2"
        if depth == 0:
            break
    return "objects"


def _values(file: IO[bytes], prefix: str) -> Iterator[Any]:
    """The values at `prefix`: the whole, the outermost list's items, or those of a list under one key."""
    wanted = len(prefix.split(".")) if prefix else 0
    section, builder, depth = None, None, 0
    for event, value in ijson.basic_parse(_rewound(file), multiple_values=True):
        if builder is None and event == "map_key":
            section = value if depth == 1 else section
            continue
        opens, closes = event in _OPENING, event in _CLOSING
        if builder is None and depth == wanted and not closes and (wanted < 2 or prefix == f"{section}.item"):
            builder = ijson.ObjectBuilder()
        depth += opens - closes
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        if builder is not None:
            builder.event(event, float(value) if type(value) is Decimal else value)
            if depth == wanted:
                yield builder.value
                builder = None


def _rewound(file: IO[bytes]) -> Any:
    file.seek(0)
    # Only `read`: given the chance, ijson would call `readinto` on the file underneath.
    return SimpleNamespace(read=codecs.EncodedFile(file, "utf-8", "utf-8-sig").read)
