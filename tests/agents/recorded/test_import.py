import json

import pytest
from django.core.management import CommandError

from agents.models import Agent, Call, Run


def chat(*calls, query="Envía el pedido"):
    """Each call is (name, arguments, result). They all have one id, as models sometimes do."""
    asked = [{"id": "x", "function": {"name": name, "arguments": arguments}} for name, arguments, _ in calls]
    return {
        "messages": [
            {"role": "user", "content": query},
            {"role": "assistant", "content": None, "tool_calls": asked},
            *({"role": "tool", "tool_call_id": "x", "content": result} for *_, result in calls),
            {"role": "assistant", "content": "Hecho"},
        ]
    }


ONE = chat(("f", '{"id": 18446744073709551615, "x": 0.5}', "Error: down"), ("f", "{}", '{"ok": true}'))
TWO = chat(query="Hola")


@pytest.fixture
def load(visto, tmp_path):
    def run(content):
        (tmp_path / "runs").write_bytes(content if isinstance(content, bytes) else content.encode())
        return visto("run", "import", tmp_path / "runs", "--agent", "a")

    return run


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([ONE, TWO, ONE], indent=2),
        "\ufeff" + "\r\n\r\n".join(json.dumps(each, ensure_ascii=False) for each in (ONE, TWO)) + "\r\n",
        "\n".join(json.dumps(each["messages"]) for each in (ONE, TWO)),
        json.dumps([ONE["messages"], TWO["messages"]]),
    ],
)
def test_every_layout_gives_the_same_runs(load, content):
    load(content)
    assert sorted(Run.objects.values_list("input", "final_output", "origin")) == [
        (query, "Hecho", "imported") for query in ("Envía el pedido", "Hola")
    ]
    assert [(call.status, call.arguments, call.result) for call in Call.objects.all()] == [
        ("failed", {"id": 2**64 - 1, "x": 0.5}, None),
        ("succeeded", {}, {"ok": True}),
    ]
    assert "stored 0 runs" in load(json.dumps([TWO, ONE]))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ('{"messages": [', "record 2: it is not valid JSON"),
        ('{"reward": NaN}', "JSON has no NaN"),
        ("oops\n{}", "record 2: it is not valid JSON"),
        ('{"messages": [{"role": "ai", "tool_calls": []}]}', "record 2: message 1 has the unknown role"),
        ('{"a": 1}', "record 2: it has no messages"),
        (
            '{"messages": [{"role": "tool", "tool_call_id": "z"}]}',
            "record 2: message 1 is the result of a call",
        ),
        ('{"messages": [{"role": "assistant", "tool_calls": [1]}]}', "record 2: message 1 has a tool call"),
        ('{"traj": [{"role": "user"}], "info": 3}', "record 2: it has a field of the wrong type"),
        ('{"traj": [{"role": "user"}], "reward": "n/a"}', "record 2: its reward, 'n/a', is not a number"),
        (
            '{"messages": [{"role": "user", "timestamp": "01/08/2025"}]}',
            "message 1 has the timestamp '01/08/2025'",
        ),
        ("[" * 5000, "record 2: it is nested more than"),
    ],
)
def test_a_bad_record_is_placed_and_nothing_is_stored(load, second, cause):
    with pytest.raises(CommandError, match=cause):
        load(f"{json.dumps(ONE)}\n{second}")
    assert (Run.objects.count(), Agent.objects.count()) == (0, 0)


@pytest.mark.parametrize(
    ("content", "cause"), [(b" \n", "no runs"), (b"[]", "no runs"), ("[]".encode("utf-16"), "UTF-8")]
)
def test_a_file_with_nothing_to_read_says_why(load, content, cause):
    with pytest.raises(CommandError, match=cause):
        load(content)


def test_arguments_that_are_not_json_are_kept_and_counted_as_hallucinated(load, visto, operator):
    load(json.dumps(chat(("f", '{"a": ', "?"), ("f", '{"a": "\\u0000", "b": NaN}', "a\0b"))))
    assert Call.objects.first().arguments == {"_unparsed": '{"a": '}
    assert [call.hallucinated for call in Call.objects.all()] == [True, None]
    assert "Imported" in operator.browser.get(f"/admin/runs/{Run.objects.get().id}/").text


def test_the_simulated_users_calls_are_not_the_agents(load):
    messages = [
        {"role": "user", "tool_calls": [{"id": "1", "name": "reboot", "arguments": {}, "requestor": "user"}]},
        {"role": "tool", "id": "1", "requestor": "user", "content": "ok", "error": False},
    ]
    load(
        json.dumps(
            {
                "tasks": [],
                "simulations": [{"task_id": "1", "reward_info": {"reward": 1}, "messages": messages}],
            }
        )
    )
    assert (Run.objects.get().goal_achieved, Call.objects.count()) == (True, 0)


def test_one_of_each_is_reported_in_the_singular(load):
    one = json.dumps(chat(("f", "{}", "ok")))
    assert load(one).startswith("a: stored 1 run with 1 call; 0 were already there.\n")
    assert load(one).startswith("a: stored 0 runs with 0 calls; 1 was already there.\n")
    assert Agent.objects.get().current_policy.max_iterations == 100


@pytest.mark.parametrize(("listed", "named"), [("7", 7.0), (7.0, 7)])
def test_a_task_and_a_trial_written_with_a_point_are_the_same_ones(load, visto, listed, named):
    task = {"id": listed, "evaluation_criteria": {"actions": [{"name": "f"}]}}
    trial = {"task_id": named, "trial": 2.0, "reward_info": {"reward": 1}, **chat(("f", "{}", "ok"))}
    load(json.dumps({"tasks": [task], "simulations": [trial]}))
    report = visto("evaluate", "--agent", "a", "--label", "trial=2", "--json")
    assert (report["runs"], report["metrics"]["tool_accuracy"]) == (1, 1)
