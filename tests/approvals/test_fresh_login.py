from dataclasses import replace
from datetime import timedelta

import pytest

from approvals import decisions
from approvals.errors import LoginTooOld
from approvals.models import Approval
from policies.format.definition import ApprovalTerms
from tests.conftest import PASSWORD, POLICY, Person, read, set_policy
from visto_core import clock

FRESH = {"fresh_login": "15m"}
LARGE = {"name": "large", "tool": "pay", "effect": "ask", "when": "args.amount > 100"}


@pytest.fixture
def call(runtime, run):
    set_policy(**POLICY, approval=FRESH)
    return runtime.ask(run, "pay", {"amount": 5})


def page_of(call):
    return f"/admin/approvals/{call['approval']['id']}/"


def approve(person, call, minutes, **more):
    by = replace(person.actor, logged_in_at=clock.now() - timedelta(minutes=minutes))
    return decisions.approve(call["approval"]["id"], by=by, digest=call["digest"], **more)


def test_a_token_can_reject_but_neither_approve_nor_edit(call, operator):
    for refused in (operator.approve(call), operator.approve(call, arguments={"amount": 4})):
        assert (refused.status_code, "a token cannot" in refused.text) == (403, True)
    assert operator.reject(call).status_code == 200


def test_the_page_says_so_beforehand_and_a_new_login_leads_back(call, operator, later, runtime):
    browser, form = operator.browser, {"decision": "approve", "digest": call["digest"], "comment": "Checked"}
    page = read(browser.get(page_of(call)))
    assert ("logged in within the last 15m" in page, "Log in again" in page) == (True, False)
    later(minutes=16)
    assert all("Log in again" in read(browser.get(page_of(call) + each)) for each in ("", "edit/"))
    refused = browser.post(page_of(call) + "decide/", form)
    assert ("Checked" in read(refused), Approval.objects.get().status) == (True, "pending")
    several = {"decision": "approve", "request": f"{call['approval']['id']}:{call['digest']}"}
    assert "Open it to log in again" in read(browser.post("/admin/approvals/decide/", several, follow=True))
    again = f"/admin/login/?again=1&next={page_of(call)}"
    assert browser.get(again).status_code == 200
    assert browser.post(again, {"username": "olga", "password": PASSWORD}).url == page_of(call)
    browser.post(page_of(call) + "decide/", form)
    assert runtime.ask_again(call)["decision"] == "allow"


def test_the_shortest_of_the_demands_applies(runtime, run, operator):
    set_policy(**POLICY, approval=FRESH, rules=[{**LARGE, "approval": {"fresh_login": "2m"}}])
    call = runtime.ask(run, "pay", {"amount": 500})
    with pytest.raises(LoginTooOld, match="2m"):
        approve(operator, call, minutes=3)
    assert approve(operator, call, minutes=1).status == "approved"


def test_a_rule_cannot_lengthen_it():
    terms = ApprovalTerms(fresh_login="1h").over(ApprovalTerms(**FRESH))
    assert terms.fresh_login == timedelta(minutes=15)


@pytest.mark.parametrize(("asked", "edited"), [(5, 500), (500, 5)])
def test_an_edit_needs_it_whether_it_brings_the_demand_in_or_drops_it(asked, edited, runtime, run, operator):
    set_policy(**POLICY, rules=[{**LARGE, "approval": FRESH}])
    call = runtime.ask(run, "pay", {"amount": asked})
    assert operator.approve(call, arguments={"amount": edited}).status_code == 403
    assert Approval.objects.get().call.arguments == {"amount": asked}
    assert approve(operator, call, minutes=1, arguments={"amount": edited}).status == "approved"


@pytest.mark.parametrize("before", [{}, {"fresh_login": "1h"}])
def test_votes_from_before_the_policy_demanded_it_do_not_count(before, runtime, run, operator):
    set_policy(**POLICY, approval={"quorum": 2, **before})
    call, other = runtime.ask(run, "pay"), Person("otto", "operator")
    for person in (operator, other):
        approve(person, call, minutes=30)
    set_policy(**POLICY, approval={"quorum": 2, **FRESH})
    assert runtime.ask_again(call)["status"] == "pending"
    assert [approve(person, call, minutes=1).status for person in (operator, other)] == [
        "pending",
        "approved",
    ]
    assert runtime.ask_again(call)["decision"] == "allow"


def test_what_is_stored_is_unchanged_without_it(runtime, run):
    runtime.ask(run, "pay")
    assert "fresh_login" not in str([vars(runtime.agent.policy.current), Approval.objects.get().demands_json])
