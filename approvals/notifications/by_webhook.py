"""Standard Webhooks: a JSON POST, signed with the channel's secret."""

import json

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from approvals.notifications.messages import Message, Receipt
from approvals.notifications.models import Delivery
from visto_core.outbound import http
from visto_core.outbound.errors import NotSent
from visto_core.outbound.webhooks import signed_headers

TIMEOUT = 10


def clean(target: str) -> str:
    try:
        return http.checked_url(target)
    except ValueError:
        raise ValidationError(_("Give a URL that starts with https:// or http://.")) from None


def send(delivery: Delivery, message: Message) -> Receipt:
    body = json.dumps(
        {"type": delivery.event, "timestamp": delivery.created_at.isoformat(), "data": message.data}
    )
    headers = signed_headers(delivery.channel.secret, f"msg_{delivery.id.hex}", body)
    answer = http.send(delivery.channel.target, body, headers, seconds=TIMEOUT, most_bytes=0)
    if not answer.is_success:
        raise NotSent(f"HTTP {answer.status}")
    return Receipt()
