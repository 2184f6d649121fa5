import json
from itertools import product

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from policies import files
from policies.agent_policy import PolicyViolationError, enforce_policy
from policies.editing.exemptions import Exemption, lifted
from tests.conftest import quickly

UP_TO_500 = {"amount": 500}
NOT_AMOUNTS = [-1, -0.01, "5", True, None, [5], {"value": 5}, 500.01, 2**63, 2**70, -(2**70)]
COMMENTED = """\
# The desk's policy.
name: desk
allowed_tools:
  - search  # harmless

# What finance asked for.
human_approval_required:
  - pay     # since March
  - refund  # since May

# Enough for a long day.
max_iterations: 40
rules:
  # Large ones.
  - name: large
    tool: [search, refund]  # both
    when: >-  # in euros
      args.amount > 100
    effect: ask

  # Nobody reads these.
  - name: any
    tool: search
    effect: ask
# The end.
"""


def decide(policy, tool, arguments):
    try:
        enforce_policy(tool, arguments, policy, requester_known=True)
    except PolicyViolationError as violation:
        return frozenset(violation.demands.values()) if violation.is_hold else "deny"
    return "allow"


def after(source, *exemption, **more):
    return files.parse(lifted(source, Exemption(*exemption, **more), "Why."))


def is_held(policy, tool, **arguments):
    return isinstance(decide(policy, tool, arguments), frozenset)


def test_a_bound_lets_by_only_a_number_from_zero_up_to_it():
    policy = after(COMMENTED, "pay", at_most=UP_TO_500)
    assert [decide(policy, "pay", {"amount": each}) for each in (0, 499.99, 500, 500.0)] == ["allow"] * 4
    assert [each for each in NOT_AMOUNTS if not is_held(policy, "pay", amount=each)] == []
    assert is_held(policy, "pay")


def test_a_nested_bound_and_a_currency_hold_whatever_lacks_them():
    policy = after(COMMENTED, "pay", at_most={"sum.value": 9.5}, currency=("sum.currency", "EUR"))
    assert decide(policy, "pay", {"sum": {"value": 9.5, "currency": "EUR"}}) == "allow"
    others = [{"value": 1, "currency": "BTC"}, {"value": 1}, {"value": 1, "currency": 7}, 3, "3", None, []]
    assert [each for each in others if not is_held(policy, "pay", sum=each)] == []


def test_a_condition_that_could_not_be_evaluated_still_refuses():
    rule = {"name": "abroad", "tool": "pay", "when": "args.country != 'ES' // not home", "effect": "ask"}
    source = json.dumps({"name": "p", "allowed_tools": ["pay"], "rules": [rule]})
    policy = after(source, "pay", "abroad", UP_TO_500)
    assert decide(policy, "pay", {"amount": 5}) == "deny"
    assert decide(policy, "pay", {"amount": 5, "country": "FR"}) == "allow"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("hold", [("pay", ""), ("refund", ""), ("refund", "large"), ("search", "any")])
@pytest.mark.parametrize("at_most", [{}, UP_TO_500])
def test_every_comment_stays_above_or_beside_what_it_was_about(hold, at_most, line_end):
    text = lifted("\ufeff" + COMMENTED.replace("\n", line_end), Exemption(*hold, at_most), "Why.", "Held.")
    comments = [line[line.index("#") :] for line in COMMENTED.splitlines() if "#" in line]
    places = [text.index(each) for each in comments]
    assert places == sorted(places)
    assert "# Enough for a long day.\nmax_iterations: 40\n" in text
    assert "# Why.\n" in text


def test_a_list_shared_by_an_alias_is_changed_in_one_place_only():
    source = (
        "name: p  # ours\nhuman_approval_required: &money [pay, refund]\n"
        "rules:\n  - {name: never-huge, tool: *money, when: args.amount > 900, effect: deny}\n"
    )
    text = lifted(source, Exemption("pay"), "Why.")
    assert [decide(files.parse(text), "pay", {"amount": each}) for each in (5, 901)] == ["allow", "deny"]
    assert "# ours" in text


@pytest.mark.parametrize(
    "exemption", [{"tool": "a' || true || '"}, {"at_most": {"a || true": 1}}, {"currency": ("c", "'")}]
)
def test_an_agents_text_cannot_become_part_of_a_condition(exemption):
    with pytest.raises(ValueError, match="plain names"):
        Exemption(**{"tool": "pay", **exemption})


def test_neither_a_refusal_nor_a_tool_that_is_not_permitted_can_be_lifted():
    source = "name: p\nallowed_tools: [pay]\nrules: [{name: no-pay, tool: pay, effect: deny}]"
    for exemption in (Exemption("pay", "no-pay"), Exemption("other")):
        with pytest.raises(ValueError, match="Only a hold"):
            lifted(source, exemption, "")


PATTERNS = st.lists(
    st.sampled_from(["pay", "Pay", "pay*", "*", "pay_all", "refund", "P*"]), unique=True, max_size=3
)


@settings(quickly(40), phases=["explicit", "generate"])
@example(["pay"], ["pay"], ["pay"], "ask", {}, {}, True, "block")
@example(["pay"], ["Pay"], [], "deny", {}, {}, False, "block")
@example(["*"], ["pay"], [], "deny", {}, UP_TO_500, False, "flow")
@example([], ["pay*"], [], "deny", {}, {}, False, "single")
@example([], [], [], "ask", {}, UP_TO_500, False, "flow")
@given(
    PATTERNS,
    PATTERNS,
    PATTERNS,
    st.sampled_from(["ask", "deny"]),
    st.sampled_from([{}, {"when": "has(args.amount) && args.amount != 7"}]),
    st.sampled_from([{}, UP_TO_500]),
    st.booleans(),
    st.sampled_from(["block", "flow", "single"]),
)
def test_nothing_changes_but_that_hold_of_those_calls(
    allowed, held, ruled, unlisted, when, at_most, of_the_rule, layout
):
    rules = (
        [{"name": "r", "tool": ruled, **when, "effect": "ask", "approval": {"quorum": 2}}] if ruled else []
    )
    document = {"name": "p", "allowed_tools": allowed, "human_approval_required": held, "rules": rules}
    document |= {"unlisted_tools": unlisted, "approval": {"group": "desk"}}
    if layout == "single":
        document = {
            key: item[0] if key != "rules" and isinstance(item, list) and len(item) == 1 else item
            for key, item in document.items()
            if item
        }
    source = (
        "".join(f"{key}: {json.dumps(item)}\n" for key, item in document.items())
        if layout == "flow"
        else files.dump_yaml(document)
    )
    try:
        old = files.parse(source := source + "# The end.\n")
    except files.InvalidFile:
        return
    name = "r" if of_the_rule and rules and "pay" in old.rules[0].tools else ""
    if "pay" not in old.permitted or not (name or old.always_holds("pay")):
        return
    text = lifted(source, Exemption("pay", name, at_most), "Why.", "Held: it is.")
    assert text.index("name") < text.index("# The end.")
    new, tools = files.parse(text), ["pay", "Pay", "PAY", "pay_all", "refund", "Print", "other"]
    for tool, arguments in product(
        tools, [{}, {"amount": 5}, {"amount": 7}, {"amount": 501}, {"amount": -5}]
    ):
        expected = decide(old, tool, arguments)
        if tool == "pay" and (not at_most or arguments.get("amount") in (5, 7)):
            expected = (expected != "allow" and expected - {old.terms[name]}) or "allow"
        assert decide(new, tool, arguments) == expected, (text, tool, arguments)
