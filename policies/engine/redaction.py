"""Masking the arguments that a policy names in `redact`."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

MASK = "[redacted]"
# A shorter value would be found all over ordinary text.
_SHORTEST_ECHO = 4
# Past this, looking for each value would take too long, so whatever could be one is masked.
MOST_VALUES = 2000
_NEXT = re.compile(r"[^\s\ufeff]")
# Tools also write line breaks inside strings unescaped.
_DECODER = json.JSONDecoder(strict=False)


class Redactor:
    """Masks the named keys at any depth, in any case, and wherever their values recur.

    Those values are the ones in `sources`, and `values`.
    """

    def __init__(self, names: Iterable[str], *sources: Any, values: Iterable[str] = ()) -> None:
        # A path such as card.number masks every `number`: too much rather than nothing.
        self.names = frozenset(key.lower() for name in names for key in (name, name.rpartition(".")[2]))
        # A tool's result is often JSON inside a string.
        keys = "|".join(map(re.escape, sorted(self.names)))
        key = rf"(?:[\w.-]{{0,200}}\.)?(?:{keys})(?:\.[\w.-]{{0,200}})?"
        self._in_text = re.compile(rf'("{key}"\s*:\s*)(?:"(?:[^"\\]|\\.)*+"?|[\d.]+)', re.IGNORECASE)
        self._echoes = sorted({*self.values_in(sources), *values}, key=len, reverse=True)
        self._has_too_many = len(self._echoes) > MOST_VALUES

    def values_in(self, source: Any) -> list[str]:
        """Return the different values under the names, as text. It stops at one too many."""
        found: dict[str, None] = {}
        for secret in map(str, self._secrets(source) if self.names else ()):
            if len(found) > MOST_VALUES:
                break
            if len(secret) >= _SHORTEST_ECHO and secret != MASK:
                found[secret] = None
        return list(found)

    def mask(self, value: Any) -> Any:
        if not self.names:
            return value
        if isinstance(value, dict):
            return {
                shown: MASK if self._is_named(key) else self.mask(value[key])
                for shown, key in self._shown_keys(value).items()
            }
        if isinstance(value, list | tuple):
            return [self.mask(item) for item in value]
        if type(value) in (int, float):
            return MASK if self._may_be_forgotten(str(value)) or str(value) in self._echoes else value
        if not isinstance(value, str):
            return value
        if self._may_be_forgotten(value):
            return MASK
        pieces = [value]
        for echo in self._echoes:
            if echo in value:
                pieces = [part for piece in pieces for part in piece.split(echo)]
        return self._in_text.sub(rf'\1"{MASK}"', MASK.join(pieces))

    def _may_be_forgotten(self, text: str) -> bool:
        return self._has_too_many and len(text) >= _SHORTEST_ECHO

    def _shown_keys(self, value: dict[Any, Any]) -> dict[Any, Any]:
        """Return each key by how it is shown. A masked one is numbered, so that no entry hides another."""
        keys = {}
        for number, key in enumerate(value, 1):
            shown = key if str(key).lower() in self.names else self.mask(key)
            if shown != key:
                shown = f"{shown} #{number}"
                while shown in value:
                    shown += "#"
            keys[shown] = key
        return keys

    def restore(self, edited: Any, original: Any, path: str = "arguments") -> Any:
        """Put back each masked value that an edit left as it was shown."""
        if isinstance(edited, dict):
            return self._restore_entries(edited, original if isinstance(original, dict) else {}, path)
        if isinstance(edited, list):
            items = original if isinstance(original, list) else []
            # In a list that was reordered or cut, a position no longer says whose secret it was.
            shown = self.mask(items)
            moved = len(items) != len(edited) or any(
                a != b and a in shown for a, b in zip(edited, shown, strict=True)
            )
            return [
                self.restore(item, None if moved else items[at], f"{path}[{at}]")
                for at, item in enumerate(edited)
            ]
        if self.names and isinstance(edited, str) and MASK in edited:
            if edited != self.mask(original):
                raise _moved(path)
            return original
        return edited

    def _restore_entries(self, edited: dict[str, Any], before: dict[str, Any], path: str) -> dict[str, Any]:
        keys = self._shown_keys(before)
        restored = {}
        for shown, item in edited.items():
            key = keys.get(shown, shown)
            if key in restored or (self.names and MASK in key and key not in before):
                raise _moved(f"{path}.{shown}")
            if item == MASK and key in before and self._is_named(key):
                restored[key] = before[key]
            else:
                restored[key] = self.restore(item, before.get(key), f"{path}.{shown}")
        return restored

    def _is_named(self, key: object) -> bool:
        # The key "card.number" is a number in a card, as the nested spelling is.
        name = str(key).lower()
        return name in self.names or not self.names.isdisjoint(name.split("."))

    def _secrets(self, value: Any, inside: bool = False) -> Iterator[Any]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from self._secrets(item, inside or self._is_named(key))
        elif isinstance(value, list | tuple):
            for item in value:
                yield from self._secrets(item, inside)
        elif inside and value is not None and not isinstance(value, bool):
            yield value
        elif isinstance(value, str):
            # Only JSON as a whole. Prose that the agent reads must not choose what people cannot see.
            with suppress(ValueError, RecursionError):
                yield from self._secrets(_documents(value))


def _moved(path: str) -> ValueError:
    return ValueError(f"{path} has a masked value that was moved or changed. Write it out in full.")


def _documents(text: str) -> list[Any]:
    """Read a text that is nothing but JSON: one value or several, with any white space around them."""
    found = []
    end = 0
    while start := _NEXT.search(text, end):
        if start[0] not in '{["':
            return []
        document, end = _DECODER.raw_decode(text, start.start())
        found.append(document)
    return found
