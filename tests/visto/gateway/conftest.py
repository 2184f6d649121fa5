"""A real server, real upstreams, and the official SDK's client."""

import asyncio
import json
import runpy
import uuid
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from tests.servers import Installation, answers, eventually, free_port
from tests.system.conftest import run_commands

UPSTREAM_FILE = Path(__file__).parents[3] / "client/tests/upstream.py"
upstreams = SimpleNamespace(**runpy.run_path(str(UPSTREAM_FILE)))
TOKEN = "the-upstreams-own-token"
MODES = pytest.mark.parametrize("mode", ["legacy", "auto"])
POLICY = {
    "name": "main",
    "allowed_tools": ["*send", "*search", "*secret", "*count", "*change", "*extra"],
    "max_iterations": 1000,
    "redact": ["card"],
    "rules": [
        {"name": "strangers", "tool": "*send", "when": "args.?to.orValue('') == 'deny'", "effect": "deny"},
        {"name": "ask", "tool": "*send", "when": "args.?to.orValue('').startsWith('held')", "effect": "ask"},
        {"name": "never", "tool": "*extra", "effect": "deny"},
    ],
}
HELLO = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "a", "version": "1"},
    },
}
SET_UP = ["policy apply policy.yaml", "user add ada --role admin", "user token ada"]


class Desk:
    """An agent of its own, with its own upstreams, on a server that others may share."""

    def __init__(self, site):
        self.site, self.admin, self.name, self.upstreams = site, site.admin, uuid.uuid4().hex[:8], {}
        self.put(f"agents/{self.name}", policy="main")
        self.key = self.admin.post(f"agents/{self.name}/keys").json()["key"]

    def put(self, path, **fields):
        return self.admin.put(path, json=fields).raise_for_status().json()

    def add(self, revision="both", *, prefixed=False, **settings):
        return self.connect(upstreams.Upstream(revision, TOKEN).start(), prefixed=prefixed, **settings)

    def connect(self, upstream, *, prefixed=False, **settings):
        upstream.name = f"u{len(self.upstreams)}{self.name}"
        self.upstreams[upstream.name] = upstream
        self.put(f"upstreams/{upstream.name}", url=upstream.url, token=TOKEN, **settings)
        self.put(
            f"agents/{self.name}",
            upstreams=[*self.upstreams],
            **({} if prefixed else {"unprefixed": upstream.name}),
        )
        return upstream

    @asynccontextmanager
    async def client(self, mode="auto", *, wait=0, headers=None, before_each=None, **options):
        """Only a client that names its run is offered the revision without sessions, so `auto` does."""
        if headers is None:
            headers = {"Visto-Run": "main"} if mode == "auto" else {}
        headers = {"Authorization": f"Bearer {self.key}", **headers}
        address = f"{self.site.url}/mcp" + ("" if wait is None else f"?wait={wait}")
        hooks = {"request": [before_each] if before_each else []}
        async with (
            httpx2.AsyncClient(
                headers=headers, event_hooks=hooks, timeout=90, verify=False, trust_env=False
            ) as http,
            Client(
                streamable_http_client(address, http_client=http, keep_open_on_network_error=True),
                mode=mode,
                **options,
            ) as client,
        ):
            yield client

    def talk(self, conversation, mode="auto", **options):
        async def main():
            async with self.client(mode, **options) as client:
                return await conversation(client)

        return asyncio.run(main())

    def call(self, tool="send", *, mode="auto", headers=None, **arguments):
        """On a connection of its own, in the run `main` unless there are other `headers`."""
        headers = {"Visto-Run": "main"} if headers is None else headers
        return self.talk(lambda client: say(client, tool, **arguments), mode, headers=headers)

    def pending(self):
        return self.admin.get("approvals", params={"agent": self.name, "status": "pending"}).json()["results"]

    def approve(self, **more):
        (approval,) = self.pending()
        return self.admin.post(
            f"approvals/{approval['id']}/approve", json={"digest": approval["digest"], **more}
        )

    def runs(self):
        found = self.admin.get("runs", params={"agent": self.name}).json()["results"]
        return [self.admin.get(f"runs/{run['id']}").json() for run in reversed(found)]

    def calls(self):
        return [call for run in self.runs() for call in run["trajectory"]]

    def statuses(self):
        return [call["status"] for call in self.calls()]

    def close(self):
        for upstream in self.upstreams.values():
            upstream.stop()


async def say(client, tool="send", timeout=60, **arguments):
    """The answer as text, after `!` if it is an error."""
    result = await client.call_tool(tool, arguments, read_timeout_seconds=timeout)
    return "!" * result.is_error + " ".join(block.text for block in result.content)


@contextmanager
def session_of(desk):
    """A plain HTTP client that has shaken hands."""
    headers = {
        "Authorization": f"Bearer {desk.key}",
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
    }
    with httpx.Client(base_url=desk.site.url, headers=headers, timeout=90, trust_env=False) as http:
        http.headers["mcp-session-id"] = http.post("/mcp", json=HELLO).headers["mcp-session-id"]
        yield http


async def fill_in(context, params):
    return types.ElicitResult(action="accept", content={"code": "42"})


async def sample(context, params):
    return types.CreateMessageResult(
        role="assistant", model="m", content=types.TextContent(type="text", text="Hola")
    )


async def soon(check):
    """`eventually`, while the loop goes on."""
    async with asyncio.timeout(90):
        while not (found := check()):
            await asyncio.sleep(0.02)
    return found


def set_up(site, policy=POLICY, worker=False):
    (site.root / "policy.yaml").write_text(json.dumps(policy))
    site.admin = site.api(run_commands(site, SET_UP)[-1])
    return site.start(worker=worker)


@contextmanager
def second_process(site):
    """Give the port of another web process of the same installation."""
    port = free_port()
    second = site.spawn("second", site.bin_dir / "visto", "serve", "--no-beat", "--port", port)
    try:
        eventually(lambda: answers(f"http://127.0.0.1:{port}"))
        yield port
    finally:
        second.kill()
        second.wait()


@pytest.fixture(scope="session")
def shared(migrated, tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("gateway"), template=migrated) as site:
        yield set_up(site)


@pytest.fixture
def desk(shared):
    said_before = len(shared.output)
    yield (desk := Desk(shared))
    desk.close()
    assert "Traceback" not in shared.output[said_before:], shared.output[said_before:]
