"""The ASGI layer before Django. It reads API bodies and holds waits; Django's threads do the rest."""

import asyncio
import json
import re
import signal
from collections.abc import Awaitable, Callable
from contextlib import closing, nullcontext
from contextvars import Context
from io import BytesIO
from typing import Any, cast

from a2wsgi.wsgi import build_environ
from django.conf import settings

from visto.api import problems
from visto.api.parsers import TooLarge
from visto.serving import timing
from visto.serving.waiters import WAIT_HEADER, Waiters

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_WAIT = re.compile(r"/api/v1/calls/([0-9a-f-]{36})/wait")


class Dispatcher:
    def __init__(self, django: Any) -> None:
        """`django` is the application in a2wsgi's WSGIMiddleware."""
        self._django = django

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._lifespan(receive, send)
        elif not scope["path"].startswith("/api/"):
            # Django would spool any upload to disk before it asks who sent it.
            limit = settings.IMPORT_MAX_SIZE if scope["path"] == "/admin/runs/import/" else 0
            if _declared_length(scope) > limit + settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
                too_large = problems.document(413, "A form takes 1 MiB, and an import 256 MiB.")
                return await _respond(send, 413, too_large, problems.MEDIA_TYPE)
            await self._django(scope, receive, send)
        elif (body := await _read_body(scope, receive)) is None:
            too_large = problems.document(TooLarge.status_code, str(TooLarge.default_detail))
            await _respond(send, TooLarge.status_code, too_large, problems.MEDIA_TYPE)
        elif wait := _WAIT.fullmatch(scope["path"]):
            with self._waiters.watch(wait[1]) as decided:
                await _answer_wait(await self._ask_django(scope, body), decided, receive, send)
        else:
            with timing.GATE.time() if scope["path"].endswith("/calls") else nullcontext():
                answer = await self._ask_django(scope, body)
            for message in answer:
                await send(message)

    async def _ask_django(self, scope: Message, body: bytes) -> list[Message]:
        """In one trip to a thread. Streaming the body in and the answer out would take five."""
        environ: Any = build_environ(cast(Any, scope), cast(Any, BytesIO(body)))
        # WSGI reads a chunked body as empty, so it is given the length.
        environ["CONTENT_LENGTH"] = str(len(body))
        return await asyncio.get_running_loop().run_in_executor(
            self._django.executor, Context().run, _whole_answer, self._django.app, environ
        )

    async def _lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        self._waiters = Waiters()
        self._waiters.start()
        # The server waits for open requests before it ends the lifespan, so waiters must hear of the signal.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._and_stop_waiters(signal.getsignal(number)))
        await send({"type": "lifespan.startup.complete"})
        await receive()
        self._waiters.stop()
        await send({"type": "lifespan.shutdown.complete"})

    def _and_stop_waiters(self, handler: Any) -> Callable[..., None]:
        loop = asyncio.get_running_loop()

        def handle(*args: Any) -> None:
            loop.call_soon_threadsafe(self._waiters.stop)
            handler(*args)

        return handle


def _whole_answer(django: Any, environ: dict[str, Any]) -> list[Message]:
    start: Message = {"type": "http.response.start"}

    def start_response(status: str, headers: list[tuple[str, str]]) -> None:
        start["status"] = int(status[:3])
        start["headers"] = [
            (name.lower().encode(), value.strip().encode("latin1")) for name, value in headers
        ]

    with closing(django(environ, start_response)) as response:
        return [start, {"type": "http.response.body", "body": b"".join(response)}]


def _declared_length(scope: Message) -> int:
    return int(dict(scope["headers"]).get(b"content-length", 0))


async def _read_body(scope: Message, receive: Receive) -> bytes | None:
    """The whole body, or None when it is over the limit."""
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    if _declared_length(scope) > limit:
        return None
    body = bytearray()
    while len(body) <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            # Half a request must not pass for an empty one. Nobody is there to read the refusal.
            return None
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= limit:
            return bytes(body)
    return None


async def _answer_wait(
    first: list[Message], decided: asyncio.Future[str], receive: Receive, send: Send
) -> None:
    timeout = dict(first[0]["headers"]).get(WAIT_HEADER.encode())
    if timeout is not None:
        gone: asyncio.Future[Any] = asyncio.ensure_future(receive())
        await asyncio.wait([decided, gone], timeout=float(timeout), return_when=asyncio.FIRST_COMPLETED)
        gone.cancel()
        await _respond(
            send, 200, {"status": decided.result() if decided.done() else "pending"}, "application/json"
        )
    else:
        for message in first:
            await send(message)


async def _respond(send: Send, status: int, document: dict[str, Any], media_type: str) -> None:
    body = json.dumps(document).encode()
    headers = [(b"content-type", media_type.encode()), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
