"""The OpenAI Agents SDK: `agent = guard(Agent(...))`."""

import copy
import json
import uuid
from typing import Any, TypeVar

from agents import Agent, AgentHooks, FunctionTool, RunState
from agents.function_schema import function_schema
from agents.tool import maybe_invoke_function_tool_failure_error_function

from visto_client import adapting
from visto_client.errors import ApprovalPending, VistoError, for_model
from visto_client.run import current_run

A = TypeVar("A", bound=Agent[Any])


def guard(agent: A, *, prices: adapting.Prices | None = None, allow_ungated: bool = False) -> A:
    """Gate the function tools of this agent, and of those that it hands off to or uses as tools, in place.

    Hosted tools, MCP servers and `handoff()` objects are out of reach, so they need `allow_ungated`.
    """
    _guard(agent, prices, allow_ungated, set())
    return agent


def _guard(agent: Agent[Any], prices: adapting.Prices | None, allow_ungated: bool, seen: set[int]) -> None:
    if id(agent) in seen:
        return
    seen.add(id(agent))
    # A clone has the hooks of its original, and may have other tools.
    hooks = agent.hooks if isinstance(agent.hooks, _Usage) else _Usage(agent.hooks, prices, allow_ungated)
    allow_ungated = allow_ungated or hooks.allow_ungated
    reachable = all(isinstance(each, FunctionTool | Agent) for each in [*agent.tools, *agent.handoffs])
    if not allow_ungated and (agent.mcp_servers or not reachable):
        raise TypeError(
            f"{agent.name} has tools that Visto cannot gate here. Pass allow_ungated=True to accept that."
        )
    agent.hooks = hooks
    agent.tools = [
        _Gated(tool).tool if isinstance(tool, FunctionTool) and not _gate_of(tool) else tool
        for tool in agent.tools
    ]
    for other in [*agent.handoffs, *(getattr(tool, "_agent_instance", None) for tool in agent.tools)]:
        if isinstance(other, Agent):
            _guard(other, prices, allow_ungated, seen)


def _gate_of(tool: Any) -> "_Gated | None":
    gate = getattr(getattr(tool, "needs_approval", None), "__self__", None)
    return gate if isinstance(gate, _Gated) else None


async def resumed(state: RunState[Any, Any]) -> RunState[Any, Any]:
    """Release the paused calls that Visto has decided, either way. The rest interrupt again."""
    for item in state.get_interruptions():
        for gate in map(_gate_of, item.agent.tools):
            if gate and gate.tool.name == item.name:
                gate.recall(item.call_id)
                if not await gate.must_pause(state._context, adapting.parsed(item.arguments), item.call_id):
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
        # So does its id. That has the count of model requests, which an agent used as a tool moves on.
        self._keys: dict[str, str] = {}
        self.tool = copy.copy(original)
        self.tool.on_invoke_tool, self.tool.needs_approval = self._invoke, self.must_pause

    def _arguments(self, key: str, given: Any) -> adapting.Judged:
        if not isinstance(given, dict):
            raise ValueError("The arguments are not a JSON object.")
        return adapting.judged(current_run(), self.tool.name, key, self._model, given)

    def recall(self, call_id: str | None) -> None:
        """A paused call goes on under the id that it was asked with, perhaps by another process."""
        run = current_run()
        for key in reversed(run.call_ids(self.tool.name)):
            if key.partition(":")[2] == call_id:
                self._keys.setdefault(f"{run.id} {call_id}", key)

    async def must_pause(self, context: Any, given: Any, call_id: str | None) -> bool:
        """Only says whether to pause. `_invoke` asks again, because the SDK can skip this."""
        run = current_run()
        if run.wait == float("inf"):
            return False
        key = self._keys.setdefault(f"{run.id} {call_id}", f"{context.usage.requests}:{call_id}")
        # Taken out while it is in use. Two resumes that both held it would both be told to go.
        kept = self._attempts.pop(f"{run.id} {key}", None)
        try:
            attempt, shown = kept or uuid.uuid4().hex, self._arguments(key, given)[0]
            await run.ado(run.asking(self.tool.name, shown, call_id=key, attempt=attempt))
            kept = attempt
        except (ValueError, VistoError) as error:
            return isinstance(error, ApprovalPending)
        finally:
            if kept:
                self._attempts[f"{run.id} {key}"] = kept
        return False

    async def _invoke(self, context: Any, text: str) -> Any:
        run, call_id = current_run(), context.tool_call_id
        key = self._keys.pop(f"{run.id} {call_id}", f"{context.usage.requests}:{call_id}")
        attempt = self._attempts.pop(f"{run.id} {key}", None)
        try:
            shown, to_send = self._arguments(key, json.loads(text or "{}"))
            permit = await run.ado(run.asking(self.tool.name, shown, call_id=key, attempt=attempt))
        except ValueError as error:
            return f"The tool did not run. {error}"
        except VistoError as error:
            return for_model(error)
        result = permit.result
        if not permit.done:
            try:
                if permit.edited:
                    to_send = adapting.check_edit(self._model, permit.arguments, (shown, to_send))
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

    def __init__(self, own: Any, prices: adapting.Prices | None, allow_ungated: bool) -> None:
        self._own, self._prices, self.allow_ungated = own or AgentHooks(), prices, allow_ungated
        for name in dir(AgentHooks()):
            if name.startswith("on_") and name != "on_llm_end":
                setattr(self, name, getattr(self._own, name))

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        adapting.count_usage(response.usage.input_tokens, response.usage.output_tokens, self._prices)
        await self._own.on_llm_end(context, agent, response)
