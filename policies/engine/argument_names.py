"""Finds arguments that a rule and a tool could read differently: by dots in a key, or by letter case."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

# A step in a path that stands for any item of a list, or any key of an object.
ANY = "*"
_NESTED = (dict, list, tuple)


class Spellings:
    """The names that are read from one object, each with those that are read inside it."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self._inside: dict[str, Spellings] = {}
        self._by_folded: dict[str, str] = {}
        for path in sorted(paths):
            steps = path.split(".")
            self._add(steps)
            # The dots may be those of one key.
            self._add([path])

    def _add(self, steps: list[str]) -> None:
        level = self
        for step in steps:
            level._by_folded[_folded(step)] = step
            level = level._inside.setdefault(step, Spellings())

    def in_another_case(self, value: Any) -> str | None:
        """Return a name that is read, if the value has a key that differs from it only by letter case."""
        if not self._inside:
            return None
        if isinstance(value, dict):
            for key, item in value.items():
                inside = self._inside.get(key)
                if inside is None:
                    name = self._by_folded.get(_folded(key))
                else:
                    name = inside.in_another_case(item) if inside._inside else None
                if name:
                    return name
        if ANY in self._inside and isinstance(value, _NESTED):
            for item in value.values() if isinstance(value, dict) else value:
                name = self._inside[ANY].in_another_case(item)
                if name:
                    return name
        return None


def _folded(key: str) -> str:
    # Some readers compare in upper case, where a dotless i is an I.
    return key.upper().casefold()


def have_two_readings(arguments: Mapping[str, Any]) -> bool:
    """Say whether a rule and the tool could find different values under one name. Give it clear JSON."""
    is_flat = True
    for key, item in arguments.items():
        # A rule would read this key, while the tool looks in the object, even if it finds nothing there.
        if "." in key and isinstance(arguments.get(key.partition(".")[0]), dict):
            return True
        if isinstance(item, _NESTED):
            is_flat = False
    return not is_flat and _repeats_a_name(arguments, None, set())


def _repeats_a_name(value: Any, name: Any, seen: set[bytes]) -> bool:
    """A name is kept as a running hash, so that a long key is not copied for each value under it.

    It is None down to the first object with a dotted key, since no name can be repeated above that.
    """
    if not isinstance(value, dict):
        return any(_repeats_a_name(item, None, set()) for item in value if isinstance(item, _NESTED))
    if name is None and "." in "".join(value):
        name, seen = hashlib.sha256(), set()
    for key, item in value.items():
        inner = None
        if name is not None:
            inner = name.copy()
            inner.update(f".{key}".encode())
            if inner.digest() in seen:
                return True
            seen.add(inner.digest())
        if isinstance(item, _NESTED) and _repeats_a_name(item, inner, seen):
            return True
    return False
