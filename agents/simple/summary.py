"""Shortens a text by keeping the sentences whose words recur most."""

import re
from collections import Counter

from agents.simple.language import fold

MAX_SENTENCES = 3
MAX_WORDS = 60
_SHORTEST = 8


def summarize(text: str) -> str:
    sentences = list(dict.fromkeys(filter(None, map(str.strip, re.split(r"(?<=[.!?])\s|\n", text)))))
    frequency = Counter(_terms(text))

    def weight(sentence: str) -> float:
        terms = _terms(sentence)
        return sum(frequency[term] for term in terms) / (len(terms) + 1)

    count = min(MAX_SENTENCES, max(1, len(sentences) // 3))
    kept = set(sorted(sentences, key=weight, reverse=True)[:count])
    words = " ".join(sentence for sentence in sentences if sentence in kept).split()
    # A lone sentence has no others to drop, so it is cut instead.
    limit = MAX_WORDS if len(sentences) > 1 else min(MAX_WORDS, max(_SHORTEST, len(words) // 2))
    return " ".join(words[:limit]) + ("…" if len(words) > limit else "")


def _terms(text: str) -> list[str]:
    # In both languages, most words of under five letters are grammar.
    return [word for word in re.findall(r"\w+", fold(text)) if len(word) >= 5]
