"""Evaluation of stored agents: what commands and pages call."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils import timezone

from agents import masking
from agents.evaluation import backtest, store
from agents.evaluation.case_runs import run_case
from agents.evaluation.cases import Case
from agents.evaluation.records import RunRecord
from agents.hosted import programs
from agents.models import Agent, Run
from agents.planning import PlanningError
from policies.definition import AgentPolicy
from policies.redaction import Redactor

# Pages and findings hold their runs in memory, so they look at the newest only.
RECENT_RUNS = 2000
RECENT_CALLS = 50_000


def run_cases(
    agent: Agent, cases: Iterable[Case], labels: Mapping[str, Any] | None = None
) -> list[RunRecord]:
    if not agent.program:
        raise ValidationError(
            f"{agent} is not a hosted agent, so Visto cannot run it. Import its runs instead."
        )
    try:
        program = programs.program_for(agent)
    except PlanningError as error:
        raise ValidationError(str(error)) from None
    records = [run_case(program, agent.current_policy, case, labels or {}) for case in cases]
    for batch in store.batches(records):
        store.save(agent, batch)
    return records


def backtest_runs(policy: AgentPolicy, runs: QuerySet[Run]) -> backtest.Backtest:
    records = store.read(runs, with_results=backtest.needs_results(policy))
    return backtest.backtest(policy, records, timezone.get_default_timezone())


def recent(runs: QuerySet[Run]) -> list[RunRecord]:
    """Oldest first, each with its query masked, since findings quote from it."""
    chosen, calls = {}, 0
    for run_id, size, redacted in runs.order_by("-created_at").values_list("id", "iterations", "redacted")[
        :RECENT_RUNS
    ]:
        if calls >= RECENT_CALLS:
            break
        chosen[str(run_id)], calls = redacted, calls + size
    records = list(store.read(Run.objects.filter(pk__in=chosen)))
    for record in records:
        if names := chosen[record.id]:
            record.input = Redactor(names, *(call.arguments for call in record.calls)).mask(record.input)
    return records


def as_case(run: Run) -> dict[str, Any]:
    """What this run did, as what is expected of the next. Calls that were stopped or failed are left out."""
    shown, calls = masking.masked(run, run.calls.filter(status="succeeded"))
    read_only = {name for name, tool in programs.tools_of(run.agent).items() if tool.read_only}
    return {
        "query": shown.input,
        "expected_trajectory": [{"tool": call.tool, "arguments": call.asked_arguments} for call in calls],
        "expected_output": shown.final_output or None,
        "tool_results": {call.tool: call.result for call in calls if call.tool not in read_only},
    }
