"""What the MCP gateway adds to a call, and what held calls cost it."""

import json
import socket
import sys
import uuid
from contextlib import ExitStack, suppress
from http.client import HTTPConnection

from visto_client import Visto

from benchmarks.production.site import Caller, Site, interleaved, milliseconds, usage
from tests.servers import eventually, free_port
from tests.visto.gateway.by_hand import said_in, tool_call
from tests.visto.gateway.conftest import UPSTREAM_FILE

HELD = 1000


def through_the_gateway(site: Site) -> dict[str, float]:
    port = free_port()
    upstream = site.spawn("upstream", sys.executable, UPSTREAM_FILE, "both", port)
    try:
        policy = {"allowed_tools": ["search"], "human_approval_required": ["send"], "max_iterations": 10_000}
        key = site.add_agent("mcp", "mcp", **policy).token
        site.cli("upstream", "add", "post", "--url", f"http://127.0.0.1:{port}/mcp")
        site.cli("agent", "connect", "mcp", "post", "--no-prefix")
        eventually(lambda: site.run("upstream", "check", "post").returncode == 0)
        return {**_one_at_a_time(site, key, port), "threads": _threads_with_held_calls(site, key)}
    finally:
        upstream.kill()
        upstream.wait()


def _one_at_a_time(site: Site, key: str, upstream_port: int) -> dict[str, float]:
    direct, through = HTTPConnection("127.0.0.1", upstream_port), HTTPConnection("127.0.0.1", site.port)
    visto = Visto(site.url, site.key)
    search = visto.guard(lambda key: "found", name="search")

    def call(connection: HTTPConnection) -> None:
        body, headers = tool_call("search", {"key": uuid.uuid4().hex})
        connection.request(
            "POST", "/mcp", json.dumps(body).encode(), headers | {"Authorization": f"Bearer {key}"}
        )
        assert said_in(connection.getresponse().read().decode()) == "Found one"

    with visto.run():
        return interleaved(
            300,
            direct=lambda: milliseconds(lambda: call(direct)),
            through=lambda: milliseconds(lambda: call(through)),
            guarded_call=lambda: milliseconds(lambda: search(uuid.uuid4().hex)),
        )


def _threads_with_held_calls(site: Site, key: str) -> float:
    operator, clients = Caller(site.port, site.token), []

    def held() -> int:
        return len(operator.send(f"approvals?agent=mcp&status=pending&limit={HELD}")["results"])

    with ExitStack() as stack:
        for number in range(1, HELD + 1):
            body, headers = tool_call("send", {"to": str(number)})
            content = json.dumps(body)
            headers |= {"Host": "localhost", "Authorization": f"Bearer {key}", "Content-Length": len(content)}
            head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            clients.append(stack.enter_context(socket.create_connection(("127.0.0.1", site.port))))
            clients[-1].sendall(f"POST /mcp?wait=600 HTTP/1.1\r\n{head}\r\n{content}".encode())
            if number % 200 == 0:
                eventually(lambda number=number: held() == number)
        threads = usage(site.server.pid)["threads"]
        for client in clients:
            with suppress(BlockingIOError):
                assert b"jsonrpc" not in client.recv(2**16, socket.MSG_DONTWAIT), "it is no longer waiting"
    return threads
