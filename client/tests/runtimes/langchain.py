from contextlib import closing

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from tests.runtimes import deliver
from visto_client import Visto
from visto_client.langchain import VistoMiddleware

IN_THIS_PROCESS = True
USAGE = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
CONFIG = {"configurable": {"thread_id": "1"}}


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def model(turns, name="send"):
    """It reuses its ids from turn to turn, as some models do."""
    calls = [[{"name": name, "args": each, "id": f"c{n}"} for n, each in enumerate(turn)] for turn in turns]
    messages = [
        AIMessage("" if each else "Done", tool_calls=each, usage_metadata=USAGE) for each in [*calls, []]
    ]
    return Scripted(messages=iter(messages))


def play(scene):
    with closing(Visto()) as visto, visto.run(**scene.options):
        return converse(scene)


def converse(scene, function=None, middleware=None):
    """In the run that is open, and with `function` as the tool if there is one."""

    def send(to: str, copies: int = 1, note: str = "") -> str:
        try:
            return deliver(scene.folder, to, copies, note)
        except RuntimeError as error:
            raise ToolException(str(error)) from None

    path = scene.folder / "checkpoints"
    is_new = not path.exists()

    def agent(turns, function, **options):
        its = tool(function, description="Do it.")
        its.handle_tool_error = True
        scripted = model(turns if is_new else [], its.name)
        gate = middleware or [VistoMiddleware(prices=(10, 100))]
        return create_agent(scripted, [its], middleware=gate, **options)

    def delegate() -> str:
        return agent(scene.turns, send).invoke({"messages": scene.brief})["messages"][-1].text

    with SqliteSaver.from_conn_string(str(path)) as saver:
        turns, first = ([[{}]], delegate) if scene.delegated else (scene.turns, function or send)
        graph = agent(turns, first, checkpointer=saver)
        paused = graph.get_state(CONFIG).interrupts
        going_on = Command(resume={each.id: True for each in paused}) if paused else None
        state = graph.invoke({"messages": scene.history} if is_new else going_on, CONFIG)
    if "__interrupt__" not in state:
        return [message.text for message in state["messages"] if isinstance(message, ToolMessage)]
