"""Numbers that a float or CEL cannot hold."""

import json

import pytest

from agents.models import Call
from policies.agent_policy import PastCall
from tests.conftest import set_policy
from tests.policies.judging import outcome, rule

HUGE = 2**64


def ask_raw(runtime, run, arguments, more=""):
    body = f'{{"tool_call_id": "1", "tool": "pay", "arguments": {arguments}{more}}}'
    return runtime.client.post(f"/api/v1/runs/{run}/calls", body, "application/json")


@pytest.mark.parametrize(
    "number",
    [
        "500.00000000000000001",
        "0.1234567890123456789",
        "9007199254740993.0",
        "1e-400",
        "1e-99999999999999999999",
    ],
)
def test_an_argument_with_more_digits_than_a_float_holds_is_refused(runtime, run, number):
    response = ask_raw(runtime, run, f'{{"lines": [{{"amount": {number}}}]}}')
    assert response.status_code == 400
    assert "arguments.lines[0].amount has more digits" in response.json()["detail"]
    assert not Call.objects.exists()


@pytest.mark.parametrize("number", ["0.1", "19.990", "1e22", "0.30000000000000004", "-0.0", str(10**30 + 1)])
def test_an_argument_that_is_held_exactly_is_taken(runtime, run, number):
    assert ask_raw(runtime, run, f'{{"n": {number}}}').json()["arguments"] == {"n": json.loads(number)}


def test_an_edit_is_not_rounded_either(runtime, run, operator):
    call, long = runtime.ask(run, "pay", {"amount": 1}), "0.1234567890123456789"
    address = f"approvals/{call['approval']['id']}"
    body = f'{{"digest": "{call["digest"]}", "arguments": {{"amount": {long}}}}}'
    assert operator.client.post(f"/api/v1/{address}/approve", body, "application/json").status_code == 400
    page = operator.browser.post(f"/admin/{address}/edit/", {"digest": call["digest"], "argument0": long})
    assert "more digits" in page.text


def test_a_cost_and_a_result_are_rounded_and_never_refused(runtime, run):
    set_policy(allowed_tools=["pay"])
    call = ask_raw(runtime, run, "{}", ', "cost_usd": 0.10000000000000000555').json()
    body = '{"result": [0.10000000000000000555]}'
    done = runtime.client.post(f"/api/v1/calls/{call['id']}/result", body, "application/json").json()
    assert (done["cost_usd"], done["result"]) == ("0.10", [0.1])


def test_a_huge_integer_in_a_result_does_not_spoil_the_run(runtime, run):
    after_quote = {"name": "r", "tool": "book", "when": "!calls.exists(c, c.result.ok)", "effect": "deny"}
    set_policy(allowed_tools=["*"], rules=[after_quote])
    assert runtime.use(run, "quote", result={"ok": True, "id": HUGE})["result"]["id"] == HUGE
    assert runtime.ask(run, "book")["decision"] == "allow"


@pytest.mark.parametrize("huge", [HUGE, -(2**63) - 1, 10**400])
@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("calls[0].result.ok", "rule"),
        ("calls.size() > 1", "allow"),
        ("has(calls[0].result.n)", "rule"),
        ("args.small == 1", "rule"),
        ("run.labels.env == 'prod'", "allow"),
        ("calls[0].result.n == args.n", "rule"),
        ("calls[0].result.list[1] == 2", "rule"),
        ("calls[0].result.n > 5", "rule_error"),
        ("calls[0].result.n < 5", "rule_error"),
        ("calls[0].result.n == args.next", "rule_error"),
        ("has(args.n) && args.n != 9223372036854775807 && args.n != -9223372036854775808", "rule_error"),
        ("type(args.n) == int", "rule_error"),
        ("type(args.n) == double", "rule_error"),
        ("string(args.n) == 'x'", "rule_error"),
    ],
)
def test_only_a_condition_that_reads_a_huge_integer_can_fail(huge, condition, expected):
    history = [PastCall("quote", result={"ok": True, "n": huge, "list": [huge, 2]})]
    arguments, labels = {"n": huge, "next": huge * 2, "small": 1}, {"env": "test", "id": huge}
    assert (
        outcome(rule(f'when: "{condition}"'), "book", arguments, history=history, labels=labels) == expected
    )


@pytest.mark.parametrize("edge", [HUGE - 1, -(2**63)])
def test_the_largest_integers_that_fit_are_still_compared(edge):
    assert outcome(rule("when: args.n < 0 || args.n > 5"), "book", {"n": edge, "other": HUGE}) == "rule"
