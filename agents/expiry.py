"""When a key or a token stops working."""

from contextlib import suppress
from datetime import date, datetime, time

from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.translation import gettext as _

from policies.format import fields
from visto_core import clock


def read(text: str) -> datetime | None:
    """From a length of time, or the day at whose start it expires. None, for never, from no text."""
    if not text:
        return None
    with suppress(ValueError):
        return clock.now() + fields.duration(text)
    with suppress(ValueError):
        if (day := date.fromisoformat(text)).year < date.max.year:
            return datetime.combine(day, time(), timezone.get_default_timezone())
    raise ValidationError(_("Write the expiry as a length of time, like 90d, or as a day, like 2030-01-31."))


def checked(expires_at: datetime | None) -> datetime | None:
    if expires_at and expires_at <= clock.now():
        raise ValidationError(_("The expiry must be in the future."))
    return expires_at


def for_the_log(expires_at: datetime | None) -> dict[str, str]:
    return {"expires_at": expires_at.isoformat(timespec="seconds")} if expires_at else {}
