import difflib
import json
from typing import Any

_KINDS = {"+": "added", "-": "removed", "@": "gap", " ": "same"}


def lines(before: str, after: str) -> list[tuple[str, str]]:
    """What changed, with some context, as (kind, line)."""
    found = list(difflib.unified_diff(before.split("\n"), after.split("\n"), lineterm=""))
    return [(_KINDS[line[0]], "…" if line[0] == "@" else line) for line in found[3:]]


def of_values(before: Any, after: Any) -> list[tuple[str, str]]:
    return lines(
        *(json.dumps(value, indent=2, ensure_ascii=False, sort_keys=True) for value in (before, after))
    )
