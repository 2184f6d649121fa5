"""What a refusal or a hold says, and what it carries for the gate."""

from datetime import UTC, datetime, timedelta

import pytest

from policies.agent_policy import AgentPolicy, History, PastCall
from policies.engine.history import Counted, Witness
from policies.engine.schemas import Schema
from policies.engine.violations import AFTER_A_FAILURE, BEHIND_AN_UNKNOWN
from tests.policies.judging import outcome, policy, rule, violation

NOW = datetime(2026, 3, 2, 12, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
TYPED = "schemas: {book: {properties: {seats: {type: integer}}}}"
FACT = "facts: {trip: {tool: get_trip, with: {id: args.trip}}}\n"
TRIP = PastCall("get_trip", {"id": 7}, {"price": 60})


def with_rules(*rules, head=""):
    return policy(head + "rules:\n" + "".join(f"- {{tool: book, {each}}}\n" for each in rules))


@pytest.mark.parametrize(
    ("text", "tool", "arguments", "more", "said"),
    [
        ("", "book", {}, {"run_closed": True}, "run is closed"),
        ("", "book", {}, {"paused": True}, "has been paused"),
        ("", "bo ok", {}, {}, "A tool's name is 1 to 128"),
        ("", "book", [1], {}, "not a JSON object"),
        ("", "book", {"seats": float("nan")}, {}, "arguments.seats"),
        ("", "book", {"a": {"b": 1}, "a.b": 2}, {}, "two readings"),
        (TYPED, "book", {"seats": "two"}, {}, "integer"),
        (TYPED, "book", {"Seats": 2}, {}, "differs from seats only by letter case"),
        ("max_cost_usd: 2.5", "book", {}, {"call_cost": 3}, "may spend 2.50 USD. Stop and answer"),
        ("", "book", {}, {"iterations_so_far": 12}, "may make 12 calls. Stop and answer"),
    ],
)
def test_a_refusal_names_its_cause(text, tool, arguments, more, said):
    assert said in violation(policy(text), tool, arguments, **more).message


def test_a_tool_that_is_not_allowed_is_named():
    only_look = AgentPolicy(["look"])
    assert "book is not allowed" in violation(only_look, "book").message


@pytest.mark.parametrize(
    ("text", "more", "code"),
    [
        ("max_tokens: 10", {"tokens_so_far": 6, "call_tokens": 4}, "allow"),
        ("max_tokens: 10", {"tokens_so_far": 6, "call_tokens": 5}, "max_tokens"),
        ("max_calls_per_minute: 3", {"calls_last_minute": 2}, "allow"),
        ("max_calls_per_minute: 3", {"calls_last_minute": 3}, "rate_limit"),
    ],
)
def test_a_limit_may_be_reached_but_not_passed(text, more, code):
    assert outcome(policy(text), "book", **more) == code


@pytest.mark.parametrize(("redact", "is_quoted"), [("", True), ("\nredact: [card]", False)])
def test_a_schemas_error_is_quoted_only_where_nothing_is_redacted(monkeypatch, redact, is_quoted):
    def overflow(*_):
        raise OverflowError("4111")

    typed = policy(TYPED + redact)
    monkeypatch.setattr(Schema, "check", overflow)
    found = violation(typed, "book")
    assert found.code == "rule_error"
    assert "schema could not be evaluated" in found.message
    assert ("4111" in found.message) is is_quoted


@pytest.mark.parametrize(
    ("head", "when", "is_quoted"),
    [
        ("", "args.prices[args.card] > 1", True),
        ("redact: [card]\n", "args.prices[args.card] > 1", False),
        (FACT, "args.prices[facts.trip.card] > 1", False),
    ],
)
def test_a_rules_error_quotes_no_secret_and_no_fact(head, when, is_quoted):
    checked = with_rules(f"name: r, effect: deny, when: '{when}'", head=head)
    arguments = {"trip": 7, "card": "4111", "prices": {"a": 1}}
    found = violation(checked, "book", arguments, facts={"trip": {"card": "4111"}})
    assert found.code == "rule_error"
    assert "Rule r could not be evaluated" in found.message
    assert ("4111" in found.message) is is_quoted


def test_a_call_that_lacks_a_fact_is_told_what_to_look_up():
    capped = with_rules("name: r, effect: deny, when: facts.trip.price > 100", head=FACT)
    found = violation(capped, "book", {"trip": 7})
    assert (found.code, found.lacks_a_fact) == ("order", True)
    assert "Call get_trip" in found.message


def test_rules_that_ask_are_given_by_name_whether_or_not_they_read_facts():
    asking = with_rules(
        "name: b, effect: ask", "name: a, effect: ask, when: facts.trip.price > 50, message: Dear.", head=FACT
    )
    found = violation(asking, "book", {"trip": 7}, history=[TRIP])
    assert (found.rule, list(found.demands)) == ("a", ["a", "b"])
    assert found.message == (
        "book needs a person's approval. Rule a asks. Dear. Rule b asks. Wait for the decision."
    )


def test_no_grant_lifts_the_hold_behind_a_call_whose_outcome_is_unknown():
    head = FACT + "approval: {grantable: 1h}\n"
    capped = with_rules("name: r, effect: deny, when: facts.trip.price > 100", head=head)
    history = [PastCall("book", {"trip": 7}, status="unknown"), TRIP]
    found = violation(capped, "book", {"trip": 7}, history=history)
    assert {name: terms.grantable for name, terms in found.demands.items()} == {BEHIND_AN_UNKNOWN: None}
    assert found.message.startswith("book needs a person's approval. An earlier call may yet change")


def test_the_hold_after_a_failure_names_it_and_no_grant_lifts_it():
    class WithIds(History):
        def total(self, alike):
            return Counted(failed=1, failures=("call-1",))

    once = with_rules("name: r, effect: deny, once: {}", head="approval: {grantable: 1h}\n")
    found = violation(once, "book", history=WithIds())
    assert {name: terms.grantable for name, terms in found.demands.items()} == {AFTER_A_FAILURE: None}
    assert found.failures == ["call-1"]


@pytest.mark.parametrize(
    ("clauses", "stale_at"),
    [
        ("effect: deny, after: {tool: look, within: 10m}", NOW + 7 * MINUTE),
        ("effect: deny, when: 'true', after: {tool: look, within: 10m}", NOW + 7 * MINUTE),
        ("effect: deny, when: 'false', after: {tool: look, within: 10m}", None),
        ("effect: deny, after: {tool: look}", None),
        ("effect: ask, after: {tool: look, within: 10m}", None),
    ],
)
def test_a_hold_goes_stale_when_a_rule_would_come_to_refuse_it(clauses, stale_at):
    held = with_rules(f"name: r, {clauses}", head="human_approval_required: [book]\n")
    found = violation(held, "book", history=[PastCall("look", at=NOW - 3 * MINUTE)], now=NOW)
    assert (found.code, found.stale_at) == ("approval_required", stale_at)


def test_a_refusal_names_the_calls_by_which_the_run_met_a_kind():
    wary = with_rules("name: r, effect: deny, seen: [web]", head="kinds: {web: [fetch]}\n")
    (met,) = violation(wary, "book", history=[PastCall("fetch")]).seen["r"]
    assert (met.kind, list(met.calls)) == ("web", [Witness(1, "fetch")])


@pytest.mark.parametrize(
    ("terms", "more", "code", "said"),
    [
        ("four_eyes: true", {"requester_named": True}, "rule", "must name a known person"),
        ("by: requester", {}, "rule", "Rule r asks the user, so the run must name them"),
        ("by: requester", {"requester_named": True}, "approval_required", "the user's confirmation"),
        ("by: requester", {"requester_known": True}, "approval_required", "the user's confirmation"),
    ],
)
def test_terms_about_the_requester_need_a_run_that_names_one(terms, more, code, said):
    found = violation(rule(f"approval: {{{terms}}}", "ask"), "book", **more)
    assert (found.code, found.rule) == (code, "r")
    assert said in found.message
