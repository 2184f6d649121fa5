"""A run that lives in this process and is judged by `enforce_policy` directly. It needs no Django."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from copy import deepcopy
from decimal import Decimal
from typing import Any

from agents import loop
from agents.evaluation.records import CallRecord, RunRecord
from agents.planning import UNPARSED, AgentStep, Plan, Proposal, Transcript
from policies.agent_policy import (
    AgentPolicy,
    History,
    PastCall,
    PolicyViolationError,
    enforce_budget,
    enforce_policy,
)
from policies.engine.money import ZERO, bounded

_STATUSES = {loop.Ending.ANSWERED: "completed", loop.Ending.FAILED: "failed", loop.Ending.BLOCKED: "blocked"}


class InMemoryRun(loop.Runtime):
    """`record` is filled in as it goes. A subclass says what becomes of a hold and of a refusal."""

    def __init__(self, record: RunRecord, policy: AgentPolicy, other_runs: Iterable[PastCall] = ()) -> None:
        self.record, self.policy = record, policy
        self.history = History(other_runs=other_runs)
        self._steps = Transcript()

    @abstractmethod
    def approves(self, hold: PolicyViolationError) -> bool: ...

    @abstractmethod
    def refuse(self, violation: PolicyViolationError) -> None:
        """Called before the planner is told."""

    def beyond_this_run(self) -> Mapping[str, Any]:
        """More keywords for `enforce_policy`."""
        return {}

    def transcript(self) -> Transcript:
        return self._steps

    def ends_before_planning(self, costs_money: bool) -> bool:
        if not costs_money:
            return False
        spent = bounded(self.record.cost_usd)
        try:
            # With no other runs to count, its own cost is the day's.
            enforce_budget(self.policy, spent, self.record.tokens, cost_today=spent)
        except PolicyViolationError as violation:
            self.end(loop.Ending.BLOCKED, violation.message)
            return True
        return False

    def count(self, plan: Plan) -> None:
        self.record.cost_usd += plan.cost_usd
        self.record.tokens += plan.tokens

    def begin_turn(self, plan: Plan) -> None:
        self._steps.add_turn(plan.message, [])

    def ask(self, position: int, proposal: Proposal, cost_usd: Decimal) -> loop.Go | loop.Refused:
        arguments = str(proposal.arguments[UNPARSED]) if proposal.malformed else proposal.arguments
        call, self._asked = CallRecord(proposal.tool, arguments, cost_usd=cost_usd), proposal
        violation = self._violation(call, approved=False)
        if violation and violation.is_hold:
            call.was_held, call.violation = True, violation.to_dict()
            violation = self._violation(call, approved=True) if self.approves(violation) else violation
        self.record.calls.append(call)
        if violation is None:
            self.record.cost_usd += cost_usd
            return loop.Go(proposal.arguments)
        self.refuse(violation)
        call.violation, call.cost_usd = violation.to_dict(), ZERO
        self._settle("denied", error=violation.message)
        return loop.Refused(
            violation.code, violation.message, len(self.record.calls), self.policy.max_iterations
        )

    def report(self, go: loop.Go, result: Any = None, error: str | None = None) -> None:
        self._settle("succeeded" if error is None else "failed", result, error)

    def end(self, ending: loop.Ending, text: str) -> None:
        self.record.status = _STATUSES[ending]
        if ending is loop.Ending.ANSWERED:
            self.record.final_output = text
        else:
            self.record.error = text

    def _violation(self, call: CallRecord, *, approved: bool) -> PolicyViolationError | None:
        # A copy, so that nothing done to the error's arguments changes what runs.
        arguments: Any = deepcopy(call.arguments)
        try:
            enforce_policy(
                call.tool,
                arguments,
                self.policy,
                len(self.record.calls),
                bounded(self.record.cost_usd),
                approved,
                call_cost=call.cost_usd,
                tokens_so_far=self.record.tokens,
                history=self.history,
                run_input=self.record.input,
                labels=self.record.labels,
                agent=self.record.agent,
                **self.beyond_this_run(),
            )
        except PolicyViolationError as violation:
            return violation
        return None

    def _settle(self, status: str, result: Any = None, error: str | None = None) -> None:
        call, arguments = self.record.calls[-1], self._asked.arguments
        call.status, call.result, call.error = status, result, error or ""
        self.history.add(PastCall(call.tool, deepcopy(arguments), result, status))
        self._steps.add_step(AgentStep(call.tool, arguments, result, error))
