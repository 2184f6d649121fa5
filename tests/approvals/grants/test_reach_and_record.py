"""Exactly which calls a grant reaches, what ends it, and what the audit log says of it."""

from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from agents.models import Agent, Call
from approvals import gate, lifecycle
from approvals.grants import ending
from approvals.grants.models import Grant
from approvals.grants.terms import GrantTerms
from approvals.storage import locks
from tests.approvals.grants.conftest import GRANTABLE, PAY, asks, policy
from tests.conftest import Person, Runtime, add_agent, entries, set_baseline, set_policy
from visto_core import clock
from visto_core.actors import VISTO


def only(action):
    (entry,) = entries(action)
    return entry.data


def test_the_log_has_its_terms_its_use_and_its_end(desk):
    policy(asks("big", when="args.amount > 5"), redact=["memo"])
    set_baseline(mode="observe", rules=[asks("watch")])
    desk.give(uses=3, vary=["memo"], at_most={"amount": 500})
    given = {
        "grant": desk.id,
        "approval": desk.call["approval"]["id"],
        "digest": desk.call["digest"],
        "on_behalf_of": "",
        "for": "2h",
        "uses": 3,
        "scope": "run",
        "vary": ["memo"],
        "at_most": {"amount": 500},
        "rules": [None, "big"],
    }
    assert only("grant.given").items() >= given.items()
    assert only("grant.given")["arguments"]["to"] == "Acme"
    call = desk.runtime.ask(desk.run, "pay", PAY)
    used = {"digest": call["digest"], "given_by": "olga", "use": 1, "uses": 3}
    assert only("grant.used").items() >= used.items()
    assert only("call.started") == {"digest": call["digest"]}
    assert only("policy.observed")["rule"] == "watch"
    assert Call.objects.get(pk=call["id"]).violation["code"] == "approval_required"
    desk.person.post(f"grants/{desk.id}/revoke")
    assert only("grant.revoked") == {"grant": desk.id, "given_by": "olga", "used": 1}


def test_it_reaches_one_run_tool_and_server(desk):
    held = desk.runtime.ask(desk.run, "pay", PAY)
    Call.objects.update(destination="bank")
    desk.person.approve(held, grant={"for": "1h"})

    def ask(run, tool, destination):
        request = gate.Request(f"to {destination}", tool, PAY, destination=destination)
        return gate.ask(run, request, by=desk.runtime.agent.actor).decision

    assert ask(desk.run, "pay", "bank") == "allow"
    assert ask(desk.run, "pay", "") == "wait"
    assert ask(desk.run, "refund", "bank") == "wait"
    assert ask(desk.runtime.start(), "pay", "bank") == "wait"


def test_one_for_all_runs_reaches_one_agent_and_person(desk):
    desk.give(scope="agent")
    twin = Runtime(add_agent("twin", desk.runtime.agent.policy))
    assert twin.ask(twin.start(), "pay", PAY)["decision"] == "wait"
    assert desk.decision(run=desk.runtime.start(on_behalf_of="bea")) == "wait"


def test_older_grants_for_other_arguments_or_facts_are_passed_over(desk):
    desk.give({**PAY, "to": "Other"})
    Grant.objects.filter(pk=desk.give()).update(shown_json='{"order":{"paid":1}}')
    newest = desk.give()
    assert (desk.decision(), only("grant.used")["grant"]) == ("allow", newest)


def test_it_answers_a_rule_of_the_baseline(desk):
    set_baseline(rules=[asks("all")], approval={"grantable": "8h"})
    desk.give()
    assert desk.decision() == "allow"


@pytest.mark.parametrize("change", [lambda: policy(max_iterations=99), lambda: set_baseline(redact=["x"])])
def test_one_given_under_later_policies_does_not_answer_an_earlier_hold(desk, monkeypatch, change):
    check = gate.check

    def overtaken(call, **options):
        monkeypatch.setattr(gate, "check", check)
        found = check(call, **options)
        change()
        desk.give(run=desk.runtime.start(), scope="agent")
        return found

    monkeypatch.setattr(gate, "check", overtaken)
    assert [desk.decision(), desk.decision()] == ["wait", "allow"]


def test_a_last_use_that_is_taken_during_the_wait_for_its_lock_is_gone(desk, monkeypatch):
    desk.give(uses=1)
    monkeypatch.setattr(locks, "lock_grant", lambda id: Grant.objects.filter(pk=id).update(used=1))
    assert desk.decision() == "wait"


def test_revoking_and_restoring_lock_it_as_the_gate_does(desk, monkeypatch):
    desk.give()
    fetch, locked = QuerySet._fetch_all, []

    def watched(rows):
        is_first = rows._result_cache is None
        fetch(rows)
        if is_first and rows.model is Grant and rows.query.select_for_update:
            ids = [str(id) for (id,) in rows._result_cache]
            locked.append((ids, rows.query.select_for_no_key_update, rows.query.order_by))

    monkeypatch.setattr(QuerySet, "_fetch_all", watched)
    ending.lock_for_erasure([desk.run])
    ending.revoke(desk.id, by=desk.person.actor)
    assert locked == [([desk.id], True, ("created_at", "id")), ([desk.id], True, ())]


def test_a_call_that_was_held_on_its_second_try_does_not_go_back_to_its_grant(desk):
    bea, people = Person("bea", "operator"), type(desk.person.user).objects
    desk.give()
    call = desk.runtime.ask(desk.run, "pay", PAY)
    with locks.locked_call(call["id"], by=VISTO) as locked:
        lifecycle.move_call(lifecycle.RETRY, locked, by=VISTO)
    people.filter(username="olga").update(is_active=False)
    assert bea.approve(desk.runtime.ask_again(call)).status_code == 200
    people.filter(username="olga").update(is_active=True)
    people.filter(username="bea").update(is_active=False)
    assert desk.runtime.ask_again(call)["decision"] == "wait"


def test_a_full_inbox_does_not_stop_a_covered_call(desk):
    policy(max_pending=1)
    desk.give()
    assert [desk.decision(to="Other"), desk.decision(to="Third"), desk.decision()] == [
        "wait",
        "deny",
        "allow",
    ]


@pytest.mark.parametrize("fields", [None, ["policy_id"]])
def test_only_a_stored_move_to_another_policy_ends_it(desk, fields):
    desk.give()
    agent = Agent.objects.get()
    main, agent.policy = agent.policy, set_policy("spare", **GRANTABLE)
    agent.save(update_fields=["description"])
    assert desk.grant["status"] == "live"
    agent.save(update_fields=fields)
    Agent.objects.update(policy=main)
    assert desk.grant["status"] == "policy_changed"


def test_only_archiving_the_baseline_ends_it_for_good(desk):
    baseline = set_baseline(redact=["x"])
    desk.give()
    Agent.objects.get().policy.save()
    baseline.save(update_fields=["name"])
    assert desk.grant["status"] == "live"
    for baseline.archived_at in (clock.now(), None):
        baseline.save(update_fields=["archived_at"])
    assert desk.grant["status"] == "policy_changed"


def test_what_any_rule_asked_about_cannot_vary_however_deep(desk):
    policy(
        asks("one", "bash", command={"arg": "job.step.line", "runs": ["rm"]}),
        asks("two", "bash", command={"arg": "after", "runs": ["rm"]}),
    )
    held = desk.runtime.ask(desk.run, "bash", {"job": {"step": {"line": "rm a"}}, "after": "rm b", "n": 1})
    answers = [
        desk.person.approve(held, grant={"for": "1h", "vary": [name]}) for name in ("job", "after", "n")
    ]
    assert [each.status_code for each in answers] == [422, 422, 200]


def test_nothing_can_vary_if_a_fact_may_read_any_argument(desk):
    fact = {"tool": "search", "with": {"id": "args[args.kind]"}}
    policy(asks("paid", when="facts.order.paid > 0"), facts={"order": fact})
    desk.runtime.use(desk.run, "search", {"id": "Acme"}, result={"paid": 1})
    assert desk.offer({**PAY, "kind": "to"}, vary=["to"]).status_code == 422
    assert desk.person.approve(desk.call, grant={"for": "1h"}).status_code == 200


def test_the_shortest_time_and_the_most_uses_can_be_had():
    GrantTerms(timedelta(seconds=1), uses=1_000_000).check()
    with pytest.raises(ValidationError):
        GrantTerms(timedelta(seconds=1), uses=1_000_001).check()
