"""The one HTTP sender. httpx times each read, so a host that sends a byte now and then never times out."""

import asyncio
import logging
import ssl
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx

from visto_core.outbound.errors import NoAnswer, NotSent

# Each of these swells one read at most a thousandfold. Others, or several at once, have no such bound.
_ENCODINGS = ("identity", "gzip", "deflate")

# At INFO they would log every URL.
for _name in ("httpx", "httpcore"):
    logging.getLogger(_name).setLevel(logging.WARNING)


@dataclass(frozen=True)
class Answer:
    status: int
    headers: httpx.Headers
    body: bytes
    encoding: str
    # The body reached the cap, and the rest was not read.
    is_cut: bool

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body.decode(self.encoding, "replace")


def send(
    url: str,
    body: str | bytes | None,
    headers: Mapping[str, str],
    *,
    seconds: float,
    most_bytes: int,
    method: str = "POST",
    follow_redirects: bool = False,
    tls: ssl.SSLContext | None = None,
) -> Answer:
    """`seconds` is for all of it, from looking the host up to the last byte. Raises NotSent or NoAnswer."""
    exchange = _Exchange(most_bytes)
    client = httpx.AsyncClient(verify=tls or _trusted(), timeout=None, follow_redirects=follow_redirects)
    # Not asyncio.run, which on its way out would wait for a name lookup that hangs.
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(
            asyncio.wait_for(exchange.run(client, method, url, body, headers), seconds)
        )
    except (TimeoutError, httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        why = f"Timed out after {seconds:.3g} s" if isinstance(error, TimeoutError) else type(error).__name__
        raise (NoAnswer if exchange.has_sent else NotSent)(why) from None
    finally:
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()


def checked_url(text: str) -> str:
    """The address as it will be asked for. Raises ValueError unless it is one of HTTP or HTTPS."""
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        raise ValueError from None
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535 or " " in text:
        raise ValueError
    return str(url)


class _Exchange:
    def __init__(self, most_bytes: int) -> None:
        self.most_bytes, self.has_sent = most_bytes, False
        self._connections = AsyncExitStack()

    async def run(
        self, client: httpx.AsyncClient, method: str, url: str, body: Any, given: Mapping[str, str]
    ) -> Answer:
        headers = httpx.Headers(given)
        headers["accept-encoding"] = "identity"
        request = client.stream(method, url, content=body, headers=headers, extensions={"trace": self._trace})
        async with self._connections, client, request as response:
            content = await self._read(response) if self.most_bytes else b""
        kept = content[: self.most_bytes]
        return Answer(
            response.status_code, response.headers, kept, response.encoding or "utf-8", kept != content
        )

    async def _trace(self, event: str, details: Any) -> None:
        self.has_sent |= event.endswith("send_request_headers.started")
        if event.endswith("connect_tcp.complete"):
            # httpx leaves a socket open when it is interrupted in a handshake.
            self._connections.push_async_callback(details["return_value"].aclose)

    async def _read(self, response: httpx.Response) -> bytes:
        if (response.headers.get("content-encoding") or "identity").lower() not in _ENCODINGS:
            raise httpx.DecodingError("")
        content = bytearray()
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > self.most_bytes:
                break
        return bytes(content)


@cache
def _trusted() -> ssl.SSLContext:
    """Loading the certificates takes longer than most requests."""
    context = httpx.create_ssl_context()
    # A company's own authority is in the system's store.
    context.load_default_certs()
    return context
