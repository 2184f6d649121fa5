"""Adding, changing, testing and removing channels."""

import re
from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.utils.translation import gettext as _

from approvals.errors import Conflict
from approvals.notifications import by_slack, outbox
from approvals.notifications.models import Channel, Delivery, Event, Kind
from approvals.notifications.sending import SENDERS
from audit import changes, log
from audit.actions import Action
from visto_core.actors import Actor, Permission, requires
from visto_core.outbound.webhooks import new_secret


@requires(Permission.MANAGE)
@transaction.atomic
def save(channel: Channel, *, by: Actor) -> Channel:
    before = Channel.objects.select_for_update(no_key=True).filter(pk=channel.pk).first()
    channel.require_writable_by(by, before)
    clean(channel)
    channel.validate_unique()
    if channel.kind == Kind.WEBHOOK and isinstance(channel.target, str) and not str(channel.secret):
        channel.secret = new_secret()
    replaced = changes.replaced(channel, before, "target", "secret", "token")
    if before and not replaced:
        channel.failing_since, channel.problem = before.failing_since, before.problem
    else:
        channel.failing_since, channel.problem = None, ""
    try:
        channel.save()
    except IntegrityError:
        raise ValidationError({"name": _("A channel with this name has just been added.")}) from None
    changes.record(
        Action.CHANNEL_CHANGED if before else Action.CHANNEL_ADDED,
        _details(channel),
        _details(before) if before else None,
        by=by,
        row=channel,
        replaced=replaced,
    )
    return channel


def clean(channel: Channel) -> None:
    """Put its values as they are stored. Raises ValidationError."""
    channel.clean_fields(exclude=["target", "secret", "token", "events"])
    channel.group = channel.group.lower()
    # What no key opens is kept for its key, unless the address is given again.
    if isinstance(channel.target, str):
        try:
            channel.target = SENDERS[channel.kind].clean(channel.target)
        except ValidationError as error:
            raise ValidationError({"target": error}) from None
        if channel.kind == Kind.SLACK:
            by_slack.check_secrets(channel)
    if channel.kind != Kind.SLACK:
        if channel.token:
            raise ValidationError({"token": _("Only a Slack channel takes this.")})
        if re.fullmatch(by_slack.SECRET, str(channel.secret)):
            raise ValidationError({"secret": _("Only a Slack channel takes this.")})


@requires(Permission.MANAGE)
@transaction.atomic
def remove(channel: Channel, *, by: Actor) -> None:
    channel.require_managed_by(by)
    Channel.objects.filter(pk=channel.pk).delete()
    log.record(Action.CHANNEL_REMOVED, actor=by, row=channel, data=_details(channel))


@requires(Permission.MANAGE, alone=True)
def send_test(channel: Channel, *, by: Actor) -> None:
    """A channel without addresses of its own sends the test to whoever asks for it."""
    channel.require_managed_by(by)
    if channel.goes_to_people and not by.email:
        raise Conflict(_("The test would go to you, but you have no email address. Add one under People."))
    outbox.post(
        [Delivery(channel=channel, event=Event.TEST, person_id=by.id if channel.goes_to_people else None)]
    )


def _details(channel: Channel) -> dict[str, Any]:
    plain = {name: getattr(channel, name) for name in ("kind", "group", "language", "enabled")}
    return {"channel": channel.name, "team": channel.team_id, "events": sorted(channel.events), **plain}
