"""How async calls use connections, seen from a stand-in server that allows everything."""

import asyncio
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpcore
import pytest

from tests.conftest import eventually
from visto_client import Unavailable, Visto, protocol


class Allowing(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        self.server.opened.append(self)
        with suppress(ConnectionError):
            super().handle()
        self.server.closed.append(self)

    def do_POST(self):
        arguments = json.loads(self.rfile.read(int(self.headers["content-length"]))).get("arguments", {})
        self.server.paths.append(self.path.rpartition("/")[2])
        if arguments.get("text") == "slow":
            self.server.go.wait()
        body = json.dumps({"id": "1", "decision": "allow", "arguments": arguments}).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


class StandIn(ThreadingHTTPServer):
    request_queue_size = 100


@pytest.fixture
def stand_in():
    with StandIn(("127.0.0.1", 0), Allowing) as server:
        server.opened, server.closed, server.paths, server.go = [], [], [], threading.Event()
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield server
        server.go.set()
        server.shutdown()


@pytest.fixture
def visto(stand_in):
    return Visto(f"http://127.0.0.1:{stand_in.server_port}", "key")


@pytest.fixture
def echo(visto):
    @visto.guard
    async def echo(text):
        return text

    return echo


async def until(check):
    await asyncio.to_thread(eventually, check)


@pytest.mark.filterwarnings("error")
def test_each_loop_uses_one_connection_and_closes_it(visto, echo, stand_in):
    async def main():
        async with visto.run():
            return [await echo("a"), await echo("b")]

    for loops in (1, 2):
        assert asyncio.run(main()) == ["a", "b"]
        assert len(stand_in.opened) == loops
        eventually(lambda: len(stand_in.closed) == len(stand_in.opened))


def test_a_cancelled_call_does_not_hand_its_answer_to_the_next(visto, echo, stand_in):
    async def main():
        async with visto.run():
            slow = asyncio.create_task(echo("slow"))
            await until(lambda: "calls" in stand_in.paths)
            slow.cancel()
            await asyncio.wait([slow])
            stand_in.go.set()
            return await echo("next")

    assert asyncio.run(main()) == "next"


def test_a_burst_leaves_twenty_connections_and_close_leaves_none(visto, echo, stand_in):
    async def main():
        async with visto.run():
            burst = asyncio.gather(*(echo("slow") for _ in range(30)))
            await until(lambda: stand_in.paths.count("calls") == 30)
            stand_in.go.set()
            assert await burst == ["slow"] * 30
        await until(lambda: len(stand_in.opened) - len(stand_in.closed) == 20)
        visto.close()
        await until(lambda: len(stand_in.opened) == len(stand_in.closed))

    asyncio.run(main())


# asyncio says this of httpx's own generators too.
@pytest.mark.filterwarnings("ignore:asynchronous generator .* was scheduled after")
def test_a_run_that_is_finished_as_its_loop_ends_still_gets_through(visto, stand_in):
    async def stream():
        run = visto.run()
        await run.ado(run.starting())
        try:
            yield
        finally:
            await run.ado(run.finishing())

    abandoned = stream()

    async def main():
        await anext(abandoned)

    asyncio.run(main())
    assert stand_in.paths == ["runs", "finish"]
    eventually(lambda: len(stand_in.closed) == len(stand_in.opened))


@pytest.mark.parametrize(("no_proxy", "is_proxied"), [("", True), ("example.com, 127.0.0.1", False)])
def test_the_proxy_in_the_environment_is_used(stand_in, monkeypatch, no_proxy, is_proxied):
    with StandIn(("127.0.0.1", 0), Allowing) as proxy:
        proxy.opened, proxy.closed, proxy.paths = [], [], []
        threading.Thread(target=proxy.serve_forever, kwargs={"poll_interval": 0.01}).start()
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", no_proxy)
        visto = Visto(f"http://127.0.0.1:{stand_in.server_port}", "key")
        with visto.run():
            pass
        visto.close()
        proxy.shutdown()
    assert (bool(proxy.paths), bool(stand_in.paths)) == (is_proxied, not is_proxied)


def test_a_429_is_sent_again_when_the_server_says_or_not_at_all():
    def too_many(seconds):
        return httpcore.Response(
            429, headers={"Retry-After": seconds}, content=b'{"detail": "It is paused."}'
        )

    steps = protocol.send("runs", {}, patience=30)
    request = next(steps)
    assert (steps.send(too_many("3")), next(steps)) == (3, request)
    (last := too_many("60")).read()
    with pytest.raises(Unavailable, match=r"\(429\). It is paused."):
        steps.send(last)
