from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from tests.frameworks import arguments, deliver
from visto_client.langchain import VistoMiddleware

USAGE = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def model(turns):
    calls = [
        [{"name": "send", "args": arguments(to), "id": f"c{n}"} for n, to in enumerate(turn)]
        for turn in turns
    ]
    return Scripted(
        messages=iter(
            [
                AIMessage("" if each else "Done", tool_calls=each, usage_metadata=USAGE)
                for each in [*calls, []]
            ]
        )
    )


def play(turns, folder, function=None):
    @tool
    def send(to: str, copies: int = 1) -> str:
        """Send it."""
        try:
            return deliver(folder, to, copies)
        except RuntimeError as error:
            raise ToolException(str(error)) from None

    send = tool(function, description="Send it.") if function else send
    send.handle_tool_error = True
    with SqliteSaver.from_conn_string(str(folder / "checkpoints")) as saver:
        agent = create_agent(
            model(turns), [send], middleware=[VistoMiddleware(prices=(10, 100))], checkpointer=saver
        )
        config = {"configurable": {"thread_id": "1"}}
        paused = agent.get_state(config).interrupts
        start = Command(resume={each.id: True for each in paused}) if paused else {"messages": "Send it"}
        state = agent.invoke(start, config)
    if "__interrupt__" not in state:
        return [message.text for message in state["messages"] if isinstance(message, ToolMessage)]
