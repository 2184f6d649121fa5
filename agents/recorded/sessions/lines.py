"""The lines of a session file, which its program may still be writing."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agents.recorded.sessions import left_out
from agents.recorded.source import MAX_DEPTH, TOO_DEEP, BadRecord, Source

Line = dict[str, Any]

# Other formats put a whole file on one line.
_LONGEST_FIRST_LINE = 2**20
_DECODER = json.JSONDecoder()
_NOT_A_SPACE = re.compile(r"\S")


def first(source: Source) -> Line:
    """Return the first line, whatever is wrong with later ones.

    A long or indented one gives only its keys.
    """
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(next(source.lines(_LONGEST_FIRST_LINE), b"")), dict):
            return value
    return dict.fromkeys(source.keys)


def read(source: Source, *, peeking: bool = False) -> Iterator[tuple[str, Line]]:
    """Yield each line with its place. While `peeking`, nothing is counted as passed over."""
    started = False
    for number, text in enumerate(source.lines(), 1):
        if not text.strip():
            continue
        place = f"line {number}"
        try:
            for value in _values(text):
                if isinstance(value, list) and not started:
                    break
                if text.count(b"{") + text.count(b"[") > MAX_DEPTH and _is_too_deep(value):
                    raise source.bad(place, TOO_DEEP)
                started = True
                yield place, _an_object(source, place, value)
        except BadRecord:
            raise
        except RecursionError:
            raise source.bad(place, TOO_DEEP) from None
        except ValueError as error:
            if not started:
                break
            # Only the last line can lack its end. A later import reads it, once it is whole.
            if not text.endswith(b"\n") and text.startswith(b"{"):
                source.pass_over(left_out.CUT_LINES, not peeking)
                return
            raise source.bad(place, _cause(error)) from None
        if not started:
            break
    if not started:
        # Indented, or gathered into a list.
        for place, value in source.placed():
            yield place, _an_object(source, place, value)


def _values(line: bytes) -> Iterator[Any]:
    """Yield a line's values. There are several where two writers met, and a line's end was lost."""
    text, position = line.removeprefix(codecs.BOM_UTF8).decode(), 0
    while start := _NOT_A_SPACE.search(text, position):
        value, position = _DECODER.raw_decode(text, start.start())
        yield value


def _cause(error: ValueError) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8 text. Save the file as UTF-8"
    return f"it is not valid JSON ({error.msg if isinstance(error, json.JSONDecodeError) else error})"


def _an_object(source: Source, place: str, value: Any) -> Line:
    if not isinstance(value, dict):
        raise source.bad(place, "it is not a JSON object")
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = [each for each in level if isinstance(each, dict | list)]
        if not nested:
            return False
        level = []
        for each in nested:
            level.extend(each.values() if isinstance(each, dict) else each)
    return True
