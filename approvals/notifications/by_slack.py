"""A Slack app of one's own: held calls have buttons, and their messages are kept up to date."""

import re

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from approvals.notifications import messages, outbox, slack_blocks
from approvals.notifications.messages import Receipt
from approvals.notifications.models import ASKING, Channel, Delivery, DeliveryStatus, Event
from approvals.notifications.slack_blocks import Payload
from approvals.review import inbox
from approvals.storage.locks import locked_approval
from visto_core.actors import VISTO
from visto_core.outbound import slack

# A signing secret, or an app-level token.
SECRET = r"[0-9a-f]{32,64}|xapp-[A-Za-z0-9-]{10,250}"
_CONVERSATION = re.compile(r"(?:https://[\w.-]+/(?:archives|client/[A-Z0-9]+)/)?([CG][A-Z0-9]{8,20})/?")
_NO_MARKUP = {"parse": "none", "link_names": False}


def clean(target: str) -> str:
    if not (found := _CONVERSATION.fullmatch(target.strip())):
        raise ValidationError(_("Give the Slack channel's link, or its ID, such as C0123456789."))
    return found[1]


def check_secrets(channel: Channel) -> None:
    problems = {}
    if not re.fullmatch(r"xoxb-[A-Za-z0-9-]{10,250}", str(channel.token)):
        problems["token"] = _("Give the Slack app's bot token, which starts with xoxb-.")
    if not re.fullmatch(SECRET, str(channel.secret)):
        problems["secret"] = _(
            "Give the Slack app's signing secret, or an app-level token, which starts with xapp-."
        )
    if problems:
        raise ValidationError(problems)


def compose(delivery: Delivery) -> Payload | None:
    if _shows_a_request(delivery):
        return _request(delivery)
    if delivery.event == Event.TEST:
        return slack_blocks.test(delivery.channel_id, f"{settings.PUBLIC_URL}/admin/")
    message = messages.of(delivery)
    return slack_blocks.notice(message) if message else None


def send(delivery: Delivery, payload: Payload) -> Receipt:
    channel = delivery.channel
    if delivery.event == Event.UPDATED:
        return _update(delivery, payload)
    if delivery.posted_as:
        # The worker that posted it was lost before it could say so.
        return Receipt()
    if delivery.event == Event.TEST and channel.uses_a_socket:
        # Or only the server's log would tell of a wrong app-level token.
        slack.socket_address(channel.secret)
    plainly = {**_NO_MARKUP, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    said = slack.call("chat.postMessage", channel.token, channel=channel.target, **payload, **plainly)
    if _shows_a_request(delivery):
        delivery.posted_as = f"{slack.text_at(said, 'channel')} {slack.text_at(said, 'ts')}"
        _catch_up(delivery, payload)
    return Receipt()


def whisper(channel: Channel, member: str, payload: Payload) -> None:
    """Only that member sees it, and no token reads it back. Raises NotSent or NoAnswer."""
    slack.call(
        "chat.postEphemeral", channel.token, channel=channel.target, user=member, **payload, **_NO_MARKUP
    )


def _shows_a_request(delivery: Delivery) -> bool:
    return bool(delivery.approval_id) and delivery.event in (*ASKING, Event.UPDATED)


def _request(delivery: Delivery) -> Payload:
    assert delivery.approval_id
    event = (delivery.facts or {})["event"] if delivery.event == Event.UPDATED else delivery.event
    return slack_blocks.request(
        inbox.approvals(VISTO).get(pk=delivery.approval_id), event, delivery.channel_id
    )


def _update(delivery: Delivery, payload: Payload) -> Receipt:
    conversation, ts = (delivery.facts or {})["posted_as"].split(" ", 1)
    try:
        slack.call(
            "chat.update", delivery.channel.token, channel=conversation, ts=ts, **payload, **_NO_MARKUP
        )
    except slack.Refused as refusal:
        if refusal.code != "message_not_found":
            raise
        return Receipt(DeliveryStatus.DROPPED)
    _catch_up(delivery, payload)
    return Receipt()


def _catch_up(delivery: Delivery, sent: Payload) -> None:
    """The request may have changed while this was on its way, and a newer update may have overtaken it.

    Under the run's lock, a change either came before and is seen here, or comes after and finds the message.
    """
    assert delivery.approval_id
    with locked_approval(delivery.approval_id, by=VISTO):
        if delivery.posted_as:
            Delivery.objects.filter(pk=delivery.pk).update(posted_as=delivery.posted_as)
        if _request(delivery) != sent:
            outbox.post([outbox.update_of(delivery)])
