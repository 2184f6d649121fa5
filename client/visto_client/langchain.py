"""LangChain and LangGraph: `create_agent(model, tools, middleware=[VistoMiddleware()])`."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, StructuredTool
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from visto_client import adapting, langchain_messages
from visto_client.dumping import dump
from visto_client.errors import ApprovalPending, DidNotRun, VistoError, for_model
from visto_client.langchain_starts import Once, UngatedSubAgent, only, with_injected
from visto_client.messages import Delegation, delegated
from visto_client.protocol import Permit, Steps
from visto_client.run import Run, current_run, open_run
from visto_client.tries import PAUSED, Tries
from visto_client.upstream_tools import UpstreamTool

# Tools that are given as a dict of one of these types come back as calls, which the gate sees.
_RUN_HERE = ("function", "custom", "bash_", "text_editor_", "memory_", "computer_20")


class VistoMiddleware(AgentMiddleware):
    """Put it last. A provider's own tools, and a sub-agent that lacks it, need `allow_ungated`."""

    def __init__(self, *, prices: adapting.Prices | None = None, allow_ungated: bool = False) -> None:
        super().__init__()
        self._prices, self._allow_ungated = prices, allow_ungated

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        run = current_run()
        call = _Call(run, request)
        admitted = run.do(call.admitting(handler))
        if isinstance(admitted, ToolMessage):
            return admitted
        try:
            with delegated() as call.inside, only(admitted, allow_ungated=self._allow_ungated):
                outcome = handler(admitted)
        except UngatedSubAgent as error:
            outcome = _message(request, str(error), "error")
        except DidNotRun as error:
            return run.do(call.did_not_run(error))
        except Exception as error:
            run.do(call.raised(error))
            raise
        return run.do(call.returned(outcome))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        run = current_run()
        call = _Call(run, request)
        admitted = await run.ado(call.admitting(handler))
        if isinstance(admitted, ToolMessage):
            return admitted
        try:
            with delegated() as call.inside, only(admitted, allow_ungated=self._allow_ungated):
                outcome = await handler(admitted)
        except UngatedSubAgent as error:
            outcome = _message(request, str(error), "error")
        except DidNotRun as error:
            return await run.ado(call.did_not_run(error))
        except Exception as error:
            await run.ado(call.raised(error))
            raise
        return await run.ado(call.returned(outcome))

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return self._counted(handler(self._heard(request)))

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return self._counted(await handler(self._heard(request)))

    def _heard(self, request: Any) -> Any:
        if not self._allow_ungated:
            adapting.refuse_ungated("The agent", [*_out_of_reach(request)])
        if run := open_run():
            langchain_messages.hear(run, request)
        return request

    def _counted(self, response: Any) -> Any:
        for message in response.result:
            if run := open_run():
                run.messages.disown(message.text)
            if isinstance(message, AIMessage) and (usage := message.usage_metadata):
                adapting.count_usage(usage["input_tokens"], usage["output_tokens"], self._prices)
        return response


def as_tool(tool: UpstreamTool) -> StructuredTool:
    return StructuredTool(
        name=tool.name, description=tool.description, args_schema=tool.parameters, func=tool.refuse
    )


class _Call:
    """One pass of a tool call through the middleware."""

    _permit: Permit
    inside: Delegation

    def __init__(self, run: Run, request: ToolCallRequest) -> None:
        self._run, self._request = run, request
        self._id = f"{_turn(request)}:{request.tool_call['id']}"
        self._tries = Tries(run, request.tool_call["name"], self._id)

    def admitting(self, handler: Any) -> Steps[ToolCallRequest | ToolMessage]:
        """What to run, or what to answer in its place."""
        request = self._request
        call, model = request.tool_call, _model(request)
        try:
            shown, to_send = adapting.judged(self._run, call["name"], self._id, model, call["args"])
        except ValueError as error:
            return _message(request, f"The tool did not run. {error}", "error")
        while True:
            try:
                self._permit = permit = yield from self._tries.asking(shown)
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
                yield from self._run.reporting(permit, error=error, started=False)
                return _message(request, f"The tool did not run. {error}", "error")
        is_last = getattr(handler, "__module__", None) == ToolNode.__module__
        tool: Any = request.tool if is_last or request.tool is None else Once(request, to_send)
        return request.override(tool_call={**call, "args": to_send}, tool=tool)

    def raised(self, error: Exception) -> Steps[None]:
        if isinstance(error, ParentCommand):
            yield from self.returned(error.args[0])
        elif isinstance(error, GraphInterrupt):
            # A tool's own interrupt is final: it would take the value that resumes a hold for its answer.
            is_ours = all(_is_a_hold(each.value) for each in error.args[0])
            yield from self._run.reporting(self._permit, error=PAUSED if is_ours else error)
        else:
            yield from self._run.reporting(self._permit, error=error)
            self._tries.move_on()

    def did_not_run(self, error: DidNotRun) -> Steps[ToolMessage]:
        yield from self.raised(error)
        return _message(self._request, for_model(error), "error")

    def returned(self, outcome: Any) -> Steps[Any]:
        answers = [each for each in _messages(outcome) if each.tool_call_id == self._request.tool_call["id"]]
        error = next((each.content for each in answers if each.status == "error"), None)
        # The rest of a Command may have the whole conversation, and so the model's own words.
        told = [
            adapting.parsed(each.content)
            for each in ([outcome] if isinstance(outcome, ToolMessage) else answers)
        ]
        result = told[0] if len(told) == 1 else told or None
        yield from self._run.reporting(self._permit, result, error=error, by_model=self.inside.asked_a_model)
        if error is not None:
            self._tries.move_on()
        for each in answers:
            _noted(each, self._permit)
        return outcome


def _out_of_reach(request: Any) -> Iterator[str]:
    """Names the tools that the model's provider would run."""
    for tool in request.tools:
        if not isinstance(tool, dict):
            continue
        # A function's bare schema has a name and no type.
        if "type" not in tool and "name" not in tool:
            yield from tool
        elif not tool.get("type", "function").startswith(_RUN_HERE):
            yield tool["type"]
    yield from adapting.provider_tools(request.model_settings)
    yield from adapting.provider_tools(vars(request.model))


def _is_a_hold(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == ApprovalPending("").to_dict().keys()


def _messages(outcome: Any) -> Iterator[ToolMessage]:
    """A tool may answer with a message, a Command that has one in its update, or a list of those."""
    if isinstance(outcome, ToolMessage):
        yield outcome
    elif isinstance(outcome, Command):
        yield from _messages([value for _key, value in outcome._update_as_tuples()])
    elif isinstance(outcome, list | tuple):
        for each in outcome:
            yield from _messages(each)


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
    given = with_injected(request, arguments)
    for name in injected:
        if any(InjectedToolCallId in (each, type(each)) for each in own.model_fields[name].metadata):
            given[name] = request.tool_call["id"]
    return dump(own.model_validate(given), without=injected)


def _turn(request: ToolCallRequest) -> str:
    """Models reuse call ids. The id of the message that has the call is kept in the checkpoint."""
    state = request.state
    messages = state.get("messages", []) if isinstance(state, dict) else getattr(state, "messages", state)
    turns = [message for message in messages if isinstance(message, AIMessage)]
    return (turns[-1].id if turns else None) or str(len(turns))
