"""Numbers written with a decimal point or a decimal comma."""

import re

from agents.simple.language import Unclear

NUMBER = r"(?<![\d.,])\d++(?:[.,]\d++)*+"

_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_PLAIN = re.compile(r"\d+(?:[.,]\d+)?")


def read_number(written: str, *, thousands: str) -> str:
    """Spell a number with a decimal point only. `thousands` are the marks that make 1.234 or 1,234 whole."""
    grouped = _GROUPED.fullmatch(written)
    if grouped and (grouped[1] in thousands or not _PLAIN.fullmatch(written)):
        written = written.replace(grouped[1], "")
    if not _PLAIN.fullmatch(written):
        raise Unclear(
            f"I cannot read the number {written[:40]}. Write it like 1234.5.",
            f"No entiendo el número {written[:40]}. Escríbelo como 1234,5.",
        )
    whole, point, fraction = written.replace(",", ".").partition(".")
    return (whole.lstrip("0") or "0") + point + fraction
