import asyncio
import json
from contextlib import closing

from pydantic_ai import (
    Agent,
    ApprovalRequired,
    DeferredToolRequests,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    RequestUsage,
    TextPart,
    ToolCallPart,
)
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.tools import DeferredToolResults

from tests.runtimes import deliver
from visto_client import Visto
from visto_client.pydantic_ai import VistoGate

IN_THIS_PROCESS = True


def model(turns, name="send"):
    """It reuses its ids from turn to turn, as some models do."""
    left = list(turns)

    def answer(messages, info):
        calls = [ToolCallPart(name, each, f"c{n}") for n, each in enumerate(left.pop(0) if left else [])]
        usage = RequestUsage(input_tokens=1000, output_tokens=100)
        return ModelResponse(calls or [TextPart("Done")], usage=usage)

    return FunctionModel(answer)


def play(scene):
    with closing(Visto()) as visto, visto.run(**scene.options):
        return converse(scene)


def converse(scene, function=None):
    """In the run that is open, and with `function` as the tool if there is one."""

    def send(to: str, copies: int = 1, note: str = "") -> str:
        try:
            return deliver(scene.folder, to, copies, note)
        except RuntimeError as error:
            raise ToolFailed(str(error)) from None

    async def delegate() -> str:
        if await _talk(scene.turns, send, scene.folder / "sub-agent", [scene.brief]) is None:
            raise ApprovalRequired
        return "Done"

    turns, first = ([[{}]], delegate) if scene.delegated else (scene.turns, function or send)
    return asyncio.run(_talk(turns, first, scene.folder / "state", scene.chat))


async def _talk(turns, function, saved, chat):
    agent = Agent(
        model([] if saved.exists() else turns, function.__name__),
        tools=[function],
        capabilities=[VistoGate(prices=(10, 100))],
        output_type=[str, DeferredToolRequests],
    )
    if saved.exists():
        history, waiting = json.loads(saved.read_text())
        result = await agent.run(
            message_history=ModelMessagesTypeAdapter.validate_json(history),
            deferred_tool_results=DeferredToolResults(approvals=dict.fromkeys(waiting, True)),
        )
    else:
        history = [
            ModelResponse([TextPart(text)]) if at % 2 else ModelRequest.user_text_prompt(text)
            for at, text in enumerate(chat[:-1])
        ]
        result = await agent.run(chat[-1], message_history=history)
    if isinstance(result.output, DeferredToolRequests):
        waiting = [call.tool_call_id for call in result.output.approvals]
        saved.write_text(json.dumps([result.all_messages_json().decode(), waiting]))
        return None
    parts = [part for message in result.all_messages() for part in message.parts]
    return [str(part.content) for part in parts if part.part_kind == "tool-return"]
