"""The client's side: what lasts between its requests, and the request that is being answered."""

import asyncio
import uuid
from typing import Any, get_args

import mcp_types as types
from mcp.server import subscriptions
from mcp.shared.exceptions import MCPError, NoBackChannelError

from visto_relay import tasks
from visto_relay.exchanges import Json

# What an upstream may ask of a client, each with the capability that the client must have declared.
QUESTIONS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
REPLY_SECONDS = 600
_FEATURES = ("form", "url", "tools", "context")
_LEVELS = get_args(types.LoggingLevel)
_EVENTS: dict[str, Any] = {
    "notifications/tools/list_changed": subscriptions.ToolsListChanged,
    "notifications/prompts/list_changed": subscriptions.PromptsListChanged,
    "notifications/resources/list_changed": subscriptions.ResourcesListChanged,
}


def relayed(capabilities: Any) -> Json:
    """Of a client's capabilities, those that can be honoured through the relay."""
    given = capabilities if isinstance(capabilities, dict) else {}
    return {
        name: {feature: {} for feature in _FEATURES if feature in given[name]}
        | ({"listChanged": True} if given[name].get("listChanged") else {})
        for name in QUESTIONS.values()
        if isinstance(given.get(name), dict)
    }


class Mailbox:
    """Brings a client's reply to the call that waits for it."""

    def __init__(self) -> None:
        self._waiting: dict[str, asyncio.Future[Json]] = {}

    def expect(self) -> tuple[str, asyncio.Future[Json]]:
        """An address that nobody can guess, and the one reply to it."""
        address = self._new_address()
        reply = self._waiting[address] = tasks.future()
        reply.add_done_callback(lambda _done: self._waiting.pop(address))
        return address, reply

    def _new_address(self) -> str:
        return f"visto-{uuid.uuid4().hex}"

    async def post(self, address: str, message: Json) -> bool:
        """Whether somebody here was waiting for it."""
        if (reply := self._waiting.get(address)) and not reply.done():
            reply.set_result(message)
            return True
        return False


class Session:
    def __init__(self, *, is_modern: bool, capabilities: Any, mailbox: Mailbox) -> None:
        self.is_modern, self.capabilities, self.mailbox = is_modern, relayed(capabilities), mailbox
        self.log_level = ""
        # How a client with a handshake is reached between its requests. Others listen to the bus.
        self.outbound: Any = None
        self.bus = subscriptions.InMemorySubscriptionBus()

    async def notify(self, method: str, params: Json) -> None:
        if self.is_modern and method in _EVENTS:
            await self.bus.publish(_EVENTS[method]())
        elif not self.is_modern and self.outbound and _is_wanted(method, params, self.log_level or "debug"):
            await self.outbound.notify(method, params or None)

    async def request(self, method: str, params: Json, channel: Any = None) -> Json:
        if self.is_modern or not (channel := channel or self.outbound):
            raise NoBackChannelError(method)
        # The reply comes back by the channel, or by the mailbox if it reaches another process.
        address, posted = self.mailbox.expect()
        options = {"request_id": address, "cancel_on_abandon": False}
        sent = tasks.start(channel.send_raw_request(method, params, options))
        try:
            await asyncio.wait([sent, posted], timeout=REPLY_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if sent.done():
                return sent.result()
            if not posted.done():
                raise MCPError(types.REQUEST_TIMEOUT, "The client did not answer.")
            if isinstance(result := posted.result().get("result"), dict):
                return result
            raise MCPError(types.INTERNAL_ERROR, "The client answered with an error.")
        finally:
            sent.cancel()
            posted.cancel()


class Receipt:
    """Whether a request's answer went out while its client was there."""

    def __init__(self) -> None:
        self.is_due = False
        # It is false as soon as the client is known to have left.
        self.delivered: asyncio.Future[bool] = tasks.future()

    def expect(self) -> None:
        """Note that what is written next is the answer."""
        self.is_due = True

    def settle(self, delivered: bool) -> None:
        if not self.delivered.done():
            self.delivered.set_result(delivered)


class Peer:
    """A request of the client's, as the way back to it."""

    def __init__(self, context: Any, session: Session, receipt: Receipt) -> None:
        self.session, self.version, self.receipt = session, context.protocol_version, receipt
        self._meta = (context.params or {}).get("_meta") or {}
        # The session's public methods choose a request's id, and those would collide between processes.
        self._channel = context.session._request_outbound
        self._progress = -1.0

    @property
    def takes_progress(self) -> bool:
        return "progressToken" in self._meta

    async def notify(self, method: str, params: Json) -> None:
        session = self.session
        level = (
            self._meta.get(types.LOG_LEVEL_META_KEY) if session.is_modern else session.log_level or "debug"
        )
        if method == "notifications/progress":
            # It must only grow, and the wait for a person may have come first.
            if params["progress"] > self._progress:
                self._progress = params["progress"]
                await self._channel.progress(params["progress"], params.get("total"), params.get("message"))
        elif _is_wanted(method, params, level):
            await self._channel.notify(method, params)

    async def say_it_waits(self, message: str) -> None:
        """In steps so small that the tool's own progress can follow."""
        await self.notify(
            "notifications/progress", {"progress": max(self._progress, 0) + 1e-6, "message": message}
        )

    async def request(self, method: str, params: Json) -> Json:
        return await self.session.request(
            method, params, self._channel if self._channel.can_send_request else None
        )

    async def inputs(self, requests: Json) -> Json:
        """Put each of a modern upstream's questions to a client with a handshake."""
        for each in requests.values():
            if QUESTIONS.get(each.get("method")) not in self.session.capabilities:
                raise MCPError(types.METHOD_NOT_FOUND, "The client does not take this request.")
        return {
            key: await self.request(each["method"], each.get("params") or {})
            for key, each in requests.items()
        }


def _is_wanted(method: str, params: Json, least: Any) -> bool:
    if method != "notifications/message":
        return True
    return least in _LEVELS and params.get("level") in _LEVELS[_LEVELS.index(least) :]
