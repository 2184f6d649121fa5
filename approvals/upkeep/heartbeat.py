"""When the sweeper last ran. That takes beat, the broker and a worker, so it vouches for all three."""

from datetime import timedelta

from django.conf import settings

from approvals.models import Heartbeat
from visto_core import clock

_SWEEPER, _PROBE = 1, 2


def probe() -> None:
    """A real write, which a database that is read-only or full refuses."""
    if not Heartbeat.objects.filter(pk=_PROBE).update(at=clock.now()):
        Heartbeat.objects.bulk_create([Heartbeat(pk=_PROBE, at=clock.now())], ignore_conflicts=True)


def beat() -> None:
    now = clock.now()
    last, _ = Heartbeat.objects.get_or_create(pk=_SWEEPER, defaults={"at": now})
    # Not at every sweep, so that an idle installation seldom writes.
    if now - last.at > settings.WORKER_SILENCE / 6:
        Heartbeat.objects.filter(pk=_SWEEPER).update(at=now)


def silence() -> timedelta | None:
    """None if it has never run."""
    last = Heartbeat.objects.filter(pk=_SWEEPER).first()
    return clock.now() - last.at if last else None


def is_alive() -> bool:
    return (silent := silence()) is not None and silent <= settings.WORKER_SILENCE
