"""Statistics that were computed apart from Visto, on runs that real models made."""

from pathlib import Path

import pytest

from agents.models import Run
from approvals.models import Approval
from tests.conftest import entries

DATA = Path(__file__).parents[4] / "shared" / "trajectories"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not DATA.is_dir(), reason="../shared/trajectories is absent"),
]


@pytest.mark.parametrize(
    ("file", "size", "goal", "tool", "failed", "recovered", "handoffs", "matches", "plain", "ordered"),
    [
        (
            "tau-bench/gpt-4o-airline",
            (200, 1164),
            0.42,
            0.57,
            73,
            49,
            48,
            [12, 76, 12, 76, 38],
            (865, 218, 81),
            (4, 4, 2),
        ),
        (
            "tau2-bench/gpt-4.1-airline",
            (20, 148),
            0.5,
            0.6392,
            1,
            1,
            3,
            [2, 10, 2, 11, 2],
            (108, 20, 20),
            (1, 1, 0),
        ),
        ("tau2-bench/gpt-4.1-retail", (40, 299), 0.85, 0.8273, 12, 6, 2, [4, 16, 4, 20, 10], None, None),
    ],
)
def test_figures(visto, file, size, goal, tool, failed, recovered, handoffs, matches, plain, ordered):
    visto("run", "import", DATA / f"{file}.json", "--agent", "a")
    report = visto(
        "evaluate", "--agent", "a", "--json", "--handoff-tool", "transfer_to_human_agents", may_fail=True
    )
    metrics = report["metrics"]
    assert (report["runs"], report["calls"], report["failed_calls"]) == (*size, failed)
    assert (metrics["goal_accuracy"], round(metrics["tool_accuracy"], 4)) == (goal, tool)
    assert (metrics["recovery_rate"], metrics["human_handoff_rate"]) == (
        recovered / failed,
        handoffs / size[0],
    )
    assert list(report["matches"].values()) == matches
    assert report["gates"][1] == {
        "name": "goal_accuracy",
        "value": goal,
        "threshold": 0.85,
        "passed": goal == 0.85,
    }
    assert (Approval.objects.count(), entries("policy.violation")) == (0, [])
    tested = visto("policy", "backtest", DATA / "airline-sources.yaml", "--agent", "a", "--json")
    invented = {200: 7, 20: 0, 40: 1}[size[0]]
    assert (tested["deny"], tested["runs_denied"], tested["runs"]) == (invented, invented, size[0])
    if plain:
        tested = visto("policy", "backtest", DATA / "airline.yaml", "--agent", "a", "--json")
        assert (tested["allow"], tested["ask"], tested["deny"]) == plain
        tested = visto("policy", "backtest", DATA / "airline-order.yaml", "--agent", "a", "--json")
        assert (tested["deny"], tested["runs_denied"], tested["ask"]) == ordered
    if size[0] == 200:
        assert [round(chance, 3) for chance in report["pass_k"].values()] == [0.42, 0.273, 0.22, 0.2]
        first = visto("findings", "--agent", "a", "--json")[0]
        assert (first["before"], first["then"]) == ("get_reservation_details", "cancel_reservation")


def test_request_bodies_import_once(visto):
    files = [*sorted(DATA.glob("anthropic-messages/*.json")), DATA / "openai-responses/retry.json"]
    visto("run", "import", *files, "--agent", "a")
    assert "stored 0 runs" in visto("run", "import", *files, "--agent", "a")
    assert [run.calls.filter(status="succeeded").count() for run in Run.objects.order_by("created_at")] == [
        4,
        1,
        2,
    ]
