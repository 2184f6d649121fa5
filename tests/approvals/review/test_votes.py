"""Groups, quorums, four eyes and edits."""

import pytest

from approvals.notifications.models import Delivery
from approvals.review import votes
from tests.approvals.notifications.conftest import add_channel
from tests.conftest import Person, Runtime, add_agent, add_teams, entries, set_policy, together

LARGE = {"name": "large", "tool": "pay", "effect": "ask", "when": "args.amount > 500"}
FINANCE = {**LARGE, "approval": {"group": "Finanzas", "quorum": 2}}
TOO_LARGE = {"name": "too-large", "tool": "pay", "effect": "deny", "when": "args.amount > 5000"}


def hold_pay(*rules, **more):
    set_policy(human_approval_required=["pay"], rules=rules, **more)


def member(name, *groups):
    return Person(name, "operator", groups=groups)


def status(response):
    return response.json()["status"]


def test_a_quorum_takes_different_members_of_the_group(runtime, run, operator):
    hold_pay(FINANCE)
    ana, bea = member("ana", "finanzas"), member("bea", "finanzas")
    call = runtime.ask(run, "pay", {"amount": 900})
    assert status(operator.approve(call)) == 403
    assert status(ana.approve(call)) == "pending"
    assert status(ana.approve(call)) == 409
    assert runtime.ask_again(call)["decision"] == "wait"
    assert bea.approve(call).json()["votes"] == ["ana", "bea"]
    assert runtime.ask_again(call)["decision"] == "allow"
    assert [entries(f"approval.{action}")[0].actor for action in ("voted", "approved")] == ["ana", "bea"]


def test_outside_the_group_nobody_rejects_either(runtime, run, operator, admin):
    hold_pay(approval={"group": "finanzas"})
    call = runtime.ask(run, "pay")
    assert [status(operator.reject(call)), status(admin.approve(call))] == [403, 403]


def test_one_person_fills_one_seat_and_the_shortest_expiry_applies(runtime, run, later):
    legal = {**LARGE, "name": "legal", "approval": {"group": "legal", "expires_after": "1h"}}
    hold_pay({**LARGE, "approval": {"group": "finanzas"}}, legal)
    both, finance = member("ana", "finanzas", "legal"), member("bea", "finanzas")
    call, slow = runtime.ask(run, "pay", {"amount": 900}), runtime.ask(run, "pay", {"amount": 901})
    assert [status(both.approve(call)), status(finance.approve(call))] == ["pending", "approved"]
    later(minutes=61)
    assert runtime.ask_again(slow)["status"] == "expired"


@pytest.mark.parametrize("requester", ["olga", "OLGA@example.com "])
def test_nobody_approves_what_is_done_on_their_behalf(runtime, operator, requester):
    hold_pay(approval={"four_eyes": True})
    call = runtime.ask(runtime.start(on_behalf_of=requester), "pay", {"amount": 1})
    assert [status(operator.approve(call)), status(operator.approve(call, arguments={"amount": 2}))] == [
        403,
        403,
    ]
    assert status(member("ana").approve(call)) == "approved"


@pytest.mark.parametrize("requester", ["", "stranger@example.com"])
def test_four_eyes_refuses_a_run_that_names_nobody_known(runtime, auditor, requester):
    hold_pay(approval={"four_eyes": True})
    assert runtime.ask(runtime.start(on_behalf_of=requester), "pay")["decision"] == "deny"


def test_escalation_widens_the_group(runtime, run, later):
    hold_pay(approval={"group": "finanzas", "escalate_after": "1h", "escalate_to": "jefes"})
    boss, call = member("ana", "jefes"), runtime.ask(run, "pay")
    assert status(boss.approve(call)) == 403
    later(minutes=61)
    assert status(boss.approve(call)) == "approved"
    assert runtime.ask_again(call)["decision"] == "allow"


def test_a_policy_that_now_demands_more_holds_the_call_again(runtime, run):
    ana, bea = member("ana", "finanzas"), member("bea", "finanzas")
    call = runtime.ask(run, "pay", {"amount": 900})
    ana.approve(call)
    hold_pay(FINANCE)
    assert runtime.ask_again(call)["status"] == "pending"
    assert status(bea.approve(call)) == "approved"
    assert runtime.ask_again(call)["decision"] == "allow"


def test_an_edited_call_answers_to_both_digests_and_runs_once_as_edited(runtime, run, operator):
    call = runtime.ask(run, "pay", {"amount": 100})
    assert status(operator.approve(call, arguments={"amount": 80})) == "approved"
    allowed = runtime.ask_again(call)
    assert (allowed["decision"], allowed["arguments"], allowed["edited"]) == ("allow", {"amount": 80}, True)
    assert "changed the arguments" in allowed["message"]
    assert runtime.ask_again(allowed)["decision"] == "in_doubt"
    (edit,) = entries("approval.edited")
    assert (edit.data["before"], edit.data["after"]) == ({"amount": 100}, {"amount": 80})


def test_edit_that_breaks_a_rule_is_refused(runtime, run, operator):
    hold_pay(TOO_LARGE)
    call = runtime.ask(run, "pay", {"amount": 100})
    refused = operator.approve(call, arguments={"amount": 9000})
    assert (refused.status_code, refused.json()["violation"]["rule"]) == (422, "too-large")
    again = runtime.ask_again(call)
    assert (again["decision"], again["arguments"]) == ("wait", {"amount": 100})
    assert entries("policy.violation")[-1].actor == "olga"


def test_an_edit_drops_earlier_votes_and_their_digest(runtime, run):
    hold_pay(FINANCE)
    ana, bea = member("ana", "finanzas"), member("bea", "finanzas")
    call = runtime.ask(run, "pay", {"amount": 900})
    ana.approve(call)
    edited = bea.approve(call, arguments={"amount": 800}).json()
    assert (edited["status"], edited["votes"]) == ("pending", ["bea"])
    assert status(ana.approve(call)) == 409
    assert status(ana.approve(call, digest=edited["digest"])) == "approved"


def test_an_edit_cannot_carry_a_call_past_its_editor(runtime, run, operator):
    hold_pay(FINANCE)
    channel = add_channel(target="finanzas@example.com", group="finanzas")
    call = runtime.ask(run, "pay", {"amount": 100})
    edited = operator.approve(call, arguments={"amount": 900}).json()
    assert Delivery.objects.filter(channel=channel).count() == 1
    assert (edited["status"], edited["votes"]) == ("pending", [])
    assert runtime.ask_again(call)["decision"] == "wait"


def test_an_edit_keeps_the_masked_values_that_it_does_not_touch(runtime, run, operator):
    hold_pay(redact=["card"])
    call = runtime.ask(run, "pay", {"amount": 100, "card": "4111111111111111"})
    shown = operator.get(f"approvals/{call['approval']['id']}").json()["arguments"]
    assert status(operator.approve(call, arguments={**shown, "memo": shown["card"]})) == 400
    operator.approve(call, arguments={**shown, "amount": 50})
    assert runtime.ask_again(call)["arguments"] == {"amount": 50, "card": "4111111111111111"}
    assert "4111" not in entries("approval.edited")[0].payload


@pytest.mark.django_db(transaction=True)
def test_votes_at_the_same_moment_approve_once(runtime, run):
    hold_pay(FINANCE)
    voters = [member(f"person{number}", "finanzas") for number in range(4)]
    call = runtime.ask(run, "pay", {"amount": 900})
    answers = together(4, lambda n: str(status(voters[n].approve(call))))
    assert sorted(answers) == ["409", "409", "approved", "pending"]


def test_an_edited_call_also_says_what_was_asked(runtime, run, operator):
    call = runtime.ask(run, "pay", {"amount": 900})
    operator.approve(call, arguments={"amount": 90})
    (edited,) = runtime.get(f"runs/{run}").json()["trajectory"]
    assert (call["asked_arguments"], edited["asked_arguments"]) == (None, {"amount": 900})


def test_a_voter_who_fits_two_needs_leaves_the_one_that_only_another_fits():
    needs = [votes.NeededVote(frozenset(group)) for group in "ab"]
    assert votes.unmet(needs, [{"a"}, {"a", "b"}]) == votes.unmet(needs, [{"a", "b"}, {"a"}]) == []
    assert votes.unmet(needs, [{"a"}, {"a"}]) == needs[1:]


def test_a_vote_stops_counting_when_its_voter_leaves_the_agents_team(db):
    add_teams("finance")
    twice = {"name": "twice", "tool": "pay", "effect": "ask", "approval": {"quorum": 2}}
    bot = Runtime(add_agent("payer", set_policy(allowed_tools=["pay"], rules=[twice]), team_id="finance"))
    ana, bea = (Person(name, "operator", teams=["finance"]) for name in ("ana", "bea"))
    ana.approve(call := bot.ask(bot.start(), "pay"))
    ana.user.teams.clear()
    assert status(bea.approve(call)) == "pending"
