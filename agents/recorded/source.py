"""One input file of JSON or JSON Lines, read as often as need be and in flat memory."""

import codecs
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Protocol

import ijson

from agents.evaluation.records import RunRecord
from visto_core import canonical

MAX_DEPTH = 200
TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"
# In place of a program's name, in the id of a run that was made from spans.
TRACE = "trace"
_MAX_KEYS = 1000
_SESSION = "session:"
_OPENING, _CLOSING = {"start_map", "start_array"}, {"end_map", "end_array"}


class BadRecord(ValueError):
    """Its message gives the file, the place and the cause."""


class Source:
    def __init__(self, name: str, file: IO[bytes] | Path) -> None:
        """A path is open only while it is read, so an import may have any number of them."""
        self.name, self._file = name, file
        with self._opened() as opened:
            if not opened.seekable():
                raise self.bad("", "It is a pipe, and is read more than once. Save it as a file")
            self.size = opened.seek(0, 2)
        # Where the latest read ended, for the progress bar.
        self.offset = 0
        self.passed_over: Counter[str] = Counter()
        self.formats: set[str] = set()

    @property
    def is_list(self) -> bool:
        """Say whether the first value is a list."""
        return self._outline[0]

    @property
    def keys(self) -> frozenset[str]:
        """Return the outermost keys of the first value or, for a list, of its first item."""
        return self._outline[1]

    def values(self, path: str) -> Iterator[Any]:
        """Yield the values at a path such as `data.item`, from the start. "" is each top-level value."""
        position = 1
        with self.parsing(lambda: f"record {position}"):
            for value in _at_path(self.events(), path.split(".") if path else []):
                yield value
                position += 1

    def records(self) -> Iterator[Any]:
        """Yield the items of a list, or the values of JSON Lines."""
        return self.values("item" if self.is_list else "")

    def placed(self) -> Iterator[tuple[str, Any]]:
        """Yield the records, each with its place."""
        return ((f"record {number}", value) for number, value in enumerate(self.records(), 1))

    def events(self) -> Iterator[tuple[str, Any]]:
        """Yield the parser's events, from the start. Read them inside `parsing`."""
        with self._opened() as file:
            if _Text(self, file).read(65536).strip() or self.size > 65536:
                yield from ijson.basic_parse(_Text(self, file), multiple_values=True)

    def lines(self, longest: int = -1) -> Iterator[bytes]:
        """Yield the lines as they are written, from the start. One past `longest` comes in pieces."""
        with self._opened() as file:
            offset = 0
            while file.seek(offset) < self.size and (line := file.readline(longest)):
                self.offset = offset = offset + len(line)
                yield line

    def pass_over(self, what: str, count: int = 1) -> None:
        """Count something that was understood and is not kept. `what` is a plural, such as "images"."""
        if count:
            self.passed_over[what] += count

    def bad(self, place: str, cause: str) -> BadRecord:
        return BadRecord(": ".join(filter(None, [self.name, place, f"{cause:.400}."])))

    @contextmanager
    def parsing(self, place: Callable[[], str]) -> Iterator[None]:
        """Turn what is wrong with the text into a refusal, at the place that was reached."""
        try:
            yield
        except UnicodeDecodeError:
            raise self.bad("", "The file is not UTF-8 text. Save it as UTF-8") from None
        except ijson.JSONError as error:
            said = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            cause = f"it is not valid JSON ({said.splitlines()[0].strip('. ')})"
            if "NaN" in said or "Infinity" in said:
                cause += ". JSON has no NaN or Infinity: write null"
            if "```" in said:
                cause += ". Remove any Markdown fence (```) around it"
            raise self.bad(place(), cause) from None
        except (ValueError, ArithmeticError) as error:
            raise self.bad(place(), str(error)) from None

    @contextmanager
    def reading(self, place: str) -> Iterator[None]:
        """Turn what goes wrong with one value into a refusal that names the file and `place`."""
        try:
            yield
        except BadRecord:
            raise
        except (ValueError, ArithmeticError) as error:
            # The guards leave the subject to their caller.
            raise self.bad(place, f"it {error}" if str(error).startswith("has ") else str(error)) from None
        except RecursionError:
            # JSON inside a text, which the file's own limit does not reach.
            raise self.bad(place, TOO_DEEP) from None
        except KeyError as error:
            raise self.bad(place, f"it has no {error!s:.60}") from None
        except (AttributeError, IndexError, TypeError):
            raise self.bad(place, "it has a field of the wrong type") from None

    @cached_property
    def _outline(self) -> tuple[bool, frozenset[str]]:
        is_list, depth = False, 0
        keys: set[str] = set()
        # What is wrong with the text is reported by `values`, which knows the place.
        with suppress(ijson.JSONError, ValueError, ArithmeticError):
            for event, value in self.events():
                if depth == 0 and event == "start_array":
                    is_list, depth = True, 1
                    continue
                depth += (event in _OPENING) - (event in _CLOSING)
                if event == "map_key" and depth == 1 + is_list:
                    keys.add(value)
                if depth <= is_list or depth > MAX_DEPTH or len(keys) >= _MAX_KEYS:
                    break
        return is_list, frozenset(keys)

    def _opened(self) -> AbstractContextManager[IO[bytes]]:
        return self._file.open("rb") if isinstance(self._file, Path) else nullcontext(self._file)


class _Text:
    """The file from its start, less any byte order mark. Each has its own offset, so passes can overlap."""

    def __init__(self, source: Source, file: IO[bytes]) -> None:
        self._source, self._file, self._offset = source, file, 0
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")()

    def read(self, size: int) -> bytes:
        self._file.seek(self._offset)
        chunk = self._file.read(size)
        self._source.offset = self._offset = self._offset + len(chunk)
        text = self._decoder.decode(chunk, final=bool(size) and self._offset >= self._source.size)
        return text.encode()


def _at_path(events: Iterator[tuple[str, Any]], wanted: list[str]) -> Iterator[Any]:
    path: list[str] = []
    for event, value in events:
        if event == "map_key":
            path[-1] = value
        elif event in _CLOSING:
            path.pop()
        elif path == wanted:
            yield build(event, value, events, len(path))
        elif event == "start_map" and not path and wanted == ["item"]:
            # Or a run that was appended to a list of them would be lost.
            raise ValueError("it is outside the list that the file began with")
        elif event in _OPENING:
            _require_shallow(len(path))
            path.append("item")


def build(event: str, value: Any, events: Iterator[tuple[str, Any]], depth: int) -> Any:
    """Build the value that this event begins."""
    if event not in _OPENING:
        return float(value) if type(value) is Decimal else value
    _require_shallow(depth)
    if event == "start_map":
        members = {}
        for event, key in events:
            if event == "end_map":
                break
            members[key] = build(*next(events), events, depth + 1)
        return members
    items = []
    for event, item in events:
        if event == "end_array":
            break
        items.append(build(event, item, events, depth + 1))
    return items


def _require_shallow(depth: int) -> None:
    if depth >= MAX_DEPTH:
        raise ValueError(TOO_DEEP)


class Reader(Protocol):
    """A module that reads whole files."""

    def recognises(self, source: Source) -> str:
        """Return the format's name for people, or nothing."""

    def runs(self, sources: Sequence[Source]) -> Iterator[RunRecord]:
        """Yield the runs from all the files that it recognised, since one run can be spread over several."""


def external_id(content: Any) -> str:
    """Name a run by content, so that the same run is known again in another file or layout."""
    return f"import:{canonical.sha256(canonical.dumps(canonical.storable(content)))[:40]}"


def session_id(runtime: str, name: str) -> str:
    """Make an id from a session's name, for a run that may go on after it was imported."""
    return f"{_SESSION}{runtime}:{name}"


def is_session(external_id: str, runtime: str = "") -> bool:
    return external_id.startswith(_SESSION + runtime)
