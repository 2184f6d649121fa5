"""A condition's sums, what it needs, and what the model is told of it."""

import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.clauses.base import Needs
from policies.format.syntax import InvalidFile
from tests.policies.judging import outcome, rule, violation


def when(condition, effect="deny", more=""):
    return rule(f"when: {json.dumps(condition)}\n  {more}", effect)


@pytest.mark.parametrize(
    ("condition", "a", "b", "expected"),
    [
        ("args.a - args.b < 1", 80, 0.0, "allow"),
        ("args.a - args.b < 1", 80.0, 80, "rule"),
        ("0.3 - 0.1 >= 0.2", 0, 0, "rule"),
        ("args.a + args.b > 0.3", 0.1, 0.2, "allow"),
        ("args.a - 0.5 > 79", 80, 0, "rule"),
        ("args.a + 1 == 1.1", 0.1, 0, "rule"),
        ("1 - args.a == 0.3", 0.7, 0, "rule"),
        ("args.a * args.b == 59.97", 3, 19.99, "rule"),
        ("args.a - args.b == 1", 2**62 + 1, 2**62, "rule"),
        ("(args.a + args.b) % 2 == 1", 1, 2, "rule"),
        ("args.a.map(x, x + args.b) == [0.3]", [0.1], 0.2, "rule"),
        ("args.a + args.b == 'xy'", "x", "y", "rule"),
        ("args.a + args.b == [1, 2]", [1], [2], "rule"),
        ("now - duration('1h') < now", 0, 0, "rule"),
        ("args.a + args.b > 0", True, 1, "rule_error"),
        ("args.a + args.b > 0", "1", 1, "rule_error"),
        ("args.a - args.b == ''", "x", "y", "rule_error"),
        ("args.a * args.b == 'xx'", "x", 2, "rule_error"),
        ("args.a * args.b > 0", 2**62, 2**62, "rule_error"),
    ],
)
def test_sums_are_exact_however_json_wrote_them(condition, a, b, expected):
    assert outcome(when(condition), "book", {"a": a, "b": b}) == expected


_BALANCED = when("args.a + args.b == args.sum && args.sum - args.a == args.b")


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.integers(-(10**13), 10**13), st.integers(-(10**13), 10**13))
def test_any_two_amounts_in_cents_add_up(a, b):
    cents = {"a": a, "b": b, "sum": a + b}
    arguments = {name: json.loads(f"{Decimal(each) / 100:f}") for name, each in cents.items()}
    assert outcome(_BALANCED, "book", arguments) == "rule"


@pytest.mark.parametrize(
    ("condition", "needs"),
    [
        ("args.cost_usd > 100", Needs.ARGUMENTS),
        ("tool == 'run.iterations' // now, calls", Needs.NOTHING),
        ("[1].exists(calls, calls > 0)", Needs.NOTHING),
        ("run\n.cost_usd > 1 || .run.iterations > 1", Needs.RUN_COST | Needs.RUN_ITERATIONS),
        ("now.getHours() > 1 && has(run.labels.a)", Needs.CLOCK | Needs.RUN_DETAILS),
        ("type(args.a) in [int, double]", Needs.ARGUMENTS),
        ("size(calls) > 1", Needs.RUN_CALLS),
        ("calls.exists(c, c.result == 1)", Needs.RUN_CALLS | Needs.RESULTS),
        ("calls.exists(c, c.args.a == 1)", Needs.RUN_CALLS | Needs.ARGUMENTS),
    ],
)
def test_a_condition_needs_only_what_it_reads(condition, needs):
    assert when(condition).rules[0].needs == needs


CHANGE = "if that still does what the user wants. If not, tell the user that this is not allowed."
STOP = "Do not try it again as it is: tell the user that this is not allowed."


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("args.amount > 500", f"In this call, amount is more than 500. Change amount {CHANGE}"),
        (
            "!has(args.cc) && !args.to.mail.endsWith('@x.com')",
            f'In this call, cc is missing and to.mail does not end with "@x.com". Change cc or to {CHANGE}',
        ),
        (
            "args.amount - 1 >= 0.5 || !(args.amount in [1, 2])",
            "In this call, amount minus 1 is at least 0.5 or amount is not one of 1, 2. "
            f"Change amount {CHANGE}",
        ),
        ("run.iterations < 1", f"In this call, the number of the run's calls is less than 1. {STOP}"),
        (
            "!calls.exists(c, c.result == args.amount)",
            f"That is because of amount and the run's earlier calls. Change amount {CHANGE}",
        ),
        ("size(args) > 1 && (true || false)", f"That is because of its arguments. {STOP}"),
        ("true", f"It applies to every such call. {STOP}"),
    ],
)
def test_a_refusal_with_no_message_is_a_sentence(condition, words):
    refusal = violation(when(condition), "book", {"amount": 900, "to": {"mail": "a@y.com"}})
    assert refusal.message == f"Rule r refuses this call. {words}"


def test_a_hold_has_no_advice_and_a_message_takes_the_place_of_both():
    hold = violation(when("args.amount > 500", "ask"), "book", {"amount": 900})
    assert hold.message.endswith("Rule r asks. In this call, amount is more than 500. Wait for the decision.")
    refusal = violation(when("args.amount > 500", more="message: Too much."), "book", {"amount": 900})
    assert refusal.message == "Rule r refuses this call. Too much."


@pytest.mark.parametrize(
    ("condition", "advice"),
    [("matches(tool, '(')", "regular expression"), ("calls.exists(c, " * 30 + "true" + ")" * 30, "nested")],
)
def test_a_condition_that_could_never_be_evaluated_is_refused_in_the_file(condition, advice):
    with pytest.raises(InvalidFile, match=advice):
        when(condition)
