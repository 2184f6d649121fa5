"""Masking the arguments that a policy names in `redact`."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

MASK = "[redacted]"
# A shorter value would be found all over ordinary text.
_SHORTEST_ECHO = 4
MOST_VALUES = 200
_NEXT = re.compile(r"[^\s\ufeff]")
# Tools also write line breaks inside strings unescaped.
_DECODER = json.JSONDecoder(strict=False)


class Redactor:
    """Masks the named keys at any depth, in any case, and wherever their values recur.

    Those values are the first ones in `sources`, and all of `values`.
    """

    def __init__(self, names: Iterable[str], *sources: Any, values: Iterable[str] = ()) -> None:
        # A path such as card.number masks every `number`: too much rather than nothing.
        self.names = frozenset(key.lower() for name in names for key in (name, name.rpartition(".")[2]))
        # A tool's result is often JSON inside a string.
        keys = "|".join(map(re.escape, sorted(self.names)))
        key = rf"(?:[\w.-]{{0,200}}\.)?(?:{keys})(?:\.[\w.-]{{0,200}})?"
        self._in_text = re.compile(rf'("{key}"\s*:\s*)(?:"(?:[^"\\]|\\.)*+"?|[\d.]+)', re.IGNORECASE)
        self._echoes = sorted({*self.values_in(sources), *values}, key=len, reverse=True)

    def values_in(self, source: Any) -> list[str]:
        """The first different values under the names, as text."""
        found: dict[str, None] = {}
        for secret in map(str, self._secrets(source) if self.names else ()):
            if len(found) == MOST_VALUES:
                break
            if len(secret) >= _SHORTEST_ECHO and secret != MASK:
                found[secret] = None
        return list(found)

    def mask(self, value: Any) -> Any:
        if not self.names:
            return value
        if isinstance(value, dict):
            return {key: MASK if self._is_named(key) else self.mask(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.mask(item) for item in value]
        if not isinstance(value, str):
            return MASK if type(value) in (int, float) and str(value) in self._echoes else value
        pieces = [value]
        for echo in self._echoes:
            pieces = [part for piece in pieces for part in piece.split(echo)]
        return self._in_text.sub(rf'\1"{MASK}"', MASK.join(pieces))

    def restore(self, edited: Any, original: Any, path: str = "arguments") -> Any:
        """Put back each masked value that an edit left as it was shown."""
        if isinstance(edited, dict):
            before = original if isinstance(original, dict) else {}
            return {
                key: before[key]
                if item == MASK and key in before and self._is_named(key)
                else self.restore(item, before.get(key), f"{path}.{key}")
                for key, item in edited.items()
            }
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
                raise ValueError(
                    f"{path} has a masked value that was moved or changed. Write it out in full."
                )
            return original
        return edited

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
