import pytest

from agents import keys
from agents.upstreams import catalogue, configuration
from approvals import decisions
from approvals.gateway import calls, deliveries, runs, upstream_calls
from approvals.models import Approval, FinalRejection
from approvals.upkeep import erasure
from tests.approvals.hosted.test_hosted import host  # noqa: F401
from tests.approvals.storage.test_fast_path import door, on_postgres  # noqa: F401
from tests.conftest import POLICY, add_upstream, entries, read, set_policy
from visto_core import canonical
from visto_core.actors import COMMAND_LINE

PAY = {"to": "Acme", "amount": 100}


def test_the_same_call_is_refused_for_the_rest_of_the_run_with_the_comment(runtime, run, operator):
    set_policy(human_approval_required=["pay", "PAY", "refund"])
    operator.reject(runtime.ask(run, "pay", PAY))
    assert operator.reject(runtime.ask(run, "pay", PAY), comment="Paid in May", final=True).json()["final"]
    assert [entry.data.get("final") for entry in entries("approval.rejected")] == [None, True]
    again = runtime.ask(run, "PAY", {"amount": 100.0, "to": "Acme"})
    assert (again["decision"], again["violation"]["code"]) == ("deny", "rejected")
    assert again["message"].endswith("Do not try it again. Their comment: Paid in May")
    runtime.ask_again(again)
    assert [entry.code for entry in entries("policy.violation")].count("rejected") == 1
    others = [(run, "pay", {**PAY, "amount": 99}), (run, "refund", PAY), (runtime.start(), "pay", PAY)]
    assert [runtime.ask(*each)["decision"] for each in others] == ["wait"] * 3


def test_no_change_of_policy_or_grant_lifts_it(runtime, run, operator):
    set_policy(**POLICY, approval={"grantable": "1h"}, max_pending=1)
    operator.reject(runtime.ask(run, "pay", PAY), final=True)
    operator.approve(runtime.ask(run, "pay", {**PAY, "amount": 1}), grant={"for": "1h", "vary": ["amount"]})
    assert runtime.ask(run, "pay", PAY)["decision"] == "deny"
    runtime.ask(run, "write")
    assert runtime.ask(run, "pay", PAY)["decision"] == "deny"
    for policy in ({"allowed_tools": ["pay"]}, {"mode": "observe"}):
        set_policy(**policy)
        assert runtime.ask(run, "pay", PAY)["violation"]["code"] == "rejected"
    # A limit is said first, since it ends a hosted run.
    set_policy(**POLICY, max_iterations=1)
    assert runtime.ask(run, "pay", PAY)["violation"]["code"] == "max_iterations"


def test_an_edited_call_is_refused_as_asked_and_as_edited_and_no_edit_can_make_it(runtime, run, operator):
    set_policy(**POLICY, approval={"quorum": 2})
    call, other = runtime.ask(run, "pay", PAY), runtime.ask(run, "pay", {"amount": 1})
    operator.approve(call, arguments={"amount": 2})
    operator.reject(call, final=True)
    assert [runtime.ask(run, "pay", each)["decision"] for each in (PAY, {"amount": 2})] == ["deny", "deny"]
    refused = operator.approve(other, arguments=PAY)
    assert (refused.status_code, refused.json()["violation"]["code"]) == (422, "rejected")


def test_twins_that_wait_are_rejected_with_it_and_one_that_is_approved_does_not_run(
    runtime, run, operator, later
):
    overdue = runtime.ask(run, "pay", PAY)
    later(hours=23)
    call, waiting, approved = (runtime.ask(run, "pay", PAY) for _ in range(3))
    other, elsewhere = runtime.ask(run, "pay"), runtime.ask(runtime.start(), "pay", PAY)
    operator.approve(approved)
    later(hours=2)
    assert operator.reject(call, comment="No", final=True).status_code == 200
    answers = [runtime.ask_again(each) for each in (waiting, approved, overdue, other, elsewhere)]
    assert [each["status"] for each in answers] == ["rejected", "denied", "expired", "pending", "pending"]
    assert all(each["message"].endswith("Their comment: No") for each in answers[:2])
    assert [entry.call for entry in entries("approval.rejected")] == [call["id"], waiting["id"]]


def test_the_review_page_rejects_for_good_and_erasure_leaves_no_digest_of_it(runtime, run, operator):
    call = runtime.ask(run, "pay", PAY)
    page, typed = f"/admin/approvals/{call['approval']['id']}/", {"decision": "reject", "final": "on"}
    assert (
        'name="final" checked' in operator.browser.post(f"{page}decide/", {**typed, "digest": "stale"}).text
    )
    done = operator.browser.post(f"{page}decide/", {**typed, "digest": call["digest"]}, follow=True)
    assert "Rejected pay for the rest of the run." in read(done)
    assert "The same call is refused for the rest of the run." in read(operator.browser.get(page))
    assert runtime.ask(run, "pay", PAY)["decision"] == "deny"
    runtime.post(f"runs/{run}/finish")
    erasure.erase_run(run, by=COMMAND_LINE)
    assert not FinalRejection.objects.exists()


def test_a_hosted_planner_that_insists_asks_nobody_again(host, operator):  # noqa: F811
    host.start(["pay"], ["pay"], ["search"])
    host.work()
    run = host.decide(decisions.reject, "pay", operator, comment="Never", final=True)
    assert (run.status, host.ran, Approval.objects.count()) == ("completed", ["search"], 1)
    assert host.seen[1].error.endswith("Their comment: Never")


def test_it_holds_at_the_gateway(runtime, operator):
    set_policy(human_approval_required=["post__send"])
    agent, tool = runtime.agent, {"description": "Sends"}
    upstream, key = add_upstream(agent=agent), canonical.sha256(keys.issue(agent, by=COMMAND_LINE))
    catalogue.note(upstream, {"send": tool})
    configuration.accept(new := upstream.tools.get(name="send"), new.changed_digest, by=COMMAND_LINE)

    def ask():
        request, sighting = calls.Request("1", "post__send", PAY), upstream_calls.Sighting(upstream, tool)
        return upstream_calls.ask(runs.Caller(agent.pk, key, "main"), request, sighting, None, by=agent.actor)

    held = ask()
    decisions.reject(held.answer.approval.pk, by=operator.actor, comment="Never", final=True)
    deliveries.deliver(held.answer.call.pk, "1")
    again = ask().answer
    assert (again.call.number, again.decision, again.message[-5:]) == (2, "deny", "Never")


@on_postgres
@pytest.mark.django_db(transaction=True)
def test_the_fast_path_allows_no_such_call_and_takes_no_result_under_a_grant(door, runtime, run, operator):  # noqa: F811
    rule = {"name": "early", "tool": "pay", "when": "run.iterations < 3", "effect": "ask"}
    set_policy(allowed_tools=["pay"], rules=[rule], approval={"grantable": "1h"})
    operator.approve(runtime.ask(run, "pay"), grant={"for": "1h"})
    granted, held = runtime.ask(run, "pay"), runtime.ask(run, "pay", PAY)

    def ask(id):
        return door.post(runtime, f"runs/{run}/calls", {"tool_call_id": id, "tool": "pay", "arguments": PAY})[
            1
        ]

    assert (ask("before")["decision"], door.taken) == ("allow", 1)
    door.post(runtime, f"calls/{granted['id']}/result", {"result": "ok"})
    assert [entry.call for entry in entries("call.executed")] == [granted["id"]]
    operator.reject(held, final=True)
    assert (ask("after")["decision"], door.taken) == ("deny", 1)
