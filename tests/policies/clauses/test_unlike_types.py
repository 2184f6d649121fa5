"""A value that is sent as another type does not slip past a rule."""

import json

import pytest

from policies.engine.history import History, PastCall
from tests.policies.judging import outcome, rule, violation


def when(condition, effect="deny"):
    return rule(f"when: {json.dumps(condition)}", effect)


@pytest.mark.parametrize(
    ("condition", "equal", "different", "unlike"),
    [
        ("args.a == 500", 500.0, 7, "500"),
        ("500 == args.a", 500, None, [500]),
        ("!(args.a != 500)", 500, 7.5, " 5e2"),
        ("args.a == 1", 1, 0, True),
        ("args.a == true", True, False, "true"),
        ("args.a == true", True, False, 1),
        ("args.a == '500'", "500", "x", 500),
        ("args.a == 'eve'", "eve", "ana", {"$eq": "eve"}),
        ("args.a == size(tool)", 4, 5, "4"),
        ("args.a == args.b", 500, 7, "500"),
        ("args.a + 1 == 501 || args.a == 3", 500, 7, "3"),
        ("args.a in [500, 600]", 600.0, 7, "500"),
        ("args.a in [500, null]", None, 7, "500"),
        ("args.a in [1]", 1, 2, True),
        ("args.a in {'7': 1}", "7", "8", 7),
        ("args.a in [args.b, 'x']", 500, None, "500"),
        ("500 in args.a", ["x", 500], [1, None], [1, "500"]),
        ("'500' in args.a", {"500": 1}, [], [500]),
        ("args.a.exists(x, x == 500)", ["x", 500], [1], [1, "500"]),
        ("args.a.exists(c, c.status == '1')", [{"status": "1"}], [{"status": "2"}], [{"status": 1}]),
        ("args.a == [500, 1]", [500, 1.0], ["500", 2], ["500", 1]),
        ("args.a == [500]", [500], [500, 500], 500),
        ("args.a == {'n': 500}", {"n": 500}, {"m": 500}, {"n": "500"}),
        ("args.?a.orValue(0) == 500", 500, 7, "500"),
        ("args.?a == optional.of(500)", 500, 7, "500"),
        ("args.?a.optMap(x, x == 500) == optional.of(true)", 500, 7, "500"),
        ("500 in [?args.?a, ?args.?absent]", 500, 7, "500"),
        ("cel.bind(x, args.a, x == 500)", 500, 7, "500"),
        ("args.a == 500 || args.b == 'x' && false", 500, 7, "500"),
    ],
)
def test_unlike_types_refuse_the_call(condition, equal, different, unlike):
    found = [outcome(when(condition), "book", {"a": a, "b": 500}) for a in (equal, different, unlike)]
    assert found == ["rule", "allow", "rule_error"]


@pytest.mark.parametrize(
    ("condition", "fires", "passes"),
    [
        ("args.a == null", None, "x"),
        ("args.a != null", 0, None),
        ("args.a == 500 || args.a == '500'", "500", 7),
        ("args.a in [500, '500']", 500, "7"),
        ("args.a == 'all' || args.a > 100", "all", 7),
        ("type(args.a) == string && args.a == 'x'", "x", 7),
        ("type(args.a) != int || args.a == 500", "500", 7),
        ("!(type(args.a) in [int, double])", "500", 7.5),
        ("args.?absent == optional.none() && args.a", True, False),
        ("dyn(args.?a) == dyn(optional.of(1))", 1, 2),
        ("[args.?a] == [optional.of(1)]", 1, 2),
        ("args.?absent.orValue(args.?a) == args.?absent.orValue(optional.of(1))", 1, 2),
        ("timestamp(args.a) == timestamp(0)", "1970-01-01T00:00:00Z", "1971-01-01T00:00:00Z"),
    ],
)
def test_a_condition_may_expect_several_types(condition, fires, passes):
    assert [outcome(when(condition), "book", {"a": a}) for a in (fires, passes)] == ["rule", "allow"]


@pytest.mark.parametrize(
    ("test", "result", "expected"),
    [
        ("c.result == 'not found'", {"id": 7}, "allow"),
        ("c.result == []", "not found", "allow"),
        ("c.result == 0", "0", "rule_error"),
        ("c.result.id == args.id", {"id": "7"}, "rule_error"),
        ("c.args.id == args.id", None, "rule_error"),
    ],
)
def test_earlier_calls_are_compared_in_the_same_way(test, result, expected):
    history = History([PastCall("cost", {"id": "7"}, result)])
    policy = when(f"calls.exists(c, c.tool == 'cost' && {test})")
    assert outcome(policy, "book", {"id": 7}, history=history) == expected


def test_a_hold_becomes_a_refusal_that_says_why():
    refusal = violation(when("args.a == 500", "ask"), "book", {"a": "500"})
    assert refusal.code == "rule_error"
    assert "unlike types" in refusal.message
