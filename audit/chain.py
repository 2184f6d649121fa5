"""The hash chain. It needs no database, so an export can be checked anywhere."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from audit import canonical

GENESIS = "0" * 64


class Link(NamedTuple):
    """An entry as the chain sees it. The hash covers the fields up to and including `previous`."""

    sequence: int
    at: str
    action: str
    actor: str
    agent: str
    run: str
    call: str
    tool: str
    code: str
    payload_digest: str
    previous: str
    hash: str
    salt: str
    payload: str

    def own_hash(self) -> str:
        return canonical.sha256(canonical.dumps(self[:_HASHED]))


_HASHED = Link._fields.index("hash")


class Tip(NamedTuple):
    sequence: int
    hash: str


class BrokenChain(Exception):
    def __init__(self, sequence: int, problem: str) -> None:
        super().__init__(f"Entry {sequence} {problem}.")
        self.sequence = sequence


def timestamp(at: datetime) -> str:
    return at.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def payload_digest(salt: str, payload: str) -> str:
    # Salted, so that nobody can confirm a guess at an erased payload.
    return canonical.sha256(salt + payload)


def verify(links: Iterable[Link], *, known: Tip) -> Tip:
    """Walk the chain from its first entry, which must pass through `known`. Return where it ends."""
    tip = Tip(0, GENESIS)
    for link in links:
        if link.sequence != tip.sequence + 1:
            raise BrokenChain(
                tip.sequence + 1, f"was removed or moved: entry {link.sequence} is in its place"
            )
        if link.hash != link.own_hash():
            raise BrokenChain(link.sequence, "was changed: it does not match its hash")
        if link.previous != tip.hash:
            raise BrokenChain(link.sequence, "does not follow from the entry before it")
        if (link.payload or link.salt) and link.payload_digest != payload_digest(link.salt, link.payload):
            raise BrokenChain(link.sequence, "was changed: its payload does not match its digest")
        tip = Tip(link.sequence, link.hash)
        if tip.sequence == known.sequence and tip != known:
            raise BrokenChain(link.sequence, "or an earlier one was changed, and the hashes were rebuilt")
    if tip.sequence < known.sequence:
        raise BrokenChain(tip.sequence + 1, f"and those up to {known.sequence} were cut off")
    return tip
