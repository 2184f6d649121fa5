import html
import re
from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied

from agents.models import Agent
from approvals.models import Approval
from approvals.tuning.fewer_holds import backtest, holds, offers
from approvals.upkeep import erasure, sweeper
from policies.models import Policy, PolicyVersion
from tests.conftest import POLICY, Person, Runtime, add_agent, add_teams, read, set_policy
from visto.setup.models import Proposal
from visto_core.actors import COMMAND_LINE

LARGE = {"name": "large", "tool": "pay", "when": "args.amount > 100", "effect": "ask"}


class Desk:
    def __init__(self, runtime, person):
        self.runtime, self.person, self.run = runtime, person, runtime.start()
        self.address = f"/admin/policies/{runtime.agent.policy_id}/holds/"

    def ask(self, amount, tool="pay", **more):
        return self.runtime.ask(self.run, tool, {"amount": amount, **more})

    def approve(self, *amounts, **more):
        for amount in amounts:
            assert self.person.approve(self.ask(amount, **more)).status_code == 200

    def reject(self, amount, comment="", **more):
        assert self.person.reject(self.ask(amount, **more), comment=comment).status_code == 200

    def edit(self, amount, to):
        assert self.person.approve(self.ask(amount), arguments={"amount": to}).status_code == 200

    def erase(self):
        self.runtime.post(f"runs/{self.run}/finish")
        erasure.erase_run(self.run, by=COMMAND_LINE)
        self.run = self.runtime.start()

    def page(self, query="", person=None):
        return (person or self.person).browser.get(self.address + query)

    def offers(self, query=""):
        """By kind, the address of its draft."""
        found = map(html.unescape, re.findall(r'href="([^"]*/holds/draft/[^"]*)"', self.page(query).text))
        return {re.search(r"kind=(\w+)", each)[1]: each for each in found}

    def draft(self, kind, query=""):
        return self.person.browser.get(self.offers(query)[kind])

    def save(self, kind):
        page = self.draft(kind)
        return self.person.browser.post(
            self.offers()[kind], {key: page.context[key] for key in ("source", "base")}
        )

    def backtest(self, source):
        return read(self.person.browser.post(f"{self.address}backtest/", {"source": source}))


@pytest.fixture
def desk(runtime, admin, monkeypatch):
    monkeypatch.setattr(offers, "FEWEST_APPROVALS", 2)
    return Desk(runtime, admin)


def test_each_rule_and_tool_has_its_shares_and_an_edit_counts_for_the_rule_that_asked(desk, operator, later):
    set_policy(allowed_tools=["pay"], rules=[LARGE], approval={"expires_after": "1h"})
    desk.ask(300)
    slow = desk.ask(200)
    later(minutes=10)
    desk.person.approve(slow)
    desk.edit(900, to=50)
    desk.reject(800)
    later(minutes=55)
    sweeper.sweep()
    desk.ask(101)
    figures = "Calls held 5 Approved as asked 25% (1) Edited 25% (1) Rejected 25% (1) Expired 25% (1) Waiting or cancelled 1"
    assert f"pay held by the rule large {figures} Median time to decide 0 seconds" in read(
        desk.page(person=operator)
    )
    assert desk.address in operator.browser.get(f"/admin/agents/{desk.runtime.agent.pk}/").text


def test_a_draft_is_offered_to_admins_after_enough_approvals_and_changes_nothing_until_saved(desk, operator):
    desk.approve(10)
    assert desk.offers() == {}
    desk.approve(480.5)
    assert "draft/" not in desk.page(person=operator).text
    assert "Fewer questions: 2 of 2." in read(desk.draft("lift"))
    assert (PolicyVersion.objects.count(), desk.ask(5)["decision"]) == (1, "wait")
    desk.save("amounts")
    assert [desk.ask(each)["decision"] for each in (480.5, 481, -1, "5")] == ["allow", "wait", "wait", "wait"]
    assert "The policy holds this tool. Not held: pay with amount ≤ 480.5." in desk.ask(900)["message"]
    assert desk.ask(5, "write")["decision"] == "wait"
    assert "no longer holds it this way" in read(desk.page())


def test_the_bound_stays_below_what_was_rejected_or_edited_as_it_was_asked(desk):
    desk.approve(10, 20, 300, 950)
    desk.reject(900)
    desk.edit(250, to=5)
    assert list(desk.offers()) == ["amounts"]
    page = desk.draft("amounts")
    assert "amount ≤ 20: people approved all 2 such calls" in read(page)
    assert "Fewer questions: 2 of 6." in read(page)
    assert "would now pass: 0 of 2." in read(page)
    raised = desk.backtest(page.context["source"].replace("<= 20", "<= 300"))
    assert "would now pass: 1 of 2. pay amount: 250 Edited" in raised
    desk.reject(15)
    assert (desk.offers(), "Worth keeping" in read(desk.page())) == ({}, True)


@pytest.mark.parametrize("rejected", [2000, "2000"])
def test_no_offer_covers_what_was_rejected_under_another_rules_name(desk, rejected):
    desk.approve(10, 20)
    desk.reject(rejected)
    desk.save("amounts")
    desk.approve(500, 600, 3000)
    assert list(desk.offers()) == ["amounts"]
    assert "amount ≤ 600: people approved all 2 such calls" in read(desk.page())


def test_an_objection_that_lacks_one_amount_still_bounds_the_other(desk):
    desk.approve(10, 3000, fee=1)
    desk.reject(2000)
    assert desk.offers() == {}


def test_an_objection_follows_its_agent_to_another_policy(desk):
    desk.reject(15)
    Agent.objects.update(policy=(policy := set_policy(**{**POLICY, "name": "own"})))
    desk.address = f"/admin/policies/{policy.pk}/holds/"
    desk.approve(10, 20)
    assert (desk.offers(), "Worth keeping" in read(desk.page())) == ({}, True)


def test_nothing_is_offered_while_some_objections_are_unread(desk, monkeypatch):
    for amount in (15, 800, 900):
        desk.reject(amount)
    desk.approve(10, 20)
    monkeypatch.setattr(holds, "MOST_HOLDS", 2)
    assert desk.offers() == {}


def test_an_argument_that_no_approved_call_had_is_still_held(desk):
    desk.approve(10, 20, to="ana")
    desk.save("amounts")
    assert [desk.ask(5, **more)["decision"] for more in ({"to": "bo"}, {"fee": 9000})] == ["allow", "wait"]


def test_every_amount_and_the_currency_are_bounded_and_an_id_is_not(desk):
    desk.approve(10, 20, quantity=3, currency="EUR", payment_id=77)
    desk.approve(90_000, quantity=3, currency="JPY")
    assert "with amount ≤ 20, quantity ≤ 3, currency = EUR:" in read(desk.page())


def test_an_offer_that_a_rejection_has_overtaken_is_not_drafted(desk):
    desk.approve(10, 20)
    address = desk.offers()["lift"]
    desk.reject(900)
    assert "no longer bear that draft out" in read(desk.person.browser.get(address, follow=True))


def test_the_backtest_lists_an_objection_from_before_the_period_masked(desk, later):
    set_policy(**POLICY, redact=["card"])
    desk.reject(15, "Not with 4111222233334444", card="4111222233334444")
    Approval.objects.update(created_at=Approval.objects.get().created_at - timedelta(days=40))
    desk.approve(10, 20)
    assert desk.offers() == {}
    said = desk.backtest("name: main\nallowed_tools: [pay]")
    assert "would now pass: 1 of 1. pay amount: 15, card: [redacted] Rejected" in said
    assert "4111" not in said
    assert desk.offers("?days=90") == {}


@pytest.mark.parametrize(("redact", "more"), [("amount", {}), ("pin", {"pin": "4321"})])
def test_a_masked_amount_never_becomes_a_bound(desk, redact, more):
    set_policy(**POLICY, redact=[redact])
    desk.approve(10, 4321, **more)
    assert (list(desk.offers()), "4321" in read(desk.page())) == (["lift"], False)


def test_an_erased_approval_is_no_evidence_and_an_erased_objection_still_stands(desk):
    set_policy(allowed_tools=["pay"], rules=[LARGE])
    desk.approve(110, 120)
    desk.erase()
    assert desk.offers() == {}
    desk.edit(900, to=5)
    desk.erase()
    desk.approve(110, 120)
    assert (desk.offers(), "held for a reason that is no longer known" in read(desk.page())) == ({}, True)
    assert "pass: 0 of 0. Erased, so not judged: 1." in desk.backtest("name: main\nallowed_tools: [pay]")


def test_approvals_under_an_earlier_condition_say_nothing_of_this_one(desk):
    set_policy(allowed_tools=["pay"], rules=[LARGE])
    desk.approve(110, 120)
    assert desk.offers()
    set_policy(allowed_tools=["pay"], rules=[{**LARGE, "when": "args.amount > 5000"}])
    assert desk.offers() == {}


def test_a_guard_or_a_shell_gets_no_offer_and_a_guard_still_holds_in_the_backtest(desk):
    total = {"name": "day", "tool": "pay", "total": {"of": "amount", "over": 25}, "effect": "ask"}
    set_policy(human_approval_required=["pay", "Bash"], rules=[total])
    desk.approve(10, 20, 30)
    desk.approve(1, 2, tool="Bash", command="ls")
    assert read(desk.page()).count("earlier approvals say little") == 2
    page = desk.draft("lift")
    assert "Fewer questions: 1 of 5." in read(page)
    assert "taken to stop nothing: day." in desk.backtest(
        page.context["source"].replace("over: 25", "over: 26")
    )


@pytest.mark.parametrize(("limit", "most"), [("MOST_HOLDS", 2), ("MOST_BYTES", 20)])
def test_past_its_limit_the_page_says_so_and_an_older_rejection_still_counts(desk, monkeypatch, limit, most):
    monkeypatch.setattr(holds, limit, most)
    desk.reject(5)
    desk.approve(10, 20)
    page = desk.page()
    assert "these are the newest. Calls held 2 Approved as asked 100%" in read(page)
    assert page.context["period"].since == Approval.objects.order_by("created_at")[1].created_at
    assert desk.offers() == {}


def test_a_team_sees_only_its_own_decisions_and_cannot_loosen_a_shared_policy(desk):
    add_teams("red", "blue")
    policy, bea = Policy.objects.get(), Person("bea", "admin", teams=["blue"])
    Desk(Runtime(add_agent("theirs", policy, team_id="red")), desk.person).approve(1, tool="write")
    desk.approve(10, 20)
    page = desk.page(person=bea)
    assert ("write" in read(page), "Calls held 2" in read(page), "draft/" in page.text) == (
        False,
        True,
        False,
    )
    with pytest.raises(PermissionDenied):
        offers.advise(policy, [], by=bea.actor)
    with pytest.raises(PermissionDenied):
        backtest.against_decisions(policy, desk.runtime.agent.current_policy, 30, by=bea.actor)


def test_a_managed_policy_stays_and_under_dual_control_the_draft_is_a_proposal(desk, settings):
    desk.approve(10, 20)
    Policy.objects.update(managed=True)
    assert "is kept in files" in read(desk.save("lift"))
    Policy.objects.update(managed=False)
    settings.DUAL_CONTROL = True
    desk.save("lift")
    assert (PolicyVersion.objects.count(), Proposal.objects.count()) == (1, 1)
