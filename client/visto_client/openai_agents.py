"""The OpenAI Agents SDK: `agent = guard(Agent(...))`."""

import copy
import json
import uuid
from contextlib import suppress
from typing import Any, TypeVar

from agents import Agent, AgentHooks, FunctionTool, RunState
from agents.function_schema import function_schema
from agents.tool import maybe_invoke_function_tool_failure_error_function

from visto_client import adapting
from visto_client.errors import ApprovalPending, VistoError, for_model
from visto_client.run import current_run

A = TypeVar("A", bound=Agent[Any])


def guard(agent: A, *, prices: adapting.Prices | None = None, allow_ungated: bool = False) -> A:
    """Gate the function tools of this agent, and of those that it hands off to, in place.

    Hosted tools, MCP servers and `handoff()` objects are out of reach, so they need `allow_ungated`.
    """
    if isinstance(agent.hooks, _Usage):
        return agent
    reachable = all(isinstance(each, FunctionTool | Agent) for each in [*agent.tools, *agent.handoffs])
    if not allow_ungated and (agent.mcp_servers or not reachable):
        raise TypeError(
            f"{agent.name} has tools that Visto cannot gate here. Pass allow_ungated=True to accept that."
        )
    agent.hooks = _Usage(agent.hooks, prices)
    agent.tools = [_Gated(tool).tool if isinstance(tool, FunctionTool) else tool for tool in agent.tools]
    for other in agent.handoffs:
        if isinstance(other, Agent):
            guard(other, prices=prices, allow_ungated=allow_ungated)
    return agent


async def resumed(state: RunState[Any, Any]) -> RunState[Any, Any]:
    """Release the paused calls that Visto has decided, either way. The rest interrupt again."""
    for item in state.get_interruptions():
        for tool in item.agent.tools:
            gated: Any = getattr(getattr(tool, "needs_approval", None), "__self__", None)
            is_it = isinstance(gated, _Gated) and tool.name == item.name
            if is_it and not await gated.must_pause(
                state._context, adapting.parsed(item.arguments), item.call_id
            ):
                state.approve(item)
    return state


class _Gated:
    def __init__(self, original: FunctionTool) -> None:
        if original.needs_approval:
            raise TypeError(f"{original.name} has needs_approval. Hold it in the Visto policy instead.")
        self._original = original
        # The SDK would turn an exception into text, and a failure would be reported as a success.
        self._raising = copy.copy(original)
        self._raising._use_default_failure_error_function, self._raising._failure_error_function = False, None
        function = getattr(original, "__wrapped__", None)
        self._model = (
            function_schema(function, strict_json_schema=False).params_pydantic_model if function else None
        )
        # An attempt lasts from the check before a pause to the start of the tool.
        self._attempts: dict[str, str] = {}
        self.tool = copy.copy(original)
        self.tool.on_invoke_tool, self.tool.needs_approval = self._invoke, self.must_pause

    def _arguments(self, given: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        if not isinstance(given, dict):
            raise ValueError("The arguments are not a JSON object.")
        return adapting.validated(self._model, given) if self._model else (given, given)

    async def must_pause(self, context: Any, given: Any, call_id: str | None) -> bool:
        """Only says whether to pause. `_invoke` asks again, because the SDK can skip this."""
        run = current_run()
        if run.wait == float("inf"):
            return False
        key, attempt = f"{context.usage.requests}:{call_id}", uuid.uuid4().hex
        with suppress(ValueError, VistoError):
            try:
                attempt = self._attempts.get(f"{run.id} {key}", attempt)
                await run.ado(
                    run.asking(self.tool.name, self._arguments(given)[0], call_id=key, attempt=attempt)
                )
                self._attempts[f"{run.id} {key}"] = attempt
            except ApprovalPending:
                return True
        return False

    async def _invoke(self, context: Any, text: str) -> Any:
        run, key = current_run(), f"{context.usage.requests}:{context.tool_call_id}"
        attempt = self._attempts.pop(f"{run.id} {key}", None)
        try:
            shown, to_send = self._arguments(json.loads(text or "{}"))
            permit = await run.ado(run.asking(self.tool.name, shown, call_id=key, attempt=attempt))
        except ValueError as error:
            return f"The tool did not run. {error}"
        except VistoError as error:
            return for_model(error)
        result = permit.result
        if not permit.done:
            try:
                if permit.edited:
                    adapting.check_edit(self._model, to_send := permit.arguments)
                result = await self._raising.on_invoke_tool(context, json.dumps(to_send))
            except Exception as error:
                await run.ado(run.reporting(permit, error=error))
                said = await maybe_invoke_function_tool_failure_error_function(
                    function_tool=self._original, context=context, error=error
                )
                if said is None:
                    raise
                return said
            await run.ado(run.reporting(permit, adapting.parsed(result)))
        return f"{adapting.edit_note(permit)}\n{adapting.as_text(result)}" if permit.edited else result


class _Usage(AgentHooks[Any]):
    """Counts each model request, and passes every event on to the agent's own hooks."""

    def __init__(self, own: Any, prices: adapting.Prices | None) -> None:
        self._own, self._prices = own or AgentHooks(), prices
        for name in dir(AgentHooks()):
            if name.startswith("on_") and name != "on_llm_end":
                setattr(self, name, getattr(self._own, name))

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        adapting.count_usage(response.usage.input_tokens, response.usage.output_tokens, self._prices)
        await self._own.on_llm_end(context, agent, response)
