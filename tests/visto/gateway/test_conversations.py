"""A conversation is a run, and two never share one where it matters."""

import pytest

from tests.visto.gateway.by_hand import said_in, tool_call
from tests.visto.gateway.conftest import Desk, say, session_of

pytestmark = pytest.mark.slow
LOOK_FIRST = """
name: look-first
allowed_tools: [send, search]
rules: [{name: look-first, tool: send, after: {tool: search}, effect: deny}]
"""


def with_neither(desk, tool="send", **arguments):
    """Call as a client that has no sessions and names no run."""
    body, headers = tool_call(tool, arguments)
    return said_in(
        desk.site.api(desk.key).post(f"{desk.site.url}/mcp?wait=0", json=body, headers=headers).text
    )


def look_first(desk: Desk):
    desk.admin.put("policies/look-first", json={"text": LOOK_FIRST}).raise_for_status()
    desk.put(f"agents/{desk.name}", policy="look-first")


def test_a_run_is_the_header_or_the_session_or_else_the_one_call(desk):
    desk.add()
    named, ana = {"Visto-Run": "order-7"}, {"Visto-On-Behalf-Of": "ana"}
    for mode, headers in [("legacy", named), ("auto", named), ("legacy", {}), ("auto", ana)]:
        assert desk.call("search", mode=mode, headers=headers) == "Found one"
    assert [with_neither(desk, "search") for _ in range(2)] == ["Found one"] * 2
    assert "somebody else" in desk.call("search", headers=named | ana)
    assert [
        ((run["external_id"] or "")[:7], run["status"], run["on_behalf_of"] or "", len(run["trajectory"]))
        for run in desk.runs()
    ] == [
        ("order-7", "running", "", 2),
        ("mcp-ses", "completed", "", 1),
        ("mcp-ses", "completed", "ana", 1),
        ("", "completed", "", 1),
        ("", "completed", "", 1),
    ]


def test_two_clients_of_one_key_cannot_use_each_others_look_ups(desk):
    upstream = desk.add()
    look_first(desk)

    async def conversations(ana):
        async with desk.client(headers={}) as bruno:
            await say(ana, "search")
            return await say(bruno, to="x"), await say(ana, to="y")

    refused, sent = desk.talk(conversations, headers={})
    assert ("look-first" in refused, sent, upstream.sent) == (True, "Sent to y", [{"to": "y"}])


def test_two_clients_of_one_key_cannot_use_each_others_approvals(desk):
    upstream = desk.add()

    async def conversations(ana):
        async with desk.client(headers={}) as bruno:
            await say(ana, to="held")
            desk.approve()
            assert "pending" in await say(bruno, to="held")
            assert upstream.sent == []
            assert await say(ana, to="held") == "Sent to held"

    desk.talk(conversations, headers={})


def test_a_client_with_neither_gets_a_held_call_through_once(desk):
    upstream = desk.add()
    assert "pending" in with_neither(desk, to="held")
    desk.approve()
    assert with_neither(desk, to="held") == "Sent to held"
    assert "pending" in with_neither(desk, to="held")
    assert len(upstream.sent) == 1


@pytest.mark.parametrize("why", ["the policy looks at a run's earlier calls", "keeps one for each"])
def test_a_client_with_neither_must_name_its_run_where_that_matters(desk, why):
    if "policy" in why:
        desk.add("new")
        look_first(desk)
    else:
        desk.add("old")
    told = with_neither(desk, "search")
    assert (why in told, "Visto-Run" in told) == (True, True)
    assert [call["violation"]["code"] for call in desk.calls()] == ["run_needed"]


def test_a_client_that_opens_a_session_for_each_call_is_told_when_that_blinds_a_rule(desk):
    desk.add()
    look_first(desk)
    assert desk.call("search", headers={}) == "Found one"
    assert "a rule cannot see the calls of its earlier sessions" in desk.call(to="ana", headers={})


def test_a_client_that_opens_a_session_for_each_call_is_told_when_that_costs_it_an_approval(desk):
    upstream = desk.add()
    assert "pending" in desk.call(to="held", headers={})
    assert "an approval holds only in the session" in desk.call(to="held", headers={})
    assert (upstream.sent, desk.pending()) == ([], [])


def test_a_runs_session_with_its_upstream_outlives_the_clients_connection(desk):
    desk.add("old")
    counts = [desk.call("count", mode=mode) for mode in ("legacy", "auto", "legacy")]
    assert (counts, desk.call("count", headers={"Visto-Run": "other"})) == (["1", "2", "3"], "1")


def test_the_end_of_a_session_cancels_its_held_calls(desk):
    desk.add()
    call = {
        "jsonrpc": "2.0",
        "id": 2,
        "method": "tools/call",
        "params": {"name": "send", "arguments": {"to": "held"}},
    }
    with session_of(desk) as http:
        http.post("/mcp?wait=0", json=call)
        http.delete("/mcp")
    assert desk.statuses() == ["cancelled"]
