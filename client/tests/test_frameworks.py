"""What is particular to one framework."""

import asyncio
import uuid
from typing import Annotated

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from agents.tool_context import ToolContext
from langchain.agents import create_agent
from langchain_core.tools import BaseTool, InjectedToolCallId, Tool, tool
from langgraph.prebuilt import InjectedState
from pydantic import BaseModel, model_validator

from tests.runtimes import langchain, openai_agents
from tests.runtimes import pydantic_ai as pydantic_agents
from visto_client import PolicyViolationError
from visto_client.langchain import VistoMiddleware
from visto_client.openai_agents import guard, resumed
from visto_client.pydantic_ai import VistoGate


def to(*recipients):
    return [{"to": each} for each in recipients]


def in_langchain(send, *calls):
    return create_agent(langchain.model([to(*calls)]), [send], middleware=[VistoMiddleware()])


def test_langchain_gates_async_agents_too(visto, send, sent):
    async def main():
        async with visto.run():
            await in_langchain(tool(send), "deny", "approve").ainvoke({"messages": "Send it"})

    asyncio.run(main())
    assert sent == ["approve"]


def test_langchain_judges_what_validators_make_of_injected_arguments(visto, server, sent):
    class Arguments(BaseModel):
        to: str
        call: Annotated[str, InjectedToolCallId]
        state: Annotated[dict, InjectedState]

        @model_validator(mode="after")
        def _in_lower_case(self):
            self.to = self.to.lower() if self.state["messages"] and self.call else ""
            return self

    @tool(args_schema=Arguments, description="Send it.")
    def send(to, call, state):
        sent.append(to)

    with visto.run(wait=False) as run:
        in_langchain(send, "DENY", "FREE").invoke({"messages": "Send it"})
    calls = {call["status"]: call["arguments"] for call in server.run(run.id)["trajectory"]}
    assert (sent, calls) == (["free"], {"denied": {"to": "deny"}, "succeeded": {"to": "free"}})


def test_langchain_tools_with_no_plain_schema_run(visto, server, send, sent):
    class Subclass(BaseTool):
        def _run(self, to: str, copies: int = 1):
            return send(to)

    @tool("send", description="Send it.")
    def variadic(to: str, **kwargs):
        return send(to)

    with visto.run() as run:
        for each in (Tool("send", send, "Send it."), variadic, Subclass(name="send", description="Send it.")):
            in_langchain(each, "free").invoke({"messages": "Send it"})
    assert sent == ["free"] * 3
    assert server.run(run.id)["trajectory"][2]["arguments"] == {"to": "free", "copies": 1}


def calling(name, **arguments):
    turns = [[function_call(name, arguments, call_id="first")], [assistant_message("Done")]]
    return ScriptedModel(turns, default_usage=agents.Usage(requests=1))


def as_a_clone(sender):
    return guard(agents.Agent("base")).clone(model=sender.model, tools=sender.tools)


def by_a_handoff(sender):
    first = agents.Agent("first", model=calling("transfer_to_sender"), handoffs=[sender])
    sender.handoffs = [first]
    return first


def as_a_tool(sender):
    return agents.Agent(
        "first", model=calling("search", input="Go"), tools=[sender.as_tool("search", "Send")]
    )


@pytest.mark.parametrize("reached", [as_a_clone, by_a_handoff, as_a_tool])
def test_openai_tools_are_gated_once_however_they_are_reached(visto, server, send, sent, reached):
    model = openai_agents.model([to("deny", "approve")])
    agent = guard(guard(reached(agents.Agent("sender", model=model, tools=[agents.function_tool(send)]))))
    with visto.run() as run:
        asyncio.run(agents.Runner.run(agent, "Send it"))
    calls = server.run(run.id)["trajectory"]
    assert sent == ["approve"]
    assert sorted(call["status"] for call in calls if call["tool"] == "send") == ["denied", "succeeded"]


def test_an_openai_agent_used_as_a_tool_pauses_and_resumes_beside_a_sibling(visto, server, send, sent):
    inner = openai_agents.model([to("inside")])
    both = [
        function_call("search", {"input": "Go"}, call_id="first"),
        function_call("send", {"to": "beside"}, call_id="second"),
    ]
    outer = ScriptedModel([both, [assistant_message("Done")]], default_usage=agents.Usage(requests=1))

    def built():
        """Anew each time, as in another process."""
        sender = agents.Agent("sender", model=inner, tools=[agents.function_tool(send)])
        tools = [sender.as_tool("search", "Send"), agents.function_tool(send)]
        return guard(agents.Agent("first", model=outer, tools=tools))

    async def main(name):
        async with visto.run(external_id=name, wait=False) as run:
            saved = (await agents.Runner.run(built(), "Send it")).to_state().to_string()
        for approval in server.pending(run=run.id):
            server.approve(approval)
        async with visto.run(external_id=name, wait=False):
            agent = built()
            await agents.Runner.run(agent, await resumed(await agents.RunState.from_string(agent, saved)))
        return server.run(run.id)["trajectory"]

    calls = asyncio.run(main(uuid.uuid4().hex))
    assert sorted(sent) == ["beside", "inside"]
    assert [call["status"] for call in calls if call["tool"] == "send"] == ["succeeded"] * 2


def test_openai_tools_out_of_reach_must_be_accepted():
    searcher = agents.Agent("searcher", tools=[agents.WebSearchTool()])
    for agent in (searcher, as_a_tool(searcher), as_a_clone(searcher)):
        with pytest.raises(TypeError, match="allow_ungated"):
            guard(agent)
    guard(agents.Agent("first", handoffs=[guard(searcher, allow_ungated=True)]))


def test_two_openai_resumes_at_once_run_the_tool_once(visto, sent):
    async def main():
        may_end = asyncio.Event()

        @agents.function_tool
        async def send(to: str) -> str:
            sent.append(to)
            if len(sent) == 1:
                await may_end.wait()
            return "Sent"

        (gated,) = guard(agents.Agent("sender", tools=[send])).tools
        text = '{"to": "free"}'
        context = ToolContext(None, tool_name="send", tool_call_id="c", tool_arguments=text)

        async def second():
            await gated.needs_approval(context, {"to": "free"}, "c")
            await gated.on_invoke_tool(context, text)

        async with visto.run(wait=False):
            await gated.needs_approval(context, {"to": "free"}, "c")
            both = [*map(asyncio.create_task, [second(), gated.on_invoke_tool(context, text)])]
            await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
            may_end.set()
            await asyncio.gather(*both)

    asyncio.run(main())
    assert sent == ["free"]


def test_a_pydantic_ai_output_function_can_be_guarded(visto, send, sent):
    output = pydantic_ai.ToolOutput(visto.guard(send), name="send")
    agent = pydantic_ai.Agent(
        pydantic_agents.model([to("approve"), to("deny")]), output_type=output, capabilities=[VistoGate()]
    )
    with visto.run():
        assert agent.run_sync("Send it").output == "Sent"
        with pytest.raises(PolicyViolationError):
            agent.run_sync("Send it")
    assert sent == ["approve"]
