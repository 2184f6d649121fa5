from datetime import timedelta

import pytest

from agents import configuration
from approvals.grants.models import Grant
from approvals.upkeep import erasure, person_search, retention
from audit.models import Entry
from tests.approvals.grants.conftest import GRANTABLE, PAY, policy
from tests.approvals.upkeep.test_restores import restore
from tests.conftest import Person, add_teams, entries, read, set_policy
from visto_core.actors import COMMAND_LINE


def test_it_ends_on_time(desk, later):
    desk.give()
    later(minutes=119)
    assert desk.decision() == "allow"
    later(minutes=1)
    assert (desk.decision(), desk.grant["status"]) == ("wait", "expired")
    assert desk.person.post(f"grants/{desk.id}/revoke").status_code == 409


def test_anybody_who_decides_and_sees_it_may_revoke_it_once(desk, auditor):
    desk.give()
    address, bea = f"grants/{desk.id}/revoke", Person("bea", "operator")
    assert [who.post(address).status_code for who in (auditor, desk.runtime)] == [403, 403]
    assert desk.runtime.get("grants").status_code == 403
    for who in (bea, desk.person):
        assert who.post(address).json().items() >= {"status": "revoked", "revoked_by": "bea"}.items()
    assert [(each.actor, each.data["grant"]) for each in entries("grant.revoked")] == [("bea", desk.id)]
    assert desk.decision() == "wait"
    # The call that it came with was approved by itself.
    assert desk.runtime.ask_again(desk.call)["decision"] == "allow"


def test_another_teams_grant_does_not_exist(desk, admin):
    desk.give()
    add_teams("finance")
    desk.runtime.agent.team_id = "finance"
    configuration.save(desk.runtime.agent, by=COMMAND_LINE)
    paths = [f"grants/{desk.id}", f"grants/{desk.id}/calls"]
    assert [desk.person.get(path).status_code for path in paths] == [404, 404]
    assert desk.person.post(f"grants/{desk.id}/revoke").status_code == 404
    assert [len(who.get("grants").json()["results"]) for who in (desk.person, admin)] == [0, 1]


def test_a_new_version_ends_it_even_if_the_old_text_comes_back(desk):
    desk.give()
    policy(mode="observe")
    assert desk.runtime.ask(desk.run, "pay", PAY)["observed"]["code"] == "approval_required"
    policy()
    assert (desk.decision(), desk.grant["status"], desk.grant["used"]) == ("wait", "policy_changed", 0)


def test_moving_the_agent_to_another_policy_and_back_does_not_revive_it(desk, admin):
    set_policy("spare", **GRANTABLE)
    desk.give()
    admin.put("agents/bot", description="Only words")
    assert desk.decision() == "allow"
    for name in ("spare", "main"):
        assert admin.put("agents/bot", policy=name).status_code == 200
        assert (desk.decision(), desk.grant["status"]) == ("wait", "policy_changed")
    desk.give()
    assert desk.decision() == "allow"


def test_a_restore_ends_it(desk):
    desk.give(scope="agent")
    restore()
    assert (desk.decision(run=desk.runtime.start()), desk.grant["status"]) == ("wait", "restored")


def test_only_a_grant_for_one_run_ends_with_it(desk):
    desk.give({"to": "Other"})
    desk.give(scope="agent")
    desk.runtime.post(f"runs/{desk.run}/finish")
    assert [each["status"] for each in desk.person.get("grants").json()["results"]] == ["run_closed", "live"]
    assert desk.decision(run=desk.runtime.start()) == "allow"


@pytest.mark.parametrize("by_retention", [False, True])
def test_erasing_its_run_erases_it_and_ends_it(desk, settings, later, by_retention):
    run = desk.runtime.start(on_behalf_of="Zuleika")
    desk.give(
        {"Zuleika": "Zuleika", "n": 1}, run=run, scope="agent", uses=2, vary=["Zuleika"], at_most={"n": 7}
    )
    desk.runtime.post(f"runs/{run}/finish")
    if by_retention:
        settings.RETENTION = timedelta(minutes=1)
        later(minutes=2)
        retention.catch_up(seconds=5)
    else:
        erasure.erase_run(run, by=COMMAND_LINE)
    assert "Zuleika" not in str([*Grant.objects.values(), *Entry.objects.values()])
    # What is left of it is no arguments, on behalf of nobody.
    assert (desk.runtime.ask(desk.run, "pay", {})["decision"], desk.grant["status"]) == ("wait", "erased")
    assert "That was erased" in read(desk.person.browser.get(f"/admin/grants/{desk.id}/"))


def test_a_search_for_a_persons_data_reads_grants_too(desk):
    desk.give()
    Grant.objects.update(arguments_json='{"to":"Zuleika"}')
    found = person_search.find("Zuleika", desk.runtime.agent.runs.all(), by=COMMAND_LINE)
    assert [str(run.pk) for run, _match in found.runs] == [desk.run]
