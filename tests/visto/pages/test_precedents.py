import tracemalloc

import pytest
from django.db import connection
from django.template import RequestContext, Template
from django.test import RequestFactory
from django.test.utils import CaptureQueriesContext

from approvals.models import Approval
from approvals.review import amounts, precedents
from tests.approvals.tuning.test_fewer_holds import Desk
from tests.conftest import POLICY, Person, Runtime, add_agent, add_teams, read, set_policy


@pytest.fixture
def desk(runtime, operator, monkeypatch):
    monkeypatch.setattr(precedents, "FEWEST_TO_COMPARE", 3)
    return Desk(runtime, operator)


class Shown:
    def __init__(self, person, call):
        request = RequestFactory().get("/")
        request.user, request.session = person.user, {}
        context = RequestContext(request, {"id": call["approval"]["id"]})
        self.text = Template("{% load precedents %}{% precedents id %}").render(context)


def context(desk, amount, **more):
    return read(Shown(desk.person, desk.ask(amount, **more)))


def test_amounts_are_known_by_their_names():
    arguments = {"importe": "12.50", "unitPrice": 3, "price_id": 7, "id_pago": 8, "zip": 28001, "total": True}
    arguments |= {"lines": [{"amount": 1}, {"amount": 2.5}], "fee": 10**400}
    assert amounts.of(arguments) == {"importe": 12.5, "unitPrice": 3, "fee": 1e100, "lines.amount": 3.5}


def test_a_long_key_is_not_copied_for_each_value_under_it():
    arguments = {"k" * 20_000: dict.fromkeys(map(str, range(2000)), 1), "amount": 5}
    tracemalloc.start()
    found, (_now, most) = amounts.of(arguments), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (found, most < 5_000_000) == ({"amount": 5}, True)


def test_with_little_data_it_says_so_and_warns_of_nothing(desk, outsider):
    Desk(outsider, desk.person).approve(1, 2, 3)
    assert "No earlier decision was found" in context(desk, 9000)
    desk.approve(1, 2)
    said = context(desk, 9000)
    assert ("2 approved, 0 edited, 0 rejected" in said, "usual (2)" in said, "far above" in said) == (
        True,
        True,
        False,
    )


def test_an_amount_far_above_those_that_went_ahead_is_warned_of(desk):
    desk.approve(10, 30)
    desk.edit(5000, to=20)
    desk.reject(8000, "<b>Too much</b>")
    desk.approve(7000, currency="JPY")
    usual = "In the last 3 calls that went ahead it was from 10 to 30, with a median of 20."
    assert f"amount: It is 35 here. {usual}" in context(desk, 35).replace(" :", ":")
    said = context(desk, "900")
    assert f"amount is far above what is usual. It is 900 here. {usual}" in said
    assert "3 approved, 1 edited, 1 rejected" in said
    assert "for a rejection : <b>Too much</b>" in said


def test_it_says_whether_the_payee_or_the_very_call_was_approved_before(desk):
    desk.approve(1, 2, to="ana")
    desk.reject(3, to="eve")
    assert "With the same to : 0 approved, 0 edited, 1 rejected" in context(desk, 1, to="eve")
    assert "None of those asked for this to" in context(desk, 1, to="bob")
    assert "olga approved a call with these very arguments" in context(desk, 2, to="ana")


def test_amounts_in_a_masked_currency_are_not_compared(desk):
    set_policy(**POLICY, redact=["currency"])
    desk.approve(1, 2, 3, currency="BTC")
    assert "usual (0)" in context(desk, 2, currency="JPY")


def test_masked_values_are_neither_shown_nor_compared(desk):
    set_policy(**POLICY, redact=["amount", "to"])
    desk.approve(1111, 2222, to="ES99")
    desk.reject(3333, "ES99 is closed", to="ES99")
    said = context(desk, 99999, to="ES99")
    assert [each for each in ("1111", "99999", "ES99", "usual", "the same") if each in said] == []
    # What was masked when it was asked stays so.
    set_policy(**POLICY)
    desk.run = desk.runtime.start()
    said = context(desk, 99999, to="ES99")
    assert ("usual (0)" in said, "the same" in said, "None of" in said) == (True, False, False)


def test_an_erased_call_counts_as_a_decision_and_for_nothing_else(desk):
    desk.approve(1, 2, 3, to="ana")
    desk.erase()
    said = context(desk, 3, to="ana")
    assert ("3 approved" in said, "usual (0)" in said, "None of" in said, "very" in said) == (
        True,
        True,
        False,
        False,
    )


def test_it_reads_only_the_newest_calls_of_one_period_in_no_more_queries(desk, monkeypatch):
    def queries():
        id = desk.ask(1)["approval"]["id"]
        with CaptureQueriesContext(connection) as made:
            found = precedents.of(desk.person.actor, id)
        return len(made), found.decisions

    def run(amount):
        desk.person.approve(call := desk.ask(amount))
        desk.runtime.report(desk.runtime.ask_again(call), result="ok")

    monkeypatch.setattr(precedents, "MOST_SCANNED", 3)
    desk.reject(9)
    run(5)
    before, _decisions = queries()
    for amount in (6, 7, 8):
        run(amount)
    after, decisions = queries()
    assert (after <= before, decisions) == (True, precedents.Decisions(approved=3, edited=0, rejected=0))


def test_another_team_gets_none_and_a_decided_call_has_none(desk):
    add_teams("red", "blue")
    call = Desk(Runtime(add_agent("theirs", set_policy(**POLICY), team_id="red")), desk.person).ask(1)
    with pytest.raises(Approval.DoesNotExist):
        Shown(Person("bea", "operator", teams=["blue"]), call)
    desk.approve(1)
    assert precedents.of(desk.person.actor, Approval.objects.get(status="approved").pk) is None


def test_the_review_page_has_it_and_says_why_the_same_request_was_rejected(desk):
    set_policy(**POLICY, redact=["card"])
    desk.reject(5, "Card 4111222233334444 is closed", card="4111222233334444")
    page = desk.person.browser.get(
        f"/admin/approvals/{desk.ask(5, card='4111222233334444')['approval']['id']}/"
    )
    assert "Card [redacted] is closed" in read(page)
    assert "0 approved, 0 edited, 1 rejected" in read(page)
