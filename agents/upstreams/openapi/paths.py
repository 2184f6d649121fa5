"""Paths that overlap. With the id `all`, a call of `/orders/{id}` would reach `/orders/all` instead."""

import glob
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


def more_exact(template: str, others: Iterable[str]) -> list[str]:
    """Return those of the others, of as many segments, that a server would prefer for some of its values."""
    fixed = _fixed_length(template)
    return sorted(each for each in others if _fixed_length(each) > fixed and _overlap(template, each))


def fits(path: str, template: str) -> bool:
    """Compare in any letter case, as some servers do."""
    return fnmatchcase(path.lower(), PLACEHOLDER.sub("?*", glob.escape(template.lower())))


def _fixed_length(template: str) -> int:
    return len(PLACEHOLDER.sub("", template))


def _overlap(first: str, second: str) -> bool:
    pairs = zip(first.lower().split("/"), second.lower().split("/"), strict=True)
    return all(one == other or "{" in one or "{" in other for one, other in pairs)
