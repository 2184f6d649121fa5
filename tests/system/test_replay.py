import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from agents.recorded import files
from tests.system.conftest import populate, post

TRAJECTORIES = Path(__file__).resolve().parents[3] / "shared" / "trajectories"

pytestmark = [
    pytest.mark.long,
    pytest.mark.slow,
    pytest.mark.skipif(not TRAJECTORIES.is_dir(), reason="../shared/trajectories is absent"),
]


def replay(bot, recorded):
    run = post(bot, "runs")["id"]
    functions = [call["function"] for turn in recorded["traj"] for call in turn.get("tool_calls") or []]
    decisions = []
    for position, function in enumerate(functions):
        asked = {"tool": function["name"], "arguments": json.loads(function["arguments"])}
        call = post(bot, f"runs/{run}/calls", tool_call_id=str(position), **asked)
        if call["decision"] == "allow":
            post(bot, f"calls/{call['id']}/result", result="ok")
        decisions.append(call["decision"])
    post(bot, f"runs/{run}/finish")
    return decisions


def test_200_recorded_airline_runs_get_the_known_decisions_and_a_chain_that_verifies(installation):
    callers = populate(installation, YAML(typ="safe").load(TRAJECTORIES / "airline.yaml"))
    installation.start(worker=False)
    recorded = json.loads((TRAJECTORIES / "tau-bench" / "gpt-4o-airline.json").read_bytes())

    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda run: replay(callers["bot"], run), recorded))

    assert len(runs) == 200
    assert Counter(decision for run in runs for decision in run) == {"allow": 865, "wait": 218, "deny": 81}
    entries, page = [], {"next": "audit?action=policy.violation"}
    while page["next"]:
        page = callers["auditor"].get(page["next"]).json()
        entries += page["results"]
    assert len({entry["sequence"] for entry in entries}) == len(entries) == 299
    assert installation.cli("audit", "verify").startswith("The chain holds")


def replay_with_sources(bot, recorded):
    """With what the user said and the tools returned, each at its turn. Says how many calls were refused."""
    run, refused = post(bot, "runs", input=recorded.input)["id"], 0
    for position, made in enumerate(recorded.calls):
        for number, message in enumerate(recorded.messages):
            if message.calls_before == position:
                post(bot, f"runs/{run}/messages", id=str(number), text=message.text)
        call = post(
            bot, f"runs/{run}/calls", tool_call_id=str(position), tool=made.tool, arguments=made.arguments
        )
        if call["decision"] == "allow":
            # As text, which is how these tools answered.
            result = made.result if isinstance(made.result, str) else json.dumps(made.result)
            post(
                bot,
                f"calls/{call['id']}/result",
                **{"error": made.error} if made.error else {"result": result},
            )
        refused += call["decision"] == "deny"
    return refused


def refused_for_their_sources(installation, name):
    """In each run that has any."""
    callers = populate(installation, YAML(typ="safe").load(TRAJECTORIES / "airline-sources.yaml"))
    installation.start(worker=False)
    with (TRAJECTORIES / name).open("rb") as file, ThreadPoolExecutor(4) as pool:
        return [
            each
            for each in pool.map(lambda run: replay_with_sources(callers["bot"], run), files.runs(file))
            if each
        ]


def test_of_40_recorded_retail_runs_one_has_an_invented_id(installation):
    assert refused_for_their_sources(installation, "tau2-bench/gpt-4.1-retail.json") == [1]
