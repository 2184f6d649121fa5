"""`visto-mcp`: an MCP server on standard input and output that gates the tools of another."""

import argparse
import asyncio
import hashlib
import json
import logging
import os
import sys
import uuid
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from typing import Any

from visto_client import Run, Visto, VistoError

try:
    from mcp import MCPError, StdioServerParameters, stdio_client, stdio_server
    from mcp_types import CLIENT_CAPABILITIES_META_KEY, INTERNAL_ERROR
    from mcp_types.version import MODERN_PROTOCOL_VERSIONS
except ImportError:
    sys.exit("visto-mcp needs the `mcp` extra of visto-client.")

from visto_client.mcp_gate import Conversation, RestGate
from visto_relay import http, server
from visto_relay.calls import Calls
from visto_relay.connections import Opener
from visto_relay.exchanges import Json, NotSent, UpstreamSession
from visto_relay.links import Link
from visto_relay.sessions import Mailbox, Peer, Receipt, Session

_RELAYED = ("tools", "resources", "prompts", "logging", "completions")
# For the calls that are under way when the client leaves.
_GRACE_SECONDS = 20


class _ByPipe(Receipt):
    def expect(self) -> None:
        """An answer that is not cancelled is written at once."""
        self.settle(delivered=True)


class Proxy:
    def __init__(self, run: Run, upstream: list[str], prefix: str) -> None:
        """`upstream` is a URL, or a command with its arguments."""
        token = os.environ.get("VISTO_UPSTREAM_TOKEN", "")
        destination = hashlib.sha256(json.dumps([upstream, token]).encode()).hexdigest()
        self._conversation = Conversation(run, prefix, destination)
        self._opener, self._calls = _opener(upstream, token), Calls()
        self._link: Link | None = None

    async def serve(self, read: Any, write: Any) -> None:
        relay = server.build("visto-mcp", version("visto-client"), self._calls, self._visit)
        try:
            await relay.run(read, write, relay.create_initialization_options())
        finally:
            await self._calls.finish(_GRACE_SECONDS)
            if self._link:
                await self._link.close()

    def _visit(self, context: Any) -> server.Visit:
        if self._link is None:
            params, is_modern = context.params or {}, context.protocol_version in MODERN_PROTOCOL_VERSIONS
            declared = (
                params["_meta"].get(CLIENT_CAPABILITIES_META_KEY) if is_modern else params.get("capabilities")
            )
            session = Session(is_modern=is_modern, capabilities=declared, mailbox=Mailbox())
            session.outbound = context.session._connection
            self._link = Link(self._opener, session)
        peer = Peer(context, self._link.session, _ByPipe())
        return server.Visit(peer, [self._link], RestGate(self._conversation), partial(_greeting, self._link))


async def _greeting(link: Link) -> Json:
    try:
        theirs = (await link.connection()).greeting
    except NotSent as error:
        raise MCPError(INTERNAL_ERROR, f"The server behind visto-mcp is unavailable: {error}.") from None
    offered = {name: value for name, value in theirs.get("capabilities", {}).items() if name in _RELAYED}
    return {"capabilities": offered, **{name: theirs[name] for name in ("instructions",) if theirs.get(name)}}


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Gate the tools of an MCP server: visto-mcp -- COMMAND, or visto-mcp URL"
    )
    parser.add_argument(
        "--wait", type=float, default=3, help="seconds to wait for a decision before answering pending"
    )
    parser.add_argument("--prefix", default="", help="put before each tool's name, as the policy sees it")
    parser.add_argument("--on-behalf-of")
    parser.add_argument(
        "--run", metavar="ID", help="the run's external id. Proxies with the same one share it"
    )
    parser.add_argument("upstream", nargs="+", metavar="COMMAND|URL")
    options = parser.parse_args()
    try:
        # Patience is short, because clients time out quickly.
        visto = Visto(patience=float(os.environ.get("VISTO_PATIENCE") or 3))
    except VistoError as error:
        sys.exit(str(error))
    details = {"on_behalf_of": options.on_behalf_of, "external_id": options.run, "labels": {"runtime": "mcp"}}
    run = visto.run("MCP session", wait=options.wait, **details)
    logging.basicConfig(level=logging.WARNING)
    try:
        asyncio.run(_serve(Proxy(run, options.upstream, options.prefix)))
    finally:
        # A shared run is not this proxy's to end.
        if run.id and not options.run:
            with suppress(VistoError):
                run.do(run.finishing())


async def _serve(proxy: Proxy) -> None:
    async with stdio_server() as streams:
        await proxy.serve(*streams)


def _opener(upstream: list[str], token: str) -> Opener:
    command, *arguments = upstream
    if command.startswith(("http://", "https://")):
        return partial(http.connect, command, token, most_bytes=None)
    # The upstream server has no business with the agent's key.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("VISTO_")}

    def start(session: UpstreamSession) -> Any:
        # Whatever a process remembers is lost with it, so it is a session.
        session.id = uuid.uuid4().hex
        return stdio_client(StdioServerParameters(command=command, args=arguments, env=environment))

    return start
