"""When the sweeper last ran. That takes beat, the broker and a worker, so it vouches for all three."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from approvals.models import Heartbeat


def beat() -> None:
    now = timezone.now()
    last, _ = Heartbeat.objects.get_or_create(pk=1, defaults={"at": now})
    # Not at every sweep, so that an idle installation seldom writes.
    if now - last.at > settings.WORKER_SILENCE / 6:
        Heartbeat.objects.update(at=now)


def silence() -> timedelta | None:
    """None if it has never run."""
    last = Heartbeat.objects.first()
    return timezone.now() - last.at if last else None


def is_alive() -> bool:
    return (silent := silence()) is not None and silent <= settings.WORKER_SILENCE
