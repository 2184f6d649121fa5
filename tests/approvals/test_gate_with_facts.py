"""How the gate spends, keeps and waits for facts, with no server to ask."""

import pytest

from agents.hosted import registry
from agents.models import Call, MaskedValue, Run
from agents.planning import Plan, Proposal
from agents.tools import Tool
from approvals import gate, runs
from approvals.hosted import runner
from approvals.storage import fact_turns
from tests.conftest import add_agent, entries, set_baseline, set_policy
from tests.shop import CAP, ORDER

FORTY = {"order_id": "A7", "amount": 40}
ASKS = {"name": "look", "tool": "refund", "when": "facts.order.paid > 0", "effect": "ask"}


def policy(*rules, order=ORDER, **more):
    return set_policy(allowed_tools=["*"], facts={"order": order}, rules=[CAP, *rules], **more)


def look(runtime, run, refunded=0):
    runtime.use(run, "get_order", {"order_id": "A7"}, result={"paid": 60, "refunded": refunded})


def refund(runtime, run):
    call = runtime.ask(run, "refund", FORTY)
    return call["violation"]["code"] if call["decision"] == "deny" else call["decision"]


def test_a_look_up_serves_one_call_which_can_be_asked_about_again(runtime, run):
    policy()
    look(runtime, run)
    call = runtime.ask(run, "refund", FORTY, attempt="a")
    assert runtime.ask_again(call, attempt="a")["decision"] == "allow"
    again = runtime.ask(run, "refund", FORTY)
    assert (again["status"], again["violation"]["code"]) == ("denied", "order")


def test_an_approved_call_waits_for_its_fact_and_is_taken_up_under_a_new_id(runtime, run, operator):
    policy(ASKS)
    look(runtime, run)
    operator.approve(held := runtime.ask(run, "refund", FORTY))
    told = runtime.ask_again(held)
    assert (told["decision"], told["status"], told["violation"]["code"]) == ("deny", "approved", "order")
    assert "still approved" in told["message"]
    assert entries("policy.violation")[-1].data["stays_approved"] is True
    look(runtime, run)
    taken = runtime.ask(run, "refund", FORTY)
    assert (taken["id"], taken["decision"]) == (held["id"], "allow")


def test_other_facts_need_a_new_vote_and_stay_on_record(runtime, run, operator):
    policy(ASKS)
    look(runtime, run)
    operator.approve(held := runtime.ask(run, "refund", FORTY))
    look(runtime, run, refunded=10)
    again = runtime.ask_again(held)
    assert again["decision"] == "wait"
    assert again["message"].startswith(held["message"])
    assert "has changed since" in again["message"]
    operator.approve(held, digest=Call.objects.get(pk=held["id"]).shown_digest)
    set_policy(allowed_tools=[])
    assert runtime.ask_again(held)["status"] == "denied"
    assert [each.result["refunded"] for each in Call.objects.get(pk=held["id"]).facts.now] == [10]


def test_a_grant_does_not_revive_a_spent_look_up_where_waiting_calls_are_limited(runtime, run, operator):
    policy(ASKS, max_pending=5, approval={"grantable": "1h"})
    look(runtime, run)
    operator.approve(runtime.ask(run, "refund", FORTY), grant={"for": "1h"})
    assert [refund(runtime, run), refund(runtime, run)] == ["allow", "order"]


def test_a_call_that_is_only_observed_spends_the_look_up_that_it_went_without(runtime, run):
    policy(mode="observe")
    look(runtime, run)
    assert refund(runtime, runtime.start()) == "allow"
    policy()
    assert refund(runtime, run) == "order"


def test_it_spends_the_baselines_too_and_keeps_one_list_of_its_locks(runtime, run, monkeypatch):
    set_baseline(facts={"order": ORDER}, rules=[CAP])
    policy(order={**ORDER, "tool": "get_another"}, mode="observe")
    look(runtime, run)
    request, lock, shared = gate.Request("1", "refund", FORTY), fact_turns.lock, []

    def watched(keys, held):
        shared.append(held is request.fetched.locked)
        return lock(keys, held)

    monkeypatch.setattr(fact_turns, "lock", watched)
    assert gate.ask(run, request, by=runtime.agent.actor).decision == "allow"
    assert set(shared) == {True}
    assert refund(runtime, run) == "order"


@pytest.mark.parametrize("redacted_by", ["the policy", "an earlier policy"])
def test_a_fetched_fact_is_searched_for_redacted_values(operator, monkeypatch, redacted_by):
    order = {"paid": 60, "refunded": 0, "card": "4111"}
    tools = {
        "get_order": Tool("get_order", lambda order_id: order, "", {}, read_only=True),
        "refund": Tool("refund", lambda **arguments: "ok", "", {}),
    }

    def plan(query, steps):
        return Plan(final_output="Done") if steps else Plan((Proposal("refund", FORTY),))

    monkeypatch.setitem(registry.programs, "shop", registry.Program(plan, tools, example=""))
    add_agent("hosted", policy(redact=["card"] if redacted_by == "the policy" else []), program="shop")
    run = runs.start_hosted("hosted", by=operator.actor, input="Refund it")
    if redacted_by != "the policy":
        Run.objects.update(redacted=["card"])
    runner.advance(run.pk)
    assert (Call.objects.get().status, MaskedValue.objects.get().value) == ("succeeded", "4111")
