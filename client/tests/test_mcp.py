import asyncio
import json
import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from fastmcp.tools import ToolResult
from mcp import Client, MCPError, StdioServerParameters

from tests.conftest import command, eventually, example, free_url
from visto_client.mcp import Gate

UPSTREAM = [sys.executable, "-m", "tests.upstream"]


@pytest.fixture
def sent(tmp_path, monkeypatch):
    monkeypatch.setenv("SENT", str(tmp_path / "sent"))
    (tmp_path / "sent").touch()
    return lambda: (tmp_path / "sent").read_text().split()


def through_proxy(arguments, conversation):
    async def main():
        async with Client(
            StdioServerParameters(command=command("visto-mcp"), args=arguments, env=dict(os.environ))
        ) as client:

            async def send(to, timeout=60, **more):
                result = await client.call_tool("send", {"to": to, **more}, read_timeout_seconds=timeout)
                return " ".join(block.text for block in result.content)

            await conversation(client, send)

    asyncio.run(main())


def test_the_manuals_set_up_gates_a_server(server, sent):
    (configured,) = json.loads(example("mcp.md", "json"))["mcpServers"].values()
    options = configured["args"][: configured["args"].index("--") + 1]

    async def conversation(client, send):
        assert [tool.name for tool in (await client.list_tools()).tools] == ["send"]
        assert [await send("free"), await send("free"), await send("approve")] == ["Sent to free"] * 2 + [
            "Sent to approve"
        ]
        assert "no-strangers" in await send("deny")
        assert "Not today" in await send("reject")
        assert "changed the arguments" in await send("edit")

    through_proxy([*options, *UPSTREAM], conversation)
    assert sent() == ["free", "free", "approve", "edited"]


def test_clients_that_time_out_and_retry_get_one_approval_and_one_run(server, sent, tmp_path):
    async def conversation(client, send):
        async def give_up_until(begun, to, **more):
            """The test holds the answer back, so every attempt times out on a machine of any speed."""
            for attempt in range(300):
                with pytest.raises(MCPError):
                    await send(to, timeout=0.2, **more)
                if attempt >= 2 and begun():
                    return
            pytest.fail("The call never began")

        await give_up_until(lambda: server.pending_to("patient"), "patient")
        (approval,) = server.pending_to("patient")
        server.approve(approval)
        assert await send("patient") == "Sent to patient"

        release = tmp_path / "release"
        await give_up_until(lambda: "free" in sent(), "free", until_exists=str(release))
        release.touch()
        assert await send("free", until_exists=str(release)) == "Sent to free"
        assert [call["status"] for call in server.run(approval["run"])["trajectory"]] == ["succeeded"] * 2

    through_proxy(["--wait", "300", "--", *UPSTREAM], conversation)
    assert sent() == ["patient", "free"]


def test_a_retry_after_an_answer_of_pending_is_the_same_call(server, sent):
    async def conversation(client, send):
        for _ in range(2):
            assert "pending" in await send("later")
        (approval,) = server.pending_to("later")
        server.approve(approval)
        assert await send("later") == "Sent to later"

    through_proxy(["--wait", "0", "--", *UPSTREAM], conversation)
    assert sent() == ["later"]


def test_a_call_whose_upstream_died_is_not_sent_again(sent):
    async def conversation(client, send):
        await send("free", die=True)
        assert "has not reported" in await send("free", die=True)

    through_proxy(["--", *UPSTREAM], conversation)
    assert sent() == ["free"]


def test_an_answer_of_pending_that_nobody_heard_is_not_kept(visto, server):
    message = SimpleNamespace(name="send", arguments={"to": "unheard"}, model_copy=lambda update: update)
    context = SimpleNamespace(message=message, copy=lambda message: message)

    async def upstream(message):
        return ToolResult("Sent")

    async def main():
        async with visto.run(wait=False) as run:
            gate = Gate(run, "")
            leaving = asyncio.create_task(gate.on_call_tool(context, upstream))
            await asyncio.sleep(0)
            leaving.cancel()
            await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})
            server.approve(*server.pending(run=run.id))
            return await gate.on_call_tool(context, upstream)

    assert asyncio.run(main()).content[0].text == "Sent"


def test_an_upstream_url(sent):
    url = free_url()
    port = int(url.rpartition(":")[2])

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    async def conversation(client, send):
        await send("approve"), await send("deny")

    with subprocess.Popen([*UPSTREAM, str(port)]) as upstream:
        try:
            eventually(is_up)
            through_proxy(["--wait", "30", f"{url}/mcp"], conversation)
        finally:
            upstream.kill()
    assert sent() == ["approve"]


def test_a_dead_server_runs_nothing(dead, sent):
    async def conversation(client, send):
        assert "did not run" in await send("free")

    through_proxy(["--", *UPSTREAM], conversation)
    assert sent() == []
