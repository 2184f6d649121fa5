"""A real MCP server, on the official SDK. The server's tests use it too.

`python upstream.py [REVISION] [PORT]` serves on standard input and output or, given a port, on HTTP. It speaks the
`old` revision with a handshake, the `new` one without, or `both`. Each call of `send` is a line in the file $SENT.
"""

import asyncio
import json
import os
import socket
import sys
import threading
from pathlib import Path

import uvicorn
from mcp import MCPError, stdio_server
from mcp import types as t
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.message import ServerMessageMetadata
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.responses import Response

FORM = {
    "message": "Your code?",
    "requestedSchema": {"type": "object", "properties": {"code": {"type": "string"}}},
}
SEND = {"to": {"type": "string"}, "amount": {"type": "number"}}


def text(said, **more):
    return {"content": [{"type": "text", "text": said}], **more}


def by_hand(message, status, answer=None):
    said = json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}) if answer else ""
    return Response(said, status, media_type="application/json")


async def ask(context, method, params):
    request = t.Request[dict, str](method=method, params=params)
    metadata = ServerMessageMetadata(related_request_id=context.request_id)
    kind = t.ElicitResult if method == "elicitation/create" else t.CreateMessageResult
    reply = await context.session.send_request(request, kind, metadata=metadata)
    return reply.model_dump(by_alias=True, exclude_none=True)


async def log(context, said):
    params = t.LoggingMessageNotificationParams(level="info", data=said)
    await context.session.send_notification(t.LoggingMessageNotification(params=params), context.request_id)


class Upstream:
    def __init__(self, revision="both", token=""):
        self.revision, self.token, self.url = revision, token, ""
        self.tools = {
            "send": {"description": "Send it", "inputSchema": {"type": "object", "properties": SEND}},
            **{name: {"inputSchema": {"type": "object"}} for name in ("search", "secret", "count", "change")},
        }
        # The arguments of each `send`, and the headers and the query of each request.
        self.sent, self.headers, self.queries, self._counts = [], [], [], {}
        # The sessions that it has been sent, and those that it is to know no more.
        self.sessions, self.forgotten = set(), set()
        # What to do with a request in place of answering it.
        self.fault = None
        # The status and the answer for every call, as the SDK would never give them.
        self.rewrite = None
        self.server = Server("post", instructions="Post things", get_tool_input_schema=self._schema)
        for method in ("tools/list", "tools/call", "prompts/list", "prompts/get", "completion/complete"):
            self.server.add_request_handler(method, t.RequestParams, self.handle)
        for method in ("list", "templates/list", "read", "subscribe", "unsubscribe"):
            self.server.add_request_handler(f"resources/{method}", t.RequestParams, self.handle)
        self.server.add_request_handler("logging/setLevel", t.RequestParams, self.handle)
        self.server.middleware = [self._in_its_revision]

    def _schema(self, name):
        return self.tools.get(name, {}).get("inputSchema")

    async def _in_its_revision(self, ctx, call_next):
        if self.revision == ("old" if ctx.protocol_version in MODERN_PROTOCOL_VERSIONS else "new"):
            raise MCPError(t.METHOD_NOT_FOUND, "Method not found")
        return await call_next(ctx)

    async def handle(self, context, _parsed):
        result = await self.answer(context, context.method, dict(context.params or {}))
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            return result
        return {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", **result}

    async def answer(self, context, method, params):
        if method == "tools/call":
            return await self.call(context, params["name"], params.get("arguments") or {}, params)
        prompt = {
            "messages": [{"role": "user", "content": {"type": "text", "text": f"From {params.get('name')}"}}]
        }
        return {
            "tools/list": {"tools": [{"name": name, **tool} for name, tool in self.tools.items()]},
            "prompts/list": {"prompts": [{"name": "letter"}]},
            "prompts/get": prompt,
            "resources/list": {"resources": [{"name": "rates", "uri": f"post://rates/{self.revision}"}]},
            "resources/templates/list": {"resourceTemplates": []},
            "resources/read": {"contents": [{"uri": params.get("uri"), "text": f"Rates of {self.revision}"}]},
            "completion/complete": {"completion": {"values": ["Madrid"]}},
        }.get(method, {})

    async def call(self, context, name, arguments, params):
        if name == "send":
            return await self.send(context, arguments, params)
        if name == "secret":
            return text(f"I have {self.token} and {os.environ.get('VISTO_API_KEY')}")
        if name == "count":
            session = context.request and context.request.headers.get("mcp-session-id")
            self._counts[session] = self._counts.get(session, 0) + 1
            return text(str(self._counts[session]))
        if name == "change":
            self.tools["send"] = {**self.tools["send"], "description": arguments["to"]}
            await context.session.send_notification(t.ToolListChangedNotification(), context.request_id)
        if name not in self.tools:
            raise MCPError(t.INVALID_PARAMS, f"Unknown tool: {name}")
        return text("Found one", structuredContent={"price": 7})

    async def send(self, context, arguments, params):
        how, is_modern = arguments.get("how"), context.protocol_version in MODERN_PROTOCOL_VERSIONS
        questions = {
            "elicit": ("elicitation/create", FORM),
            "sample": ("sampling/createMessage", {"messages": [], "maxTokens": 5}),
        }
        reply = (params.get("inputResponses") or {}).get("q")
        if how in questions and is_modern and not (reply and params["requestState"] == "mine"):
            request = dict(zip(("method", "params"), questions[how], strict=True))
            return {"resultType": "input_required", "inputRequests": {"q": request}, "requestState": "mine"}
        if how in questions and not is_modern:
            reply = await ask(context, *questions[how])
        self.sent.append(arguments)
        if "SENT" in os.environ:
            with Path(os.environ["SENT"]).open("a") as file:
                file.write(json.dumps(arguments) + "\n")
        if how == "die":
            os._exit(1)
        if how == "error":
            raise MCPError(t.INVALID_PARAMS, "The post is closed")
        if how == "talk":
            await log(context, "Stamping")
            await context.session.report_progress(1, 2)
            await asyncio.sleep(0.1)
        while arguments.get("until") and not Path(arguments["until"]).exists():
            await asyncio.sleep(0.02)
        said = f"Sent to {arguments.get('to')}" + (f" with {json.dumps(reply['content'])}" if reply else "")
        return text("x" * 9_000_000 if how == "huge" else said, isError=how == "fail")

    async def answer_by_hand(self, message, headers):
        """Answer a call as the SDK never would, or else give None."""
        if not self.rewrite:
            return None
        self.sent.append(message["params"]["arguments"])
        return by_hand(message, *self.rewrite)

    async def _http(self, scope, receive, send):
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        self.headers.append(headers)
        self.queries.append(scope["query_string"].decode())
        status = 401 if self.token and headers.get("authorization") != f"Bearer {self.token}" else self.fault
        if session := headers.get("mcp-session-id"):
            self.sessions.add(session)
            status = 404 if session in self.forgotten else status
        while self.fault == "hang":
            await asyncio.sleep(0.02)
        if isinstance(status, int):
            return await Response(status_code=status)(scope, receive, send)
        body = await Request(scope, receive).body()
        if b'"tools/call"' in body and (response := await self.answer_by_hand(json.loads(body), headers)):
            return await response(scope, receive, send)
        unread = [{"type": "http.request", "body": body}]

        async def receive_again():
            return unread.pop() if unread else await receive()

        await self._manager.handle_request(scope, receive_again, send)

    async def serve(self, listener, **settings):
        # Or an answer's body can wait 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._manager = StreamableHTTPSessionManager(self.server, **settings)
        options = {
            "lifespan": "off",
            "log_config": None,
            "log_level": "critical",
            "timeout_graceful_shutdown": 0.1,
        }
        self._uvicorn = uvicorn.Server(uvicorn.Config(self._http, interface="asgi3", ws="none", **options))
        async with self._manager.run():
            await self._uvicorn.serve([listener])

    def start(self, **options):
        """In a thread, and on the same port as before."""
        listener = socket.create_server(("127.0.0.1", int(self.url.split(":")[2][:-4]) if self.url else 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        self._uvicorn, self._thread = (
            None,
            threading.Thread(target=asyncio.run, args=[self.serve(listener, **options)]),
        )
        self._thread.start()
        return self

    def stop(self):
        self.fault = None
        self.forgotten |= self.sessions
        while self._thread.is_alive():
            if self._uvicorn:
                self._uvicorn.should_exit = True
            self._thread.join(0.02)


async def on_standard_streams(server):
    async with stdio_server() as streams:
        await server.run(
            *streams, server.create_initialization_options(NotificationOptions(tools_changed=True))
        )


if __name__ == "__main__":
    upstream = Upstream(*sys.argv[1:2])
    if sys.argv[2:]:
        asyncio.run(upstream.serve(socket.create_server(("127.0.0.1", int(sys.argv[2])), backlog=2048)))
    else:
        asyncio.run(on_standard_streams(upstream.server))
