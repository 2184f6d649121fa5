"""Whether the user's goal was met, apart from whether the steps were right."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any


def folded(text: str) -> str:
    """Without case, accents or spacing."""
    bare = "".join(
        char for char in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(char)
    )
    return " ".join(bare.split())


def mentions(text: str, phrase: object) -> bool:
    """As whole words and whole numbers: neither 3920 nor 392.5 mentions 392, but 392.00 does."""
    wanted = folded(str(phrase))
    if not wanted:
        return False
    before = r"(?<!\d)(?<!\d[.,])" if wanted[0].isdigit() else r"(?<!\w)" if wanted[0].isalpha() else ""
    after = r"(?!\w)" if wanted[-1].isalpha() else ""
    if wanted[-1].isdigit():
        after = (r"0*" if re.search(r"\d\.\d+$", wanted) else r"(?:[.,]00?)?") + r"(?![.,]?\d)"
    return re.search(before + re.escape(wanted) + after, folded(text)) is not None


@dataclass(frozen=True)
class AgentGoalAccuracy:
    """The goal is met when everything that is given holds."""

    # The answer must contain it.
    expected_output: str | None = None
    # The answer must mention each one.
    keywords: Iterable[str] = ()
    # Called with the answer.
    judge: Callable[[str], bool] | None = None
    # What somebody recorded, such as a benchmark's reward.
    verdict: bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "keywords", (self.keywords,) if isinstance(self.keywords, str) else tuple(self.keywords)
        )

    def achieved(self, answer: Any = "") -> bool | None:
        """Takes the answer, or a result that has `final_output`. None when there is nothing to judge by."""
        text = str(getattr(answer, "final_output", answer))
        phrases = [*self.keywords, *([self.expected_output] if self.expected_output else [])]
        checks = [mentions(text, phrase) for phrase in phrases]
        checks += [bool(self.judge(text))] if self.judge else []
        checks += [] if self.verdict is None else [self.verdict]
        return all(checks) if checks else None

    def score(self, answer: Any = "") -> float | None:
        achieved = self.achieved(answer)
        return None if achieved is None else float(achieved)
