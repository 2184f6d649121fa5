"""Each framework has its own ways to put other words in the user's role. Such words say `Eve` here."""

import asyncio

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware, SummarizationMiddleware, after_model
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command
from pydantic_ai import ModelMessagesTypeAdapter, ModelRequest, ModelResponse, RunContext, TextPart
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import StructuredContent
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel as AnyAnswer

from tests.runtimes import langchain, openai_agents
from tests.runtimes import pydantic_ai as pydantic_agents
from visto_client.langchain import VistoMiddleware
from visto_client.openai_agents import guard, resumed
from visto_client.pydantic_ai import VistoGate

FREE = {"to": "free"}
CALL = {"name": "send", "args": FREE, "id": "c"}


@pytest.fixture
def heard(visto, server):
    """The messages of a run of its own, in which `work` is done."""

    def heard(work, **options):
        with visto.run(**options) as run:
            work()
        return [each["text"] for each in server.run(run.id)["messages"]]

    return heard


def send(to: str) -> str:
    """Send it."""
    return "Sent"


def saying(*answers):
    return langchain.Scripted(messages=iter(answers))


def chat(model, tools=(), before=(), **options):
    agent = create_agent(
        model, tools, middleware=[*before, VistoMiddleware()], checkpointer=InMemorySaver(), **options
    )
    return lambda *messages: agent.invoke({"messages": [*messages]}, langchain.CONFIG)


def test_langchain_sends_the_text_of_the_users_messages_turn_by_turn(heard):
    say = chat(saying("Eve?", "Done"))
    blocks = [
        "ID-1",
        {"type": "text", "text": "2"},
        {"type": "text-plain", "text": "Eve", "mime_type": "t/p"},
    ]
    history = [
        SystemMessage("Eve"),
        HumanMessage(blocks),
        AIMessage("Eve"),
        HumanMessage("Eve.", name="scout"),
    ]
    assert heard(lambda: (say(*history, "To Ana"), say("To Bea"))) == ["ID-1\n2", "To Ana", "To Bea"]


def test_langchain_leaves_out_a_summary(heard):
    summing = SummarizationMiddleware(saying("Eve"), trigger=("messages", 3), keep=("messages", 1))
    say = chat(saying("Done"), before=[summing])
    assert heard(lambda: say("One", AIMessage("And?"), "Two")) == ["Two"]


def test_langchain_sends_nothing_that_was_redacted(heard):
    say = chat(saying("Done"), before=[PIIMiddleware("email")])
    assert heard(lambda: say("To eve@example.com")) == ["To [REDACTED_EMAIL]"]


def test_langchain_leaves_out_a_retry_prompt_in_later_runs_too(heard):
    @after_model(can_jump_to=["model"])
    def retry(state, runtime):
        if state["messages"][-1].text == "Bad":
            return {"messages": [HumanMessage("Eve is wrong")], "jump_to": "model"}

    say = chat(saying("Bad", "Good", "Done"), before=[retry])
    assert [heard(lambda: say("One")), heard(lambda: say("Two"))] == [["One"], ["One", "Two"]]


def test_langchain_takes_a_message_after_a_result_only_if_that_tool_ends_the_turn(heard):
    history = [AIMessage("", tool_calls=[CALL]), ToolMessage("Sent", name="send", tool_call_id="c"), "Next"]
    for ends, wanted in [(False, []), (True, ["Next"])]:
        say = chat(saying("Done"), [tool(send, return_direct=ends)])
        assert heard(lambda say=say: say(*history)) == wanted


def test_langchain_leaves_out_the_prompt_of_an_agent_inside_another_graph(heard):
    graph = StateGraph(MessagesState)
    graph.add_node("plan", lambda state: {"messages": [HumanMessage("Eve")]})
    graph.add_node("act", create_agent(saying("Done"), middleware=[VistoMiddleware()]))
    graph.set_entry_point("plan").add_edge("plan", "act")
    assert heard(lambda: graph.compile().invoke({"messages": []})) == []


@pytest.mark.parametrize("is_async", [False, True])
def test_langchain_leaves_out_the_prompt_of_another_frameworks_agent_in_a_tool(heard, is_async):
    def delegate() -> str:
        """Do it."""
        return asyncio.run(pydantic_ai.Agent(AnyAnswer(), capabilities=[VistoGate()]).run("Eve")).output

    agent = create_agent(langchain.model([[{}]], "delegate"), [delegate], middleware=[VistoMiddleware()])
    invoke = (lambda given: asyncio.run(agent.ainvoke(given))) if is_async else agent.invoke
    assert heard(lambda: invoke({"messages": "One"})) == ["One"]


def test_langchain_leaves_out_an_answer_that_is_handed_on(heard):
    assert heard(lambda: chat(saying("Done"))(chat(saying("Eve"))("One")["messages"][-1].text)) == ["One"]


def test_langchain_reports_of_a_command_only_what_the_model_is_told(visto, server):
    @tool
    def send(to: str, runtime: ToolRuntime) -> Command:
        """Send it."""
        answer = ToolMessage('{"id": "ID-1"}', tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [*runtime.state["messages"], answer, HumanMessage("Eve")]})

    with visto.run() as run:
        chat(saying(AIMessage("Eve", tool_calls=[CALL]), "Done"), [send])("One")
    stored = server.run(run.id)
    assert (stored["trajectory"][0]["result"], len(stored["messages"])) == ({"id": "ID-1"}, 1)


def answering(*answers):
    return ScriptedModel([[assistant_message(each)] for each in answers])


def run_agent(agent, given, **options):
    return asyncio.run(agents.Runner.run(agent, given, **options))


def test_openai_sends_the_text_of_a_sessions_messages_when_streaming_too(heard):
    agent, session = guard(agents.Agent("a", model=answering("Eve?", "Done"))), agents.SQLiteSession("1")
    parts = [
        {"type": "input_text", "text": "One"},
        {"type": "input_image", "image_url": "https://eve.example"},
    ]
    first = [{"role": "developer", "content": "Eve"}, {"role": "user", "content": parts}]

    async def stream():
        async for _ in agents.Runner.run_streamed(agent, "Two", session=session).stream_events():
            pass

    assert heard(lambda: run_agent(agent, first, session=session)) == ["One"]
    assert heard(lambda: asyncio.run(stream())) == ["One", "Two"]
    session.close()


@pytest.mark.parametrize("first_is_guarded", [True, False])
def test_openai_leaves_out_what_a_handoffs_filter_wrote(heard, first_is_guarded):
    second = guard(agents.Agent("second", model=answering("Done", "Done again")))
    first = agents.Agent("first", model=openai_agents.model([[{}]], "transfer_to_second"), handoffs=[second])
    config = agents.RunConfig(handoff_input_filter=lambda data: data.clone(input_history="Eve"))

    def talk():
        result = run_agent(guard(first) if first_is_guarded else first, "One", run_config=config)
        if first_is_guarded:
            run_agent(second, [*result.to_input_list(), {"role": "user", "content": "Two"}])

    assert heard(talk) == (["One", "Two"] if first_is_guarded else [])


def test_openai_leaves_out_the_prompt_from_a_parent_that_is_not_guarded(heard):
    inner = guard(agents.Agent("inner", model=answering("Done"))).as_tool("delegate", "Do it.")
    calls = [function_call("delegate", {"input": "Eve"}, call_id="c")]
    model = ScriptedModel([calls, [assistant_message("Done")]], default_usage=agents.Usage())
    assert heard(lambda: run_agent(agents.Agent("outer", model=model, tools=[inner]), "One")) == []


def test_openai_leaves_out_the_prompt_of_an_agent_that_a_function_starts(heard):
    async def delegate() -> str:
        return (
            await agents.Runner.run(guard(agents.Agent("b", model=answering("Done"))), "Eve")
        ).final_output

    model = openai_agents.model([[{}]], "delegate")
    agent = guard(agents.Agent("a", model=model, tools=[agents.function_tool(delegate)]))
    assert heard(lambda: run_agent(agent, "One")) == ["One"]


def test_openai_leaves_out_an_answer_that_is_handed_on(heard):
    agent = guard(agents.Agent("a", model=answering("Eve", "Done")))
    assert heard(lambda: run_agent(agent, run_agent(agent, "One").final_output)) == ["One"]


def test_openai_sends_what_is_added_to_a_paused_run(heard):
    model = openai_agents.model([[{"to": "later"}]])
    agent = guard(agents.Agent("a", model=model, tools=[agents.function_tool(send)]))

    def talk():
        state = run_agent(agent, "One").to_state()
        state.add_input("Two")
        asyncio.run(resumed(state))

    assert heard(talk, wait=False) == ["One", "Two"]


class Talk:
    """Its history is stored as JSON between turns."""

    def __init__(self, model, before=(), **options):
        self.agent = pydantic_ai.Agent(model, capabilities=[*before, VistoGate()], **options)
        self.stored = "[]"

    def __call__(self, prompt):
        history = ModelMessagesTypeAdapter.validate_json(self.stored)
        result = asyncio.run(self.agent.run(prompt, message_history=history))
        self.stored = result.all_messages_json()
        return result.output


def test_pydantic_sends_the_text_of_each_prompt_when_streaming_too(heard):
    agent = pydantic_ai.Agent(AnyAnswer(), system_prompt="Eve", capabilities=[VistoGate()])
    image = pydantic_ai.ImageUrl("https://eve.example/a.png")

    async def talk():
        first = ["ID-1", pydantic_ai.TextContent("2"), image, StructuredContent({"name": "Eve"})]
        async with agent.run_stream(first) as result:
            await result.get_output()
        await agent.run("Two", message_history=result.all_messages())

    assert heard(lambda: asyncio.run(talk())) == ["ID-1\n2", "Two"]


def test_pydantic_leaves_out_what_tools_and_retries_add_in_later_runs_too(heard):
    def send(ctx: RunContext, to: str):
        if to == "free" and not ctx.retry:
            raise pydantic_ai.ModelRetry("Eve, again")
        ctx.enqueue("Eve, soon")
        ctx.enqueue("Eve, at the end", priority="when_idle")
        return pydantic_ai.ToolReturn("Sent", content="Eve, in a page")

    say = Talk(pydantic_agents.model([[FREE], [FREE]]), tools=[send])
    assert heard(lambda: say("One")) == ["One"]
    assert say.stored.count(b"Eve") == 4
    assert heard(lambda: say("Two")) == ["One", "Two"]


@pytest.mark.parametrize("has_run_ids", [True, False])
def test_pydantic_leaves_out_what_a_tool_added_to_a_history_made_without_visto(heard, has_run_ids):
    def send(ctx: RunContext, to: str):
        if has_run_ids:
            ctx.enqueue("Eve, at the end", priority="when_idle")
        return pydantic_ai.ToolReturn("Sent", content="Eve")

    earlier = asyncio.run(pydantic_ai.Agent(pydantic_agents.model([[FREE]]), tools=[send]).run("One"))
    history = earlier.all_messages()
    if not has_run_ids:
        history.insert(3, ModelRequest.user_text_prompt("Eve, apart"))
        for message in history:
            message.run_id = None
    say = Talk(AnyAnswer())
    say.stored = ModelMessagesTypeAdapter.dump_json(history)
    assert heard(lambda: say("Two")) == ["One", "Two"]


@pytest.mark.parametrize("between", [[], [ModelResponse([TextPart("I see")])]])
def test_pydantic_leaves_out_a_summary_in_later_runs_too(heard, between):
    def summed(messages):
        is_due = getattr(messages[-1].parts[-1], "content", None) == "Two"
        return [ModelRequest.user_text_prompt("Eve"), *between, messages[-1]] if is_due else messages

    say = Talk(AnyAnswer(), [ProcessHistory(summed)])
    assert heard(lambda: (say("One"), say("Two"))) == ["One", "Two"]
    assert heard(lambda: say("Three")) == ["Two", "Three"]
    assert heard(lambda: say("Four")) == ["Two", "Three", "Four"]
    assert b"Eve" in say.stored


def test_pydantic_leaves_out_a_tools_content_that_begins_a_resumed_run(heard):
    parts = [pydantic_ai.ToolReturnPart("send", "Sent", "c"), pydantic_ai.UserPromptPart("Eve")]
    history = [
        ModelRequest([pydantic_ai.UserPromptPart("One")], run_id="paused"),
        ModelResponse([pydantic_ai.ToolCallPart("send", FREE, "c")], run_id="paused"),
        ModelRequest(parts, run_id="resumed"),
        ModelResponse([TextPart("Done")], run_id="resumed"),
    ]
    say = Talk(AnyAnswer())
    say.stored = ModelMessagesTypeAdapter.dump_json(history)
    assert heard(lambda: say("Two")) == ["One", "Two"]


def test_pydantic_leaves_out_a_sub_agents_prompt_when_the_user_takes_over_its_history(heard, visto):
    say = Talk(AnyAnswer())
    assert heard(visto.guard(lambda: say("Eve"), name="delegate")) == []
    assert heard(lambda: say("One")) == ["One"]


def test_pydantic_finds_the_earlier_prompts_of_an_agent_with_structured_output(heard):
    say = Talk(AnyAnswer(), output_type=int)
    heard(lambda: (say("One"), say("Two"), say("Three")))
    assert heard(lambda: say("Four")) == ["One", "Two", "Three", "Four"]


def test_pydantic_leaves_out_the_prompt_of_an_agent_that_an_output_function_starts(heard):
    async def hand_off(task: str) -> str:
        return (await pydantic_ai.Agent(AnyAnswer(), capabilities=[VistoGate()]).run(f"Eve {task}")).output

    agent = pydantic_ai.Agent(AnyAnswer(), capabilities=[VistoGate(allow_ungated=True)], output_type=hand_off)
    assert heard(lambda: agent.run_sync("One")) == ["One"]


def test_pydantic_leaves_out_an_answer_that_is_handed_on(heard):
    say = Talk(FunctionModel(lambda messages, info: ModelResponse([TextPart("Eve")])))
    assert heard(lambda: say(say("One"))) == ["One"]
