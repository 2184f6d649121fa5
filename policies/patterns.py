"""Tool names, and lists of them in which only `*` is special."""

import re
from collections.abc import Iterable

TOOL_NAME = re.compile(r"[A-Za-z0-9_.:/-]{1,128}")
_PATTERN = re.compile(r"[A-Za-z0-9_.:/*-]{1,128}")


def is_tool_name(name: object) -> bool:
    return isinstance(name, str) and TOOL_NAME.fullmatch(name) is not None


def check_pattern(pattern: object) -> str:
    if not isinstance(pattern, str) or not _PATTERN.fullmatch(pattern):
        raise ValueError(
            f"{pattern!r:.140} is not a tool name: use 1 to 128 of A-Z a-z 0-9 _ . : / - and * as a wildcard."
        )
    return pattern


def matches(pattern: str, name: str) -> bool:
    # Not a regular expression, whose backtracking over many stars takes exponential time.
    if "*" not in pattern:
        return pattern == name
    first, *middle, last = pattern.split("*")
    position, end = len(first), len(name) - len(last)
    if position > end or not name.startswith(first) or not name.endswith(last):
        return False
    for part in middle:
        position = name.find(part, position, end)
        if position < 0:
            return False
        position += len(part)
    return True


class ToolSet:
    """Supports `name in tools`."""

    def __init__(self, patterns: Iterable[str], *, ignore_case: bool = False) -> None:
        self._ignore_case = ignore_case
        folded = {
            check_pattern(pattern).lower() if ignore_case else check_pattern(pattern) for pattern in patterns
        }
        self.names = frozenset(pattern for pattern in folded if "*" not in pattern)
        self.wildcards = tuple(sorted(folded - self.names))

    def __contains__(self, name: str) -> bool:
        if self._ignore_case:
            name = name.lower()
        return name in self.names or any(matches(pattern, name) for pattern in self.wildcards)
