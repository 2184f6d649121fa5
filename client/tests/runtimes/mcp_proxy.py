"""`visto-mcp --run ID`, less its process. `test_mcp.py` has the command itself."""

import asyncio
from contextlib import asynccontextmanager, closing, contextmanager
from types import SimpleNamespace

from mcp.shared.memory import create_client_server_memory_streams

from tests.runtimes import _mcp
from visto_client import Visto
from visto_client.mcp import Proxy
from visto_client.mcp_settings import LocalServer

CANNOT = _mcp.CANNOT
_served = SimpleNamespace()


@contextmanager
def serving(server):
    with _mcp.post() as _served.post:
        yield


def play(scene):
    @asynccontextmanager
    async def transport():
        run = visto.run(external_id=scene.run, wait=5 if scene.wait else 0, on_behalf_of=scene.user)
        async with create_client_server_memory_streams() as (ours, theirs):
            proxy = asyncio.create_task(Proxy(run, [LocalServer("", [_served.post.url])], "").serve(*theirs))
            yield ours
            await ours[1].aclose()
            await proxy

    with closing(Visto()) as visto:
        return _served.post.play(scene, transport, "send")
