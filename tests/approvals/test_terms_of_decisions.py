"""What approving, editing, rejecting and settling insist on, and what they put on record."""

import pytest
from django.core.exceptions import PermissionDenied

from agents.hosted import registry
from agents.models import Call, Run
from agents.planning import Plan, Proposal
from agents.tools import Tool
from approvals import decisions, lifecycle, runs
from approvals.errors import Conflict, EditRefused, StaleDigest
from approvals.gateway import calls
from approvals.hosted import runner
from approvals.models import Approval
from approvals.notifications.models import Channel, Delivery, Event
from tests.conftest import Person, Runtime, add_agent, add_teams, entries, set_baseline, set_policy

ORDER = {"tool": "get_order", "with": {"order_id": "args.order_id"}, "show": ["paid"]}


def rule(name, effect="ask", tool="pay", **more):
    return {"name": name, "tool": tool, "effect": effect, **more}


def approval_of(call):
    return Approval.objects.get(call=call["id"])


def approve(call, person, **more):
    approval = approval_of(call)
    return decisions.approve(approval.pk, by=person.actor, digest=approval.call.shown_digest, **more)


def refusal_of(call, person, **arguments):
    with pytest.raises(EditRefused) as refused:
        approve(call, person, arguments=arguments)
    return refused.value


def post_in_slack(call):
    channel = Channel.objects.create(name="chat", kind="slack", events=[])
    about = {"run_id": call["run"], "call_id": call["id"], "approval": approval_of(call)}
    Delivery.objects.create(channel=channel, event=Event.REQUESTED, posted_as="C1 1.0", **about)


@pytest.fixture
def orders():
    return {"A7": {"paid": 90}, "B8": {"paid": 60}}


@pytest.fixture
def refund(orders, operator, monkeypatch):
    """A hosted agent's held call, whose fact Visto fetches."""
    schema = {"type": "object", "required": ["amount"]}
    tools = {
        "get_order": Tool("get_order", lambda order_id: orders[order_id], "", {}, read_only=True),
        "pay": Tool("pay", lambda **arguments: None, "", schema),
    }
    plan = Plan((Proposal("pay", {"order_id": "A7", "amount": 1}),))
    monkeypatch.setitem(registry.programs, "shop", registry.Program(lambda *_: plan, tools, example=""))
    rules = [rule("any"), rule("large", when="facts.order.paid > 70")]
    policy = set_policy(allowed_tools=["*"], facts={"order": ORDER}, rules=rules)
    add_agent("hosted", policy, program="shop")
    run = runs.start_hosted("hosted", by=operator.actor, input="Refund it")
    runner.advance(run.pk)
    call = Call.objects.get()
    return {"id": call.pk, "run": run.pk, "digest": call.shown_digest}


def test_an_edit_is_judged_on_its_own_facts_and_by_its_tools_schema(refund, operator):
    other = {"order_id": "B8", "amount": 1}
    dropped = decisions.dropped_by_edit(
        approval_of(refund).pk, by=operator.actor, digest=refund["digest"], arguments=other
    )
    assert list(dropped) == ["large"]
    said = refusal_of(refund, operator, order_id="A7").in_words
    assert "amount" in said
    assert said.endswith("The tool would not accept it.")
    edited = approve(refund, operator, arguments=other)
    assert (edited.status, list(edited.demands)) == ("pending", ["any"])


def test_changed_facts_are_recorded_and_shown_and_a_rejection_stands_on_any(
    refund, orders, operator, monkeypatch
):
    id, versions, record = approval_of(refund).pk, [], lifecycle.record
    post_in_slack(refund)
    Run.objects.update(version=1)

    def watched(action, call, **more):
        # Masks are cached by the version, so it must be the one that is then stored.
        versions.append(call.run.version)
        record(action, call, **more)

    monkeypatch.setattr(lifecycle, "record", watched)
    orders["A7"] = {"paid": 95}
    decisions.refresh_facts(id, by=operator.actor)
    assert versions == [Run.objects.get().version] == [2]
    assert [entry.data["approval"] for entry in entries("approval.facts_changed")] == [str(id)]
    assert Delivery.objects.filter(event=Event.UPDATED).count() == 1
    for service in (decisions.refresh_facts, decisions.reveal):
        with pytest.raises(StaleDigest):
            service(id, by=operator.actor, digest=refund["digest"])
    assert decisions.reject(id, by=operator.actor, digest=refund["digest"]).status == "rejected"


def test_a_refresh_that_fails_says_why(refund, orders, operator):
    orders.clear()
    with pytest.raises(Conflict, match=r"^No facts were looked up\. .*get_order.*try again later"):
        decisions.refresh_facts(approval_of(refund).pk, by=operator.actor)
    set_policy(allowed_tools=["*"], schemas={"pay": {"required": ["payee"]}})
    with pytest.raises(Conflict, match=r"^No facts were looked up\. .*payee"):
        decisions.refresh_facts(approval_of(refund).pk, by=operator.actor)


def test_a_call_with_no_facts_has_none_to_refresh(runtime, run, operator):
    with pytest.raises(Conflict, match=r"^No facts were looked up\.$"):
        decisions.refresh_facts(approval_of(runtime.ask(run, "pay")).pk, by=operator.actor)


def test_only_a_call_with_no_warning_is_approved_unopened(runtime, run, operator):
    odd, plain = (runtime.ask(run, "pay", {"to": to}) for to in ("a\u202eb", "ab"))
    with pytest.raises(Conflict, match="It has a warning"):
        approve(odd, operator, in_bulk=True)
    assert approve(plain, operator, in_bulk=True).status == "approved"
    assert approve(odd, operator).status == "approved"


def test_only_a_final_rejection_takes_its_twins_and_bars_the_call(runtime, run, operator):
    first, second, third = (runtime.ask(run, "pay") for _ in range(3))
    rejected = decisions.reject(approval_of(first).pk, by=operator.actor)
    assert rejected.call.message == "An operator rejected this call. Do not try it again unchanged."
    assert approval_of(second).status == "pending"
    decisions.reject(approval_of(second).pk, by=operator.actor, final=True)
    assert [approval_of(call).is_final for call in (first, second, third)] == [False, True, True]
    assert runtime.ask(run, "pay")["decision"] == "deny"


def test_a_vote_that_is_not_enough_is_recorded_and_shown(runtime, run, operator):
    set_policy(human_approval_required=["pay"], approval={"quorum": 2})
    call = runtime.ask(run, "pay")
    post_in_slack(call)
    approve(call, operator, comment="Checked")
    assert [entry.data["comment"] for entry in entries("approval.voted")] == ["Checked"]
    assert Delivery.objects.filter(event=Event.UPDATED).count() == 1


def test_an_edit_is_on_record_and_asks_anew(runtime, run, operator):
    fresh = rule("fresh", "deny", after={"tool": "look", "within": "10m"}, when="args.n > 1")
    large = rule("large", when="args.n > 1", approval={"quorum": 2})
    set_policy(allowed_tools=["*"], rules=[fresh, large, rule("small", when="args.n == 1")])
    runtime.use(run, "look")
    call = runtime.ask(run, "pay", {"n": 1})
    Channel.objects.create(name="hook", kind="webhook", events=[Event.REQUESTED])
    approve(call, operator, arguments={"n": 2})
    edited, (entry,) = approval_of(call), entries("approval.edited")
    assert edited.call.violation["rule"] == "large"
    assert (edited.stale_at - Call.objects.get(tool="look").finished_at).total_seconds() == 600
    expected = {"approval": str(edited.pk), "before": {"n": 1}, "after": {"n": 2}}
    expected |= {"digest_before": call["digest"], "digest": edited.call.shown_digest}
    assert {name: entry.data[name] for name in expected} == expected
    assert [each.approval for each in Delivery.objects.all()] == [edited]


def test_a_refused_edit_names_the_policy_that_refused_it(runtime, operator):
    set_baseline(rules=[rule("huge", "deny", when="args.n == 9")])
    theirs = rule("theirs", when="args.n == 5", approval={"by": "requester"})
    set_policy(human_approval_required=["pay"], rules=[theirs], schemas={"pay": {"required": ["n", "to"]}})
    call = runtime.ask(runtime.start(on_behalf_of="ana"), "pay", {"n": 1, "to": "ana"})
    Approval.objects.update(asking="page")
    huge, invalid = refusal_of(call, operator, n=9, to="ana"), refusal_of(call, operator, n=1)
    assert (huge.policy.name, invalid.policy.name) == ("company", "main")
    assert [each.in_words for each in (huge, invalid)] == [str(huge), str(invalid)]
    assert "no way to ask them" in refusal_of(call, operator, n=5, to="ana").in_words


def test_a_vouched_result_stops_counting_once_the_call_is_approved(runtime, run):
    operator = Person("olga", "operator", groups=["security"])
    leak = rule("leak", seen=["web"], approval={"group": "security"})
    set_policy(allowed_tools=["*"], kinds={"web": ["fetch"]}, rules=[leak])
    page = runtime.use(run, "fetch")
    approve(runtime.ask(run, "pay"), operator, trust=[page["id"]])
    assert runtime.ask(run, "pay")["decision"] == "allow"


def test_a_failure_can_only_be_settled_as_having_done_nothing(runtime, run, operator):
    call = runtime.ask(run, "search")
    runtime.report(call, error="Timed out")
    with pytest.raises(Conflict, match="already been settled"):
        decisions.settle(call["id"], by=operator.actor, ran=True, note="It did")
    settled = decisions.settle(call["id"], by=operator.actor, ran=False, note="It did not")
    assert (settled.status, settled.ran, settled.error) == ("failed", False, "Timed out")


def test_a_team_may_say_that_a_call_which_the_baseline_counts_ran_but_not_the_opposite(db):
    (team,) = add_teams("sales")
    set_baseline(rules=[rule("once", "deny", once={"same": ["n"]})])
    runtime = Runtime(add_agent("bot", set_policy(team=team, allowed_tools=["*"]), team=team))
    theirs = Person("tea", "operator", teams=["sales"])
    call = runtime.ask(runtime.start(), "pay", {"n": 1})
    calls.lose(call["id"])
    with pytest.raises(PermissionDenied, match="all teams"):
        decisions.settle(call["id"], by=theirs.actor, ran=False, note="No")
    assert decisions.settle(call["id"], by=theirs.actor, ran=True, note="Yes").status == "succeeded"
