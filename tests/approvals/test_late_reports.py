"""Calls that are known not to have run, and reports that come after Visto has said something else."""

from importlib import import_module

import pytest
from django.apps import apps

from agents.models import Call, Run
from approvals import decisions
from approvals.upkeep import sweeper
from tests.approvals.notifications.conftest import add_channel, work
from tests.approvals.upkeep.test_restores import restore
from tests.conftest import entries, read, set_policy

MARK = "Contradicted by a late report"
SUCCESS, ERROR, NOT_RUN = {"result": "paid"}, {"error": "Timed out"}, {"error": "No line", "ran": False}


@pytest.fixture
def settled(runtime, run, operator, later):
    def settle(ran, **arguments):
        call = runtime.ask(run, "search", arguments)
        later(hours=1)
        sweeper.sweep()
        decisions.settle(call["id"], by=operator.actor, ran=ran, note="Seen")
        return call

    return settle


@pytest.mark.parametrize(
    ("ran", "report", "outcome", "is_contradicted"),
    [
        (False, SUCCESS, ("succeeded", "paid", None, True), True),
        (False, ERROR, ("failed", None, "Timed out", True), True),
        (False, NOT_RUN, ("failed", None, "No line", False), False),
        (True, SUCCESS, ("succeeded", "paid", None, True), False),
        (True, ERROR, ("succeeded", "Seen", None, True), True),
        (True, NOT_RUN, ("succeeded", "Seen", None, True), True),
    ],
)
def test_a_report_after_a_settlement_is_heard_once(
    runtime, run, operator, settled, mailoutbox, ran, report, outcome, is_contradicted
):
    call = settled(ran)
    add_channel(events=["call.unknown"])
    assert [runtime.report(call, **report).status_code for _ in range(2)] == [200, 200]
    done = runtime.ask_again(call)
    assert (done["status"], done["result"], done["error"], done["ran"]) == outcome
    work()
    told = [mail for mail in mailoutbox if "contradicts" in mail.body and f"/runs/{run}/" in mail.body]
    marks = read(operator.browser.get(f"/admin/runs/{run}/")).count(MARK)
    assert (len(entries("call.contradicted")), len(told), marks) == (int(is_contradicted),) * 3


def test_the_agents_own_outcome_is_final(runtime, settled):
    call = settled(False)
    runtime.report(call, **SUCCESS)
    for other in ({"result": "other"}, ERROR, NOT_RUN):
        assert runtime.report(call, **other).status_code == 409


@pytest.mark.parametrize("clause", [{"once": {"same": ["n"]}}, {"total": {"of": "n", "over": 9}}])
def test_once_and_total_count_a_call_that_ran_after_all(runtime, settled, clause):
    set_policy(allowed_tools=["search"], rules=[{"name": "r", "tool": "search", "effect": "deny", **clause}])
    runtime.report(settled(False, n=5), **SUCCESS)
    assert runtime.ask(runtime.start(), "search", {"n": 5})["decision"] == "deny"


def test_a_tool_that_did_not_run_frees_its_cost_until_it_is_reported_otherwise(runtime, run, operator):
    call = runtime.ask(run, "search", cost_usd="0.30")
    assert call["ran"] is None
    assert runtime.report(call, result="ok", ran=False).status_code == 400
    reported = runtime.report(call, **NOT_RUN).json()
    assert (reported["status"], reported["ran"], Run.objects.get().cost_usd) == ("failed", False, 0)
    assert "It did not run" in read(operator.browser.get(f"/admin/runs/{run}/"))
    assert runtime.report(call, **SUCCESS).json()["ran"] is True
    assert len(entries("call.contradicted")) == 1


@pytest.mark.parametrize("then", ["nothing", "approve", "reject", "finish"])
def test_a_call_that_a_restore_put_back_takes_its_report_and_cannot_run_again(runtime, run, operator, then):
    call = runtime.ask(run, "pay")
    restore()
    if then == "finish":
        runtime.post(f"runs/{run}/finish")
    elif then != "nothing":
        getattr(operator, then)(call)
    assert runtime.report(call, **NOT_RUN).status_code == 409
    assert runtime.report(call, **SUCCESS).status_code == 200
    assert (runtime.ask_again(call)["decision"], len(entries("call.contradicted"))) == ("done", 1)
    assert operator.approve(call).status_code == 409
    assert Run.objects.get().status != "waiting"
    # A restore ends every session.
    operator.browser.force_login(operator.user)
    page = read(operator.browser.get(f"/admin/approvals/{call['approval']['id']}/"))
    assert ("ran before the backup was restored" in page) == (then != "approve")


def test_a_held_call_that_no_restore_put_back_takes_no_report(runtime, run):
    restore()
    call = runtime.ask(run, "pay")
    assert runtime.report(call, **SUCCESS).status_code == 409
    assert runtime.ask_again(call)["decision"] == "wait"


def test_stored_calls_are_marked_only_where_visto_knew(runtime, settled):
    known = {settled(False)["id"]}
    settled(True)
    gateways = runtime.start()
    for run, why, is_known in [
        (gateways, "it could not be reached", True),
        (gateways, "it answered HTTP 429", True),
        (gateways, "it answered HTTP 408", False),
        (runtime.start(), "it could not be reached", False),
    ]:
        call = runtime.ask(run, "search")
        runtime.report(call, error=f"It was not sent. The server post is unavailable: {why}.")
        if is_known:
            known.add(call["id"])
    Run.objects.filter(pk=gateways).update(visto_runs_tools=True)
    Call.objects.update(did_not_run=False)
    import_module("agents.migrations.0017_calls_that_did_not_run").mark(apps, None)
    assert {str(call.pk) for call in Call.objects.filter(did_not_run=True)} == known
