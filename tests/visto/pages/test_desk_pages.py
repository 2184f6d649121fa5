from datetime import timedelta

import pytest

from approvals.review import statistics
from tests.conftest import Person, entries, read, set_policy


def choice(call):
    return f"{call['approval']['id']}:{call['digest']}"


def test_deciding_several_leaves_one_that_changed_and_logs_each(runtime, run, operator):
    set_policy(human_approval_required=["pay"], approval={"quorum": 2})
    calls = [runtime.ask(run, "pay", {"amount": amount}) for amount in (1, 2, 3)]
    colleague = Person("ana", "operator")
    for call in calls:
        colleague.approve(call, arguments={"amount": 900} if call is calls[1] else None)
    form = {"decision": "approve", "request": [choice(call) for call in calls]}
    page = operator.browser.post("/admin/approvals/decide/", form, follow=True).text
    assert "Approved 2 requests." in page
    assert "not the call that you were shown" in page
    assert [entry.call for entry in entries("approval.approved")] == [calls[0]["id"], calls[2]["id"]]


def test_the_loser_of_a_race_is_told_who_decided(runtime, run, operator, admin):
    call = runtime.ask(run, "pay")
    admin.reject(call)
    form = {"decision": "approve", "digest": call["digest"]}
    assert (
        "ada has already rejected"
        in operator.browser.post(f"/admin/approvals/{call['approval']['id']}/decide/", form).text
    )


def test_an_edit_changed_after_its_difference_was_shown_is_not_approved(runtime, run, operator):
    call = runtime.ask(run, "pay", {"amount": 1})
    address, form = f"/admin/approvals/{call['approval']['id']}/edit/", {"digest": call["digest"]}
    shown = operator.browser.post(address, {**form, "argument0": "2"}).context["shown"]
    operator.browser.post(address, {**form, "argument0": "3", "shown": shown, "decision": "approve"})
    assert runtime.ask_again(call)["decision"] == "wait"


def test_only_an_eligible_approver_sees_masked_values_and_it_is_logged(runtime, run, operator):
    set_policy(human_approval_required=["pay"], redact=["card"], approval={"group": "finanzas"})
    address = (
        f"/admin/approvals/{runtime.ask(run, 'pay', {'card': 'four-one-one'})['approval']['id']}/reveal/"
    )
    assert operator.browser.post(address).status_code == 403
    assert "four-one-one" in Person("ana", "operator", groups=["finanzas"]).browser.post(address).text
    assert [entry.actor for entry in entries("call.revealed")] == ["ana"]


def test_a_call_settled_as_not_run_frees_its_cost(runtime, run, operator, later):
    call = runtime.ask(run, "search", cost_usd="0.50")
    later(hours=1)
    assert runtime.ask_again(call)["status"] == "unknown"
    operator.browser.post(f"/admin/unknown/{call['id']}/settle/", {"ran": "no", "note": "Not in their log"})
    assert runtime.ask_again(call)["error"] == "It did not run. Not in their log"
    assert runtime.get(f"runs/{run}").json()["cost_usd"] == "0.00"
    assert entries("call.settled")[0].actor == "olga"


def test_a_finished_run_is_logged_with_a_digest_of_its_trajectory(runtime):
    for result in ("a", "a", "b"):
        run = runtime.start()
        runtime.use(run, "search", result=result)
        runtime.post(f"runs/{run}/finish")
    one, same, other = (entry.data["trajectory_digest"] for entry in entries("run.finished"))
    assert one == same != other


def test_home_figures(runtime, run, operator, later):
    calls = [runtime.ask(run, tool) for tool in ("pay", "pay", "write", "nope")]
    for decide, call in zip((operator.approve, operator.reject, operator.approve), calls, strict=False):
        later(minutes=10)
        decide(call)
    found = statistics.recent(operator.actor)
    assert found.median_wait // timedelta(minutes=1) == 20
    assert found.causes == [("approval_required", 3), ("tool_not_allowed", 1)]
    assert [(rate.tool, rate.approved, rate.decided) for rate in found.tools] == [
        ("pay", 1, 2),
        ("write", 1, 1),
    ]
    assert (sum(day.holds for day in found.days), sum(day.refusals for day in found.days)) == (3, 1)


@pytest.mark.parametrize(("most", "shown"), [(3, "(3)"), (2, "(2+)")])
def test_the_inbox_counts_only_so_far(runtime, run, operator, monkeypatch, most, shown):
    monkeypatch.setattr("visto.pages.lists.SIZE", 1)
    monkeypatch.setattr("visto.pages.lists.MOST_COUNTED", most)
    for _ in range(3):
        runtime.ask(run, "pay")
    assert f"{shown} Inbox" in " ".join(operator.browser.get("/admin/approvals/").text.split())


def test_home_says_how_many_decisions_are_behind_the_median(runtime, run, operator):
    for words in ("no decisions", "1 decision", "median of 2 decisions"):
        assert f" {words} in 14 days " in read(operator.browser.get("/admin/"))
        operator.reject(runtime.ask(run, "pay"))
