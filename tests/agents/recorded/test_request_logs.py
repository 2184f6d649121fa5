"""A log with a record for each request has each conversation once."""

import random

import pytest

from agents.models import Call, Run
from tests.agents.recorded.sessions.writing import jsonl, read, words

LONG = "call_Zk3v9QpLm2Xw7Rt{}b"


def log(ids=LONG, who="Ana", **fields):
    """Two equal payments, each asked for in a turn of its own."""
    history, records = [], []

    def request(answer):
        sent = [{"role": "system", "content": f"It is {len(history)} o'clock"}, *history]
        response = {"choices": [{"message": {**answer, "refusal": None}}], "usage": {"total_tokens": 10}}
        records.append({"request": {"messages": sent}, "response": response, **fields})
        history.append(answer)

    for number, text in enumerate(["Pay", "Again"]):
        call = {"id": ids.format(f"{who}{number}"), "function": {"name": "pay", "arguments": '{"n": 5}'}}
        history.append({"role": "user", "content": text})
        request({"role": "assistant", "content": None, "tool_calls": [call]})
        result = {"role": "tool", "name": "pay", "tool_call_id": call["id"], "content": f"{who} {number}"}
        history.append(result)
        request({"role": "assistant", "content": f"Paid {number}"})
    return records


def told(run):
    return words(run), [call.result for call in run.calls], run.final_output


def whole(who="Ana"):
    return ["Pay", "Again"], [f"{who} 0", f"{who} 1"], "Paid 1"


@pytest.mark.parametrize("ids", [LONG, "call_0", ""])
@pytest.mark.parametrize("seed", range(4))
def test_two_conversations_in_any_order_are_two_runs_of_two_calls(ids, seed):
    records = log(ids) + log(ids, "Eva")
    random.Random(seed).shuffle(records)
    runs, _ = read(records[:3], records[3:])
    assert sorted(map(told, runs)) == [whole(), whole("Eva")]
    assert [run.messages[0].calls_before for run in runs] == [1, 1]


def test_the_tokens_of_every_request_count_and_the_summary_says_what_was_joined():
    (run,), passed_over = read(log())
    assert run.tokens == 40
    assert passed_over["records that repeat the turns of another, and were joined to its run"] == 3


def test_tokens_that_a_history_repeats_count_once():
    turn = [{"role": "user", "content": "Hi"}, {"role": "assistant", "usage": {"total_tokens": 10}}]
    (run,), _ = read([{"messages": turn}, {"messages": turn * 2}])
    assert run.tokens == 20


def test_a_history_that_is_trimmed_is_joined_by_its_calls():
    records = log()
    del records[3]["request"]["messages"][1:2]
    (run,), _ = read(records)
    assert told(run) == whole()


def test_conversations_with_names_of_their_own_stay_apart():
    runs, _ = read(log("call_0", session_id="a")[:2] + log("call_0", session_id="b"))
    assert [len(run.calls) for run in runs] == [1, 2]


def test_a_long_name_in_place_of_an_id_joins_nothing():
    call = {"role": "model", "parts": [{"functionCall": {"name": "get_the_weather_forecast", "args": {}}}]}
    runs, _ = read([{"contents": [{"role": "user", "parts": [{"text": text}]}, call]} for text in "ab"])
    assert len(runs) == 2


def test_trials_that_begin_alike_stay_apart():
    messages = log()[-1]["request"]["messages"]
    assert len(read([{"traj": messages[:3], "trial": 0}, {"traj": messages, "trial": 1}])[0]) == 2


@pytest.fixture
def load(visto, tmp_path):
    def run(records):
        (tmp_path / "log.jsonl").write_bytes(jsonl(records))
        visto("run", "import", tmp_path / "log.jsonl", "--agent", "a")
        return Run.objects.count(), [call.status for call in Call.objects.order_by("number")]

    return run


def test_a_log_that_has_grown_adds_to_its_run(load):
    assert load(log()[:1]) == (1, ["unknown"])
    for part in (log()[2:], log(), log()[:2]):
        assert load(part) == (1, ["succeeded"] * 2)


def test_a_run_that_is_stored_by_its_content_is_found(load):
    from_content = read(log()[1:2])[0][0].record_ids[0]
    load(log()[1:2])
    Run.objects.update(external_id=from_content)
    assert load(log()[1:2]) == (1, ["succeeded"])
    assert load(log()) == (1, ["succeeded"] * 2)
