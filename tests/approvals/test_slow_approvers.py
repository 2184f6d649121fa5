"""A held call that must follow a recent look-up."""

from datetime import timedelta

from agents.models import Call
from approvals.models import Approval
from approvals.review import inbox
from tests.conftest import read, set_policy

FRESH = {"tool": "look", "same": ["order"], "within": "10m"}


def hold(runtime, run, **more):
    rule = {"name": "fresh", "tool": "pay", "after": FRESH, "effect": "deny", **more}
    set_policy(allowed_tools=["look"], human_approval_required=["pay", "write"], rules=[rule])
    runtime.use(run, "look", {"order": 1})
    return runtime.ask(run, "pay", {"order": 1})


def runs_out_at(call):
    return Approval.objects.get(call=call["id"]).runs_out_at


def test_a_hold_shows_and_is_sorted_by_when_its_look_up_is_too_old(runtime, run, operator, later):
    runtime.ask(run, "write")
    held = hold(runtime, run)
    assert runs_out_at(held) == Call.objects.get(tool="look").finished_at + timedelta(minutes=10)
    assert [each.call.tool for each in inbox.waiting(operator.actor)] == ["pay", "write"]
    assert held["approval"]["stale_at"]
    later(minutes=11)
    assert "too old now" in read(operator.browser.get(f"/admin/approvals/{held['approval']['id']}/"))
    operator.approve(held)
    assert runtime.ask_again(held)["violation"]["code"] == "order"


def test_a_look_up_made_while_it_waits_counts(runtime, run, operator, later):
    held = hold(runtime, run)
    first = runs_out_at(held)
    later(minutes=11)
    runtime.use(run, "look", {"order": 2})
    assert runs_out_at(held) == first
    runtime.use(run, "look", {"order": 1})
    assert runs_out_at(held) > first + timedelta(minutes=11)
    operator.approve(held)
    assert runtime.ask_again(held)["decision"] == "allow"


def test_a_rule_that_would_not_refuse_the_call_sets_no_time(runtime, run):
    assert hold(runtime, run, when="args.order > 1")["approval"]["stale_at"] is None
