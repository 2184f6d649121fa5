"""Slack's Web API and its websocket. slack-sdk's own clients have no deadline for a whole exchange."""

import json
import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Lock
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import httpx
from cachetools import TTLCache, cached
from django.conf import settings

from visto_core.outbound import http
from visto_core.outbound.errors import NoAnswer, NotSent, TooSoon
from visto_core.outbound.reasons import reason_for

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

SECONDS = 10
MOST_BYTES = 1_000_000
# After a 429 that names none.
_USUAL_PAUSE_SECONDS = 10

# At DEBUG it would log the socket's address and every click.
_socket_log = logging.getLogger(f"{__name__}.socket")
_socket_log.setLevel(logging.CRITICAL)


class Refused(NotSent):
    """With one of the codes in Slack's documentation, such as `not_in_channel`."""

    def __init__(self, code: object) -> None:
        self.code = code if isinstance(code, str) and re.fullmatch(r"[a-z_]{1,40}", code) else "refused"
        super().__init__(f"Slack: {self.code}")


@dataclass(frozen=True)
class Workspace:
    id: str
    # Such as acme.slack.com. Unlike its name, no other workspace can have it.
    host: str
    # Of Enterprise Grid, where a click may name this in the workspace's place.
    organization: str | None


def call(method: str, token: str, **arguments: Any) -> dict[str, Any]:
    """Raises NotSent or NoAnswer."""
    # As a form, which every method takes.
    form = {name: each if isinstance(each, str) else json.dumps(each) for name, each in arguments.items()}
    headers = {"authorization": f"Bearer {token}", "content-type": "application/x-www-form-urlencoded"}
    answer = _send(f"{settings.SLACK_API_URL}/{method}", urlencode(form), headers)
    try:
        said = json.loads(answer.body)
        is_done = said["ok"] is True
    except (ValueError, TypeError, KeyError, RecursionError):
        raise NoAnswer("The answer was not Slack's") from None
    if not is_done:
        raise Refused(said.get("error"))
    return said


def text_at(said: Any, *path: str) -> str:
    """Raises NoAnswer unless the answer has a short text there."""
    for key in path:
        said = said.get(key) if isinstance(said, dict) else None
    if not (isinstance(said, str) and 0 < len(said) <= 2000 and said.isprintable()):
        raise NoAnswer("The answer was not Slack's")
    return said


@cached(TTLCache(256, ttl=3600), lock=Lock())
def workspace_of(token: str) -> Workspace:
    said = call("auth.test", token)
    return Workspace(text_at(said, "team_id"), _url(text_at(said, "url")).host, said.get("enterprise_id"))


def replace(response_url: str, message: dict[str, Any]) -> None:
    """Put this in the place of the private message that was clicked. A click names the address."""
    url, api = _url(response_url), httpx.URL(settings.SLACK_API_URL)
    if (url.scheme, url.port) != (api.scheme, api.port) or url.host not in (api.host, f"hooks.{api.host}"):
        raise NotSent("The address is not Slack's")
    _send(str(url), json.dumps({**message, "replace_original": True}), {"content-type": "application/json"})


def socket_address(app_token: str) -> str:
    address = text_at(call("apps.connections.open", app_token), "url")
    if not address.startswith(
        "wss://" if settings.SLACK_API_URL.startswith("https") else ("ws://", "wss://")
    ):
        raise NotSent("The socket would not be encrypted")
    return address


@contextmanager
def socket(app_token: str) -> Iterator["ClientConnection"]:
    """One connection of Socket Mode, which pings find out if it dies. Raises NotSent or NoAnswer."""
    from websockets.exceptions import WebSocketException  # noqa: PLC0415 (most processes never need it)
    from websockets.sync.client import connect  # noqa: PLC0415

    address = socket_address(app_token)
    try:
        with connect(
            address,
            ssl=http.tls_context() if address.startswith("wss") else None,
            open_timeout=SECONDS,
            ping_interval=SECONDS,
            ping_timeout=SECONDS,
            close_timeout=1,
            max_size=MOST_BYTES,
            logger=_socket_log,
        ) as connection:
            yield connection
    except (WebSocketException, OSError) as error:
        raise NoAnswer(reason_for(error)) from None


def _url(text: str) -> httpx.URL:
    with suppress(ValueError):
        return httpx.URL(http.checked_url(text))
    raise NotSent("The address is not Slack's")


def _send(url: str, body: str, headers: dict[str, str]) -> http.Response:
    answer = http.send(url, body, headers, seconds=SECONDS, most_bytes=MOST_BYTES)
    if answer.status == 429:
        raise TooSoon("HTTP 429", seconds=math.ceil(answer.retry_after or _USUAL_PAUSE_SECONDS))
    if not answer.is_success:
        raise NotSent(f"HTTP {answer.status}")
    return answer
