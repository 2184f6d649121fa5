import json

import pytest

from agents.models import Call, Run
from audit import log

ASK = {"tool_call_id": "a", "tool": "search", "arguments": {}}
CALLS, RESULT = "runs/{run}/calls", "calls/{call}/result"


def nested(depth, value=1):
    return nested(depth - 1, {"a": value}) if depth else value


def stored():
    return list(Run.objects.values()), list(Call.objects.values()), log.tip()


BAD = [
    *(
        ("runs", {field: value}, field)
        for field, value in [
            ("input", []),
            ("input", "\x00"),
            ("external_id", "x" * 256),
            ("labels", {"a": {}}),
            ("labels", []),
            ("imput", ""),
        ]
    ),
    *(
        (CALLS, {**ASK, field: value}, field)
        for field, value in [
            ("tool", "a b"),
            ("tool", "search\n"),
            ("tool", "x" * 129),
            ("tool_call_id", ""),
            ("tool_call_id", None),
            ("arguments", "{}"),
            ("arguments", {"a": "\x00"}),
            ("arguments", {"\ud800": 1}),
            ("arguments", {"a": [float("nan")]}),
            ("cost_usd", -1),
            ("cost_usd", "1,5"),
            ("cost_usd", "NaN"),
            ("cost_usd", True),
            ("tokens", 1.5),
            ("tokens", 2**63),
        ]
    ),
    (CALLS, {**ASK, "arguments": nested(65)}, "64 deep"),
    (CALLS, b'{"tool_call_id":"a","tool":"pay","arguments":{"n":1,"n":9}}', "duplicate key 'n'"),
    (CALLS, b'{"tool_call_id":"a","tool":"pay","arguments":{"n":1e999}}', "arguments.n"),
    (CALLS, b'{"tool":"pay","tool":"search"}', "tool: This field is given twice"),
    (CALLS, b"[" * 100_000, "64 deep"),
    (CALLS, b"[]", "JSON object"),
    (CALLS, b"\xff", "UTF-8"),
    (CALLS, b"", "tool_call_id"),
    (RESULT, {}, "result"),
    (RESULT, {"result": 1, "error": "x"}, "result"),
    (RESULT, {"error": 5}, "error"),
    ("runs/{run}/finish", {"goal_achieved": "maybe"}, "goal_achieved"),
]


@pytest.mark.parametrize(
    ("route", "body", "named"), BAD, ids=[f"{n}-{case[2]}" for n, case in enumerate(BAD)]
)
def test_bad_input_is_named_and_nothing_is_stored(runtime, run, route, body, named):
    path = route.format(run=run, call=runtime.ask(run, "search")["id"])
    before = stored()
    raw = body if isinstance(body, bytes) else json.dumps(body)
    response = runtime.client.post(f"/api/v1/{path}", raw, "application/json")
    assert response.status_code == 400
    assert named in response.json()["detail"]
    assert stored() == before


@pytest.mark.parametrize(
    ("body", "field"),
    [({"digest": None}, "digest"), ({"arguments": []}, "arguments"), ({"comment": "\x00"}, "comment")],
)
def test_a_bad_decision_leaves_the_call_pending(runtime, run, operator, body, field):
    call = runtime.ask(run, "pay")
    assert list(operator.approve(call, **body).json()["errors"]) == [field]
    assert runtime.ask_again(call)["decision"] == "wait"


def test_input_at_the_limits_is_taken_and_a_byte_more_is_not(runtime, run):
    assert runtime.ask(run, "pay", nested(64))["violation"]["arguments"] == nested(64)
    room = 2**20 - len('{"input": ""}')
    assert [runtime.post("runs", input="x" * size).status_code for size in (room, room + 1)] == [201, 413]


@pytest.mark.parametrize(
    ("result", "kept"),
    [
        (None, None),
        ("", ""),
        ({"\x00": "\ud800"}, {"\\u0000": "\\ud800"}),
        ([float("nan"), float("inf")], ["NaN", "Infinity"]),
        (nested(80), nested(64, "[cut: nested too deep]")),
    ],
)
def test_a_result_is_never_refused_for_its_content(runtime, run, result, kept):
    call = runtime.ask(run, "search")
    for _ in range(2):
        answer = runtime.report(call, result=result)
        assert (answer.status_code, answer.json().get("result")) == (200, kept)


@pytest.mark.parametrize("timeout", ["-1", "soon", "nan"])
def test_a_bad_timeout_is_named(runtime, run, timeout):
    answer = runtime.get(f"calls/{runtime.ask(run, 'pay')['id']}/wait", timeout=timeout)
    assert list(answer.json()["errors"]) == ["timeout"]


@pytest.mark.parametrize("path", ["runs/", "runs/7", "nothing"])
def test_an_unknown_route_is_a_problem_document(runtime, path):
    assert runtime.post(path).json()["status"] == 404
