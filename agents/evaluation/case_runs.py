"""Running a hosted agent over a case. Approval is assumed, and only read-only tools really run."""

from collections.abc import Mapping
from typing import Any, cast

from agents.agent_metrics import is_hallucinated
from agents.evaluation.cases import Case
from agents.evaluation.goals import AgentGoalAccuracy
from agents.evaluation.matching import ToolCall
from agents.evaluation.records import CallRecord, RunRecord
from agents.planning import UNPARSED, AgentStep, Proposal, Transcript
from agents.registry import Program
from agents.tools import Tool, ToolError, describe
from policies.agent_policy import AgentPolicy, History, PastCall, PolicyViolationError, enforce_policy
from policies.money import ZERO
from policies.violations import LIMITS
from visto_core import canonical


def run_case(program: Program, policy: AgentPolicy, case: Case, labels: Mapping[str, Any]) -> RunRecord:
    run = RunRecord(
        input=case.query,
        origin="evaluation",
        expected=case.expected_trajectory,
        facts=case.facts,
        task=canonical.sha256(case.query)[:16],
        labels=dict(labels),
    )
    try:
        _drive(program, policy, case, run)
    except Exception as error:
        run.status, run.error = "failed", describe(error)
    run.goal_achieved = AgentGoalAccuracy(case.expected_output, case.goal_keywords).achieved(run.final_output)
    return run


def _drive(program: Program, policy: AgentPolicy, case: Case, run: RunRecord) -> None:
    history, steps = History(), Transcript()
    schemas = {name: tool.parameters for name, tool in program.tools.items()}
    while (plan := program.planner(case.query, steps)).calls:
        run.cost_usd += plan.cost_usd
        turn: list[AgentStep] = []
        for proposal in plan.calls:
            tool = program.tools.get(proposal.tool)
            call = _judged(proposal, tool, policy, run, history)
            call.hallucinated = is_hallucinated(ToolCall(call.tool, call.arguments), schemas)
            if call.status != "denied":
                _carry_out(call, tool, proposal.arguments, case)
            run.calls.append(call)
            run.cost_usd += call.cost_usd
            history.add(PastCall(call.tool, proposal.arguments, call.result, call.status))
            turn.append(AgentStep(call.tool, proposal.arguments, call.result, call.error or None))
            at_limit = call.status == "denied" and call.violation and call.violation["code"] in LIMITS
            if at_limit or len(run.calls) > policy.max_iterations:
                run.status, run.error = "blocked", call.error
                return
        steps.add_turn(plan.message, turn)
    run.cost_usd += plan.cost_usd
    run.final_output = plan.final_output


def _judged(
    proposal: Proposal, tool: Tool | None, policy: AgentPolicy, run: RunRecord, history: History
) -> CallRecord:
    arguments = str(proposal.arguments[UNPARSED]) if proposal.malformed else proposal.arguments
    call = CallRecord(proposal.tool, arguments, cost_usd=tool.cost_usd if tool else ZERO)
    try:
        enforce_policy(
            call.tool,
            cast(Any, call.arguments),
            policy,
            len(run.calls),
            run.cost_usd,
            call_cost=call.cost_usd,
            history=history,
            run_input=run.input,
            labels=run.labels,
            requester_known=True,
        )
    except PolicyViolationError as violation:
        call.was_held, call.violation = violation.is_hold, violation.to_dict()
        if not violation.is_hold:
            call.status, call.error, call.cost_usd = "denied", violation.message, ZERO
    return call


def _carry_out(call: CallRecord, tool: Tool | None, arguments: dict[str, Any], case: Case) -> None:
    try:
        if tool is None:
            raise ToolError(f"There is no tool named {call.tool}.")
        if call.tool in case.tool_results:
            tool.check(arguments)
            call.result = case.tool_results[call.tool]
        else:
            call.result = tool.run(arguments) if tool.read_only else tool.pretend(arguments)
        call.status = "succeeded"
    except Exception as error:
        call.status, call.error = "failed", describe(error)
