"""Running a hosted agent over a case. Approval is assumed, and only read-only tools really run."""

from collections.abc import Mapping
from typing import Any

from agents import loop
from agents.agent_metrics import is_hallucinated
from agents.evaluation.cases import Case
from agents.evaluation.goals import AgentGoalAccuracy
from agents.evaluation.matching import ToolCall
from agents.evaluation.records import RunRecord
from agents.hosted.registry import Program
from agents.in_memory import InMemoryRun
from agents.tools import Tool, describe
from policies.agent_policy import AgentPolicy, PolicyViolationError
from policies.engine import layers
from policies.engine.violations import Source
from visto_core import canonical


def run_case(
    program: Program,
    policy: AgentPolicy,
    case: Case,
    labels: Mapping[str, Any],
    agent: str = "",
    baseline: AgentPolicy | None = None,
) -> RunRecord:
    record = RunRecord(
        input=case.query,
        origin="evaluation",
        expected=case.expected_trajectory,
        facts=case.facts,
        task=canonical.sha256(case.query)[:16],
        labels=dict(labels),
        agent=agent,
    )
    runtime = _CaseRun(record, policy, case, baseline)
    try:
        loop.run(program, case.query, runtime)
    except Exception as error:
        runtime.end(loop.Ending.FAILED, describe(error))
    schemas = {name: tool.parameters for name, tool in program.tools.items()}
    for call in record.calls:
        call.hallucinated = is_hallucinated(ToolCall(call.tool, call.arguments), schemas)
    goal = AgentGoalAccuracy(case.expected_output, case.goal_keywords)
    record.goal_achieved = goal.achieved(record.final_output)
    return record


class _CaseRun(InMemoryRun):
    requester_known = True

    def __init__(
        self, record: RunRecord, policy: AgentPolicy, case: Case, baseline: AgentPolicy | None
    ) -> None:
        super().__init__(record, policy, baseline=baseline)
        self._results = case.tool_results

    def approves(self, hold: PolicyViolationError) -> bool:
        # A tool that only reads really runs, so nobody's approval is assumed where the baseline asks.
        really_runs = hold.tool not in self._results and self.is_read_only(hold.tool)
        return not (really_runs and hold.source in (Source.BASELINE, Source.BOTH))

    def refuse(self, violation: PolicyViolationError) -> None:
        """The planner reads it, as in a live run."""

    def ends_before_planning(self, costs_money: bool) -> bool:
        # A policy that only observes stops nothing, and here nobody could cancel the run.
        most = layers.most_calls(self.policies)
        if len(self.record.calls) > most:
            self.end(loop.Ending.BLOCKED, f"This run has used its {most} calls.")
            return True
        return super().ends_before_planning(costs_money)

    def execute(self, tool: Tool, go: loop.Go) -> Any:
        if tool.name in self._results:
            tool.check(go.arguments)
            return self._results[tool.name]
        return tool.run(go.arguments) if tool.read_only else tool.pretend(go.arguments)

    def report_exception(self, go: loop.Go, error: Exception) -> loop.NotNow:
        self.report(go, error=describe(error))
        return loop.NotNow.SETTLED
