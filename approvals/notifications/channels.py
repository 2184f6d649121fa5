"""Adding, changing, testing and removing channels."""

from typing import Any

from django.db import transaction
from django.utils.translation import gettext as _

from agents.hosted.models import new_secret
from approvals.errors import Conflict
from approvals.notifications import outbox
from approvals.notifications.models import Channel, Delivery, Event, Kind
from audit import log


@transaction.atomic
def save(channel: Channel, *, by: object) -> Channel:
    action = "channel.changed" if channel.pk else "channel.added"
    channel.group = channel.group.lower()
    if channel.kind == Kind.WEBHOOK and not channel.secret:
        channel.secret = new_secret()
    channel.save()
    _record(action, channel, by)
    return channel


@transaction.atomic
def remove(channel: Channel, *, by: object) -> None:
    channel.delete()
    _record("channel.removed", channel, by)


def send_test(channel: Channel, *, by: Any) -> None:
    """A channel without addresses of its own sends the test to whoever asks for it."""
    if channel.goes_to_people and not by.email:
        raise Conflict(_("The test would go to you, but you have no email address. Add one under People."))
    outbox.post([Delivery(channel=channel, event=Event.TEST, person=by if channel.goes_to_people else None)])


def _record(action: str, channel: Channel, by: object) -> None:
    log.record(action, actor=by, data={"channel": channel.name, "kind": channel.kind})
