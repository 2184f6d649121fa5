"""Upstreams' tools over REST, through a real server."""

from tests.servers import eventually
from tests.visto.gateway.conftest import MODES, POLICY, Desk, say, set_up


def test_a_slow_tool_is_answered_with_wait_and_then_done(desk, tmp_path):
    upstream, agent = desk.add(), desk.site.api(desk.key)
    assert agent.post("tools").json()["tools"][0]["name"] == "change"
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


def test_a_worker_sends_an_approved_call_after_its_session_has_ended(installation):
    rule = {"name": "ask", "tool": "send", "effect": "ask", "approval": {"then": "run"}}
    desk = Desk(set_up(installation, {**POLICY, "rules": [rule]}, worker=True))
    upstream = desk.add()
    try:
        assert "Visto runs it" in desk.talk(lambda client: say(client, to="ana"), "legacy")
        eventually(lambda: desk.runs()[0]["status"] == "completed")
        assert "in another run" in desk.call(to="ana")
        desk.approve().raise_for_status()
        eventually(lambda: desk.statuses()[0] == "succeeded")
        # Its outcome reached no client, so this may be a retry.
        assert ("is pending" in desk.call(to="ana"), upstream.sent) == (True, [{"to": "ana"}])
    finally:
        desk.close()
