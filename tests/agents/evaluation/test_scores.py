"""A score is given only of what is known."""

from decimal import Decimal

import pytest

from agents.evaluation import scores
from agents.evaluation.matching import ToolCall
from agents.evaluation.records import CallRecord, RunRecord
from agents.evaluation.scores import Tally
from visto.templatetags.visto import percent


def run(*statuses, tool="pay", arguments=None, hallucinated=None, **fields):
    calls = [CallRecord(tool, arguments or {}, status=each, hallucinated=hallucinated) for each in statuses]
    return RunRecord(calls=calls, **fields)


def metric(name, *runs, **options):
    return Tally(runs, **options).metrics[name]


def test_imported_runs_have_no_hand_off_rate_until_the_tools_are_named():
    runs = [run("succeeded", tool="transfer", goal_achieved=False), run("succeeded", goal_achieved=True)]
    assert (metric("human_handoff_rate", *runs), metric("overall_health", *runs)) == (None, 0.5)
    assert "hand-off tools" in Tally(runs).notes["human_handoff_rate"]
    assert metric("human_handoff_rate", *runs, handoff_tools=["transfer"]) == 0.5


def test_imported_runs_do_not_dilute_the_rates_of_live_ones():
    live = run("denied", origin="live", hallucinated=True)
    live.calls[0].was_held = True
    tally = Tally([live, run("succeeded")])
    assert (tally.metrics["human_handoff_rate"], tally.metrics["hallucination_rate_per_tool"]) == (1, 1)
    assert tally.notes["human_handoff_rate"] == "Known for 1 of 2 runs."


def test_malformed_calls_alone_give_no_rate_of_hallucination():
    malformed = run("failed", arguments="{", hallucinated=True)
    assert metric("hallucination_rate_per_tool", malformed, run("succeeded")) is None
    assert metric("hallucination_rate_per_tool", malformed, run("succeeded", hallucinated=False)) == 0.5


@pytest.mark.parametrize(
    "runs",
    [
        [run(origin="live", status="failed")],
        [run("succeeded", origin="evaluation", status="failed", expected=[ToolCall("pay")])],
        [run(origin="live", status="failed"), run(origin="live", goal_achieved=True)],
    ],
    ids=["all failed", "cases that failed", "only those that ended well report"],
)
def test_there_is_no_health_from_so_little(runs):
    assert metric("overall_health", *runs) is None
    assert f"Runs failed or blocked: 1 of {len(runs)}." in Tally(runs).notes["overall_health"]


def test_a_retry_with_no_outcome_is_not_a_failure_to_recover():
    assert metric("recovery_rate", run("failed", "unknown")) is None
    assert metric("recovery_rate", run("failed", "unknown", "succeeded"), run("unknown", "failed")) == 0.5


def test_making_no_call_is_not_precision():
    assert metric("tool_precision", run(expected=[ToolCall("pay")])) is None


def verdicts(*runs, **options):
    return {gate.name: gate.passed for gate in scores.gates(Tally(runs), options)}


def test_a_cost_that_was_not_recorded_passes_no_gate():
    assert verdicts(run())["max_cost_usd"] is None
    assert verdicts(run(origin="live"))["max_cost_usd"] is True
    assert verdicts(run(cost_usd=Decimal(2)), run())["max_cost_usd"] is False


def test_a_gate_that_was_asked_for_fails_with_no_data():
    found = verdicts(run(), min_goal_accuracy=0.85, max_cost_usd=Decimal(1), min_tool_accuracy=0)
    assert (found["goal_accuracy"], found["max_cost_usd"], found["tool_accuracy"]) == (False, False, None)


def test_rounding_makes_nothing_none_or_all():
    assert list(map(percent, [0, 0.0004, 0.9996, 1])) == ["0%", "<0.1%", ">99.9%", "100%"]
