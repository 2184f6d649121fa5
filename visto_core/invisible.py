"""Characters that draw nothing or change the direction of text."""

import re
import unicodedata

_CATEGORIES = {"Cc", "Cf", "Co", "Cs", "Cn", "Zl", "Zp", "Zs"}
# Letters and marks by category, which draw nothing all the same.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def is_invisible(character: str) -> bool:
    return character != " " and (
        unicodedata.category(character) in _CATEGORIES or bool(_BLANK.match(character))
    )


def spelled_out(text: str) -> str:
    """One line, with each such character given by its code point."""
    return "".join(f"[U+{ord(each):04X}]" if is_invisible(each) else each for each in text)
