"""Standard Webhooks: a JSON POST, signed with the channel's secret."""

import json
import logging

import httpx
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from approvals.notifications.messages import Message, NotSent
from approvals.notifications.models import Delivery
from visto_core.webhooks import signed_headers

TIMEOUT = 10

# At INFO it would log every URL.
logging.getLogger("httpx").setLevel(logging.WARNING)


def clean(target: str) -> str:
    try:
        url = httpx.URL(target)
        is_valid = url.scheme in ("http", "https") and bool(url.host) and (url.port or 0) < 65536
    except (httpx.InvalidURL, ValueError):
        is_valid = False
    if not is_valid or " " in target:
        raise ValidationError(_("Give a URL that starts with https:// or http://."))
    return str(url)


def send(delivery: Delivery, message: Message) -> None:
    body = json.dumps(
        {"type": delivery.event, "timestamp": delivery.created_at.isoformat(), "data": message.data}
    )
    headers = signed_headers(delivery.channel.secret, f"msg_{delivery.id.hex}", body)
    # Streamed, so that the answer's body is never read.
    with httpx.stream(
        "POST",
        delivery.channel.target,
        content=body,
        headers=headers,
        timeout=TIMEOUT,
        follow_redirects=False,
    ) as response:
        if not response.is_success:
            raise NotSent(f"HTTP {response.status_code}")
