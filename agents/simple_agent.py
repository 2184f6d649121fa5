"""A small rule-based agent that runs in this process, under a policy. It needs no Django and no model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agents import loop
from agents.evaluation.records import RunRecord
from agents.hosted.registry import Program
from agents.in_memory import InMemoryRun
from agents.planning import AgentStep
from agents.simple.planner import plan
from agents.simple.tools import READ_ONLY_TOOLS, RISKY_TOOLS, risky_tool
from agents.tools import Tool
from policies.agent_policy import AgentPolicy, PolicyViolationError
from policies.engine.memory import Event
from policies.engine.money import ZERO

__all__ = ["AgentResult", "AgentStep", "SimpleAgent"]

DEFAULT_POLICY = AgentPolicy(
    allowed_tools={tool.name for tool in READ_ONLY_TOOLS}, human_approval_required=RISKY_TOOLS
)


@dataclass(frozen=True)
class AgentResult:
    final_output: str
    trajectory: list[AgentStep]


class SimpleAgent:
    """`tools` replace the built-in ones of the same name. `approve` is shown each hold, and True lifts it.

    The built-in risky tools only note their calls in `effects`.
    """

    def __init__(
        self,
        policy: AgentPolicy | None = None,
        *,
        tools: Iterable[Tool] | None = None,
        approve: Callable[[PolicyViolationError], bool] | None = None,
    ) -> None:
        self.policy = DEFAULT_POLICY if policy is None else policy
        # Nobody has said what may be approved until there is a policy.
        self._approve = None if policy is None else approve
        self.effects: list[AgentStep] = []
        # What `once` rules see of earlier runs.
        self._made: list[Event] = []
        in_memory = [risky_tool(name, partial(self._note, name)) for name in sorted(RISKY_TOOLS)]
        self.tools = {tool.name: tool for tool in (*READ_ONLY_TOOLS, *in_memory, *(tools or ()))}

    def run(self, query: str) -> AgentResult:
        """Raises PolicyViolationError at the first call that is refused, or held and not approved."""
        runtime = _LibraryRun(RunRecord(input=query), self.policy, self._made, self._approve)
        loop.run(Program(plan, self.tools, example=""), query, runtime)
        return AgentResult(runtime.record.final_output, list(runtime.transcript()))

    def _note(self, tool: str, **arguments: Any) -> dict[str, Any]:
        result = {"simulated": True, "note": "Noted in memory only. Nothing was sent, paid or changed."}
        self.effects.append(AgentStep(tool, arguments, result))
        return result


class _LibraryRun(InMemoryRun):
    """The caller is there, so refusals and unexpected errors are raised."""

    def __init__(
        self,
        record: RunRecord,
        policy: AgentPolicy,
        made: list[Event],
        approve: Callable[[PolicyViolationError], bool] | None,
    ) -> None:
        super().__init__(record, policy, made)
        self._made, self._approve = made, approve

    def approves(self, hold: PolicyViolationError) -> bool:
        return self._approve is not None and self._approve(hold) is True

    def refuse(self, violation: PolicyViolationError) -> None:
        raise violation

    def report(self, go: loop.Go, result: Any = None, error: str | None = None, *, ran: bool = True) -> None:
        super().report(go, result, error, ran=ran)
        if any(self.last_event.tool in grouping.tools for grouping in self.policy.groupings):
            self._made.append(replace(self.last_event, result=None, cost_usd=ZERO))

    def report_exception(self, go: loop.Go, error: Exception) -> loop.NotNow:
        raise error
