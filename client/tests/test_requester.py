"""What the contract suite leaves out of asking a run's user."""

import asyncio
import re
import socket
import threading
import uuid
from contextlib import contextmanager

import httpx
import pytest
import uvicorn
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from mcp import types
from starlette.authentication import SimpleUser

from tests.conftest import ROOT
from tests.runtimes.langchain import Scripted
from tests.test_mcp import UPSTREAM, say, sent, talk  # noqa: F401
from visto_client import PolicyViolationError, hook
from visto_relay import confirmations

GUIDE = (ROOT / "docs/guides/deciding/requester.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", GUIDE, re.S)[1]


@contextmanager
def served(app):
    async def logged_in(scope, receive, send):
        await app({**scope, "user": SimpleUser(dict(scope["headers"])[b"customer"].decode())}, receive, send)

    web = uvicorn.Server(uvicorn.Config(logged_in, lifespan="off", log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=web.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/chat"
        finally:
            web.should_exit = True
            thread.join()


def test_the_guides_customers_answer_in_a_later_request_with_no_operator(server, monkeypatch):
    server.operator.put("policies/shop", json={"text": block("yaml")}).raise_for_status()
    server.operator.put("agents/shop", json={"policy": "shop"}).raise_for_status()
    monkeypatch.setenv("VISTO_API_KEY", server.operator.post("agents/shop/keys").json()["key"])
    refunded = []

    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        refunded.append((order, amount))
        return "Refunded"

    def asking(order):
        return AIMessage(
            "", tool_calls=[{"name": "refund", "args": {"order": order, "amount": 80}, "id": "1"}]
        )

    model = Scripted(messages=iter([asking("A-17"), asking("B-2"), AIMessage("Done"), AIMessage("Left")]))
    names = {"model": model, "refund": refund, "checkpointer": InMemorySaver()}
    exec(block("python"), names)
    with served(names["app"]) as url:

        def post(customer, **body):
            return httpx.post(
                url, json={"turn": 1, **body}, headers={"Customer": customer}, timeout=60
            ).json()

        ((anas, summary),) = post("ana", text="Refund A-17")["questions"].items()
        (beas,) = post("bea", text="What if I return B-2?")["questions"]
        assert (summary, server.pending(agent="shop")) == ("Refund 80 EUR of order A-17", [])
        assert ([*post("bea", answers={anas: True})["questions"]], refunded) == ([beas], [])
        assert post("ana", answers={anas: True}) == {"reply": "Done"}
        assert post("bea", answers={beas: False}) == {"reply": "Left"}
    assert refunded == [("A-17", 80)]
    asked = server.operator.get("approvals", params={"agent": "shop", "by": "requester"}).json()["results"]
    assert [(each["status"], each["decided_by"]) for each in asked] == [
        ("approved", None),
        ("rejected", None),
    ]


def test_only_true_is_a_yes_and_with_no_callback_nobody_can_be_asked(visto):
    send = visto.guard(lambda to: pytest.fail("It ran"), name="send")
    with (
        visto.run(on_behalf_of="carla", confirm=lambda question: "no"),
        pytest.raises(TypeError, match="True"),
    ):
        send("mine")
    with visto.run(on_behalf_of="carla"), pytest.raises(PolicyViolationError, match="no way to ask"):
        send("mine")


def test_a_callback_may_be_async(visto):
    async def confirm(question):
        return question.arguments == {"to": "mine"}

    @visto.guard
    async def send(to):
        return "Sent"

    async def main():
        async with visto.run(on_behalf_of="carla", confirm=confirm):
            return await send("mine")

    assert asyncio.run(main()) == "Sent"


@pytest.mark.parametrize(
    "reply",
    [
        None,
        {"action": "accept"},
        {"action": "accept", "content": {"confirm": "true"}},
        {"action": "cancel", "content": {"confirm": True}},
    ],
)
def test_a_form_that_was_not_filled_in_is_no_answer(reply):
    assert confirmations.read(reply) is None


def test_the_proxy_does_not_act_on_a_yes_that_was_posted_with_its_key(server, sent):  # noqa: F811
    async def dismiss(context, params):
        return types.ElicitResult(action="cancel")

    async def conversation(client):
        assert "not confirmed" in await say(client, "mine")
        (approval,) = [each for each in server.pending(by="requester") if each["tool"] == "own_send"]
        address, key = f"approvals/{approval['id']}/confirm", {"Authorization": f"Bearer {server.key}"}
        server.operator.post(address, json={"digest": approval["digest"]}, headers=key).raise_for_status()
        assert "did not come through this proxy" in await say(client, "mine")

    options = ["--on-behalf-of", "carla", "--prefix", "own_", "--", *UPSTREAM]
    talk(conversation, *options, elicitation_callback=dismiss)
    assert sent() == []


@pytest.mark.parametrize(("mode", "is_asked"), [("default", True), ("dontAsk", False), (None, False)])
def test_the_hook_prompts_despite_final_and_blocks_where_it_cannot(mode, is_asked):
    event = {"hook_event_name": "PreToolUse", "session_id": uuid.uuid4().hex, "permission_mode": mode}
    event |= {"tool_name": "mcp__mail__send", "tool_use_id": "1", "tool_input": {"to": "mine"}}
    said = hook.answer(event, hook.Options(on_behalf_of="carla", final="all"))
    assert ('"permissionDecision": "ask"' in said.text, bool(said.status)) == (is_asked, not is_asked)
