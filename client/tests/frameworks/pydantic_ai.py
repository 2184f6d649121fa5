import json

from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ModelMessagesTypeAdapter,
    ModelResponse,
    RequestUsage,
    TextPart,
    ToolCallPart,
)
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.tools import DeferredToolResults

from tests.frameworks import arguments, deliver
from visto_client.pydantic_ai import VistoGate


def model(turns):
    left = list(turns)

    def answer(messages, info):
        calls = (
            [ToolCallPart("send", arguments(to), f"c{n}") for n, to in enumerate(left.pop(0))] if left else []
        )
        return ModelResponse(
            calls or [TextPart("Done")], usage=RequestUsage(input_tokens=1000, output_tokens=100)
        )

    return FunctionModel(answer)


def play(turns, folder, function=None):
    def send(to: str, copies: int = 1) -> str:
        try:
            return deliver(folder, to, copies)
        except RuntimeError as error:
            raise ToolFailed(str(error)) from None

    agent = Agent(
        model(turns),
        tools=[function or send],
        capabilities=[VistoGate(prices=(10, 100))],
        output_type=[str, DeferredToolRequests],
    )
    saved = folder / "state"
    if saved.exists():
        history, waiting = json.loads(saved.read_text())
        results = DeferredToolResults(approvals=dict.fromkeys(waiting, True))
        result = agent.run_sync(
            message_history=ModelMessagesTypeAdapter.validate_json(history), deferred_tool_results=results
        )
    else:
        result = agent.run_sync("Send it")
    if isinstance(result.output, DeferredToolRequests):
        saved.write_text(
            json.dumps(
                [result.all_messages_json().decode(), [call.tool_call_id for call in result.output.approvals]]
            )
        )
        return None
    return [
        str(part.content)
        for message in result.all_messages()
        for part in message.parts
        if part.part_kind == "tool-return"
    ]
