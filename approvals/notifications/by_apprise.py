"""Slack, Teams and the other services that Apprise knows."""

import logging
import re
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from approvals.notifications.messages import Message, Receipt
from approvals.notifications.models import Delivery
from visto_core.outbound import libraries
from visto_core.outbound.errors import NotSent

TIMEOUT = 20
# No escape works in every service, so whatever could be markup or a mention becomes its full-width twin.
_MARKUP = re.compile(r"[<>@*~`\[\]|\\#]|&(?=\S)|(?<![^\W_])_|_(?![^\W_])")
_FULL_WIDTH = 0xFEE0


def clean(target: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]+://\S+", target) or len(_services(target)) != 1:
        raise ValidationError(_("Give one Apprise URL, such as slack://TokenA/TokenB/TokenC."))
    return target


def send(delivery: Delivery, message: Message) -> Receipt:
    services = _services(delivery.channel.target)
    # Apprise's own time-out only stops waiting. Its request would go on, in a thread of its pool.
    with libraries.within(TIMEOUT):
        result = services.notify(
            title=_plain(message.title),
            body="\n".join([*map(_plain, message.lines), message.url]),
            body_format="text",
            timeout=TIMEOUT,
        )
    if not result:
        status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
        raise NotSent(f"HTTP {status[1]}" if status else f"Apprise: {result.status.name.lower()}")
    return Receipt()


def _plain(text: str) -> str:
    return _MARKUP.sub(lambda found: chr(ord(found[0]) + _FULL_WIDTH), text)


def _services(target: str) -> Any:
    import apprise  # noqa: PLC0415 (it takes seconds, and most processes never need it)

    # Their log lines quote URLs.
    for name in ("apprise", "urllib3"):
        logging.getLogger(name).setLevel(logging.WARNING)
        logging.getLogger(name).propagate = False
    services = apprise.Apprise(asset=apprise.AppriseAsset(app_id="Visto", http_redirects=False))
    services.add(target)
    return services
