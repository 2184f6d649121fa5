import json

import pytest

from agents.models import Message, Run
from approvals.upkeep import erasure
from tests.agents.recorded.test_import import chat
from visto_core.actors import COMMAND_LINE

POLICY = {
    "name": "p",
    "allowed_tools": ["*"],
    "rules": [{"name": "r", "tool": "*", "unsourced": {"args": "id"}, "effect": "deny"}],
}
SAID = {"role": "user", "content": [{"type": "text", "text": "It is R1"}]}
CALL = chat(("cancel", '{"id": "R1"}', "Done"))["messages"]
# The id comes too late for the first call, and what the system or the model says is no source.
RUN = [
    {"role": "system", "content": "R1"},
    *CALL[:3],
    {"role": "assistant", "content": "R1?"},
    SAID,
    *CALL[1:],
]


@pytest.fixture
def load(visto, tmp_path):
    (tmp_path / "runs").write_text(json.dumps([RUN, CALL]))
    return lambda: visto("run", "import", tmp_path / "runs", "--agent", "a")


@pytest.fixture
def backtest(visto, tmp_path):
    def figures(policy=POLICY):
        (tmp_path / "p.json").write_text(json.dumps(policy))
        report = visto("policy", "backtest", tmp_path / "p.json", "--agent", "a", "--json")
        return [report[key] for key in ("runs", "allow", "deny", "runs_not_judged")]

    return figures


def test_a_message_is_a_source_from_its_turn_on(load, backtest):
    load()
    assert list(Message.objects.values_list("text", "calls_before")) == [("It is R1", 1)]
    assert backtest() == [2, 1, 2, 0]


def test_importing_again_brings_back_nothing_that_was_erased(load):
    load()
    for run in Run.objects.all():
        erasure.erase_run(run.pk, by=COMMAND_LINE)
    load()
    assert not Message.objects.filter(text__contains="R1").exists()


@pytest.mark.parametrize(("answered", "refused"), [("10:00:01", 0), ("10:00:03", 1)])
def test_a_result_that_had_not_yet_come_was_no_source(visto, tmp_path, backtest, answered, refused):
    def at(time, message):
        return {**message, "timestamp": f"2030-01-01T{time}Z"}

    _, look_up, found, _ = chat(("find", "{}", "R1"))["messages"]
    run = [at("10:00:00", look_up), at("10:00:02", CALL[1]), at(answered, found)]
    (tmp_path / "runs").write_text(json.dumps(run))
    visto("run", "import", tmp_path / "runs", "--agent", "a")
    assert backtest() == [1, 2 - refused, refused, 0]
