import difflib

_KINDS = {"+": "added", "-": "removed", "@": "gap", " ": "same"}


def lines(before: str, after: str) -> list[tuple[str, str]]:
    """What changed, with some context, as (kind, line)."""
    found = list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))
    return [(_KINDS[line[0]], "…" if line[0] == "@" else line) for line in found[3:]]
