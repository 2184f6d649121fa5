"""Which calls `once` and `total` count together, and what else a history tells a rule."""

from decimal import Decimal

import pytest

from policies.agent_policy import History, PastCall
from policies.engine.counting import folded
from policies.engine.history import ALL_ARGUMENTS, MISSING, Witness, amount
from policies.engine.kinds import OfKind
from tests.policies.judging import outcome, policy, rule


@pytest.mark.parametrize(
    ("value", "spelling"),
    [
        (" Ana ", "ana"),
        ("JOSÉ", "josé"),
        ("7", 7),
        ("-7", -7),
        ("1.5", 1.5),
        ("1.10", "1.10"),
        ("007", "007"),
        ({"To": ["A", ("7",)]}, {"To": ["a", [7]]}),
    ],
)
def test_a_value_has_one_spelling_which_never_changes(value, spelling):
    assert repr(folded(value)) == repr(spelling)


@pytest.mark.parametrize(
    ("clause", "earlier", "later", "code"),
    [
        ("{}", "A", "a", "duplicate"),
        ("{exact: true}", "A", "a", "allow"),
        ("{exact: true}", "A", "A", "duplicate"),
        ("{same: [id]}", "A", "a", "duplicate"),
        ("{same: [id], exact: true}", "A", "a", "allow"),
        ("{same: [id]}", 1, True, "allow"),
        ("{same: [id]}", 1, 1.0, "duplicate"),
        ("{same: [id]}", {"a": 1, "b": 2}, {"b": 2, "a": 1}, "duplicate"),
    ],
)
def test_what_is_a_repeat(clause, earlier, later, code):
    history = [PastCall("book", {"id": earlier})]
    assert outcome(rule(f"once: {clause}"), "book", {"id": later}, history=history) == code


def test_two_rules_group_one_call_each_in_its_own_way():
    history = History([PastCall("book", {"id": 1, "seat": 2})])
    assert outcome(rule("once: {same: [id]}"), "book", {"id": 9, "seat": 2}, history=history) == "allow"
    assert outcome(rule("once: {same: [seat]}"), "book", {"id": 9, "seat": 2}, history=history) == "duplicate"


def test_a_grouping_names_what_puts_a_call_in_its_group():
    (by_all,), (by_two,) = rule("once: {}").groupings, rule("once: {same: [trip.id, seat]}").groupings
    arguments = {"trip": {"id": 7}, "note": "x"}
    assert by_all.values(arguments) == {ALL_ARGUMENTS: arguments}
    assert by_two.values(arguments) == {"trip.id": 7, "seat": MISSING}


def test_a_call_of_another_tool_hides_no_later_one():
    history = History(other_runs=[PastCall("look"), PastCall("book")])
    assert outcome(rule("once: {}"), "book", history=history) == "duplicate"


@pytest.mark.parametrize(
    ("clause", "did_not_run", "code"),
    [("{}", False, "approval_required"), ("{}", True, "allow"), ("{failed: ignore}", False, "allow")],
)
def test_a_failure_counts_only_if_it_may_have_acted(clause, did_not_run, code):
    history = [PastCall("book", status="failed", did_not_run=did_not_run)]
    assert outcome(rule(f"once: {clause}"), "book", history=history) == code


def test_an_older_call_with_no_amount_adds_nothing():
    capped = rule("total: {of: amount, over: 10}")
    assert outcome(capped, "book", {"amount": 10}, history=[PastCall("book")]) == "allow"


def test_an_amount_may_have_more_digits_than_python_prints():
    assert amount(10**5000) == Decimal("1e5000")


def test_a_condition_reads_the_arguments_and_results_of_earlier_calls():
    after_a_match = rule("when: calls.exists(c, c.args.id == 7 && c.result.paid)")
    assert outcome(after_a_match, "book", history=[PastCall("look", {"id": 7}, {"paid": True})]) == "rule"
    assert outcome(after_a_match, "book", history=[PastCall("look", {"id": 7}, {"paid": False})]) == "allow"


def test_a_condition_sees_all_of_the_deepest_arguments_that_a_call_may_have():
    arguments = {"a": 1}
    while outcome(policy(), "book", {"a": arguments}) == "allow":
        arguments = {"a": arguments}
    assert PastCall("book", arguments).for_conditions["args"] == arguments


def test_a_history_keeps_what_the_user_says():
    history = History(messages=["Pay Ana."])
    history.add_message("And Luis.")
    assert list(history.messages()) == ["Pay Ana.", "And Luis."]


def test_a_history_gives_only_the_latest_calls_of_a_kind():
    wary = policy("kinds: {web: [fetch]}\nrules: [{name: r, tool: send, seen: [web], effect: deny}]")
    wanted = OfKind(wary.kinds_looked_for[0], "", ())
    assert History([PastCall("fetch")] * 3).of_kind(wanted, 2) == [Witness(3, "fetch"), Witness(2, "fetch")]
