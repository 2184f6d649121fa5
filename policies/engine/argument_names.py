"""A policy names an argument by a dotted path, and a key may have dots of its own."""

import hashlib
from collections.abc import Mapping
from typing import Any

_NESTED = (dict, list, tuple)


def have_two_readings(arguments: Mapping[str, Any]) -> bool:
    """Say whether a rule and the tool could find different values under one name. Give it clear JSON."""
    for key in arguments:
        # A rule would read this key, while the tool looks in the object, even if it finds nothing there.
        if "." in key and isinstance(arguments.get(key.partition(".")[0]), dict):
            return True
    return _repeats_a_name(arguments, None, set())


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
