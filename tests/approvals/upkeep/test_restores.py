"""The database as it stands here is the backup. tests/system/test_backups.py goes through the commands."""

from io import StringIO

import pytest
from django.core.management import call_command

from agents import pauses
from agents.models import Call, Pause
from approvals.notifications.models import Delivery
from approvals.upkeep import restore_risks, restores, sweeper
from tests.approvals.notifications.conftest import add_channel, work
from tests.conftest import Person, add_agent, add_teams, entries, set_policy
from visto_core.actors import COMMAND_LINE


def restore():
    restores.begin(by=COMMAND_LINE)
    reopened = restores.finish(by=COMMAND_LINE)
    pauses.resume(None, by=COMMAND_LINE)
    return reopened


def test_an_approved_call_needs_a_new_decision_and_carries_a_warning(runtime, run, operator):
    call = runtime.ask(run, "pay")
    approval = f"approvals/{call['approval']['id']}"
    assert operator.approve(call).json()["may_have_run"] is False
    assert restore() == 1
    assert runtime.ask_again(call)["decision"] == "wait"
    shown = operator.get(approval).json()
    assert (shown["status"], shown["votes"], shown["decided_by"], shown["may_have_run"]) == (
        "pending",
        [],
        None,
        True,
    )
    operator.browser.force_login(operator.user)
    for page in ("", "approvals/", f"{approval}/", f"{approval}/edit/"):
        assert "already have run" in operator.browser.get(f"/admin/{page}").text
    assert [entry.data["was_approved"] for entry in entries("approval.reopened")] == [True]
    assert [entry.data for entry in entries("backup.restored")] == [{"runs": 1, "reopened": 1}]
    operator.approve(call)
    assert runtime.ask_again(call)["decision"] == "allow"


def test_votes_from_before_the_restore_do_not_count(runtime, run, operator):
    set_policy(human_approval_required=["pay"], approval={"quorum": 2})
    call = runtime.ask(run, "pay")
    operator.approve(call)
    restore()
    assert Person("bea", "operator").approve(call).json()["status"] == "pending"


def test_a_running_call_becomes_unknown_even_for_its_own_attempt(runtime, run):
    call = runtime.ask(run, "search", attempt="a")
    closed = runtime.ask(other := runtime.start(), "search")
    runtime.post(f"runs/{other}/finish")
    assert restore() == 0
    assert runtime.ask_again(call, attempt="a")["decision"] == "in_doubt"
    assert Call.objects.get(pk=closed["id"]).status == "unknown"


def test_a_call_that_the_run_asks_again_after_the_restore_carries_the_warning_too(runtime, run, operator):
    restore()
    for run_id, warned in [(run, True), (runtime.start(), False)]:
        approval = runtime.ask(run_id, "pay")["approval"]["id"]
        assert operator.get(f"approvals/{approval}").json()["may_have_run"] is warned


def test_nothing_says_that_a_restored_call_did_not_run(runtime, run, operator, later, mailoutbox):
    call = runtime.ask(run, "pay")
    operator.approve(call)
    add_channel()
    later(days=30)
    restore()
    work()
    assert Call.objects.get().status == "pending"
    later(days=2)
    sweeper.sweep()
    work()
    assert "unless it ran before a backup was restored" in runtime.ask_again(call)["message"]
    assert Delivery.objects.count() == 2
    assert [("may already have run" in mail.body, "did not run" in mail.body) for mail in mailoutbox] == [
        (True, False)
    ] * 2
    operator.browser.force_login(operator.user)
    page = operator.browser.get(f"/admin/approvals/{call['approval']['id']}/")
    assert (page.status_code, "did not run" in page.text) == (200, False)


@pytest.mark.parametrize("was_paused", [False, True])
def test_a_restore_that_was_cut_short_is_finished_before_agents_resume(runtime, run, operator, was_paused):
    call = runtime.ask(run, "pay")
    operator.approve(call)
    if was_paused:
        pauses.pause(None, by=operator.actor)
    restores.begin(by=COMMAND_LINE)
    call_command("agent", "resume", "--all")
    assert (Pause.objects.count(), runtime.ask_again(call)["decision"]) == (0, "wait")
    assert restores.finish(by=COMMAND_LINE) is None
    assert (len(entries("agent.paused")), len(entries("backup.restored"))) == (1, 1)


def test_the_page_cannot_resume_agents_past_a_restore_that_was_cut_short(runtime, run, admin):
    restores.begin(by=COMMAND_LINE)
    page = admin.browser.post("/admin/agents/resume/", {"agent": "all"}, follow=True)
    assert ("A restore was cut short" in page.text, pauses.all_paused()) == (True, True)


def test_nor_does_cancelling_say_that_a_restored_call_never_ran(runtime, run):
    call = runtime.ask(run, "pay")
    restore()
    runtime.post(f"runs/{run}/finish")
    assert runtime.ask_again(call)["message"].endswith("unless it ran before a backup was restored.")


COUNTING = [
    {"name": "pay-once", "tool": "pay", "once": {"same": ["invoice"]}, "effect": "deny"},
    {"name": "large", "tool": "pay", "when": "args.amount > 5", "effect": "ask"},
    {"name": "cap", "tool": "pay", "total": {"of": "amount", "over": 9}, "effect": "deny"},
]
CONCERNED = "Policy billing, used by payer: pay-once, cap, max_cost_usd_per_day"


@pytest.fixture
def restored(run):
    add_teams("finance", "support")
    policy = set_policy(
        "billing", team="finance", allowed_tools=["pay"], rules=COUNTING, max_cost_usd_per_day=5
    )
    add_agent("payer", policy, team_id="finance")
    restores.begin(by=COMMAND_LINE)
    restores.finish(by=COMMAND_LINE)


def test_the_risks_are_named_until_all_agents_are_resumed(restored):
    risks = {risk.kind: risk for risk in restore_risks.before_resuming(COMMAND_LINE)}
    assert list(risks) == ["lost", "rules", "runs", "erased", "access", "set_up"]
    assert (risks["rules"].details, "were open: 1." in risks["runs"].text) == ([CONCERNED], True)
    notes = StringIO()
    call_command("agent", "resume", "--all", stdout=StringIO(), stderr=notes)
    assert (CONCERNED in notes.getvalue(), "erased since are back" in notes.getvalue()) == (True, True)
    pauses.pause(None, by=COMMAND_LINE)
    assert restore_risks.before_resuming(COMMAND_LINE) == []


def test_the_page_and_the_api_name_the_risks_but_no_rule_of_another_team(restored):
    admin, other = Person("ada", "admin"), Person("omar", "operator", teams=["support"])
    assert CONCERNED in admin.browser.get("/admin/agents/").text
    answer = admin.post("agents/payer/resume").json()
    assert (answer["paused"], answer["restore_risks"][1]["details"]) == (True, [CONCERNED])
    page = other.browser.get("/admin/agents/").text
    assert ("erased since are back" in page, "pay-once" in page) == (True, False)


def test_the_second_admin_of_a_resume_reads_the_risks_too(restored, settings):
    ada, bruno = Person("ada", "admin"), Person("bruno", "admin")
    settings.DUAL_CONTROL = True
    ada.browser.post("/admin/agents/resume/", {"agent": "all"})
    (proposal,) = bruno.get("proposals").json()["results"]
    assert CONCERNED in bruno.browser.get(f"/admin/proposals/{proposal['id']}/").text
    assert bruno.get(f"proposals/{proposal['id']}").json()["restore_risks"][1]["details"] == [CONCERNED]


def test_a_session_that_may_have_been_ended_since_does_not_come_back(operator):
    assert operator.browser.get("/admin/").status_code == 200
    restore()
    assert operator.browser.get("/admin/").status_code == 302
