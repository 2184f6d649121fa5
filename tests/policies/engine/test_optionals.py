"""A comparison that an optional can reach is an error, and the linter names it."""

import json

import pytest

from policies import files
from tests.policies.judging import outcome, rule, violation


def outcomes(condition, *values):
    policy = rule(f"when: {json.dumps(condition)}", "deny")
    return [outcome(policy, "book", {"a": a, "list": [a], "five": [500]}) for a in values]


def warned(text):
    _policy, warnings = files.check(f"name: p\nallowed_tools: [book]\n{text}")
    return ["may have an optional" in each.message for each in warnings]


def in_a_rule(condition):
    return f"rules: [{{name: r, tool: book, effect: deny, when: {json.dumps(condition)}}}]"


@pytest.mark.parametrize(
    "condition",
    [
        "[args.?b].size() == 1 && args.a == 500",
        "[args.?b].exists(x, args.a == 500)",
        "[args.?b].exists(x, args.list.exists(x, x == 500))",
        "cel.bind(x, dyn(args.?b), !x.hasValue() && args.a == 500)",
        "args.a == 499 + size([args.?b])",
        "args.list[?0].orValue(0) == 500",
        "args.list[?0] == args.five[?0]",
        "args.?list[0] == optional.of(500)",
        "cel.bind(x, args.list[?0], x == args.five[?0])",
        "args.list[?0].optMap(x, x == 500).orValue(false)",
        "(args.list + [1])[0] == 500",
        "args.list.first() == args.five.last()",
    ],
)
def test_a_comparison_that_no_hidden_optional_reaches_is_checked(condition):
    assert outcomes(condition, 500, 7, "500") == ["rule", "allow", "rule_error"]
    assert warned(in_a_rule(condition)) == []


@pytest.mark.parametrize(
    "condition",
    [
        "optional.of(500) in [args.?a]",
        "{'k': args.?a}.k == optional.of(500)",
        "[args.list[?0]] == [args.five[?0]]",
        "[args.?a].exists(x, x == optional.of(500))",
        "[args.?a].exists(x, x == args.a)",
        "(true ? args.?a : args.a) == args.a",
        "args.list.map(x, optional.of(x)) == args.five.map(x, optional.of(x))",
        "cel.bind(x, dyn(args.?a), cel.bind(y, dyn(args.five[?0]), x == y))",
        "(true ? args.list[?0] : args.a) == (false ? args.a : args.five[?0])",
        "optional.of(args.?a) == optional.of(args.five[?0])",
        "(args.a == 1 ? args.a : args.?a) != args.a",
        "args.?absent.orValue(args.?a) == args.?absent.orValue(optional.of(1))",
    ],
)
def test_one_that_it_reaches_is_an_error_with_a_warning(condition):
    assert outcomes(condition, 500, 7, "500") == ["rule_error"] * 3
    assert warned(in_a_rule(condition)) == [True]


@pytest.mark.parametrize("condition", ["args.?list[0] == 500", "args.list[?0] in [500]", "args.?a == args.a"])
def test_an_optional_is_not_compared_with_a_plain_value(condition):
    assert outcomes(condition, 500) == ["rule_error"]
    assert warned(in_a_rule(condition)) == [True]


def test_only_the_comparison_itself_is_an_error():
    assert outcomes("args.a == 7 || dyn(args.?a) == (args.a == 1)", 7, 8) == ["rule", "rule_error"]


def test_the_comparisons_after_it_are_still_checked():
    assert outcomes("args.?a == args.a && args.a == 500", 7, "500") == ["allow", "rule_error"]


def test_the_error_says_what_to_do():
    refusal = violation(rule("when: args.?list[0] == 500", "deny"), "book", {"list": [500]})
    assert "Take the value out first" in str(refusal.to_dict())


@pytest.mark.parametrize(
    "operand", ["dyn(args.?a)", "[args.list[?0]][0]", "dyn({'k': args.?a}).k", "dyn([args.?a])"]
)
def test_a_sum_with_a_hidden_optional_is_an_error_and_no_crash(operand):
    assert outcomes(f"{operand} + 0.5 > 1", 1) == ["rule_error"]


def test_nothing_is_in_an_optional():
    assert outcomes("args.?a in args.?list[?0]", 500) == ["rule_error"]
    assert warned(in_a_rule("args.?a in args.?list[?0]")) == [True]


def test_kinds_and_look_ups_get_the_warning_too():
    assert warned("kinds: {big: {tool: book, when: '[args.?a] == args.b'}}") == [True]
    assert warned("facts: {f: {tool: look, for: book, with: {big: '[args.?a] == args.b'}}}") == [True]
