"""A value that is sent as another type does not slip past a rule."""

import json
from unittest.mock import patch

import pytest
from cel_expr_python import cel
from cel_expr_python.ext import ext_optional

from policies.engine import conditions, equality
from policies.engine.conditions import Condition, ConditionError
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
        ("args.a in [[500]]", [500], [7], ["500"]),
        ("['x', [1]] in args.a", [["x", [1]]], [[2]], ["x"]),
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
        ("args['a'] == 500 || args['b'] == 'x' && false", 500, 7, "500"),
        ("args.a in [500, args.b, 'x']", "x", None, "7"),
        ("args.a in args", "b", "c", 7),
        ("'5' in args.a", ["5"], ["500"], "500"),
        ("args.a == [null, 1]", [None, 1], [0, 1], [None, "1"]),
        ("args.a == {'m': 1, 'n': 5}", {"m": 1, "n": 5}, {"m": "1", "n": 6}, {"m": "1", "n": 5}),
        ("args.a == 9007199254740993", float(2**53), 2**53, "9007199254740993"),
        ("args.a == 500", 500, 2**70, {"huge": "0x1f4"}),
        ("dyn(timestamp(0)) == (args.a > 1 ? dyn(duration('0s')) : timestamp(args.a))", 0, 1, 2),
        ("args.a == 0.1 + 0.2", 0.3, 0.4, "0.3"),
        # Each way to use an optional leaves the check in force.
        ("args.?a != optional.of(7)", 500, 7, "500"),
        ("args[?'a'].value() == 500", 500, 7, "500"),
        ("args.?a.?n.orValue(0) == 500", {"n": 500}, {}, {"n": "500"}),
        ("args.?a.n.orValue(0) == 500", {"n": 500}, {}, {"n": "500"}),
        ("args.?a[0].orValue(0) == 500", [500], [7], ["500"]),
        ("args.?a[?0].orValue(0) == 500", [500], [], ["500"]),
        ("args.?absent.or(args.?a).orValue(0) == 500", 500, 7, "500"),
        ("args.?a.hasValue() && type(args.?a) != int && args.a == 500", 500, 7, "500"),
        ("(args.b > 0 ? args.?a : args.?b).orValue(0) == 500", 500, 7, "500"),
        ("cel.bind(x, args.?a, x.orValue(0) == 500)", 500, 7, "500"),
        # The checker is wrong about these types.
        ("args.a[?0].orValue(0) == 500", [500], [], ["500"]),
        ("500 == args.a[?0].value()", [500], [7], ["500"]),
        ("(true ? args.a[?0].orValue(0) : 0) == 500", [500], [], ["500"]),
        ("(size(args.a) > 1 ? args.a[?1] : args.a[?0]).orValue(0) == 500", [500], [], ["500"]),
        ("(args.a + [1])[0] == 500", [500], [], ["500"]),
        ("(args.a + [1]).exists(x, x == 500)", [500], [], ["500"]),
        ("args.a[?0] == optional.of(500)", [500], [], ["500"]),
        ("args.a[?0] == [dyn(500)][?0]", [500], [], ["500"]),
        ("args.a[?0] == args.a[?1]", [500, 500], [500], ["500", 500]),
        ("args.a[?0][0] == args.a[?1].n", [[5], {"n": 5}], [[5]], [["5"], {"n": 5}]),
        ("args.a[?0].or(args.a[?1]) == args.a[?1]", [5, 5], [5], ["5", 5]),
        ("has(args.a[?0].n) == args.a[1]", [{"n": 1}, True], [{}, True], [{}, "true"]),
        ("args.a[?0].optMap(x, x == 500).orValue(false)", [500], [], ["500"]),
        ("cel.bind(x, args.a[?0], cel.bind(y, x, y) == args.a[?1])", [5, 5], [5], ["5", 5]),
        ("cel.bind(x, args.a[?0], [1].exists(i, x == args.a[?i]))", [5, 5], [5], ["5", 5]),
        ("cel.bind(x, args.a[?0], cel.bind(y, x, args.a.exists(x, x == 5)))", [5], [], ["5"]),
        ("cel.bind(x, args.a[?0], cel.bind(x, x.value(), x == 5))", [5], [7], ["5"]),
        ("cel.bind(x, args.a[?0], [x == args.a[?1]].exists(y, y))", [5, 5], [5], ["5", 5]),
        # An argument is no tool's answer, whatever its name.
        ("args.a.result == 'x'", {"result": "x"}, {"result": "y"}, {"result": ["x"]}),
        ("args.a.exists(c, c.result == 'x')", [{"result": "x"}], [{"result": "y"}], [{"result": ["x"]}]),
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
        ("args.a != 500 && args.a != '500'", 7, "500"),
        ("500 == args.a || '500' == args.a", "500", 7),
        ("args.a == [1] || args.a == true", True, [2]),
        ("args.a == {'n': 1} || args.a == 0.5", 0.5, {"n": 2}),
        ("null != args.a", 0, None),
        ("string == type(args.a)", "x", 7),
        ("(true ? args.?a : args.?b).hasValue() && [?args.?a] == [1]", 1, 2),
        ("args.a == 'all' || args.a > 100", "all", 7),
        ("type(args.a) == string && args.a == 'x'", "x", 7),
        ("type(args.a) != int || args.a == 500", "500", 7),
        ("!(type(args.a) in [int, double])", "500", 7.5),
        ("args.?absent == optional.none() && args.a", True, False),
        ("timestamp(args.a) == timestamp(0)", "1970-01-01T00:00:00Z", "1971-01-01T00:00:00Z"),
    ],
)
def test_a_condition_may_expect_several_types(condition, fires, passes):
    found = [outcome(when(condition), "book", {"a": a, "b": 500}) for a in (fires, passes)]
    assert found == ["rule", "allow"]


@pytest.mark.parametrize(
    ("test", "result", "expected"),
    [
        ("c.result == 'not found'", {"id": 7}, "allow"),
        ("c.result == []", "not found", "allow"),
        ("c.result == 'not found'", [7], "allow"),
        ("c.result == {}", 7, "allow"),
        ("calls[0].result == 'not found'", {"id": 7}, "allow"),
        ("calls.filter(d, true).exists(d, d.result == 'not found')", {"id": 7}, "allow"),
        ("c.result == 0", "0", "rule_error"),
        ("c.result == args.id", [7], "rule_error"),
        ("c.result.id == 7", {"id": [7]}, "rule_error"),
        ("c.result == 'x' || c.args.?result.orValue([]) == 'x'", "y", "rule_error"),
        ("c.args == 'x'", None, "rule_error"),
        ("c.status in ['succeeded']", None, "rule"),
        ("c.status == 1", None, "rule_error"),
        ("c.tool == args.id", None, "rule_error"),
        ("c.result.exists(c, c.status == '1')", [{"status": 1}], "rule_error"),
        ("cel.bind(c, c.result, c.status == '1')", {"status": 1}, "rule_error"),
        ("c.result.id == args.id", {"id": "7"}, "rule_error"),
        ("c.args.id == args.id", None, "rule_error"),
    ],
)
def test_earlier_calls_are_compared_in_the_same_way(test, result, expected):
    history = History([PastCall("cost", {"id": "7"}, result)])
    policy = when(f"calls.exists(c, c.tool == 'cost' && {test})")
    assert outcome(policy, "book", {"id": 7}, history=history) == expected


@pytest.mark.parametrize(("value", "expected"), [("facts.order", "allow"), ("facts.order.ids", "rule_error")])
def test_only_a_whole_fact_may_be_an_object_where_a_text_is_expected(value, expected):
    reading = rule(f"when: {value} == 'not found'\nfacts: {{order: {{tool: get_order}}}}")
    assert outcome(reading, "book", facts={"order": {"ids": [7]}}) == expected


@pytest.mark.parametrize("operand", ["args.a[?0]", "args.?a[0]"])
def test_a_sum_with_an_optional_is_an_error_and_no_crash(operand):
    assert outcome(when(f"{operand} + 0.5 > 1"), "book", {"a": [1]}) == "rule_error"


@pytest.mark.parametrize(
    ("condition", "is_checked"),
    [
        ("tool == 'a' && 'b' != agent && size(args) == 1 && 'a' in args && run.input == ''", False),
        ("calls.exists(c, c.tool == 'a' && [1].exists(i, c.status in ['denied']))", False),
        ("calls.exists(c, [c.tool == 'a'].exists(c, c))", False),
        ("calls.exists(c, calls.exists(d, c.tool == 'a' && d.tool == 'b'))", False),
        ("type(args.a) == string && args.b != null", False),
        ("calls.exists(c, cel.bind(c, c.tool == 'a', c))", False),
        ("args.a == 1", True),
    ],
)
def test_what_cannot_be_unlike_is_left_to_cels_own_quicker_operators(condition, is_checked):
    found = []
    rewrite = equality.rewrite
    with patch.object(equality, "rewrite", lambda *given: found.append(rewrite(*given))):
        Condition(condition)
    assert found == [is_checked]


def test_the_extension_has_each_function_that_a_rewritten_condition_calls(monkeypatch):
    extensions = [ext_optional.ExtOptional(), equality.extension()]
    environment = cel.NewEnv(variables=conditions.VARIABLES, extensions=extensions)
    monkeypatch.setattr(conditions, "_ENVIRONMENT", environment)
    given = {"args": {"a": 500}}
    assert Condition("args.a == 500 && args.a != 7 && args.a in [500]").holds(given)
    with pytest.raises(ConditionError, match="Take the value out first"):
        Condition("args.?a == args.a").holds(given)


def test_a_label_is_no_tools_answer():
    assert outcome(when("run.labels.result == 'x'"), "book", labels={"result": ["x"]}) == "rule_error"


@pytest.mark.parametrize("masked", ["[]", "[a]"])
@pytest.mark.parametrize("condition", ["args.a == 500", "args.a in [500]"])
def test_a_hold_becomes_a_refusal_that_says_why(condition, masked):
    refusal = violation(rule(f"when: {condition}\nredact: {masked}", "ask"), "book", {"a": "500"})
    assert refusal.code == "rule_error"
    assert "unlike types" in refusal.message
