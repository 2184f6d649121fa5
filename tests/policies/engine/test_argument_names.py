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
        ({"a": {}, "a.b.c": 0}, "invalid_arguments"),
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


@pytest.mark.parametrize(
    "clause",
    [
        "when: args.payment.amount > 100",
        "when: args.?payment.amount.orValue(0) > 100",
        "when: cel.bind(p, args['payment'], p.amount > 100)",
        "when: args.exists(key, args[key].amount > 100)",
        "when: \"['amount'].exists(key, args.payment[key] > 100)\"",
        "when: \"'amount' in args.payment\"",
        "total: {of: payment.amount, over: 100}",
        "total: {same: payment.amount, over: 100}",
        "once: {same: [payment.amount]}",
        "after: {tool: get, same: {payment.amount: sum}}",
        "outside: {arg: payment.amount, of: [/srv]}",
        "command: {arg: payment.amount, runs: [rm]}",
    ],
)
def test_a_name_that_a_rule_reads_is_refused_in_another_letter_case(clause):
    reading = rule(clause, "ask")
    for payment in ({"amount": 0, "Amount": 9999}, {"AMOUNT": 9999}):
        assert outcome(reading, "book", {"payment": payment}, human_approved=True) == "invalid_arguments"
    unread = {"payment": {"amount": 0, "note": 1, "Note": 2}, "other": 1, "Other": 2}
    assert outcome(reading, "book", unread) != "invalid_arguments"
    assert outcome(reading, "another", {"payment": {"amount": 0, "Amount": 9999}}) == "allow"


@pytest.mark.parametrize(
    "reading",
    [
        rule("when: args.items.filter(i, i.sku != '').exists(i, i.price > 100)"),
        policy(
            "schemas: {book: {properties: {items: {items: {$ref: '#/$defs/item'}}},"
            " $defs: {item: {allOf: [{properties: {price: {maximum: 100}}}]}}}}"
        ),
    ],
)
def test_letter_case_is_checked_in_lists_and_under_schemas(reading):
    fine = {"sku": "a", "price": 1}
    assert outcome(reading, "book", {"items": [fine], "Price": 1}) == "allow"
    assert outcome(reading, "book", {"items": [fine, fine | {"Price": 999}]}) == "invalid_arguments"
    assert outcome(reading, "book", {"items": [], "item\u017f": [fine]}) == "invalid_arguments"


def test_a_dotless_i_is_another_case_of_i():
    assert outcome(rule("when: args.id > 1"), "book", {"id": 1, "\u0131d": 2}) == "invalid_arguments"


def test_a_policy_that_reads_both_spellings_takes_both():
    assert outcome(rule("when: args.id == args.ID"), "book", {"id": 1, "ID": 2}) == "allow"
