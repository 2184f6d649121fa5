"""Pydantic AI: `Agent(model, tools=tools, capabilities=[VistoGate()])`."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any, Self

from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    CallToolsNode,
    FunctionToolset,
    ModelResponse,
    NativeOutput,
    PromptedOutput,
    RunContext,
    Tool,
    ToolCallPart,
    ToolOutput,
    ToolReturnPart,
    WrapperToolset,
)
from pydantic_ai.capabilities import AbstractCapability, WrapperCapability
from pydantic_ai.exceptions import ToolFailed

from visto_client import adapting, pydantic_messages, sub_agents
from visto_client.dumping import dump
from visto_client.errors import ApprovalPending, DidNotRun, VistoError, for_model
from visto_client.messages import delegated, is_delegated
from visto_client.protocol import Permit, fitted
from visto_client.run import Cost, Run, current_run, open_run
from visto_client.tries import PAUSED, Tries
from visto_client.upstream_tools import UpstreamTool

_KNOWN_KINDS = ("function", "unapproved", "external", "output")
# Native tools that only find tools, or whose calls come back to a function, where the gate sees them.
_RUN_HERE = ("tool_search", "memory", "computer")


@dataclass
class _Call:
    """What is known of a call between its validation and its start."""

    # The very dict that the program is shown if the call is deferred.
    validated: dict[str, Any] = field(default_factory=dict)
    # Raised in validation, and kept back until Visto allows the call.
    deferral: CallDeferred | None = None
    # The program's `True` answered Visto's hold, and not a question of the tool's own.
    was_held: bool = False
    # The arguments that the tool may start with, until it does.
    allowed: dict[str, Any] | None = None


@dataclass
class VistoGate(AbstractCapability[Any]):
    """Put it last. Provider tools, and unguarded output functions and sub-agents, need `allow_ungated`."""

    # Without them, Pydantic AI's own price for the model is used where it has one.
    prices: adapting.Prices | None = None
    allow_ungated: bool = False
    _calls: dict[str | None, _Call] = field(default_factory=dict, init=False, repr=False, compare=False)
    _said: list[str] = field(default_factory=list, init=False, repr=False, compare=False)

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        gate = copy(self)
        gate._calls = {}
        return gate

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        said = [*pydantic_messages.the_users(ctx.messages), pydantic_messages.text_of(ctx.prompt)]
        self._said = [] if is_delegated() else [text for text in said if text]
        if run := open_run():
            run.messages.hear(self._said)
        # Not only its tools start other agents: so do output functions, validators and history processors.
        with delegated(), sub_agents.watched(allow_ungated=self.allow_ungated):
            return await handler()

    async def prepare_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        if not self.allow_ungated:
            adapting.refuse_ungated("The agent", _provider_tools(request_context))
        return request_context

    async def before_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any) -> Any:
        """A model calls an output function as it does a tool, but past every hook for tools."""
        if not self.allow_ungated:
            _check_output_function(ctx, output_context)
        return output

    def get_wrapper_toolset(self, toolset: Any) -> Any:
        return _Reachable(toolset, self._calls)

    async def wrap_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> dict[str, Any]:
        known = self._calls[call.tool_call_id] = _Call()
        # It is being made again, so what comes of it is not the result of an earlier start.
        _take_unreported(current_run(), ctx, call)
        try:
            known.validated = await handler(args)
        except Exception as error:
            # A call that is deferred in validation would reach the program without passing the gate.
            if not isinstance(deferral := getattr(error, "deferral", None), CallDeferred):
                raise
            known.validated, known.deferral = vars(error)["validated_args"], deferral
        return known.validated

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: dict[str, Any], handler: Any
    ) -> Any:
        run, call_id = current_run(), _id(ctx, call)
        known = self._calls.setdefault(call.tool_call_id, _Call())
        tries, is_known = Tries(run, call.tool_name, call_id), run.knows(call.tool_name, call_id)
        shown = dump(args)
        model, given = _model(ctx, call), _given(call, shown)
        if earlier := run.asked(call.tool_name, call_id):
            with suppress(ValueError):
                again, to_send = adapting.validated(model, given, earlier)
                if again in earlier and again != shown:
                    shown, given, args = again, to_send, model.model_validate(to_send)
        if shown != given and shown not in earlier:
            earlier.append(shown)
        try:
            permit = await run.ado(tries.asking(shown))
        except ApprovalPending as pending:
            # However the program answers this, it is Visto that decides when the call comes back.
            raise ApprovalRequired(pending.to_dict()) from None
        except VistoError as error:
            raise ToolFailed(for_model(error)) from None
        result = permit.result
        if not permit.done:
            known.was_held = is_known and tries.id == call_id and tool_def.kind == "function"
            started = False
            try:
                args = _edited(model, permit, (shown, given)) if permit.edited else args
                started = True
                if known.deferral:
                    raise known.deferral
                known.allowed = dump(args)
                with delegated() as inside:
                    result = await handler(args)
            except CallDeferred:
                # It is running until the program gives its result.
                run.unreported[call.tool_name, fitted(tries.id)] = permit.call_id
                _hand_over(ctx, call, known, args, permit)
                raise
            except DidNotRun as error:
                await run.ado(run.reporting(permit, error=error))
                raise ToolFailed(for_model(error)) from None
            except Exception as error:
                said = PAUSED if isinstance(error, ApprovalRequired) else error
                await run.ado(run.reporting(permit, error=said, started=started))
                raise
            await run.ado(run.reporting(permit, result, by_model=inside.asked_a_model))
        return {"note": adapting.edit_note(permit), "result": result} if permit.edited else result

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        """Report what the program gave as the results of deferred calls."""
        if isinstance(node, CallToolsNode) and (run := current_run()).unreported:
            for part in (getattr(result, "request", None) or ctx.messages[-1]).parts:
                if not (
                    isinstance(part, ToolReturnPart) and part.outcome in ("success", "failed", "retried")
                ):
                    continue
                if call_id := _take_unreported(run, ctx, part):
                    error = None if part.outcome == "success" else adapting.as_text(part.content)
                    await run.ado(run.reporting(Permit(call_id, {}), part.content, error=error))
        return result

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        cost: Cost = 0
        with suppress(LookupError, ValueError):
            cost = 0 if self.prices else response.usage.cost or response.cost().total_price
        adapting.count_usage(response.usage.input_tokens, response.usage.output_tokens, self.prices, cost)
        current_run().messages.disown(response.text or "")
        pydantic_messages.note(response, ctx.messages, self._said)
        return response


class _SubAgentCheck(AbstractCapability[Any]):
    """Stops an agent that a gated one has started from acting, unless it has a gate too."""

    _REMEDY = "Give it the capability VistoGate()"

    async def prepare_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        if not _has_a_gate(ctx):
            sub_agents.refuse(_provider_tools(request_context), self._REMEDY)
        return request_context

    async def before_tool_validate(self, ctx: Any, *, call: ToolCallPart, tool_def: Any, args: Any) -> Any:
        toolset = ctx.tool_manager.tools[call.tool_name].toolset
        tool = toolset.tools.get(call.tool_name) if isinstance(toolset, FunctionToolset) else None
        if not _has_a_gate(ctx) and not (tool and hasattr(tool.function, "is_guarded_by_visto")):
            sub_agents.refuse([call.tool_name], self._REMEDY)
        return args

    async def before_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any) -> Any:
        if not _has_a_gate(ctx):
            _check_output_function(ctx, output_context)
        return output


def _has_a_gate(ctx: Any) -> bool:
    found: list[Any] = []
    ctx.root_capability.apply(found.append)
    # One may be inside a wrapper, as after `prefix_tools`.
    found += [each.wrapped for each in found if isinstance(each, WrapperCapability)]
    return any(isinstance(each, VistoGate) for each in found)


def _checking_sub_agents(start: Any) -> Any:
    @wraps(start)
    def checked(*given: Any, **options: Any) -> Any:
        if sub_agents.need_a_gate():
            options["capabilities"] = [*(options.get("capabilities") or ()), _SubAgentCheck()]
        return start(*given, **options)

    return checked


# Every run starts here, and Pydantic AI has no hook for an agent that one was not handed.
Agent.iter = _checking_sub_agents(Agent.iter)  # type: ignore[method-assign]


def as_tool(tool: UpstreamTool) -> Tool[Any]:
    return Tool.from_schema(tool.refuse, tool.name, tool.description, tool.parameters)


@dataclass
class _Reachable(WrapperToolset[Any]):
    """An external tool skips every hook of execution, so it becomes a function that defers."""

    calls: dict[str | None, _Call]
    external: set[str] = field(default_factory=set)

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, Any]:
        tools = dict(await super().get_tools(ctx))
        self.external = {name for name, tool in tools.items() if tool.tool_def.kind == "external"}
        for name, tool in tools.items():
            if tool.tool_def.kind not in _KNOWN_KINDS:
                raise TypeError(f"{name} is of the kind {tool.tool_def.kind!r}, which Visto cannot gate.")
            if name in self.external:
                tools[name] = replace(tool, tool_def=replace(tool.tool_def, kind="function"))
        return tools

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: Any) -> Any:
        known = self.calls.get(ctx.tool_call_id, _Call())
        # The hooks of other capabilities run between the permit and here.
        allowed, known.allowed = known.allowed, None
        if allowed != dump(tool_args):
            raise ToolFailed("Another capability changed or repeated the call after Visto allowed it.")
        if name in self.external:
            raise CallDeferred
        if known.was_held:
            ctx = replace(ctx, tool_call_approved=False)
        return await super().call_tool(name, tool_args, ctx, tool)


def _provider_tools(request_context: Any) -> list[str]:
    native = request_context.model_request_parameters.native_tools
    ungated = [tool.kind for tool in native if tool.kind not in _RUN_HERE]
    for settings in (request_context.model.settings, request_context.model_settings):
        ungated.extend(adapting.provider_tools(settings or {}))
    return ungated


def _check_output_function(ctx: RunContext[Any], output_context: Any) -> None:
    # One that takes the model's plain text is not called by the model.
    is_called = output_context.tool_call or output_context.mode in ("native", "prompted")
    if output_context.has_function and is_called:
        _require_guarded(output_context.function_name, getattr(ctx.agent, "output_type", ()))


def _require_guarded(name: str | None, output_type: Any) -> None:
    """With no name, it may be any of the agent's output functions."""
    functions = [each for each in _functions(output_type) if name in (None, getattr(each, "__name__", None))]
    if not functions or not all(hasattr(each, "is_guarded_by_visto") for each in functions):
        raise TypeError(
            f"The output function {name or 'that the model chose'} would run without asking Visto. "
            "Put @visto.guard on it, in the agent's own output_type, or pass allow_ungated=True."
        )


def _functions(output_type: Any) -> Iterator[Any]:
    if isinstance(output_type, ToolOutput):
        yield from _functions(output_type.output)
    elif isinstance(output_type, NativeOutput | PromptedOutput):
        yield from _functions(output_type.outputs)
    elif isinstance(output_type, Sequence):
        for each in output_type:
            yield from _functions(each)
    elif inspect.isroutine(output_type) or isinstance(output_type, partial):
        yield output_type


def _turn(ctx: RunContext[Any]) -> ModelResponse:
    return next(message for message in reversed(ctx.messages) if isinstance(message, ModelResponse))


def _id(ctx: RunContext[Any], part: ToolCallPart | ToolReturnPart) -> str:
    """Models reuse call ids. The time of the response that has the call is kept in the history."""
    return f"{_turn(ctx).timestamp.timestamp()}:{part.tool_call_id}"


def _take_unreported(run: Run, ctx: RunContext[Any], part: ToolCallPart | ToolReturnPart) -> str | None:
    latest = Tries(run, part.tool_name, _id(ctx, part)).id
    return run.unreported.pop((part.tool_name, fitted(latest)), None)


def _hand_over(ctx: RunContext[Any], call: ToolCallPart, known: _Call, args: Any, permit: Permit) -> None:
    """The program carries out a deferred call from these two places, so they must have what was approved."""
    approved = dict(args)
    known.validated.clear()
    known.validated.update(approved)
    if permit.edited:
        for part in [call, *_turn(ctx).tool_calls]:
            if part.tool_call_id == call.tool_call_id:
                part.args = permit.arguments


def _model(ctx: Any, call: ToolCallPart) -> Any:
    def validate(arguments: dict[str, Any]) -> Any:
        validator = ctx.tool_manager.tools[call.tool_name].args_validator
        return validator.validate_python(arguments, context=ctx.validation_context)

    return SimpleNamespace(model_validate=validate)


def _given(call: ToolCallPart, shown: dict[str, Any]) -> dict[str, Any]:
    """A tool whose one parameter is an object is called with that object's fields."""
    given = call.args_as_dict()
    is_one_object = [type(each) for each in shown.values()] == [dict]
    return dict.fromkeys(shown, given) if is_one_object and given.keys() != shown.keys() else given


def _edited(model: Any, permit: Permit, before: adapting.Judged) -> dict[str, Any]:
    try:
        return model.model_validate(adapting.check_edit(model, permit.arguments, before))
    except ValueError as error:
        raise ToolFailed(f"The tool did not run. {error}") from None
