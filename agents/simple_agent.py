"""A small rule-based agent that runs in this process, under a policy. It needs no Django and no model."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

from agents.planning import AgentStep, Proposal
from agents.simple.planner import plan
from agents.simple.tools import READ_ONLY_TOOLS, RISKY_TOOLS, risky_tool
from agents.tools import Tool, ToolError
from policies.agent_policy import AgentPolicy, History, PastCall, PolicyViolationError, enforce_policy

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
        self._made: list[PastCall] = []
        in_memory = [risky_tool(name, partial(self._note, name)) for name in sorted(RISKY_TOOLS)]
        self.tools = {tool.name: tool for tool in (*READ_ONLY_TOOLS, *in_memory, *(tools or ()))}

    def run(self, query: str) -> AgentResult:
        """Raises PolicyViolationError at the first call that is refused, or held and not approved."""
        steps: list[AgentStep] = []
        spent = Decimal(0)
        history = History(other_runs=self._made)
        while (turn := plan(query, steps)).calls:
            for call in turn.calls:
                tool = self.tools[call.tool]
                self._enforce(call, query, history, spent, tool.cost_usd)
                spent += tool.cost_usd
                try:
                    steps.append(AgentStep(call.tool, call.arguments, tool.run(call.arguments)))
                except ToolError as error:
                    steps.append(AgentStep(call.tool, call.arguments, error=str(error)))
                self._remember(steps[-1], history)
        return AgentResult(turn.final_output, steps)

    def _enforce(self, call: Proposal, query: str, history: History, spent: Decimal, cost: Decimal) -> None:
        def check(approved: bool) -> None:
            # A copy, so that nothing done to the error's arguments changes what runs.
            arguments = deepcopy(call.arguments)
            enforce_policy(
                call.tool,
                arguments,
                self.policy,
                len(history.calls()),
                spent,
                approved,
                call_cost=cost,
                history=history,
                run_input=query,
            )

        try:
            check(approved=False)
        except PolicyViolationError as violation:
            if not (violation.is_hold and self._approve and self._approve(violation) is True):
                raise
            check(approved=True)

    def _remember(self, step: AgentStep, history: History) -> None:
        status = "succeeded" if step.error is None else "failed"
        past = PastCall(step.tool, deepcopy(step.arguments), step.result, status)
        history.add(past)
        if any(rule.once and step.tool in rule.tools for rule in self.policy.rules):
            self._made.append(past)

    def _note(self, tool: str, **arguments: Any) -> dict[str, Any]:
        result = {"simulated": True, "note": "Noted in memory only. Nothing was sent, paid or changed."}
        self.effects.append(AgentStep(tool, arguments, result))
        return result
