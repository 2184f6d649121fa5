"""Tool names, and lists of them in which only `*` is special."""

import re
from collections.abc import Iterable

TOOL_NAME = re.compile(r"[A-Za-z0-9_.:/-]{1,128}")
# Agents choose the names, so what is remembered about them is bounded.
REMEMBERED = 512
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
        self._known: dict[str, bool] = {}

    def __contains__(self, name: str) -> bool:
        if (known := self._known.get(name)) is not None:
            return known
        folded = name.lower() if self._ignore_case else name
        found = folded in self.names or any(matches(pattern, folded) for pattern in self.wildcards)
        if len(self._known) < REMEMBERED:
            self._known[name] = found
        return found

    def among(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self]


class InBoth(ToolSet):
    """The tools that two lists share, in any letter case. Its `wildcards` may match more than those."""

    def __init__(self, one: Iterable[str], other: Iterable[str]) -> None:
        first, second = ToolSet(one, ignore_case=True), ToolSet(other, ignore_case=True)
        names = [*second.among(first.names), *first.among(second.names)]
        wildcards = [each for each in first.wildcards if any(overlap(each, it) for it in second.wildcards)]
        super().__init__([*names, *wildcards], ignore_case=True)
        self._second = second

    def __contains__(self, name: str) -> bool:
        return super().__contains__(name) and name in self._second


def overlap(one: str, other: str) -> bool:
    """Say whether some name matches both patterns, ignoring case."""
    one, other = one.lower(), other.lower()
    if "*" not in one or "*" not in other:
        return matches(one, other) or matches(other, one)
    (start, *_, end), (other_start, *_, other_end) = one.split("*"), other.split("*")
    same_start = start.startswith(other_start) or other_start.startswith(start)
    return same_start and (end.endswith(other_end) or other_end.endswith(end))
