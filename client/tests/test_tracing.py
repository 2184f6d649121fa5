"""Requests say which span they are made in."""

import asyncio
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tests.test_hook import Session
from tests.test_mcp import UPSTREAM, sent, talk  # noqa: F401

PARENT = f"00-{1:032x}-{2:016x}-01"
W3C = TraceContextTextMapPropagator()
tracer = TracerProvider(shutdown_on_exit=False).get_tracer("test")


@pytest.fixture
def asks(server, monkeypatch):
    """The trace headers of each ask, on its way to the real server."""
    seen = []

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            if self.path.endswith(("/calls", "/mcp-requests")):
                seen.append({name: value for name, value in self.headers.items() if name.startswith("trace")})
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            answer = onward.request(self.command, self.path, content=body, headers=dict(self.headers))
            self.send_response(answer.status_code)
            self.end_headers()
            self.wfile.write(answer.content)

        do_GET = do_POST

    with (
        httpx.Client(base_url=server.url, verify=False) as onward,
        ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay,
    ):
        monkeypatch.setenv("VISTO_URL", f"http://127.0.0.1:{relay.server_port}")
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        yield seen
        relay.shutdown()


def as_the_sdk_would():
    W3C.inject(headers := {})
    return headers


def test_a_call_is_asked_for_under_the_active_span(asks, visto):
    search, expected = visto.guard(lambda: as_the_sdk_would(), name="search"), []
    with visto.run():
        expected.append(search())
        with tracer.start_as_current_span("tool", W3C.extract({"traceparent": PARENT, "tracestate": "a=1"})):
            expected.append(search())
    assert asks == expected
    assert (asks[0], asks[1]["tracestate"]) == ({}, "a=1")


def test_tasks_side_by_side_keep_their_own_spans(asks, visto):
    @visto.guard
    async def search():
        return as_the_sdk_would()

    async def one():
        with tracer.start_as_current_span("tool"):
            return await search()

    async def main():
        async with visto.run():
            return await asyncio.gather(one(), one())

    assert sorted(map(str, asyncio.run(main()))) == sorted(map(str, asks))
    assert asks[0] != asks[1]


def test_a_broken_span_does_not_stop_a_call(asks, visto, monkeypatch):
    monkeypatch.setattr(trace, "get_current_span", lambda: None)
    with visto.run():
        assert (visto.guard(lambda: 1, name="search")(), asks) == (1, [{}])


def test_the_client_does_not_import_opentelemetry():
    code = "import sys, visto_client.hook, visto_client.tracing as t; print(t.headers(), 'opentelemetry' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[] False\n"


@pytest.mark.parametrize(
    ("parent", "state", "headers"),
    [
        (f"{PARENT}\n", "a=1", {"traceparent": PARENT, "tracestate": "a=1"}),
        (PARENT, "a=ñ", {"traceparent": PARENT}),
        ("two\nlines", "a=1", {}),
    ],
)
def test_the_hook_takes_its_parent_from_the_environment(asks, server, monkeypatch, parent, state, headers):
    monkeypatch.setenv("TRACEPARENT", parent)
    monkeypatch.setenv("TRACESTATE", state)
    assert (Session(server)("PreToolUse", "free").status, asks) == (0, [headers])


def test_the_proxy_takes_each_calls_parent_from_its_meta(asks, sent):  # noqa: F811
    given = {"traceparent": PARENT, "tracestate": "a=1"}

    async def conversation(client):
        for meta in (given, None, {"traceparent": 7}):
            await client.call_tool("send", {"to": "free"}, meta=meta)

    talk(conversation, "--", *UPSTREAM)
    assert (asks, sent()) == ([given, {}, {}], ["free"] * 3)
