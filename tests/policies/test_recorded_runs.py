import json
from collections import Counter

import pytest

from policies import files
from policies.agent_policy import History, PastCall
from tests.policies.judging import ROOT, outcome

DATA = ROOT.parent / "shared/trajectories"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not DATA.is_dir(), reason="../shared/trajectories is absent"),
]


def calls_of(messages):
    calls = []
    for message in messages:
        if message["role"] == "assistant":
            calls += [
                {"id": call["id"], **call.get("function", call)} for call in message.get("tool_calls") or ()
            ]
        elif message["role"] == "tool" and message.get("requestor") != "user":
            answered = message.get("tool_call_id") or message["id"]
            call = next(call for call in calls if call["id"] == answered and "failed" not in call)
            call["failed"] = message.get("error") or (message["content"] or "").startswith("Error")
    return calls


def replay(policy, messages):
    history = History()
    for number, call in enumerate(calls_of(messages)):
        arguments = json.loads(call["arguments"]) if isinstance(call["arguments"], str) else call["arguments"]
        code = outcome(policy, call["name"], arguments, iterations_so_far=number, history=history)
        decision = {"allow": "allow", "approval_required": "ask"}.get(code, "deny")
        status = "denied" if decision == "deny" else "failed" if call["failed"] else "succeeded"
        history.add(PastCall(call["name"], arguments, status=status))
        yield decision


@pytest.mark.parametrize(
    ("source", "plain", "ordered"),
    [
        ("tau-bench/gpt-4o-airline.json", (865, 218, 81), (4, 4, 2)),
        ("tau2-bench/gpt-4.1-airline.json", (108, 20, 20), (1, 1, 0)),
    ],
)
def test_recorded_airline_runs_give_the_reference_figures(source, plain, ordered):
    data = json.loads((DATA / source).read_bytes())
    runs = (
        [run["traj"] for run in data]
        if isinstance(data, list)
        else [run["messages"] for run in data["simulations"]]
    )
    policy = files.load(DATA / "airline.yaml")
    total = Counter(decision for run in runs for decision in replay(policy, run))
    assert (total["allow"], total["ask"], total["deny"]) == plain
    policy = files.load(DATA / "airline-order.yaml")
    each = [Counter(replay(policy, run)) for run in runs]
    total = sum(each, Counter())
    assert (total["deny"], sum("deny" in run for run in each), total["ask"]) == ordered
