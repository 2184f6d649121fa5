"""LangChain and LangGraph: `create_agent(model, tools, middleware=[VistoMiddleware()])`."""

from collections.abc import Awaitable, Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
from langgraph.types import interrupt
from pydantic import BaseModel

from visto_client import adapting
from visto_client.dumping import dump
from visto_client.errors import ApprovalPending, VistoError, for_model
from visto_client.protocol import Permit, Steps
from visto_client.run import Run, current_run


class VistoMiddleware(AgentMiddleware):
    """Put it last, so that no other middleware changes a call after it is judged."""

    def __init__(self, *, prices: adapting.Prices | None = None) -> None:
        super().__init__()
        self._prices = prices

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        run = current_run()
        admitted = run.do(_admitting(run, request))
        if isinstance(admitted, ToolMessage):
            return admitted
        try:
            outcome = handler(admitted[1])
        except Exception as error:
            run.do(run.reporting(admitted[0], error=error))
            raise
        return run.do(_reporting(run, admitted[0], outcome))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        run = current_run()
        admitted = await run.ado(_admitting(run, request))
        if isinstance(admitted, ToolMessage):
            return admitted
        try:
            outcome = await handler(admitted[1])
        except Exception as error:
            await run.ado(run.reporting(admitted[0], error=error))
            raise
        return await run.ado(_reporting(run, admitted[0], outcome))

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return self._counted(handler(request))

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return self._counted(await handler(request))

    def _counted(self, response: Any) -> Any:
        for message in response.result:
            if isinstance(message, AIMessage) and (usage := message.usage_metadata):
                adapting.count_usage(usage["input_tokens"], usage["output_tokens"], self._prices)
        return response


def _admitting(run: Run, request: ToolCallRequest) -> Steps[tuple[Permit, ToolCallRequest] | ToolMessage]:
    call, model = request.tool_call, _model(request)
    call_id = f"{_turn(request)}:{call['id']}"
    try:
        shown, to_send = adapting.judged(run, call["name"], call_id, model, call["args"])
    except ValueError as error:
        return _message(request, f"The tool did not run. {error}", "error")
    while True:
        try:
            permit = yield from run.asking(call["name"], shown, call_id=call_id)
            break
        except ApprovalPending as pending:
            # Whatever the graph is resumed with, it is Visto that decides.
            interrupt(pending.to_dict())
        except VistoError as error:
            return _message(request, for_model(error), "error")
    if permit.done:
        return _noted(_message(request, permit.result, "success"), permit)
    if permit.edited:
        try:
            to_send = adapting.check_edit(model, permit.arguments, (shown, to_send))
        except ValueError as error:
            yield from run.reporting(permit, error=error)
            return _message(request, f"The tool did not run. {error}", "error")
    return permit, request.override(tool_call={**call, "args": to_send})


def _reporting(run: Run, permit: Permit, outcome: Any) -> Steps[Any]:
    if not isinstance(outcome, ToolMessage):
        yield from run.reporting(permit, outcome)
        return outcome
    failed = outcome.status == "error"
    yield from run.reporting(
        permit, adapting.parsed(outcome.content), error=outcome.content if failed else None
    )
    return _noted(outcome, permit)


def _noted(message: ToolMessage, permit: Permit) -> ToolMessage:
    if permit.edited:
        note, content = adapting.edit_note(permit), message.content
        message.content = (
            f"{note}\n{content}" if isinstance(content, str) else [{"type": "text", "text": note}, *content]
        )
    return message


def _message(request: ToolCallRequest, content: Any, status: Any) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(adapting.as_text(content), name=call["name"], tool_call_id=call["id"], status=status)


def _model(request: ToolCallRequest) -> Any:
    """Something that validates the model's arguments as the tool will."""
    seen, own = getattr(request.tool, "tool_call_schema", None), getattr(request.tool, "args_schema", None)
    if not (isinstance(seen, type) and issubclass(seen, BaseModel)):
        return None
    if own is None:
        # Such a tool validates nothing, and its function has the defaults.
        defaults = {
            name: field.default
            for name, field in seen.model_fields.items()
            if not field.is_required() and name not in ("args", "kwargs")
        }
        return SimpleNamespace(model_validate=lambda arguments: defaults | arguments)
    injected = own.model_fields.keys() - seen.model_fields.keys()
    return (
        SimpleNamespace(model_validate=partial(_beside_injected, request, own, injected)) if injected else own
    )


def _beside_injected(
    request: ToolCallRequest, own: Any, injected: set[str], arguments: dict[str, Any]
) -> Any:
    """The tool's own validators need what the graph injects, which is not the approver's to see."""
    call: Any = {**request.tool_call, "args": arguments}
    given = dict(ToolNode([])._inject_tool_args(call, request.runtime, request.tool)["args"])
    for name in injected:
        if any(InjectedToolCallId in (each, type(each)) for each in own.model_fields[name].metadata):
            given[name] = call["id"]
    return dump(own.model_validate(given), without=injected)


def _turn(request: ToolCallRequest) -> str:
    """Models reuse call ids. The id of the message that has the call is kept in the checkpoint."""
    state = request.state
    messages = state.get("messages", []) if isinstance(state, dict) else getattr(state, "messages", state)
    turns = [message for message in messages if isinstance(message, AIMessage)]
    return (turns[-1].id if turns else None) or str(len(turns))
