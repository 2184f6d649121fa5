import difflib
from collections.abc import Iterable


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a "Did you mean ...?" for a word that is close to a known one, or else nothing."""
    by_lower = {name.lower(): name for name in sorted(known)}
    close = difflib.get_close_matches(word.lower()[:200], list(by_lower), n=1)
    return f"Did you mean {by_lower[close[0]]}?" if close else ""
