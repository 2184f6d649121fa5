"""Readers for traces.

Each format's module makes spans. `conventions` says what a span means, `spool` sorts spans into runs, and
`timeline` makes one call of all the spans that tell of it.
"""

from agents.recorded.source import Reader
from agents.recorded.spans import traces

# One reader for all the formats, since a session may be spread over files of several.
READERS: tuple[Reader, ...] = (traces,)
