"""Upstreams' tools over REST, through a real server."""

from tests.visto.gateway.conftest import MODES


def test_a_slow_tool_is_answered_with_wait_and_then_done(desk, tmp_path):
    upstream, agent = desk.add(), desk.site.api(desk.key)
    assert agent.get("tools").json()["tools"][0]["name"] == "change"
    run = agent.post("runs", json={}).json()["id"]
    body = {"tool_call_id": "1", "tool": "send", "arguments": {"to": "ana", "until": str(tmp_path / "go")}}
    call = agent.post(f"runs/{run}/calls", json=body).json()
    assert (call["decision"], call["status"]) == ("wait", "running")
    assert agent.get(f"calls/{call['id']}/wait?timeout=0.1").json() == {"status": "running"}
    assert agent.post(f"calls/{call['id']}/result", json={"result": "mine"}).status_code == 409
    (tmp_path / "go").touch()
    assert agent.get(f"calls/{call['id']}/wait?timeout=20").json() == {"status": "succeeded"}
    assert (agent.post(f"runs/{run}/calls", json=body).json()["result"], len(upstream.sent)) == (
        "Sent to ana",
        1,
    )


@MODES
def test_over_mcp_a_hold_and_a_refusal_say_so_for_programs(desk, mode):
    async def conversation(client):
        return [(await client.call_tool("send", {"to": to})).meta["visto"] for to in ("held", "deny")]

    desk.add()
    held, refused = desk.talk(conversation, mode)
    assert (held["status"], held["code"], held["approval"]["id"] in held["approval"]["url"]) == (
        "pending",
        "approval_required",
        True,
    )
    assert refused == {"status": "denied", "code": "rule", "approval": None}
