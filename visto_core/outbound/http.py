"""The one HTTP sender. httpx times each read, so a host that sends a byte now and then never times out."""

import asyncio
import ipaddress
import logging
import re
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeVar

import httpx

from visto_core import draining, shutdown
from visto_core.large_json import LARGE
from visto_core.outbound.errors import NoAnswer, NotSent
from visto_core.outbound.reasons import reason_for

T = TypeVar("T")

# One gzip or deflate swells a read at most a thousandfold. These have no such bound.
_SWELLS = re.compile(r"\b(br|zstd)\b|(gzip|deflate).+(gzip|deflate)", re.IGNORECASE)

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_NOT_PUBLIC = "The host has no public address"
_LONGEST_WAIT = 3600

# At INFO they would log every URL.
for _name in ("httpx", "httpcore"):
    logging.getLogger(_name).setLevel(logging.WARNING)


@dataclass(frozen=True)
class Response:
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
        # A charset such as base64 is a codec, but not of text.
        with suppress(LookupError, UnicodeError):
            return self.body.decode(self.encoding, "replace")
        return self.body.decode(errors="replace")

    @property
    def retry_after(self) -> float | None:
        """The seconds that the host asks to be left alone for, up to an hour."""
        seconds = _asked_wait(self.headers)
        return min(seconds, _LONGEST_WAIT) if seconds > 0 else None


def _asked_wait(headers: httpx.Headers) -> float:
    for name, a_second in [("retry-after-ms", 1000), ("retry-after", 1)]:
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) / a_second) > 0:
                return seconds
    with suppress(KeyError, ValueError, TypeError, OverflowError):
        return (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds()
    return 0


def send(
    url: str,
    body: str | bytes | None,
    headers: Mapping[str, str],
    *,
    seconds: float,
    most_bytes: int,
    method: str = "POST",
    redirects: int = 0,
    tls: ssl.SSLContext | None = None,
    grace: float | None = None,
    public_only: bool = False,
) -> Response:
    """`seconds` is for all of it, from looking the host up to the last byte. Raises NotSent or NoAnswer.

    Up to `redirects` are followed, but only within the host, since the headers may hold its key.
    Once this process is told to stop, the exchange has `grace` seconds left: by default, VISTO_DRAIN_SECONDS.
    `public_only` is for an address that no admin chose, which must not lead into Visto's own network.
    """
    limits: Any = {"seconds": seconds, "most_bytes": most_bytes, "redirects": redirects, "grace": grace}
    return block_on(exchange(url, body, headers, method=method, tls=tls, public_only=public_only, **limits))


async def exchange(
    url: str,
    body: str | bytes | None,
    headers: Mapping[str, str],
    *,
    seconds: float,
    most_bytes: int,
    method: str = "POST",
    redirects: int = 0,
    tls: ssl.SSLContext | None = None,
    grace: float | None = None,
    public_only: bool = False,
    make_room: Callable[[int], Awaitable[None]] | None = None,
) -> Response:
    """Do as `send` does, on the running loop.

    With `make_room`, a large answer waits in a file until that returns. No time-out runs meanwhile.
    """
    with SpooledTemporaryFile(LARGE if make_room else 0) as content:
        under_way = _Exchange(content, most_bytes, redirects, public_only)
        client = httpx.AsyncClient(verify=tls or _trusted(), timeout=None)
        try:
            response = await _within(under_way.run(client, method, url, body, headers), seconds, grace)
        except (TimeoutError, httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            why = f"Timed out after {seconds:.3g} s" if isinstance(error, TimeoutError) else reason_for(error)
            why = "Visto was stopping" if isinstance(error, TimeoutError) and _must_stop(grace) else why
            raise (NoAnswer if under_way.has_sent else NotSent)(why) from None
        size = content.tell()
        if make_room and size > LARGE:
            await make_room(size)
        content.seek(0)
        kept = content.read(min(size, most_bytes))
    return Response(
        response.status_code, response.headers, kept, response.encoding or "utf-8", size > most_bytes
    )


def block_on(work: Awaitable[T]) -> T:
    # Not asyncio.run, which on its way out would wait for a name lookup that hangs.
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(work)
    finally:
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()


def tls_context() -> ssl.SSLContext:
    """For a connection that is no request, such as a websocket."""
    return _trusted()


def checked_url(text: str) -> str:
    """The address as it will be asked for. Raises ValueError unless it is one of HTTP or HTTPS."""
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        raise ValueError from None
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535 or " " in text:
        raise ValueError
    return str(url)


def is_public(address: str) -> bool:
    found = ipaddress.ip_address(address)
    if isinstance(found, ipaddress.IPv6Address):
        # These stand for an IPv4 address.
        if found.ipv4_mapped or found in _NAT64:
            return is_public(str(ipaddress.IPv4Address(found.packed[-4:])))
        if found.sixtofour or found.is_site_local:
            return False
    return found.is_global and not (found.is_multicast or found.is_reserved)


async def _require_public(host: str) -> None:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except UnicodeError:
        raise NotSent(_NOT_PUBLIC) from None
    if not all(is_public(str(each[4][0])) for each in found):
        raise NotSent(_NOT_PUBLIC)


async def _within(exchange: Awaitable[T], seconds: float, grace: float | None) -> T:
    loop = asyncio.get_running_loop()
    next_look: asyncio.TimerHandle

    def look() -> None:
        nonlocal next_look
        if not _must_stop(grace):
            next_look = loop.call_later(0.25, look)
        elif not deadline.expired():
            deadline.reschedule(loop.time())

    async with asyncio.timeout(seconds) as deadline:
        next_look = loop.call_later(0.25, look)
        try:
            return await exchange
        finally:
            next_look.cancel()


def _must_stop(grace: float | None) -> bool:
    since = shutdown.seconds_since()
    if since is None:
        return False
    if grace is None:
        return not draining.seconds_left()
    return since >= grace


class _Exchange:
    def __init__(self, content: IO[bytes], most_bytes: int, redirects: int, public_only: bool) -> None:
        self._content = content
        self.most_bytes, self.redirects, self.has_sent = most_bytes, redirects, False
        self._closing = AsyncExitStack()
        self._public_only, self._host, self._is_direct = public_only, "", True

    async def run(
        self, client: httpx.AsyncClient, method: str, url: str, body: Any, given: Mapping[str, str]
    ) -> httpx.Response:
        headers = httpx.Headers(given)
        headers["accept-encoding"] = "identity"
        async with self._closing, client:
            trace = {"trace": self._trace}
            request = client.build_request(method, url, content=body, headers=headers, extensions=trace)
            self._host = request.url.raw_host.decode()
            if self._public_only:
                await _require_public(self._host)
            response = await self._follow(client, request)
            if self.most_bytes:
                await self._read(response)
        return response

    async def _follow(self, client: httpx.AsyncClient, request: httpx.Request) -> httpx.Response:
        """httpx's own following reads each redirect's body, however large."""
        for _hop in range(self.redirects + 1):
            response = await client.send(request, stream=True)
            self._closing.push_async_callback(response.aclose)
            onward = response.next_request
            if (
                not onward
                or onward.url.host != request.url.host
                or onward.url.scheme not in ("https", request.url.scheme)
            ):
                break
            request = onward
        return response

    async def _trace(self, event: str, details: Any) -> None:
        self.has_sent |= event.endswith("send_request_headers.started")
        if event.endswith("connect_tcp.started"):
            self._is_direct = details["host"] == self._host
        if event.endswith("connect_tcp.complete"):
            # httpx leaves a socket open when it is interrupted in a handshake.
            self._closing.push_async_callback(details["return_value"].aclose)
            # The name may have been given another address since it was checked.
            if self._public_only and self._is_direct:
                peer = details["return_value"].get_extra_info("server_addr")
                if not is_public(peer[0]):
                    raise NotSent(_NOT_PUBLIC)

    async def _read(self, response: httpx.Response) -> None:
        if _SWELLS.search(response.headers.get("content-encoding", "")):
            raise httpx.DecodingError("")
        async for chunk in response.aiter_bytes():
            self._content.write(chunk)
            if self._content.tell() > self.most_bytes:
                break


@cache
def _trusted() -> ssl.SSLContext:
    """Loading the certificates takes longer than most requests."""
    context = httpx.create_ssl_context()
    # A company's own authority is in the system's store.
    context.load_default_certs()
    return context
