import pytest

from policies.engine.redaction import MASK, Redactor
from tests.policies.judging import outcome, policy, rule


@pytest.mark.parametrize(
    "clause",
    [
        "total: {of: payment.amount, over: 100}",
        "once: {same: [payment.amount]}",
        "after: {tool: get, same: [payment.amount]}",
        "outside: {arg: payment.amount, of: [/srv]}",
        "command: {arg: payment.amount, runs: [rm]}",
    ],
)
def test_a_dotted_key_cannot_stand_in_for_what_a_clause_reads(clause):
    arguments = {"payment": {"amount": 99999}, "payment.amount": 0}
    assert outcome(rule(clause, "ask"), "book", arguments, human_approved=True) == "invalid_arguments"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"a": {}, "a.b": 0}, "invalid_arguments"),
        ({"a.b": {"c": 1}, "a.b.c": 0}, "invalid_arguments"),
        ({"x": [{"a": {"b.c": 1}, "a.b": {"c": 0}}]}, "invalid_arguments"),
        ({"a.b": 0, "a.c": 1}, "allow"),
        ({"title": 1, "title.raw": 1}, "allow"),
        ({"hosts": {"x.com": {"ttl": 1}, "x.com.mx": {"ttl": 1}}}, "allow"),
        ({"a.b": [{"c.d": 1}, {"c.d": 2}], "e": {"c.d": 3}}, "allow"),
    ],
)
def test_only_a_name_with_two_readings_is_refused_even_when_observing(arguments, expected):
    assert outcome(policy("mode: observe"), "book", arguments) == expected


@pytest.mark.parametrize("name", ["iban", "payee", "payee.iban"])
def test_a_secret_is_masked_however_its_name_is_nested(name):
    for key in ("payee.iban", "to.payee.iban"):
        assert Redactor([name]).mask({key: "ES99", "sibling": 1}) == {key: MASK, "sibling": 1}
        assert "ES99" not in Redactor([name]).mask(f'Sent {{"{key}": "ES99"}}')
