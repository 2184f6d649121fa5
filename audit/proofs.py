"""Verifying the stored log against its checkpoints, and signing new ones."""

from collections.abc import Iterator
from contextlib import contextmanager

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from audit import chain, checkpoints, log
from audit.models import Entry, StoredCheckpoint, Verification
from visto_core import clock
from visto_core.actors import Actor, Permission, requires


@requires(Permission.VERIFY_AUDIT)
def verify(key: Ed25519PrivateKey, *known: chain.Tip, by: Actor) -> chain.Tip:
    """Walk the whole chain, through the last stored checkpoint too, and keep the result for the page."""
    with _noting_failure(by):
        tip = log.verify(_last_signed(key), *known)
    _note(by, tip.sequence)
    return tip


@requires(Permission.VERIFY_AUDIT)
def checkpoint(key: Ed25519PrivateKey, *, by: Actor, quick: bool = False) -> str:
    """Sign the chain's end once it verifies. With `quick`, what the last checkpoint covers is not re-read."""
    start, last = _last_signed(key), last_verification()
    in_place = Entry.objects.filter(pk=start.sequence, hash=start.hash).exists()
    if quick and in_place and last and not last.problem:
        with _noting_failure(by):
            tip = chain.verify(log.links(Entry.objects.all(), start.sequence), log.tip(), start=start)
    else:
        tip = verify(key, by=by)
    return StoredCheckpoint.objects.create(text=checkpoints.sign(tip, clock.now(), key)).text


def last_verification() -> Verification | None:
    return Verification.objects.filter(pk=1).first()


def _last_signed(key: Ed25519PrivateKey) -> chain.Tip:
    stored = StoredCheckpoint.objects.order_by("pk").last()
    try:
        return checkpoints.read(stored.text, key.public_key()) if stored else chain.START
    except chain.Unreadable:
        # An earlier key signed it, or nobody did: it vouches for nothing.
        return chain.START


@contextmanager
def _noting_failure(by: Actor) -> Iterator[None]:
    try:
        yield
    except chain.BrokenChain as error:
        _note(by, error.sequence, str(error))
        raise


def _note(by: Actor, sequence: int, problem: str = "") -> None:
    found = {"at": clock.now(), "by": str(by), "sequence": sequence, "problem": problem}
    Verification.objects.update_or_create(pk=1, defaults=found)
