"""`approval: {by: requester}`."""

import json

import pytest

from agents.models import Run
from approvals.notifications.models import Delivery, Event
from approvals.review import inbox, statistics
from approvals.tuning import service
from approvals.upkeep import restores
from policies.files import InvalidFile
from policies.testing import cases, checking
from tests.approvals.notifications.conftest import add_channel
from tests.conftest import Person, entries, read, set_policy, together
from visto_core.actors import COMMAND_LINE

SURE = {"name": "sure", "tool": "pay", "effect": "ask", "approval": {"by": "requester"}}
LARGE = {"name": "large", "tool": "pay", "effect": "ask", "when": "args.amount > 500"}


@pytest.fixture
def run(runtime):
    set_policy(
        allowed_tools=["pay"],
        rules=[SURE, LARGE],
        summaries={"pay": "Pay {amount}"},
        approval={"grantable": "1h"},
    )
    return runtime.start(on_behalf_of="carla@example.com")


def relay(runtime, call, verb="confirm"):
    return runtime.post(f"approvals/{call['approval']['id']}/{verb}", digest=call["digest"])


def waiting():
    return inbox.waiting(COMMAND_LINE).count()


def test_a_relayed_yes_lets_the_call_run_and_no_operator_hears_of_it(runtime, run, operator, outsider):
    add_channel(
        "webhook", "http://127.0.0.1:9/hook", events=[Event.REQUESTED, Event.APPROVED, Event.UNREACHABLE]
    )
    call = runtime.ask(run, "pay", {"amount": 5})
    assert (call["decision"], call["by"], call["summary"]) == ("wait", "requester", "Pay 5")
    assert (waiting(), operator.get("approvals").json()["results"]) == (0, [])
    assert [operator.approve(call).status_code, operator.reject(call).status_code] == [403, 403]
    assert runtime.get(f"calls/{call['id']}/question").json() == {"call": call}
    assert relay(outsider, call).status_code == 404
    assert relay(runtime, {**call, "digest": "other"}).status_code == 409
    assert [relay(runtime, call).json()["status"] for _ in range(2)] == ["approved"] * 2
    assert runtime.ask_again(call)["confirmation"] == "given"
    (entry,) = entries("approval.confirmed")
    assert (entry.data["relayed_by"], entry.data["requester"]) == ("agent:bot", "carla@example.com")
    assert (Delivery.objects.count(), statistics.recent(COMMAND_LINE).decided) == (0, 0)


def test_a_no_is_final(runtime, run):
    call = runtime.ask(run, "pay", {"amount": 5})
    relay(runtime, call, "decline")
    assert relay(runtime, call).status_code == 409
    assert "The user declined" in runtime.ask_again(call)["message"]


def test_both_are_needed_in_either_order_and_no_grant_is_given(runtime, run, operator):
    first, second = (runtime.ask(run, "pay", {"amount": amount}) for amount in (900, 901))
    assert operator.approve(first, grant={"for": "1h"}).status_code == 422
    relay(runtime, first)
    operator.approve(second)
    assert [runtime.ask_again(call)["by"] for call in (first, second)] == ["operator", "requester"]
    assert waiting() == 1
    operator.approve(first)
    relay(runtime, second)
    assert [runtime.ask_again(call)["decision"] for call in (first, second)] == ["allow", "allow"]


def test_a_key_cannot_answer_for_an_operator(runtime, run):
    set_policy(allowed_tools=["pay"], rules=[LARGE])
    assert relay(runtime, runtime.ask(run, "pay", {"amount": 900})).status_code == 403


@pytest.mark.parametrize("amount", [800, 8])
def test_an_edit_drops_the_yes(runtime, run, operator, amount):
    call = runtime.ask(run, "pay", {"amount": 900})
    relay(runtime, call)
    operator.approve(call, arguments={"amount": amount})
    again = runtime.ask_again(call)
    assert (again["by"], again["summary"], waiting()) == ("requester", f"Pay {amount}", 0)
    assert relay(runtime, call).status_code == 409
    relay(runtime, again)
    assert runtime.ask_again(call)["arguments"] == {"amount": amount}


def test_a_restore_drops_the_yes(runtime, run):
    call = runtime.ask(run, "pay", {"amount": 5})
    relay(runtime, call)
    restores.begin(by=COMMAND_LINE)
    restores.finish(by=COMMAND_LINE)
    assert (runtime.ask_again(call)["by"], waiting()) == ("requester", 0)


def test_it_is_refused_when_nobody_can_be_asked(runtime, run):
    calls = [runtime.ask(run, "pay", {"amount": 5}, asking=how) for how in ("page", "never")]
    calls.append(runtime.ask(runtime.start(), "pay", {"amount": 5}))
    assert [(call["decision"], call["violation"]["rule"]) for call in calls] == [("deny", "sure")] * 3


def test_a_key_cannot_answer_where_visto_runs_the_tools(runtime, run):
    call = runtime.ask(run, "pay", {"amount": 5})
    Run.objects.update(visto_runs_tools=True)
    assert relay(runtime, call).status_code == 403


def test_a_person_with_an_account_answers_on_the_page(runtime, run, admin, client):
    carla = Person("carla", "auditor", email="Carla@example.com")
    call = runtime.ask(run, "pay", {"amount": 5}, asking="page")
    page, form = (
        f"/admin/approvals/{call['approval']['id']}/",
        {"answer": "confirm", "digest": call["digest"]},
    )
    assert relay(runtime, call).status_code == 403
    client.force_login(admin.user)
    assert "Waiting for carla@example.com to confirm" in read(client.get(page))
    assert client.post(f"{page}answer/", form).status_code == 403
    client.force_login(carla.user)
    assert "Do you want it to run?" in read(client.get(page))
    assert "The requester confirmed" in read(client.post(f"{page}answer/", form, follow=True))
    assert [(each.actor, each.data["relayed_by"]) for each in entries("approval.confirmed")] == [
        ("carla", None)
    ]


@pytest.mark.parametrize(("report", "yeses"), [({"result": 1}, 1), ({"error": "No", "ran": False}, 0)])
def test_a_prompt_comes_last_and_only_the_report_is_its_yes(runtime, run, operator, report, yeses):
    asked = {"tool_call_id": "1", "tool": "pay", "arguments": {"amount": 900}, "asking": "prompt"}
    call = runtime.post(f"runs/{run}/calls", **asked).json()
    assert (call["by"], relay(runtime, call).status_code) == ("operator", 403)
    operator.approve(call)
    call = runtime.post(f"runs/{run}/calls", **asked).json()
    assert (call["decision"], call["confirmation"], call["summary"]) == ("allow", "prompt", "Pay 900")
    assert not entries("approval.confirmed")
    runtime.post(f"calls/{call['id']}/result", **report)
    assert len(entries("approval.confirmed")) == yeses


@pytest.mark.parametrize(
    "more",
    [{"approval": {"by": "requester"}}, {"rules": [{**SURE, "approval": {"by": "requester", "quorum": 2}}]}],
)
def test_terms_that_mix_the_two_are_an_error(db, more):
    with pytest.raises(InvalidFile, match="requester"):
        set_policy(allowed_tools=["pay"], **more)


def test_policy_test_tells_a_confirmation_from_a_hold(runtime, run):
    runtime.agent.refresh_from_db()
    policy = runtime.agent.current_policy
    expected = [("ana", 5, "confirm"), ("ana", 900, "ask"), ("", 5, "deny"), ("ana", 5, "ask")]
    text = json.dumps(
        [
            {"on_behalf_of": person, "tool": "pay", "args": {"amount": amount}, "expect": expect}
            for person, amount, expect in expected
        ]
    )
    (miss,) = checking.check(policy, cases.parse(text, policy)).misses
    assert (miss.expected, miss.got) == ("ask", "confirm by rule sure")


def test_a_backtest_counts_confirmations_apart(runtime, run):
    for amount in (5, 6, 900):
        runtime.ask(run, "pay", {"amount": amount})
    runtime.ask(runtime.start(), "pay", {"amount": 5})
    runtime.agent.refresh_from_db()
    report = service.backtest_runs(runtime.agent.current_policy, Run.objects.all(), by=COMMAND_LINE)
    assert (report.confirm, report.ask, report.deny, report.held_before) == (2, 1, 1, 1)
    assert report.by_rule == {("sure", "confirm"): 3, ("large", "ask"): 1, ("sure", "deny"): 1}


def test_a_yes_comes_too_late_once_the_request_has_expired(runtime, run, later):
    call = runtime.ask(run, "pay", {"amount": 5})
    later(hours=25)
    assert (relay(runtime, call).status_code, runtime.ask_again(call)["status"]) == (409, "expired")


def test_a_demand_that_the_policy_adds_later_must_be_met_too(runtime, run, operator):
    set_policy(allowed_tools=["pay"], rules=[LARGE])
    call = runtime.ask(run, "pay", {"amount": 900})
    operator.approve(call)
    set_policy(allowed_tools=["pay"], rules=[SURE, LARGE])
    assert (runtime.ask_again(call)["by"], waiting()) == ("requester", 0)
    relay(runtime, call)
    set_policy(allowed_tools=["pay"], rules=[SURE, {**LARGE, "approval": {"quorum": 2}}])
    assert (runtime.ask_again(call)["by"], waiting()) == ("operator", 1)


@pytest.mark.django_db(transaction=True)
def test_a_yes_and_an_approval_at_one_moment_both_count(runtime, run, operator):
    call = runtime.ask(run, "pay", {"amount": 900})
    together(2, lambda number: operator.approve(call) if number else relay(runtime, call))
    assert runtime.ask_again(call)["decision"] == "allow"
