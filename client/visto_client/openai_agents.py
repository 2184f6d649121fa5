"""The OpenAI Agents SDK: `agent = guard(Agent(...))`."""

from collections.abc import Iterator
from functools import wraps
from typing import Any, ClassVar, TypeVar

from agents import Agent, AgentHooks, CustomTool, FunctionTool, Handoff, RunState
from agents.sandbox import SandboxAgent
from agents.sandbox.capabilities import Capability, Memory

from visto_client import adapting, openai_messages, sub_agents
from visto_client.openai_tools import Pauses, UpstreamInvoker, gate_of, gated
from visto_client.run import current_run, open_run
from visto_client.upstream_tools import UpstreamTool

A = TypeVar("A", bound=Agent[Any])


def guard(agent: A, *, prices: adapting.Prices | None = None, allow_ungated: bool = False) -> A:
    """Gate the tools of this agent, and of those that it hands off to or uses as tools, in place.

    Those are function tools, custom tools and a sandbox's tools. Any other kind needs `allow_ungated`.
    """
    _guard(agent, prices, allow_ungated, set())
    return agent


def as_tool(tool: UpstreamTool) -> FunctionTool:
    return FunctionTool(
        tool.name, tool.description, tool.parameters, UpstreamInvoker(tool), strict_json_schema=False
    )


def _guard(agent: Agent[Any], prices: adapting.Prices | None, allow_ungated: bool, seen: set[int]) -> None:
    if id(agent) in seen:
        return
    seen.add(id(agent))
    # A clone has the hooks of its original, and may have other tools.
    hooks = agent.hooks if isinstance(agent.hooks, _Usage) else _Usage(agent.hooks, prices, allow_ungated)
    allow_ungated = allow_ungated or hooks.allow_ungated
    if not allow_ungated:
        adapting.refuse_ungated(agent.name, [*_out_of_reach(agent)])
    agent.hooks = hooks
    agent.tools = [
        gated(tool, hooks.pauses, allow_ungated=allow_ungated) if _is_in_reach(tool) else tool
        for tool in agent.tools
    ]
    if isinstance(agent, SandboxAgent):
        agent.capabilities = [
            _with_gated_tools(each, hooks.pauses, allow_ungated) for each in agent.capabilities
        ]
    for other in _others(agent):
        _guard(other, prices, allow_ungated, seen)


def _others(agent: Agent[Any]) -> list[Agent[Any]]:
    """Gives the agents that this one hands off to or uses as tools."""
    reached = [*agent.handoffs, *(getattr(tool, "_agent_instance", None) for tool in agent.tools)]
    # A `handoff()` has a weak reference to its agent.
    reached += [each._agent_ref() for each in agent.handoffs if isinstance(each, Handoff) and each._agent_ref]
    return [each for each in reached if isinstance(each, Agent)]


async def resumed(state: RunState[Any, Any]) -> RunState[Any, Any]:
    """Release the paused calls that Visto has decided, either way. The rest interrupt again."""
    if run := open_run():
        run.messages.hear(openai_messages.the_users(state.pending_input))
    for item in state.get_interruptions():
        gates = [gate for gate in map(gate_of, item.agent.tools) if gate and gate.tool.name == item.name]
        # A sandbox's tools are not made until the run goes on.
        pauses: Any = gates[0].pauses if gates else getattr(item.agent.hooks, "pauses", None)
        if not pauses:
            continue
        is_pending = await pauses.is_still_pending(item.name, item.call_id)
        # A call that Visto has not heard of may go on only if it will be asked for when it starts.
        if is_pending is False or (is_pending is None and gates):
            state.approve(item)
    return state


def _is_in_reach(tool: Any) -> bool:
    return (
        bool(gate_of(tool))
        or isinstance(tool, FunctionTool)
        or (isinstance(tool, CustomTool) and not tool.needs_approval)
    )


def _out_of_reach(agent: Agent[Any]) -> Iterator[str]:
    """Whatever is not known to pass the gate."""
    for each in [*agent.tools, *agent.handoffs, *agent.mcp_servers]:
        if not (_is_in_reach(each) or isinstance(each, Agent)):
            yield type(each).__name__
    if type(agent).get_all_tools not in (Agent.get_all_tools, SandboxAgent.get_all_tools):
        yield f"{type(agent).__name__}.get_all_tools"
    yield from _beside_its_tools(agent)


def _beside_its_tools(agent: Agent[Any]) -> Iterator[str]:
    # A stored prompt can have tools of its own.
    if agent.prompt is not None:
        yield "prompt"
    yield from adapting.provider_tools(vars(agent.model_settings))
    # The SDK writes memories with agents of its own, which have a shell.
    if any(isinstance(each, Memory) and each.generate for each in getattr(agent, "capabilities", ())):
        yield "Memory(generate=...)"


def _checking_sub_agents(get_all_tools: Any) -> Any:
    @wraps(get_all_tools)
    async def checked(agent: Agent[Any], *given: Any, **options: Any) -> Any:
        tools = await get_all_tools(agent, *given, **options)
        if sub_agents.need_a_gate() and not isinstance(agent.hooks, _Usage):
            ungated = [tool.name for tool in tools if not _asks_visto(tool)]
            sub_agents.refuse([*ungated, *_beside_its_tools(agent)], f"Call `guard` on {agent.name}")
        return tools

    return checked


def _asks_visto(tool: Any) -> bool:
    return bool(gate_of(tool)) or hasattr(getattr(tool, "__wrapped__", None), "is_guarded_by_visto")


# The SDK calls this before each turn, and has no hook for an agent that one was not handed.
Agent.get_all_tools = _checking_sub_agents(Agent.get_all_tools)  # type: ignore[method-assign]


def _require_guarded(agent: Agent[Any]) -> None:
    """Stops an agent that was changed or cloned since `guard`. The SDK has read its tools by now."""
    added = [tool.name for tool in agent.tools if _is_in_reach(tool) and not gate_of(tool)]
    for capability in getattr(agent, "capabilities", ()):
        if not hasattr(capability, "ungated_class"):
            added.append(type(capability).__name__)
    if added:
        raise TypeError(f"{agent.name} was given {', '.join(added)} after `guard`. Call `guard` on it again.")


def _with_gated_tools(capability: Capability, pauses: Pauses, allow_ungated: bool) -> Capability:
    """A sandbox makes its tools anew in each run, from a copy of the capability. Only its class lasts."""
    kind: Any = getattr(capability, "ungated_class", type(capability))

    class Gating(kind):
        ungated_class: ClassVar[type] = kind

        def tools(self) -> list[Any]:
            tools = super().tools()
            unknown = [each for each in tools if not isinstance(each, FunctionTool | CustomTool)]
            if not allow_ungated:
                adapting.refuse_ungated(kind.__name__, [type(each).__name__ for each in unknown])
            return [
                each if each in unknown else gated(each, pauses, allow_ungated=allow_ungated)
                for each in tools
            ]

    Gating.__name__ = kind.__name__
    # Another agent may share the original.
    copy = capability.model_copy()
    object.__setattr__(copy, "__class__", Gating)
    return copy


class _Usage(AgentHooks[Any]):
    """Hears the user, counts each model request, and passes every event on to the agent's own hooks."""

    def __init__(self, own: Any, prices: adapting.Prices | None, allow_ungated: bool) -> None:
        self._own, self._prices, self.allow_ungated = own or AgentHooks(), prices, allow_ungated
        self.pauses = Pauses()
        for name in dir(AgentHooks()):
            if name.startswith("on_") and name not in ("on_llm_start", "on_llm_end", "on_handoff"):
                setattr(self, name, getattr(self._own, name))

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: Any, input_items: Any) -> None:
        _require_guarded(agent)
        if not self.allow_ungated:
            adapting.refuse_ungated(agent.name, [*_out_of_reach(agent)])
        for other in _others(agent):
            if not isinstance(other.hooks, _Usage):
                guard(other, prices=self._prices, allow_ungated=self.allow_ungated)
        if run := open_run():
            openai_messages.hear(run, context)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_handoff(self, context: Any, agent: Any, source: Any) -> None:
        # A handoff may choose its agent as it runs.
        if not isinstance(agent.hooks, _Usage):
            guard(agent, prices=self._prices, allow_ungated=self.allow_ungated)
        await self._own.on_handoff(context, agent=agent, source=source)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        adapting.count_usage(response.usage.input_tokens, response.usage.output_tokens, self._prices)
        openai_messages.disown(current_run(), response)
        await self._own.on_llm_end(context, agent, response)
