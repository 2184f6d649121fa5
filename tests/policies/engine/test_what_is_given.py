"""Each thing that `enforce_policy` is given reaches the limit or the rule that reads it."""

import pytest

from tests.policies.judging import outcome, policy, rule


@pytest.mark.parametrize(
    ("limit", "given", "code"),
    [
        ("max_tokens", "tokens_so_far", "max_tokens"),
        ("max_tokens", "call_tokens", "max_tokens"),
        ("max_cost_usd_per_day", "cost_today", "max_cost"),
        ("max_calls_per_minute", "calls_last_minute", "rate_limit"),
    ],
)
def test_a_figure_reaches_its_limit(limit, given, code):
    limited = policy(f"{limit}: 5")
    assert [outcome(limited, "book", **{given: figure}) for figure in (4, 6)] == ["allow", code]


@pytest.mark.parametrize(
    ("clause", "given"),
    [
        ("when: has(run.labels.team)", {"labels": {"team": "a"}}),
        ("when: run.on_behalf_of == 'ana'", {"on_behalf_of": "ana"}),
        ("when: run.external_id == 'x'", {"external_id": "x"}),
        ("when: run.proven", {"proven": True}),
        ("when: agent == 'shop'", {"agent": "shop"}),
        ("kind: read_only", {"read_only": {"book"}}),
    ],
)
def test_a_detail_reaches_its_rule(clause, given):
    reading = rule(clause)
    assert (outcome(reading, "book"), outcome(reading, "book", **given)) == ("allow", "rule")


def test_a_given_fact_needs_no_look_up():
    reading = rule("when: facts.stock.n < 1\nfacts: {stock: {tool: get_stock}}")
    assert [outcome(reading, "book", facts={"stock": {"n": n}}) for n in (0, 1)] == ["rule", "allow"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"on_behalf_of": "ana"}, "approval_required"),
        ({"requester_named": True}, "approval_required"),
        ({"on_behalf_of": " "}, "rule"),
    ],
)
def test_a_requester_is_asked_only_if_the_run_names_one(given, expected):
    assert outcome(rule("approval: {by: requester}", "ask"), "book", **given) == expected
