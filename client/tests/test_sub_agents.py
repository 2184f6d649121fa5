"""An agent that a gated one starts cannot run tools that Visto has not allowed."""

import asyncio

import agents
import pydantic_ai
import pytest
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.native_tools import MCPServerTool

from tests.runtimes import openai_agents
from tests.runtimes import pydantic_ai as pydantic_agents
from visto_client.openai_agents import guard
from visto_client.pydantic_ai import VistoGate

DENIED, FREE = [[{"to": "deny"}]], [[{"to": "free"}]]


def calls(server, run):
    return server.run(run.id)["trajectory"]


def with_pydantic_ai(turns, tools, name="send", *, gate=None, **options):
    capabilities = [*options.pop("capabilities", []), *([] if gate is None else [VistoGate(**gate)])]
    agent = pydantic_ai.Agent(
        pydantic_agents.model(turns, name), tools=tools, capabilities=capabilities, **options
    )
    return agent.run("Go")


def with_openai(turns, tools, name="send", *, gate=None, **options):
    tools = [*map(agents.function_tool, tools)]
    agent = agents.Agent(name, model=openai_agents.model(turns, name), tools=tools, **options)
    return agents.Runner.run(agent if gate is None else guard(agent, **gate), "Go")


def delegating(outer, start, **gate):
    """Run an agent whose one tool awaits `start()`."""

    async def delegate() -> str:
        """Pass it on."""
        try:
            await start()
        except TypeError as error:
            return f"Stopped: {error}"
        return "Done"

    asyncio.run(outer([[{}]], [delegate], "delegate", gate=gate))


both = pytest.mark.parametrize("framework", [with_pydantic_ai, with_openai])


@both
@pytest.mark.parametrize("inner", [with_pydantic_ai, with_openai])
def test_a_sub_agent_with_no_gate_is_stopped(visto, server, send, sent, framework, inner):
    with visto.run() as run:
        delegating(framework, lambda: inner(DENIED, [send]))
    [call] = calls(server, run)
    assert sent == []
    assert call["result"].startswith("Stopped: A sub-agent would use send without asking Visto")


@both
def test_allow_ungated_lets_it_go_on(visto, send, sent, framework):
    with visto.run():
        delegating(framework, lambda: framework(DENIED, [send]), allow_ungated=True)
    assert sent == ["deny"]


@both
def test_a_sub_agent_may_have_a_gate_or_guarded_functions_or_no_tools(visto, server, send, sent, framework):
    async def start():
        await framework(FREE, [send], gate={})
        await framework(FREE, [visto.guard(send)])
        await framework([], [])

    with visto.run() as run:
        delegating(framework, start)
    assert (sent, calls(server, run)[0]["result"]) == (["free", "free"], "Done")


@both
def test_an_agent_that_no_gated_one_started_is_left_alone(visto, send, sent, framework):
    async def one_after_the_other():
        await framework(FREE, [send], gate={})
        await framework(DENIED, [send])

    with visto.run():
        asyncio.run(one_after_the_other())
    assert sent == ["free", "deny"]


def test_a_sub_agents_other_ways_to_act_are_stopped(visto, server, send, sent):
    hosted = NativeTool(MCPServerTool(id="bank", url="http://127.0.0.1/"))
    for start in (
        lambda: with_pydantic_ai([], [], capabilities=[hosted]),
        lambda: with_pydantic_ai(DENIED, [], output_type=pydantic_ai.ToolOutput(send, name="send")),
        lambda: with_openai([], [], prompt={"id": "stored"}),
    ):
        with visto.run() as run:
            delegating(with_pydantic_ai, start)
        assert calls(server, run)[0]["result"].startswith("Stopped")
    assert sent == []


def test_a_pydantic_ai_hand_off_is_stopped(visto, send, sent):
    async def hand_off(text: str) -> str:
        return (await with_pydantic_ai(DENIED, [send])).output

    with visto.run(), pytest.raises(TypeError, match="A sub-agent would use send"):
        asyncio.run(with_pydantic_ai([], [], gate={}, output_type=pydantic_ai.TextOutput(hand_off)))
    assert sent == []


@pytest.mark.parametrize("is_chosen_late", [False, True])
def test_the_agent_behind_an_openai_handoff_object_is_gated(visto, server, send, sent, is_chosen_late):
    sender = agents.Agent("sender", model=openai_agents.model(DENIED), tools=[agents.function_tool(send)])
    handoff = agents.handoff(agents.Agent("sender") if is_chosen_late else sender)

    async def choose(context, text):
        return sender

    if is_chosen_late:
        handoff.on_invoke_handoff = choose
    first = agents.Agent("first", model=openai_agents.model([[{}]], "transfer_to_sender"), handoffs=[handoff])
    guard(first, allow_ungated=True)
    # A run that is resumed starts at the second agent, with no handoff.
    assert bool(sender.hooks) != is_chosen_late
    with visto.run() as run:
        asyncio.run(agents.Runner.run(first, "Go"))
    assert (sent, [call["status"] for call in calls(server, run)]) == ([], ["denied"])
