"""One HTTP request to the gateway: what its headers say, and whether its answer got out."""

import asyncio
from collections.abc import Callable
from io import BytesIO
from types import SimpleNamespace
from typing import Any
from urllib.parse import parse_qs

from django.conf import settings
from django.http.request import split_domain_port, validate_host
from rest_framework.exceptions import APIException

from agents.toolboxes import stand_ins
from visto.api import problems
from visto.api.bodies import are_labels
from visto.api.parsers import StrictJSONParser
from visto.serving.exchange import Impatient, Message, Receive, Refused, Send
from visto.serving.hang_ups import has_hung_up
from visto_core import canonical, large_json
from visto_core.large_json import LARGE
from visto_relay import tasks
from visto_relay.sessions import Receipt

# Some clients give up after 5 seconds, and most after 60 even if they hear of progress.
WAIT_SECONDS, WAIT_WITH_PROGRESS_SECONDS, LONGEST_WAIT_SECONDS = 3, 25, 600
# A client's reply is passed on, and never judged or stored.
_READING = {"view": SimpleNamespace(lenient=("result", "error"))}


class Wire:
    def __init__(self, scope: Message, body: bytes, receive: Receive, send: Send) -> None:
        self.scope, self._body, self._client = scope, body, Impatient(receive, send)
        self.size = len(body)
        self._headers: dict[bytes, list[bytes]] = {}
        for name, value in scope["headers"]:
            self._headers.setdefault(name, []).append(value)
        self._unread, self.receipt = True, Receipt()
        self.on_end_of_turn: Callable[[], None] | None = None
        # Of a large call. The SDK reads its body without them.
        self.arguments: dict[str, Any] | None = None
        self.stand_ins = stand_ins.StandIns()
        self._writing = asyncio.Lock()
        self._hung_up = asyncio.Event()
        self._is_streaming = False
        self._gone = tasks.start(_until_disconnect(receive))
        self._gone.add_done_callback(lambda _done: self.hang_up())

    def end_turn(self) -> None:
        if end := self.on_end_of_turn:
            self.on_end_of_turn = None
            end()

    def header(self, name: str, longest: int = 8192) -> str:
        if not (values := self._headers.get(name.lower().encode())):
            return ""
        try:
            text = values[0].decode().strip()
        except UnicodeDecodeError:
            # How JavaScript sends José.
            text = values[0].decode("latin1").strip()
        if len(values) > 1 or len(text) > longest or not text.isprintable():
            raise Refused(400, f"Send {name} once, with at most {longest} printable characters.")
        return text

    def labels(self) -> dict[str, Any]:
        if not (given := self.header("Visto-Labels")):
            return {}
        try:
            labels = canonical.loads(given)
        except ValueError:
            labels = None
        if not isinstance(labels, dict) or not are_labels(labels):
            raise Refused(
                400, "Send Visto-Labels as a JSON object of at most 64 strings, numbers and booleans."
            )
        return labels

    def check_where_it_is_from(self) -> None:
        """A page in a browser must not reach a server on the same machine by a name of its own."""
        allowed: Any = settings.ALLOWED_HOSTS
        if not validate_host(split_domain_port(self.header("Host"))[0], allowed):
            raise Refused(400, "This host name is not allowed. Add it to VISTO_ALLOWED_HOSTS.")
        origin = self.header("Origin")
        if origin and not validate_host(split_domain_port(origin.partition("://")[2])[0], allowed):
            raise Refused(403, "Requests from this origin are not allowed.")

    def message(self) -> dict[str, Any]:
        """Read as strictly as the API's bodies, since the SDK will read it again."""
        try:
            message = StrictJSONParser().parse(BytesIO(self._body), None, _READING) if self._body else {}
        except APIException as error:
            details = error.detail.values() if isinstance(error.detail, dict) else [error.detail]
            raise Refused(400, " ".join(map(problems.sentences, details))) from None
        params: Any = message.get("params")
        is_a_call = message.get("method") == "tools/call" and isinstance(params, dict)
        if self.size <= LARGE:
            return message
        if is_a_call and isinstance(params.get("arguments"), dict):
            self.arguments, params["arguments"] = params["arguments"], {}
        if large_json.has_too_many_values(message):
            most = f"{large_json.MOST_VALUES:,}"
            raise Refused(413, f"A message has at most {most} values, apart from a call's arguments.")
        if self.arguments is not None:
            self._body = stand_ins.written(message)
        return message

    def wait(self) -> float | None:
        given = parse_qs(self.scope["query_string"].decode("latin1")).get("wait")
        if given and not (
            given[0].isdecimal() and len(given[0]) < 5 and int(given[0]) <= LONGEST_WAIT_SECONDS
        ):
            raise Refused(400, f"wait is a whole number of seconds, up to {LONGEST_WAIT_SECONDS}.")
        return float(given[0]) if given else None

    async def receive(self) -> Message:
        if self._unread:
            self._unread = False
            return {"type": "http.request", "body": self._body}
        await self._hung_up.wait()
        return {"type": "http.disconnect"}

    async def send(self, message: Any) -> None:
        # What starts with a colon only keeps a stream open.
        is_the_answer = self.receipt.is_due and message.get("body", b":")[:1] not in (b":", b"")
        if is_the_answer and has_hung_up(self.scope):
            self.hang_up()
        self._is_streaming = message.get("more_body", message["type"] == "http.response.start")
        if message["type"] == "http.response.body":
            self.end_turn()
        await (self._send_in_pieces if self.stand_ins else self._client.send)(message)
        if is_the_answer:
            self.receipt.settle(delivered=not self._client.gave_up)

    async def end_its_stream(self) -> None:
        """The SDK leaves a stream unfinished when Visto hangs up, which its client takes for a fault."""
        if self._is_streaming:
            await self.send({"type": "http.response.body", "body": b""})

    async def _send_in_pieces(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = [each for each in message["headers"] if each[0] != b"content-length"]
            return await self._client.send({**message, "headers": headers})
        # The SDK's keep-alives come from another task, and must not land inside the answer.
        async with self._writing:
            pieces = self.stand_ins.pieces(message.get("body", b""))
            piece = next(pieces, b"")
            for following in pieces:
                await self._client.send({**message, "body": piece, "more_body": True})
                piece = following
                # Writing to a socket that has room lets nothing else run, nor a hang-up be seen.
                await asyncio.sleep(0)
            await self._client.send({**message, "body": piece})
        return None

    def hang_up(self) -> None:
        self._gone.cancel()
        self.receipt.settle(delivered=False)
        self._hung_up.set()


async def _until_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
