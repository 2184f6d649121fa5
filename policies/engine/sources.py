"""Where a value came from: the user's words, the result of an earlier call, or nowhere."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from typing import Any
from urllib.parse import unquote

from policies.engine import budgets, written_numbers
from policies.engine.history import History, PastCall
from policies.engine.patterns import ToolSet, matches

Value = str | int | float
# The keys and positions that lead to a value.
Path = tuple[str | int, ...]

# They join two words into one: ana@x.com is no part of ana@x.com.mx.
_JOINERS = frozenset(".-@+")
# In an address these do too: d@x.com is no part of r&d@x.com.
_IN_AN_ADDRESS = ".-@+'\u2019&%!#$*/?^~"
# And these in a path or a URL: /srv is no part of /srv/app.
_IN_A_PATH = frozenset("/\\?#&=:")
_APOSTROPHES = frozenset("'\u2019")
_POSSESSIVE = re.compile(r"['\u2019]s(?![\w@]|[.+-]\w)")
_ACCENTS = re.compile("[\u0300-\u036f]")
# How far to either side of a match a word or a number is followed.
_REACH = 64
# No argument can hold it, so no value is found across two texts.
_BETWEEN_TEXTS = "\0"
# What looking beside a match costs, in characters searched.
_A_MATCH = 2000
_A_NUMBER = 10 * _A_MATCH
# The gateway, visto-mcp and the hook put one of these in place of an input that they were not told.
_TITLES = frozenset({"MCP session", "Claude Code session"})
_LONGEST_KEY = 1000


@dataclass(frozen=True, eq=False)
class Source:
    """Something that the user said, or a call that returned the value."""

    said: str = ""
    call: PastCall | None = None


def values(arguments: Any, names: Collection[str] = ("*",)) -> Iterator[tuple[Path, Value]]:
    """Yield each non-empty string or number under these names or patterns, at any depth and in any case."""
    return _values(arguments, [name.lower() for name in names], (), is_inside=False)


def trace(
    wanted: Iterable[Value],
    run_input: str,
    history: History,
    tools: ToolSet,
    *,
    any_reading: bool = False,
    any_author: bool = False,
) -> dict[Value, Source]:
    """Find the source of each value that has one. The user comes before any tool.

    With `any_reading`, 1,500 is taken as both 1500 and 1.5. That only serves to explain a doubt.
    A model's answer is a source only if `tools` has its tool's exact name, or with `any_author`.
    """
    search, first = _Search(wanted, any_reading), "" if run_input in _TITLES else run_input
    for said in chain([first], history.messages()) if search.left else ():
        search.credit(search.among(search.left, said), Source(said=said))
        if not search.left:
            break
    for call in history.results(tools) if search.left else ():
        if call.by_model and not any_author and call.tool not in tools.names:
            continue
        if call.status == "succeeded" and call.tool in tools:
            returned = search.among(search.left, _as_text(call.result))
            # A tool that repeats what it was given only repeats the model.
            given = search.repeated(returned, _as_repeated(call.arguments)) if returned else set()
            search.credit(returned - given, Source(call=call))
        if not search.left:
            break
    return search.found


def place(value: Value, text: str, *, any_reading: bool = False) -> tuple[int, int] | None:
    """Find where the value first stands whole in the text."""
    return _Search([], any_reading).place(value, text)


class _Search:
    def __init__(self, wanted: Iterable[Value], any_reading: bool) -> None:
        self._any_reading = any_reading
        self.left = set(wanted)
        self.found: dict[Value, Source] = {}
        self._spent = 0
        self._habits = written_numbers.Habits("")

    def credit(self, found: set[Value], source: Source) -> None:
        self.found |= dict.fromkeys(found, source)
        self.left -= found

    def among(self, wanted: set[Value], text: str) -> set[Value]:
        return {value for value in wanted if self.place(value, text)}

    def repeated(self, wanted: set[Value], given: str) -> set[Value]:
        """Return those that a tool could have made of `given`. Here a doubt counts as a match."""
        text = _folded(given)
        if "%" in given:
            text += _BETWEEN_TEXTS + _folded(unquote(given))
        found = set()
        for value in wanted:
            word = _folded(_spelling(value)).strip() or _spelling(value)
            is_there = any(_stands_apart(text, *span) for span in self._matches(word, text))
            if is_there or (not isinstance(value, str) and self._place_number(value, text, any_reading=True)):
                found.add(value)
        return found

    def place(self, value: Value, text: str) -> tuple[int, int] | None:
        if not isinstance(value, str):
            return self._place_number(value, text, self._any_reading)
        for start, end in self._matches(value, text):
            if not _stands_apart(text, start, end) or _is_part_of_a_name(text, start, end):
                continue
            if not (self._cuts_a_number(text, start, start - 1) or self._cuts_a_number(text, end - 1, end)):
                return start, end
        return None

    def _place_number(self, value: int | float, text: str, any_reading: bool) -> tuple[int, int] | None:
        spelling = _spelling(value)
        if self._habits.text is not text:
            self._habits = written_numbers.Habits(text)
        pieces = self._habits.pieces_of(spelling)
        for at, end in chain.from_iterable(self._matches(piece, text) for piece in pieces):
            # Most matches are inside other numbers, and that is quick to see. Only 0 may follow a fraction.
            before, after = text[at - 1 : at], text[end : end + 1]
            if before.isdigit() and text[at].isdigit() and len(spelling) < 4:
                continue
            if after.isdigit() and (after != "0" or "." not in spelling):
                continue
            self._spend(_A_NUMBER)
            number = written_numbers.around(text, at, _REACH + 2 * len(spelling))
            if number is None or Decimal(spelling) not in number.readings:
                continue
            if (number.is_clear or any_reading) and _stands_apart(text, number.start, number.end):
                return number.start, number.end
        return None

    def _cuts_a_number(self, text: str, edge: int, beside: int) -> bool:
        """Say whether a match's first or last character is of a number that goes on: 500 in 1,500."""
        beyond = 2 * beside - edge
        if not 0 <= beyond < len(text) or text[beside] not in written_numbers.SEPARATORS:
            return False
        if not (text[edge].isdigit() and text[beyond].isdigit()):
            return False
        self._spend(_A_NUMBER)
        number = written_numbers.around(text, edge, _REACH)
        return number is None or number.start <= beside < number.end

    def _matches(self, word: str, text: str) -> Iterator[tuple[int, int]]:
        start = 0
        while True:
            at = text.find(word, start)
            self._spend(_A_MATCH + (len(text) if at < 0 else at + len(word)) - start)
            if at < 0:
                return
            yield at, at + len(word)
            start = at + 1

    def _spend(self, characters: int) -> None:
        self._spent += characters
        budgets.check_search(self._spent)


def _stands_apart(text: str, start: int, end: int) -> bool:
    return not (_goes_on(text[max(start - 2, 0) : start][::-1]) or _goes_on(text[end : end + 2]))


def _is_part_of_a_name(text: str, start: int, end: int) -> bool:
    """Say whether a match is cut from a longer name, address or path, at a sign that those can have."""
    word, before, after = text[start:end], text[max(start - _REACH, 0) : start][::-1], text[end : end + 2]
    if _goes_on(before, _APOSTROPHES):
        return True
    if _goes_on(after, _APOSTROPHES) and not _POSSESSIVE.match(text, end):
        return True
    if "@" in word and _goes_on(before.lstrip(_IN_AN_ADDRESS), frozenset()):
        return True
    return ("/" in word or "\\" in word) and (
        _goes_on(after, _IN_A_PATH) or _goes_on(before, frozenset("/\\"))
    )


def _goes_on(beside: str, joiners: frozenset[str] = _JOINERS) -> bool:
    """Judge by the characters on one side of a match, which are given the nearer first."""
    letter = beside[1:2] if beside[:1] in joiners else beside[:1]
    # An accent can be a character of its own.
    return bool(letter) and (letter.isalnum() or letter == "_" or unicodedata.category(letter)[0] == "M")


def _spelling(value: Value) -> str:
    """Give each number one spelling, so that 500.0 is found as 500."""
    if isinstance(value, float):
        text = str(int(value)) if value.is_integer() else repr(value)
        return f"{Decimal(text):f}" if "e" in text else text
    return str(value)


def _both_spellings(written: str) -> str:
    return written + _BETWEEN_TEXTS + _clearly(float(written))


def _clearly(value: Any) -> str:
    """A JSON number has one reading. As text 1.234 has two, so 1.2340 is put beside it."""
    text = _spelling(value)
    if isinstance(value, float | Decimal) and text[-4:-3] == ".":
        return f"{text}{_BETWEEN_TEXTS}{text}0"
    return text


def _folded(text: str) -> str:
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()


def _as_text(value: Any) -> str:
    return _BETWEEN_TEXTS.join(_texts(value))


def _as_repeated(arguments: Any) -> str:
    """A tool may repeat JSON unread, or quote a text as JSON. Both show words that reading would not."""
    written = json.dumps(arguments, ensure_ascii=False, skipkeys=True, default=str)
    return _as_text(arguments) + _BETWEEN_TEXTS + written


def _texts(value: Any) -> Iterator[str]:
    """Keys too: a result often lists things by their ids. No recursion, since a page can nest at will."""
    waiting, seen = [value], {}
    while waiting:
        value = waiting.pop()
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            # A result is often JSON inside a string, whose escapes would hide where a word begins.
            with suppress(ValueError, RecursionError):
                value = json.loads(value, parse_float=_both_spellings)
        if not isinstance(value, dict | list | tuple):
            # In the library a result can be any object, whose text is what a stored run would have.
            if value is not None and not isinstance(value, bool):
                yield _clearly(value)
        elif id(value) not in seen:
            seen[id(value)] = value
            waiting += chain.from_iterable(value.items()) if isinstance(value, dict) else value


def _is_value(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool) and value != ""


def _values(value: Any, names: list[str], path: Path, is_inside: bool) -> Iterator[tuple[Path, Value]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _values(item, names, (*path, key), is_inside or _is_named((*path, key), names))
    elif isinstance(value, list | tuple):
        for position, item in enumerate(value):
            yield from _values(item, names, (*path, position), is_inside)
    elif is_inside and _is_value(value):
        yield path, value


def _is_named(path: Path, names: list[str]) -> bool:
    """`payee.iban` is the key `iban` in a `payee`, or a key that is spelt with the dot."""
    keys = [key for key in path if isinstance(key, str)]
    if len(keys[-1]) > _LONGEST_KEY and any("." in name for name in names):
        # It would be read again for each key under it, so all of those are checked.
        return True
    return any(
        matches(name, ".".join(keys[-count:]).lower())
        for name in names
        for count in range(1, name.count(".") + 2)
    )
