"""An edit, and the re-check before an approved call runs, see the whole run."""

from datetime import timedelta
from functools import partial

import pytest
from django.utils import timezone

from agents.models import Call
from approvals import decisions
from approvals.errors import Conflict
from approvals.models import Approval, Vote
from tests.conftest import Person, entries, set_policy

PAID = 'calls.filter(c, c.tool == "pay" && c.status in ["pending", "approved", "running", "succeeded"])'
SMALL = {"name": "small", "tool": "pay", "when": "args.amount < 300", "effect": "ask"}


def cap(most, effect="deny"):
    total = f"cel.bind(paid, {PAID}, paid.size() == 0 ? 0 : paid[0].args.amount)"
    return {"name": "cap", "tool": "pay", "when": f"{total} + args.amount > {most}", "effect": effect}


def with_rules(*rules, **more):
    set_policy(allowed_tools=["*"], rules=rules, **more)


def test_an_edit_cannot_pass_a_cap_that_a_later_call_has_used(runtime, run, operator):
    with_rules(SMALL, cap(1000))
    waiting = runtime.ask(run, "pay", {"amount": 200})
    runtime.use(run, "pay", {"amount": 800})
    refused = operator.approve(waiting, arguments={"amount": 900})
    assert (refused.status_code, refused.json()["violation"]["rule"]) == (422, "cap")
    assert operator.approve(waiting).json()["status"] == "approved"
    assert runtime.ask_again(waiting)["decision"] == "allow"


@pytest.mark.parametrize(("effect", "decision"), [("deny", "deny"), ("ask", "wait")])
def test_the_recheck_counts_later_calls(runtime, run, operator, effect, decision):
    with_rules(SMALL)
    waiting = runtime.ask(run, "pay", {"amount": 200})
    runtime.use(run, "pay", {"amount": 900})
    operator.approve(waiting)
    terms = {"approval": {"quorum": 2}} if effect == "ask" else {}
    with_rules(SMALL, cap(1000, effect) | terms)
    again = runtime.ask_again(waiting)
    assert (again["decision"], again["violation"]["rule"]) == (decision, "cap")


@pytest.mark.parametrize(
    ("clause", "status"),
    [({"when": '!calls.exists(c, c.tool == "quote")'}, 422), ({"after": {"tool": "quote"}}, 200)],
)
def test_a_later_call_passes_for_an_earlier_one_only_under_after(runtime, run, operator, clause, status):
    with_rules(SMALL)
    waiting = runtime.ask(run, "pay", {"amount": 200})
    runtime.use(run, "quote")
    with_rules(SMALL, {"name": "quote-first", "tool": "pay", "effect": "deny", **clause})
    assert operator.approve(waiting, arguments={"amount": 100}).status_code == status


def test_a_call_is_not_part_of_its_own_history_nor_is_another_run(runtime, run, operator):
    with_rules(SMALL, cap(1000))
    waiting = runtime.ask(run, "pay", {"amount": 200})
    runtime.use(run, "search")
    other = runtime.start()
    for tool in ("search", "pay"):
        runtime.use(other, tool, {"amount": 900})
    assert operator.approve(waiting, arguments={"amount": 1000}).json()["status"] == "approved"
    assert runtime.ask_again(waiting)["arguments"] == {"amount": 1000}


def test_an_edit_cannot_make_a_call_the_twin_of_one_that_waits_behind_it(runtime, run, operator):
    once = {"name": "once", "tool": "pay", "once": {"same": ["invoice"]}, "effect": "deny"}
    with_rules(once, human_approval_required=["pay"])
    first = runtime.ask(run, "pay", {"invoice": 1})
    runtime.ask(runtime.start(), "pay", {"invoice": 2})
    assert operator.approve(first, arguments={"invoice": 2}).json()["violation"]["code"] == "duplicate"


def test_an_edit_deletes_the_stored_votes(runtime, run, operator):
    set_policy(human_approval_required=["pay"], approval={"quorum": 3})
    bea, eva = Person("bea", "operator"), Person("eva", "operator")
    call = runtime.ask(run, "pay", {"amount": 1})
    operator.approve(call)
    edited = bea.approve(call, arguments={"amount": 2}).json()
    assert [vote.person.username for vote in Vote.objects.all()] == ["bea"]
    assert eva.approve(call, digest=edited["digest"]).json()["status"] == "pending"


def test_the_vote_of_a_person_who_was_switched_off_does_not_count(runtime, run, operator):
    set_policy(human_approval_required=["pay"], approval={"quorum": 2})
    bea, eva = Person("bea", "operator"), Person("eva", "operator")
    call = runtime.ask(run, "pay")
    operator.approve(call)
    type(operator.user).objects.filter(username="olga").update(is_active=False)
    assert bea.approve(call).json()["status"] == "pending"
    assert eva.approve(call).json()["status"] == "approved"
    type(operator.user).objects.filter(username="eva").update(is_active=False)
    assert runtime.ask_again(call)["decision"] == "wait"


@pytest.mark.parametrize(("asked", "edited"), [(100, 900), (900, 100)])
def test_an_edit_can_shorten_the_expiry_and_never_lengthens_it(runtime, run, operator, asked, edited):
    urgent = {**SMALL, "when": "args.amount > 500", "approval": {"expires_after": "10m"}}
    with_rules(urgent, human_approval_required=["pay"], approval={"quorum": 2})
    operator.approve(runtime.ask(run, "pay", {"amount": asked}), arguments={"amount": edited})
    approval = Approval.objects.get()
    assert timedelta(minutes=5) < approval.expires_at - timezone.now() <= timedelta(minutes=10)
    assert Call.objects.get().deadline == approval.expires_at > approval.notice_at


def test_the_policys_schema_refuses_an_edit_by_field(runtime, run, operator):
    schema = {"properties": {"amount": {"minimum": 0}, "to": {"type": "string"}}, "required": ["to"]}
    set_policy(human_approval_required=["pay"], schemas={"pay": schema})
    call = runtime.ask(run, "pay", {"amount": 1, "to": "ana"})
    refused = operator.approve(call, arguments={"amount": -5}).json()
    assert refused["errors"] == {
        "arguments.amount": "arguments.amount must meet minimum: 0.",
        "arguments": "arguments: 'to' is a required property.",
    }
    (_hold, entry) = entries("policy.violation")
    assert (entry.actor, entry.code, entry.data["edit"]) == ("olga", "invalid_arguments", True)
    assert entry.data["arguments"] == {"amount": -5}


def test_what_an_edit_would_drop_is_known_beforehand_and_recorded_afterwards(runtime, run, operator):
    large = {
        "name": "large",
        "tool": "pay",
        "when": "args.n > 500",
        "effect": "ask",
        "approval": {"group": "f"},
    }
    huge = {"name": "huge", "tool": "pay", "when": "args.n > 999", "effect": "deny"}
    set_policy(human_approval_required=["pay"], rules=[large, huge])
    call = runtime.ask(run, "pay", {"n": 900})
    ask = partial(decisions.dropped_by_edit, call["approval"]["id"], by=operator.actor, digest=call["digest"])
    assert [list(ask(arguments={"n": n})) for n in (900, 800, 1000, 499)] == [[], [], [], ["large"]]
    with pytest.raises(Conflict):
        ask(arguments={"n": 1}, digest="another")
    operator.approve(call, arguments={"n": 499}, comment="As invoiced")
    data, approval = entries("approval.edited")[0].data, Approval.objects.get()
    assert [(each["rule"], each["group"]) for each in data["demands_dropped"]] == [("large", "f")]
    assert (data["comment"], approval.edit_comment, approval.edited_by) == (
        "As invoiced",
        "As invoiced",
        operator.user,
    )
