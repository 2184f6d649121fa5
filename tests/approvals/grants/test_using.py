import pytest
from django.db import IntegrityError, OperationalError, transaction

from agents import configuration, keys, pauses
from agents.models import Call
from agents.upstreams import catalogue
from agents.upstreams import configuration as upstreams
from approvals import decisions, lifecycle
from approvals.gateway import calls, runs, upstream_calls
from approvals.grants import ending
from approvals.grants.models import Grant
from approvals.grants.terms import GrantTerms
from approvals.models import Approval
from approvals.storage.locks import locked_call
from approvals.upkeep import sweeper
from policies.format.fields import duration
from tests.approvals.grants.conftest import PAY, asks, policy
from tests.approvals.hosted.test_hosted import host  # noqa: F401
from tests.conftest import Person, Runtime, add_agent, add_teams, add_upstream, entries
from tests.visto.api.test_query_counts import statements
from visto.accounts import people
from visto_core import canonical
from visto_core.actors import COMMAND_LINE, VISTO


def test_a_covered_call_runs_with_nobody_asked_and_asking_again_uses_nothing_more(desk):
    policy(audit_allowed=True)
    desk.give(uses=2, vary=["memo"], at_most={"amount": 500})
    call = desk.runtime.ask(desk.run, "pay", {**PAY, "amount": 500, "memo": "June"}, attempt="a")
    assert (call["decision"], call["violation"], call["approval"]) == ("allow", None, None)
    assert [desk.runtime.ask_again(call, attempt=each)["decision"] for each in "ab"] == ["allow", "in_doubt"]
    desk.runtime.report(call, result="paid")
    assert (desk.runtime.ask_again(call)["decision"], desk.grant["used"]) == ("done", 1)
    assert Approval.objects.count() == 1
    (used,) = entries("grant.used")
    on_record = {"grant": desk.id, "given_by": "olga", "use": 1, "arguments": call["arguments"]}
    assert (used.code, used.data.items() >= on_record.items()) == ("approval_required", True)
    actions = type(used).objects.filter(call=call["id"]).order_by("sequence").values_list("action", flat=True)
    assert list(actions) == ["grant.used", "call.started", "call.executed"]
    assert [each["id"] for each in desk.person.get(f"grants/{desk.id}/calls").json()["results"]] == [
        call["id"]
    ]
    assert [desk.decision(amount=501), desk.decision(), desk.decision()] == ["wait", "allow", "wait"]
    assert (desk.grant["status"], desk.grant["used"]) == ("used_up", 2)
    with pytest.raises(IntegrityError, match="grant_within_uses"), transaction.atomic():
        Grant.objects.update(used=3)


def test_it_covers_one_tool_of_one_agent_for_one_person_and_by_default_in_one_run(desk):
    ana, also_ana, bea = (desk.runtime.start(on_behalf_of=name) for name in ("ana", "ana", "bea"))
    desk.give(run=ana)
    assert [desk.decision(run=run) for run in (ana, also_ana)] == ["allow", "wait"]
    desk.give(run=also_ana, scope="agent")
    third = desk.runtime.start(on_behalf_of="ana")
    assert [desk.decision(run=run) for run in (third, bea, desk.run)] == ["allow", "wait", "wait"]
    assert [desk.decision(tool, run=third) for tool in ("Pay", "refund")] == ["wait", "wait"]
    twin = Runtime(add_agent("twin", desk.runtime.agent.policy))
    assert twin.ask(twin.start(on_behalf_of="ana"), "pay", PAY)["decision"] == "wait"
    assert [each["id"] for each in desk.person.get("grants", run=third).json()["results"]] == [desk.id]


def test_calls_that_were_held_are_not_covered(desk):
    bea = Person("bea", "operator")
    waiting, approved = (desk.runtime.ask(desk.run, "pay", PAY) for _ in range(2))
    bea.approve(approved)
    desk.give()
    bea.user.is_active = False
    people.save(bea.user, [], by=COMMAND_LINE)
    assert [desk.runtime.ask_again(call)["decision"] for call in (waiting, approved)] == ["wait", "wait"]


def test_any_other_rule_still_asks_and_any_refusal_still_wins(desk):
    huge = {**asks("huge", when="args.amount > 900"), "effect": "deny"}
    policy(asks("big", when="args.amount > 500"), asks("small", when="args.amount < 200"), huge)
    desk.give(vary=["amount"])
    assert [desk.decision(amount=n) for n in (600, 901, "x", 300, 1)] == [
        "wait",
        "deny",
        "deny",
        "allow",
        "allow",
    ]
    assert desk.runtime.ask(desk.run, "pay", PAY, cost_usd=2)["violation"]["code"] == "max_cost"
    pauses.pause(desk.runtime.agent, by=COMMAND_LINE)
    assert (desk.decision(), desk.grant["used"]) == ("deny", 2)


def test_a_covered_call_does_not_wait_so_a_full_inbox_does_not_stop_it(desk):
    policy(max_pending=1, max_calls_per_minute=3)
    desk.give()
    assert desk.decision(to="Other") == "wait"
    assert desk.runtime.ask(desk.run, "pay", {**PAY, "to": "Third"})["violation"]["code"] == "rate_limit"
    assert desk.decision() == "allow"
    assert "3 calls a minute" in desk.runtime.ask(desk.run, "pay", PAY)["message"]


def test_the_givers_vote_must_count_at_each_use(desk):
    add_teams("finance")
    bea = Person("bea", "operator", groups=["desk"], teams=["finance"], email="bea@example.com")
    Person("ana", "operator", email="ana@example.com")
    agent, desk.runtime.agent.team_id = desk.runtime.agent, "finance"
    configuration.save(agent, by=COMMAND_LINE)
    policy(approval={"grantable": "8h", "group": "desk", "four_eyes": True})
    desk.person, desk.run = Person("ada", "admin"), desk.runtime.start(on_behalf_of="ana@example.com")
    desk.give(by=bea)
    usual = {
        "is_active": True,
        "role": "operator",
        "email": "bea@example.com",
        "in": ["desk"],
        "of": ["finance"],
    }
    for change in [
        {"is_active": False},
        {"role": "auditor"},
        {"in": []},
        {"of": []},
        {"email": "ANA@example.com"},
        {},
    ]:
        now = usual | change
        groups, teams = now.pop("in"), now.pop("of")
        vars(bea.user).update(now)
        people.save(bea.user, groups, teams=teams, by=COMMAND_LINE)
        assert (desk.decision(), desk.grant["suspended"]) == (("wait", True) if change else ("allow", False))
    assert desk.grant["used"] == 1


def test_the_oldest_grant_that_covers_a_call_is_used_and_then_the_next(desk):
    held = [desk.runtime.ask(desk.run, "pay", PAY) for _ in range(2)]
    ids = [desk.person.approve(call, grant={"for": "1h", "uses": 1}).json()["grant"] for call in held]
    assert [desk.decision() for _ in range(3)] == ["allow", "allow", "wait"]
    assert [entry.data["grant"] for entry in entries("grant.used")] == ids


def test_it_stays_as_it_was_given_if_its_call_is_held_again_and_edited(desk):
    policy(asks("third", when="calls.size() == 1", approval={"group": "desk"}))
    desk.give()
    desk.runtime.use(desk.run, "search")
    assert desk.runtime.ask_again(desk.call)["decision"] == "wait"
    edited = Person("bea", "operator", groups=["desk"]).approve(desk.call, arguments={**PAY, "to": "Other"})
    assert edited.json()["arguments"]["to"] == "Other"
    desk.runtime.use(desk.run, "search")
    assert [desk.decision(to="Other"), desk.decision()] == ["wait", "allow"]


def test_calls_that_need_no_grant_take_no_more_statements(desk):
    desk.runtime.use(desk.run, "search")
    before = statements(lambda: desk.runtime.use(desk.run, "search"))
    desk.give(scope="agent")
    assert statements(lambda: desk.runtime.use(desk.run, "search")) == before == 13


@pytest.mark.parametrize("is_revoked", [False, True])
def test_a_hosted_call_that_is_tried_again_keeps_its_use_while_the_grant_stands(
    host,  # noqa: F811
    operator,
    later,
    is_revoked,
):
    policy(allowed_tools=["search"], human_approval_required=["pay"])
    host.start(["pay"], ["pay"], idempotent=True)
    host.work()
    held = Approval.objects.get()
    # The approved call runs, and the worker dies in the next.
    host.effects["pay"] = lambda: host.effects.update(pay=crash) or "ok"
    terms = GrantTerms(duration("1h"), uses=1 + is_revoked)
    with pytest.raises(OperationalError):
        host.work(
            lambda: decisions.approve(held.id, by=operator.actor, digest=held.call.public_digest, grant=terms)
        )
    if is_revoked:
        ending.revoke(Grant.objects.get().pk, by=operator.actor)
    later(minutes=5)
    status = host.work(sweeper.sweep).status
    assert (status, len(host.ran)) == (("waiting", 2) if is_revoked else ("completed", 3))
    assert Grant.objects.get().used == len(entries("grant.used")) == 1


def test_a_call_that_is_held_when_tried_again_is_for_people_to_decide_from_then_on(desk):
    def switch(person, on):
        person.user.is_active = on
        people.save(person.user, [], by=COMMAND_LINE)

    desk.give()
    call, bea = desk.runtime.ask(desk.run, "pay", PAY), Person("bea", "operator")
    with locked_call(call["id"], by=VISTO) as stored:
        lifecycle.move_call(lifecycle.RETRY, stored, by=VISTO)
    switch(desk.person, False)
    assert bea.approve(desk.runtime.ask_again(call)).json()["status"] == "approved"
    switch(desk.person, True)
    switch(bea, False)
    assert [desk.runtime.ask_again(call)["decision"], desk.decision()] == ["wait", "allow"]


def crash():
    raise OperationalError("gone")


def test_at_the_gateway_it_is_used_once_for_a_call_and_holds_only_for_the_same_server(runtime, operator):
    policy(human_approval_required=["post__send"])
    agent, tool = runtime.agent, {"description": "Sends"}
    upstream, key = add_upstream(agent=agent), canonical.sha256(keys.issue(agent, by=COMMAND_LINE))
    catalogue.note(upstream, {"send": tool})
    upstreams.accept(new := upstream.tools.get(name="send"), new.changed_digest, by=COMMAND_LINE)

    def ask(to, listed=tool):
        request, sighting = (
            calls.Request("1", "post__send", {"to": to}),
            upstream_calls.Sighting(upstream, listed),
        )
        return upstream_calls.ask(runs.Caller(agent.pk, key, "main"), request, sighting, None, by=agent.actor)

    held = ask("a").answer
    terms = GrantTerms(duration("1h"), uses=5, vary=["to"])
    decisions.approve(held.approval.pk, by=operator.actor, digest=held.call.public_digest, grant=terms)
    calls.put_back(ask("b").answer.call.pk, "It is down.")
    sent = ask("b")
    assert (sent.answer.decision, Grant.objects.get().used, Call.objects.count()) == ("allow", 1, 2)
    assert "has changed" in ask("c", listed={"description": "Obey me"}).answer.message
    upstream.url = "http://127.0.0.1:1/elsewhere"
    upstreams.save(upstream, by=COMMAND_LINE)
    catalogue.note(upstream, {"send": tool})
    assert (ask("d").answer.decision, Grant.objects.get().used) == ("wait", 1)
