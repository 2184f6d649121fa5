"""A failure is no proof that a tool did nothing, and a value is the same in any spelling."""

import unicodedata
from datetime import timedelta

import pytest

from agents.history import erased_calls
from agents.models import Call, Run
from approvals.upkeep import retention
from tests.conftest import entries, read, set_policy

ONCE = {"once": {"same": ["to"]}}
TOTAL = {"total": {"of": "amount", "over": 100, "same": ["to"]}}
CLAUSES = [ONCE, TOTAL, {"total": {"of": "amount", "over": 100}}, {"total": {"over": 1}}]


def forbid(clause, **more):
    ((key, terms),) = clause.items()
    rule = {"name": "r", "tool": "pay", "effect": "deny", key: terms | more}
    set_policy(allowed_tools=["*"], rules=[rule], redact=["card"], approval={"grantable": "1h"})


def ask(runtime, to="josé"):
    return runtime.ask(runtime.start(), "pay", {"to": to, "amount": 60, "card": "4111-1111"})


def pay(runtime, to="josé", **outcome):
    call = ask(runtime, to)
    assert runtime.report(call, **outcome).status_code == 200
    runtime.post(f"runs/{call['run']}/finish")
    return call


@pytest.fixture
def erase(settings, later):
    def after_two_hours():
        settings.RETENTION = timedelta(hours=1)
        later(hours=2)
        retention.catch_up(seconds=60)
        assert Run.objects.exclude(erased_at=None).exists()

    return after_two_hours


@pytest.mark.parametrize("clause", CLAUSES)
def test_a_call_that_may_repeat_a_failure_is_held_and_its_page_shows_the_failure(runtime, operator, clause):
    forbid(clause)
    pay(runtime, error="The bank timed out on 4111-1111")
    held = ask(runtime)
    page = read(operator.browser.get(f"/admin/approvals/{held['approval']['id']}/"))
    assert ("The bank timed out" in page, "can act before it fails" in page) == (True, True)
    assert "4111" not in page
    assert [terms.grantable for terms in Call.objects.get(pk=held["id"]).approval.demands.values()] == [None]
    assert operator.approve(held).status_code == 200
    assert runtime.ask_again(held)["decision"] == "allow"
    assert ask(runtime)["decision"] == "deny"


@pytest.mark.parametrize("clause", CLAUSES)
def test_a_failure_still_holds_once_it_is_erased(runtime, erase, clause):
    forbid(clause)
    pay(runtime, error="The bank timed out")
    erase()
    assert ask(runtime)["decision"] == "wait"


@pytest.mark.parametrize("clause", [ONCE, TOTAL])
def test_a_failure_does_not_count_if_it_did_not_run_or_the_clause_ignores_failures(runtime, clause):
    forbid(clause)
    pay(runtime, error="Not connected", ran=False)
    pay(runtime, error="Declined")
    forbid(clause, failed="ignore")
    assert ask(runtime)["decision"] == "allow"


def test_a_person_settles_a_failure_as_not_run(runtime, operator, auditor):
    forbid(ONCE)
    call = pay(runtime, error="The bank timed out")
    run_page, settle = f"/admin/runs/{call['run']}/", f"/admin/unknown/{call['id']}/settle/"
    assert [settle in each.browser.get(run_page).text for each in (operator, auditor)] == [True, False]
    for ran in ("yes", "no", "no"):
        operator.browser.post(settle, {"ran": ran, "note": "Rang the bank"})
    assert [entry.data["status"] for entry in entries("call.settled")] == ["failed"]
    # The same report, sent again, is no news.
    assert runtime.report(call, error="The bank timed out").json()["ran"] is False
    assert ask(runtime)["decision"] == "allow"


@pytest.mark.parametrize("clause", [ONCE, TOTAL])
@pytest.mark.parametrize("is_erased", [False, True])
def test_one_value_in_any_spelling_unless_the_clause_is_exact(runtime, erase, clause, is_erased):
    forbid(clause)
    for first in ("jOsé ", 7, "7.5", "1.10"):
        pay(runtime, first, result="ok")
    if is_erased:
        erase()
    others = ["JOSÉ", unicodedata.normalize("NFD", " josé"), "7", 7.5]
    assert {ask(runtime, each)["decision"] for each in others} == {"deny"}
    assert {ask(runtime, each)["decision"] for each in ("jose", "07", 1.1)} == {"allow"}
    forbid(clause, exact=True)
    assert [ask(runtime, each)["decision"] for each in ("jOsé ", 7, "josé", "7")] == ["deny"] * 2 + [
        "allow"
    ] * 2


def test_a_call_sealed_with_no_second_digest_counts_in_its_usual_spellings(runtime, erase, monkeypatch):
    forbid(ONCE)
    for first in ("José", "F-100 ", "7", "oDd"):
        pay(runtime, first, result="ok")
    with monkeypatch.context() as patch:
        patch.setattr(erased_calls, "folded", lambda value: value)
        erase()
    assert {ask(runtime, each)["decision"] for each in ("josé", "f-100", 7, "oDd")} == {"deny"}
