"""A part of the set-up as plain values, which an ETag names and a proposal compares."""

from dataclasses import dataclass, field
from typing import Any

from visto_core import canonical

Document = dict[str, Any]


@dataclass
class Change:
    """To one row of the set-up. What is about none, such as an erasure, has no `before` and no `after`."""

    actions: list[str]
    name: str
    # Of a row that was there.
    table: str = ""
    key: Any = None
    before: Document | None = None
    after: Document | None = None
    teams: list[str | None] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def type(self) -> str:
        return (self.after or self.before or {}).get("type", "")

    @property
    def differing(self) -> list[str]:
        return differing(self.before, self.after)


def tag(document: Document) -> str:
    """For ETag and If-Match."""
    return f'"{canonical.sha256(canonical.dumps(document))[:32]}"'


def differing(before: Document | None, after: Document | None) -> list[str]:
    before, after = before or {}, after or {}
    return [name for name in {**after, **before} if before.get(name) != after.get(name)]
