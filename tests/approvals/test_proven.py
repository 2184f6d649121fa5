"""Runs that a person's login starts."""

import json

import pytest

from agents import configuration
from agents.models import Agent, Call, Run
from approvals import gate, requester, runs, then_run
from approvals.models import Approval
from approvals.review import inbox, votes
from approvals.tuning import service
from approvals.upkeep import erasure
from policies import files
from policies.testing import cases, checking
from tests.conftest import Person, add_agent, add_teams, entries, read, set_policy
from visto.accounts import people
from visto_core.actors import COMMAND_LINE


@pytest.fixture
def bot(runtime):
    return Agent.objects.get(name="bot")


@pytest.fixture
def ana(bot):
    return bot.actor_for(people.add("ana", "operator", by=COMMAND_LINE).actor)


@pytest.fixture
def ben(bot):
    return bot.actor_for(people.add("ben", "operator", by=COMMAND_LINE).actor)


def test_a_login_starts_its_own_persons_run_whomever_it_names(ana):
    run, _ = runs.start(by=ana, on_behalf_of="ben")
    run.refresh_from_db()
    assert (run.proven, run.person.username, run.on_behalf_of, run.actor) == (True, "ana", "ana", ana)


def test_each_person_and_the_key_have_their_own_external_ids(bot, ana, ben):
    callers = [ana, ben, bot.actor]
    first = [runs.start(by=each, external_id="x", on_behalf_of="ana")[0] for each in callers]
    assert len({*first}) == 3
    assert [runs.start(by=each, external_id="x") for each in callers] == [(run, False) for run in first]
    for run in first:
        runs.finish(run.pk, by=run.actor)
        erasure.erase_run(run.pk, by=COMMAND_LINE)
    assert [runs.start(by=each, external_id="x") for each in callers] == [(run, False) for run in first]
    assert not Run.objects.exclude(person=None).exists()
    assert list(Run.objects.visible_to(bot.actor)) == first[2:]


def test_nobody_reaches_the_run_of_another(bot, ana, ben):
    callers = [ana, ben, bot.actor]
    for owner in callers:
        run, _ = runs.start(by=owner, on_behalf_of="ana")
        call = gate.ask(run.pk, gate.Request("c", "search", {}), by=owner).call
        assert (Run.objects.visible_to(owner).get(), Call.objects.visible_to(owner).get()) == (run, call)
        for other in {*callers} - {owner}:
            with pytest.raises(Run.DoesNotExist):
                gate.ask(run.pk, gate.Request("c", "search", {}), by=other)
            with pytest.raises(Run.DoesNotExist):
                runs.finish(run.pk, by=other)


def test_a_person_may_use_only_the_agents_of_their_teams_that_allow_logins(bot):
    add_teams("red", "blue")
    for name, team in [("open", None), ("red", "red"), ("blue", "blue"), ("gone", None)]:
        add_agent(name, bot.policy, logins=True, team_id=team)
    configuration.set_archived(Agent.objects.get(name="gone"), True, by=COMMAND_LINE)
    user = people.add("ana", "operator", by=COMMAND_LINE, teams=["red"])
    assert [agent.name for agent in Agent.usable_by(user.actor)] == ["open", "red"]
    people.switch_off("ana", by=COMMAND_LINE)
    assert not Agent.usable_by(type(user).objects.get(pk=user.pk).actor)


SURE = {"name": "sure", "tool": "pay", "effect": "ask", "approval": {"by": "requester"}}
LOG_IN = {"name": "log-in", "tool": "pay", "when": "!run.proven", "effect": "deny"}


def ask(by, tool="pay", arguments=None, **details):
    run, _ = runs.start(by=by, **details)
    return gate.ask(run.pk, gate.Request("c", tool, arguments or {}, asking="relay"), by=by).call


def test_a_rule_tells_a_proven_person_from_a_named_one(bot, ana, admin):
    set_policy(allowed_tools=["pay"], rules=[LOG_IN])
    assert [ask(by, on_behalf_of="ana").status for by in (ana, bot.actor)] == ["running", "denied"]
    trial = {"tool": "pay", "arguments": "{}", "on_behalf_of": "ana"}
    address = f"/admin/policies/{bot.policy_id}/try/"
    assert "Refused" in read(admin.browser.post(address, trial))
    assert "Refused" not in read(admin.browser.post(address, {**trial, "proven": "on"}))


def test_only_her_own_login_confirms_and_the_log_says_that_she_was_proven(runtime, bot, ana, ben, admin):
    set_policy(allowed_tools=["pay"], rules=[SURE])
    call = ask(ana)
    answer = {"approval_id": call.approval.pk, "confirms": True, "digest": call.public_digest}
    for other in (bot.actor, ben):
        with pytest.raises(Run.DoesNotExist):
            requester.relay(**answer, by=other)
    assert requester.relay(**answer, by=ana).status == "approved"
    assert entries("approval.confirmed")[0].data["proven_person"] == "ana"
    assert admin.get(f"runs/{call.run_id}").json()["proven"] is True
    assert "Logged in" in read(admin.browser.get(f"/admin/runs/{call.run_id}/"))


def test_four_eyes_bars_her_account_and_not_one_whose_email_is_her_name(bot):
    set_policy(human_approval_required=["pay"], approval={"four_eyes": True})
    her, other = Person("ana@example.com", "operator"), Person("bea", "operator", email="ana@example.com")
    approval = Approval.objects.get(call=ask(bot.actor_for(her.actor)))
    assert [votes.is_barred(each.actor, approval) for each in (her, other)] == [True, False]
    assert [inbox.needing(each.actor, Approval.objects.all()).count() for each in (her, other)] == [0, 1]


@pytest.mark.parametrize("is_for_the_proven", [True, False])
def test_a_grant_is_for_the_proven_or_the_named_person_and_not_both(bot, ana, operator, is_for_the_proven):
    set_policy(human_approval_required=["pay"], approval={"grantable": "1h"})
    given, other = (ana, bot.actor) if is_for_the_proven else (bot.actor, ana)
    call = ask(given, on_behalf_of="ana")
    held = {"approval": {"id": call.approval.pk}, "digest": call.public_digest}
    assert operator.approve(held, grant={"for": "1h", "scope": "agent"}).status_code == 200
    assert [ask(by, on_behalf_of="ana").status for by in (other, given)] == ["pending", "running"]


def test_no_name_passes_for_a_proven_person_but_a_run_for_nobody_may_be_hers(bot, ana, ben):
    hers = runs.start(by=ana)[0]
    others = [(ana, ""), (ben, "ana"), (bot.actor, "ana"), (bot.actor, "")]
    found = [runs.start(by=by, on_behalf_of=name)[0] for by, name in others]
    assert [then_run.are_different_people(hers, run) for run in found] == [False, True, True, False]


def test_a_member_sees_and_answers_only_their_own(bot, ben):
    set_policy(allowed_tools=["pay"], rules=[SURE], redact=["card"])
    mia = Person("mia", "member")
    hers = ask(bot.actor_for(mia.actor), arguments={"to": "Acme", "card": "4111-secret"}, input="Hers")
    others = [ask(ben, input="Not hers"), ask(bot.actor, input="Not hers", on_behalf_of="mia")]
    for address in ("/admin/", f"/admin/approvals/{hers.approval.pk}/", f"/admin/own/runs/{hers.run_id}/"):
        text = read(mia.browser.get(address))
        assert ("Acme" in text, "4111-secret" in text, "Not hers" in text) == (True, False, False)

    def confirm(call):
        form = {"answer": "confirm", "digest": call.shown_digest}
        return mia.browser.post(f"/admin/approvals/{call.approval.pk}/answer/", form, follow=True)

    for call in others:
        addresses = (f"/admin/approvals/{call.approval.pk}/", f"/admin/own/runs/{call.run_id}/")
        assert {mia.browser.get(each).status_code for each in addresses} == {404}
        assert confirm(call).status_code == 404
    assert confirm(hers).redirect_chain[-1][0] == f"/admin/own/runs/{hers.run_id}/"
    assert [Call.objects.get(pk=each.pk).status for each in (hers, *others)] == ["approved", *["pending"] * 2]

    Agent.objects.update(team=add_teams("red")[0])
    assert mia.browser.get(f"/admin/own/runs/{hers.run_id}/").status_code == 404
    assert confirm(hers).status_code == 404


def test_backtests_and_cases_know_who_is_proven(bot, ana):
    set_policy(allowed_tools=["pay"])
    for by in (ana, ana, bot.actor):
        ask(by, on_behalf_of="ana")
    policy = files.parse(json.dumps({"name": "new", "allowed_tools": ["pay"], "rules": [LOG_IN]}))
    assert service.backtest_runs(policy, Run.objects.all(), by=COMMAND_LINE).deny == 1
    both = [
        {"proven": proven, "tool": "pay", "expect": expect}
        for proven, expect in [(True, "allow"), (False, "deny")]
    ]
    assert not checking.check(policy, cases.parse(json.dumps(both), policy)).misses
