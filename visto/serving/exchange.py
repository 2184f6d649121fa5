"""Reading a request and writing its answer, in ASGI. A client that stalls is waited for only so long."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

from visto.api import problems

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = list[tuple[bytes, bytes]]

# For a whole body, or for each piece of an import or of an answer.
CLIENT_SECONDS = 60


class Refused(Exception):
    def __init__(self, code: int, detail: str, retry_after: int | None = None) -> None:
        self.code, self.detail, self.retry_after = code, detail, retry_after

    async def send_to(self, send: Send) -> None:
        more = [(b"retry-after", b"%d" % self.retry_after)] if self.retry_after else []
        more += [(b"connection", b"close")] if self.code == 408 else []
        await respond(send, self.code, problems.document(self.code, self.detail), problems.MEDIA_TYPE, more)


async def respond(
    send: Send, status: int, document: dict[str, Any], media_type: str, more: Headers | None = None
) -> None:
    headers = [(b"content-type", media_type.encode()), *(more or ())]
    await send_whole(send, status, headers, json.dumps(document).encode())


async def send_whole(send: Send, status: int, headers: Headers, body: bytes) -> None:
    headers = [*headers, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def read_body(receive: Receive, limit: int, too_large: str) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(CLIENT_SECONDS):
            while True:
                message = await receive()
                if message["type"] == "http.disconnect":
                    # Half a request must not pass for an empty one. Nobody is there to read the refusal.
                    raise Refused(400, "The body was cut short.")
                body += message.get("body", b"")
                if len(body) > limit:
                    raise Refused(413, too_large)
                if not message.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        raise Refused(408, f"The body did not arrive within {CLIENT_SECONDS} seconds.") from None


class Impatient:
    """For an application that reads and writes from a thread, which a stalled client would keep for good."""

    def __init__(self, receive: Receive, send: Send, body: bytes | None = None) -> None:
        self._receive, self._send, self._body, self.gave_up = receive, send, body, False

    async def receive(self) -> Message:
        if self._body is not None:
            body, self._body = self._body, None
            return {"type": "http.request", "body": body}
        return await self._in_time(self._receive) or {"type": "http.disconnect"}

    async def send(self, message: Message) -> None:
        """What comes after giving up is dropped. The server then closes an answer that has no end."""
        await self._in_time(lambda: self._send(message))

    async def _in_time(self, step: Callable[[], Awaitable[Any]]) -> Any:
        if self.gave_up:
            return None
        try:
            async with asyncio.timeout(CLIENT_SECONDS):
                return await step()
        except TimeoutError:
            self.gave_up = True
