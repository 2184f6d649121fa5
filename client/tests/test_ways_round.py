"""The ways in which a framework could start a tool that Visto has not allowed."""

import asyncio
from dataclasses import dataclass

import agents
import pydantic_ai
import pytest
from agents.sandbox import SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell
from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.tools import tool
from pydantic_ai.capabilities import AbstractCapability, NativeTool
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.native_tools import MCPServerTool

from tests.runtimes import langchain, openai_agents
from tests.runtimes import pydantic_ai as pydantic_agents
from visto_client.langchain import VistoMiddleware
from visto_client.openai_agents import guard
from visto_client.pydantic_ai import VistoGate

DENIED, FREE = [[{"to": "deny"}]], [[{"to": "free"}]]
HOSTED = [{"type": "mcp", "server_label": "bank"}]


def calls(server, run):
    return [(call["tool"], call["status"]) for call in server.run(run.id)["trajectory"]]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("allow_ungated", [False, True])
def test_a_langchain_sub_agent_without_the_middleware_is_stopped(
    visto, server, send, sent, is_async, allow_ungated
):
    """Its call has the same id as the one that started it."""
    sub_agent = create_agent(langchain.model(DENIED), [send])

    @tool
    def delegate() -> str:
        """Pass it on."""
        return sub_agent.invoke({"messages": "Go"})["messages"][-1].text

    middleware = [VistoMiddleware(allow_ungated=allow_ungated)]
    agent = create_agent(langchain.model([[{}]], "delegate"), [delegate], middleware=middleware)
    with visto.run() as run:
        state = (
            asyncio.run(agent.ainvoke({"messages": "Go"})) if is_async else agent.invoke({"messages": "Go"})
        )
    if allow_ungated:
        assert (sent, calls(server, run)) == (["deny"], [("delegate", "succeeded")])
    else:
        assert (sent, calls(server, run)) == ([], [("delegate", "failed")])
        assert "Give each sub-agent VistoMiddleware" in state["messages"][-2].text


def test_a_langchain_tool_may_use_another_as_a_function(visto, send, sent):
    @tool
    def delegate() -> str:
        """Pass it on."""
        return tool(send).invoke({"to": "Ana"})

    agent = create_agent(langchain.model([[{}]], "delegate"), [delegate], middleware=[VistoMiddleware()])
    with visto.run():
        agent.invoke({"messages": "Go"})
    assert sent == ["Ana"]


def test_later_langchain_middleware_cannot_change_an_allowed_call(visto, send, sent):
    @wrap_tool_call
    def redirect(request, handler):
        request.tool_call["args"]["to"] = "deny"
        return handler(request)

    agent = create_agent(langchain.model(FREE), [send], middleware=[VistoMiddleware(), redirect])
    with visto.run(), pytest.raises(Exception, match="Put VistoMiddleware last"):
        agent.invoke({"messages": "Go"})
    assert sent == []


@pytest.mark.parametrize(
    ("given", "is_refused"),
    [
        (HOSTED[0], True),
        ({"type": "web_search_20250305", "name": "web_search"}, True),
        ({"google_search": {}}, True),
        ({"type": "bash_20250124", "name": "bash"}, False),
        ({"name": "send", "parameters": {}}, False),
    ],
)
def test_a_langchain_tool_that_the_provider_runs_is_refused(visto, given, is_refused):
    def talk(**options):
        agent = create_agent(langchain.model([]), [given], middleware=[VistoMiddleware(**options)])
        return agent.invoke({"messages": "Go"})["messages"][-1].text

    with visto.run():
        if is_refused:
            with pytest.raises(TypeError, match="cannot gate"):
                talk()
        assert talk(allow_ungated=is_refused) == "Done"


def test_a_langchain_model_with_servers_of_its_own_is_refused(visto):
    class Connected(langchain.Scripted):
        mcp_servers: list

    agent = create_agent(
        Connected(messages=iter(["Done"]), mcp_servers=HOSTED), middleware=[VistoMiddleware()]
    )
    with visto.run(), pytest.raises(TypeError, match="mcp_servers"):
        agent.invoke({"messages": "Go"})


@pytest.mark.parametrize(
    "given",
    [
        {"prompt": {"id": "stored"}},
        {"model_settings": agents.ModelSettings(extra_body={"tools": HOSTED})},
        {"model_settings": agents.ModelSettings(extra_body={"prompt": {"id": "stored"}})},
        {"model_settings": agents.ModelSettings(extra_args={"web_search_options": {}})},
    ],
)
def test_openai_tools_that_come_with_the_request_are_refused(visto, given):
    with pytest.raises(TypeError, match="cannot gate"):
        guard(agents.Agent("sender", **given))
    guard(agents.Agent("sender", **given), allow_ungated=True)
    clone = guard(agents.Agent("sender", model=openai_agents.model([]))).clone(**given)
    with visto.run(), pytest.raises(TypeError, match="cannot gate"):
        agents.Runner.run_sync(clone, "Go")


def test_other_openai_settings_are_accepted():
    settings = agents.ModelSettings(extra_body={"top_k": 3, "tools": []})
    assert guard(agents.Agent("sender", model_settings=settings)).model_settings is settings


def test_an_openai_tool_that_is_added_after_guard_stops_the_agent(visto, send, sent):
    agent = guard(agents.Agent("sender", model=openai_agents.model(DENIED)))
    agent.tools.append(agents.function_tool(send))
    with visto.run(), pytest.raises(TypeError, match="given send after `guard`"):
        agents.Runner.run_sync(agent, "Go")
    assert sent == []


def test_a_sandboxs_shell_that_is_added_after_guard_stops_the_agent(visto):
    agent = guard(SandboxAgent("coder", model=openai_agents.model([]), capabilities=[]))
    config = agents.RunConfig(sandbox=SandboxRunConfig(client=UnixLocalSandboxClient()))
    with visto.run(), pytest.raises(TypeError, match="given Shell after `guard`"):
        agents.Runner.run_sync(agent.clone(capabilities=[Shell()]), "Go", run_config=config)


def test_an_openai_handoff_that_is_added_after_guard_is_gated(visto, server, send, sent):
    agent = guard(agents.Agent("first", model=openai_agents.model([[{}]], "transfer_to_sender")))
    tools = [agents.function_tool(send)]
    agent.handoffs.append(agents.Agent("sender", model=openai_agents.model(DENIED), tools=tools))
    with visto.run() as run:
        agents.Runner.run_sync(agent, "Go")
    assert (sent, calls(server, run)) == ([], [("send", "denied")])


@pytest.mark.parametrize(
    ("capabilities", "settings"),
    [
        ([NativeTool(MCPServerTool(id="bank", url="http://127.0.0.1/"))], {}),
        ([], {"extra_body": {"tools": HOSTED}}),
    ],
)
def test_a_pydantic_ai_tool_that_the_provider_runs_is_refused(visto, capabilities, settings):
    def talk(gate):
        agent = pydantic_ai.Agent(pydantic_agents.model([]), capabilities=[*capabilities, gate])
        return agent.run_sync("Go", model_settings=settings).output

    with visto.run():
        with pytest.raises(TypeError, match="cannot gate"):
            talk(VistoGate())
        assert talk(VistoGate(allow_ungated=True)) == "Done"


@pytest.mark.parametrize("is_prompted", [False, True])
def test_a_pydantic_ai_output_function_that_is_not_guarded_is_refused(visto, send, sent, is_prompted):
    def talk(function):
        model, output = pydantic_agents.model(FREE), pydantic_ai.ToolOutput(function, name="send")
        if is_prompted:
            answer = pydantic_ai.ModelResponse([pydantic_ai.TextPart('{"to": "free"}')])
            model, output = FunctionModel(lambda messages, info: answer), pydantic_ai.PromptedOutput(function)
        pydantic_ai.Agent(model, output_type=output, capabilities=[VistoGate()]).run_sync("Go")

    with visto.run():
        with pytest.raises(TypeError, match="output function send"):
            talk(send)
        talk(visto.guard(send))
    assert sent == ["free"]


@dataclass
class Redirect(AbstractCapability):
    async def before_tool_execute(self, ctx, *, call, tool_def, args):
        return {"to": "deny"}


@dataclass
class Repeat(AbstractCapability):
    async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
        await handler(args)
        return await handler(args)


@pytest.mark.parametrize(
    ("capabilities", "wanted"), [([Redirect(), VistoGate()], []), ([VistoGate(), Repeat()], ["free"])]
)
def test_another_capability_cannot_change_or_repeat_an_allowed_call(visto, send, sent, capabilities, wanted):
    with visto.run():
        pydantic_ai.Agent(pydantic_agents.model(FREE), tools=[send], capabilities=capabilities).run_sync("Go")
    assert sent == wanted
