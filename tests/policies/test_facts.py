"""Facts in a policy's file, in the library and in `policy test`."""

import json

import pytest

from policies import files
from policies.agent_policy import PastCall, PolicyViolationError, enforce_policy
from policies.format.syntax import InvalidFile
from policies.testing import cases, checking

POLICY = """\
name: shop
allowed_tools: [refund, cancel, "get_*"]
facts:
  order: {tool: get_order, with: {id: args.order}, show: [paid], for: cancel}
  buyer: {tool: get_buyer, with: {id: facts.order.buyer}, stable: true}
rules:
  - {name: cap, tool: refund, when: args.amount > facts.order.paid || facts.buyer.barred, effect: deny}
"""
ORDER = PastCall("get_order", {"id": 7}, '{"paid": 60, "buyer": "ana"}')
BUYER = PastCall("get_buyer", {"id": "ana"}, {"barred": False})


def code(arguments, **more):
    try:
        enforce_policy("refund", arguments, files.parse(POLICY), **more)
    except PolicyViolationError as violation:
        return violation.code
    return None


@pytest.mark.parametrize(
    ("right", "wrong", "line", "said"),
    [
        ("facts.order.paid", "facts.ordr.paid", 7, "no fact named ordr.*order"),
        ("facts.order.buyer", "facts.ordr.buyer", 5, "no fact named ordr"),
        ("args.order}", "facts.buyer.id}", None, "need each other"),
        ("facts.buyer.barred", "size(facts[args.x]) > 0", None, "Name each fact"),
        ("args.order}", "now}", 4, "cannot use now"),
        ("with: {id: args", "wiht: {id: args", 4, "unknown.*with"),
        ("tool: get_order", "tool: get_*", 4, "one tool"),
        ("for: cancel", "for: cancl", 4, "never permitted"),
    ],
)
def test_a_mistake_is_placed_and_explained(right, wrong, line, said):
    text = POLICY.replace(right, wrong).replace("when: ", 'when: "').replace(", effect", '", effect')
    with pytest.raises(InvalidFile, match=said) as raised:
        files.parse(text)
    assert line in (None, raised.value.problems[0].line)


def test_a_policy_with_facts_is_written_as_it_was_read():
    policy = files.parse(POLICY)
    assert files.parse(files.to_yaml(policy)) == policy


def test_the_library_takes_facts_as_given_or_from_the_history():
    refund = {"order": 7, "amount": 40}
    assert code(refund, facts={"order": {"paid": 30, "buyer": "ana"}}, history=[BUYER]) == "rule"
    assert code(refund, history=[ORDER]) == "order"
    assert code(refund, history=[BUYER, ORDER]) is None
    assert code(refund, history=[BUYER, ORDER, PastCall("cancel", {"order": "7"})]) == "order"
    assert code(refund, history=[BUYER, ORDER, PastCall("refund", refund), ORDER]) is None
    assert code({"Order": 8, **refund}, history=[BUYER, ORDER]) == "invalid_arguments"


def test_a_case_gives_facts():
    policy, given = files.parse(POLICY), {"order": {"paid": 60, "buyer": 1}, "buyer": {"barred": False}}
    case = {
        "tool": "refund",
        "args": {"order": 7, "amount": 70},
        "facts": given,
        "expect": "deny",
        "rule": "cap",
    }
    assert checking.check(policy, cases.parse(json.dumps([case]), policy)).misses == []
    with pytest.raises(InvalidFile, match="no such fact"):
        cases.parse(json.dumps([{**case, "facts": {"ordr": 1}}]), policy)
