from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.translation import gettext_lazy as _
from rest_framework import serializers

from approvals.notifications import by_slack, channels
from approvals.notifications.models import OFFERED, USUAL, Channel
from approvals.notifications.models import Kind as ChannelKind
from visto.api.bodies import OPTIONAL, Text
from visto.setup.kinds.description import (
    ENABLED,
    NAME,
    TEAM,
    Field,
    Resource,
)
from visto_core.actors import Actor

_WEBHOOK_SECRET = r"whsec_(?:[A-Za-z0-9+/]{4}){8,21}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"


def _store(kind: Resource, channel: Channel | None, name: str, fields: dict[str, Any], by: Actor) -> None:
    if channel is None:
        channel = Channel(name=name, kind=fields["kind"], events=[event.value for event in USUAL])
    elif fields.get("kind", channel.kind) != channel.kind:
        raise ValidationError({"kind": _("A channel keeps its kind. Add another channel.")})
    before = kind.document(channel) if channel.pk else None
    kind.assign(channel, fields, by)
    # As it would be stored, so that the same file twice is no change.
    channels.clean(channel)
    if kind.document(channel) != before:
        channels.save(channel, by=by)


def _in_order(events: list[str] | None) -> list[str] | None:
    return events and [each.value for each in OFFERED if each in events]


def _on_one_line(addresses: Any) -> Any:
    if isinstance(addresses, list) and all(isinstance(each, str) for each in addresses):
        return ", ".join(addresses)
    return addresses


_SECRET = serializers.RegexField(
    f"^(?:{_WEBHOOK_SECRET}|{by_slack.SECRET})$",
    help_text="A webhook's signing secret. If a new one is given none, the answer has one, once. "
    "For Slack, the app's signing secret or its app-level token.",
    error_messages={
        "invalid": "Write whsec_ and then 24 to 64 random bytes in base64. "
        "For Slack, give the app's signing secret or its app-level token."
    },
    **OPTIONAL,
)

CHANNELS = Resource(
    "channel",
    Channel,
    [
        NAME,
        Field("kind", _("Kind"), serializers.ChoiceField(ChannelKind.choices, **OPTIONAL), is_required=True),
        Field("group", _("approver group"), Text(max_length=150, **OPTIONAL), default=""),
        Field(
            "language", _("language"), serializers.ChoiceField(settings.LANGUAGES, **OPTIONAL), default="en"
        ),
        ENABLED,
        TEAM,
        Field(
            "events",
            _("Events"),
            serializers.ListField(
                child=serializers.ChoiceField([each.value for each in OFFERED]), **OPTIONAL
            ),
            column="events",
            read=lambda channel: sorted(channel.events),
            clean=_in_order,
            default=[event.value for event in USUAL],
        ),
        Field(
            "sends_to",
            _("Send to"),
            serializers.CharField(read_only=True, help_text="The addresses, or the start of the URL."),
            column="hint",
            is_derived=True,
        ),
        Field(
            "target",
            _("Send to"),
            Text(
                max_length=2000,
                write_only=True,
                help_text="Addresses, a URL, or a Slack channel's ID.",
                **OPTIONAL,
            ),
            from_file=_on_one_line,
            is_secret=True,
            default="",
        ),
        Field("secret", _("Signing secret"), _SECRET, is_secret=True),
        Field(
            "token",
            _("Token"),
            Text(max_length=300, write_only=True, help_text="A Slack app's bot token.", **OPTIONAL),
            is_secret=True,
        ),
    ],
    plural="channels",
    store=_store,
)
