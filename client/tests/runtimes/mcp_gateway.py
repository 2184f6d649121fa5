"""An MCP client that has only the address of `/mcp` and a key."""

from contextlib import asynccontextmanager, contextmanager
from types import SimpleNamespace

import httpx2
from mcp.client.streamable_http import streamable_http_client

from tests.runtimes import _mcp

CANNOT = _mcp.CANNOT
_served = SimpleNamespace()


@contextmanager
def serving(server):
    with _mcp.post() as _served.post:
        server.operator.put("upstreams/post", json={"url": _served.post.url}).raise_for_status()
        server.operator.put("agents/mcp", json={"policy": "test", "upstreams": ["post"]}).raise_for_status()
        _served.key, _served.url = server.operator.post("agents/mcp/keys").json()["key"], server.url
        yield


def play(scene):
    @asynccontextmanager
    async def transport():
        headers = {"Authorization": f"Bearer {_served.key}", "Visto-Run": scene.run}
        if scene.user:
            headers["Visto-On-Behalf-Of"] = scene.user
        address = f"{_served.url}/mcp?wait={5 if scene.wait else 0}"
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, verify=False) as http,
            streamable_http_client(address, http_client=http) as streams,
        ):
            yield streams

    return _served.post.play(scene, transport, "post__send")
