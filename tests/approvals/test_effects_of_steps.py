"""What a step stores besides a status, and whom it tells."""

from datetime import timedelta

import pytest
from django.conf import settings
from django.utils import timezone

from agents.models import ArgumentKey, Call, KindMark, Run
from approvals import lifecycle, runs, then_run, wakeups
from approvals.models import Approval
from approvals.notifications.models import Channel, Delivery, Event
from approvals.storage.locks import locked_call, locked_run
from approvals.telemetry import spans
from tests.conftest import POLICY, entries, set_policy
from visto_core import clock
from visto_core.actors import COMMAND_LINE, VISTO
from visto_core.sentences import recalled, sentence, translated

ASK = {"name": "ask", "tool": "pay", "effect": "ask"}


def move(step, call, **fields):
    with locked_call(call["id"], by=VISTO) as row:
        vars(row).update(fields)
        Approval.for_call(row)
        lifecycle.move_call(step, row, by=VISTO)
    return Call.objects.get(pk=call["id"])


def listen(*events):
    Channel.objects.create(name="hook", kind="webhook", events=list(events))


def told():
    """The deliveries since the last look, with the ids of what they are about."""
    found = {
        each.event: (*(id and str(id) for id in (each.run_id, each.call_id, each.approval_id)), each.facts)
        for each in Delivery.objects.all()
    }
    Delivery.objects.all().delete()
    return found


def about(call):
    return call["run"], call["id"], call["approval"]["id"]


def watch(monkeypatch, module, name):
    seen = []
    monkeypatch.setattr(module, name, lambda row: seen.append(row.status))
    return seen


@pytest.fixture
def left(runtime, run):
    """A held call that Visto is to send unasked."""
    set_policy(allowed_tools=["*"], rules=[{**ASK, "approval": {"then": "run", "expires_after": "1h"}}])
    call = runtime.ask(run, "pay")
    Call.objects.update(visto_sends=True, then_run=True)
    return call


def test_a_stored_sentence_can_still_be_translated(runtime, run):
    def shouted(row, text):
        return translated(recalled(text, row.recipe_json), str.upper)

    running, held = runtime.ask(run, "search"), runtime.ask(run, "pay")
    lost = move(lifecycle.LOSE, running, error=sentence("Lost"))
    settled = move(lifecycle.SETTLE_NOT_RUN, running)
    assert [shouted(row, row.error) for row in (lost, settled)] == ["LOST", "LOST"]
    cancelled = move(lifecycle.CANCEL, held, message=sentence("Closed"))
    assert shouted(cancelled, cancelled.message) == "CLOSED"


def test_calls_are_found_by_their_arguments_as_asked_or_edited_unless_denied(runtime, run, operator):
    set_policy(**POLICY, rules=[{**ASK, "once": {"same": ["n"]}, "effect": "deny"}])
    runtime.ask(run, "forbidden", {"n": 1})
    assert not ArgumentKey.objects.exists()
    first = runtime.ask(run, "pay", {"n": 1})
    assert runtime.ask(run, "pay", {"n": 1})["decision"] == "deny"
    operator.approve(first, arguments={"n": 2})
    assert runtime.ask(run, "pay", {"n": 2})["decision"] == "deny"


@pytest.mark.parametrize("change", ["an edit", "a late report"])
def test_a_calls_kind_is_found_again_after(runtime, run, operator, change):
    kinds = {"web": [{"tool": "sh", "command": {"arg": "line", "runs": ["curl"]}}]}
    rules = [{**ASK, "seen": ["web"], "effect": "deny"}]
    set_policy(allowed_tools=["pay"], human_approval_required=["sh"], kinds=kinds, rules=rules)
    held = runtime.ask(run, "sh", {"line": "ls" if change == "an edit" else "curl x"})
    if change == "a late report":
        operator.approve(held)
        runtime.report(runtime.ask_again(held), error="Not sent", ran=False)
    assert runtime.ask(run, "pay")["decision"] == "allow"
    if change == "an edit":
        operator.approve(held, arguments={"line": "curl x"})
        runtime.ask_again(held)
    runtime.report(held, result="A page")
    assert runtime.ask(run, "pay")["decision"] == "deny"


def test_a_wait_and_a_run_each_end_once_in_a_trace(runtime, run, monkeypatch):
    waits, closings = watch(monkeypatch, spans, "waited"), watch(monkeypatch, spans, "run_closed")
    held = runtime.ask(run, "pay")
    move(lifecycle.REOPEN, held)
    runtime.use(run, "search")
    runs.cancel(run, by=COMMAND_LINE)
    assert (waits, closings) == (["cancelled"], ["cancelled"])


def test_a_decision_is_told_with_who_made_it(runtime, operator):
    theirs = {**ASK, "name": "theirs", "tool": "*", "approval": {"by": "requester"}}
    set_policy(allowed_tools=["*"], rules=[ASK, theirs])
    listen(Event.REQUESTED, Event.APPROVED, Event.REJECTED, Event.CALL_FINISHED)
    run = runtime.start(on_behalf_of="ana")
    both = runtime.ask(run, "pay")
    assert told() == {Event.REQUESTED: (*about(both), None)}
    asked = Approval.objects.get()
    assert (asked.comment, asked.reminded) == ("", False)
    operator.approve(both)
    runtime.post(f"approvals/{asked.pk}/confirm", digest=both["digest"])
    assert told() == {Event.APPROVED: (*about(both), {"decided_by": "olga", "edited": False})}
    runtime.report(runtime.ask_again(both), result="ok")
    assert told() == {}
    declined, rejected = runtime.ask(run, "pay", {"n": 1}), runtime.ask(run, "pay", {"n": 2})
    told()
    runtime.post(f"approvals/{declined['approval']['id']}/decline")
    assert told() == {Event.REJECTED: (*about(declined), {"decided_by": "requester", "edited": False})}
    operator.reject(rejected)
    assert told() == {Event.REJECTED: (*about(rejected), {"decided_by": "olga", "edited": False})}


def test_a_call_that_nobody_was_asked_about_expires_untold(runtime, run):
    listen(Event.EXPIRED)
    call = runtime.ask(run, "search")
    move(lifecycle.RETRY, call)
    assert (move(lifecycle.EXPIRE, call).status, told()) == ("expired", {})


def test_a_call_that_visto_sends_is_due_at_once_and_after_a_pause_when_put_back(left, operator, monkeypatch):
    now = timezone.now()
    monkeypatch.setattr(clock, "now", lambda: now)
    senders, waiters = watch(monkeypatch, wakeups, "wake_sender"), watch(monkeypatch, wakeups, "wake_waiters")
    listen(Event.CALL_FINISHED)
    operator.approve(left)
    assert (Call.objects.get().send_at, senders) == (now, ["approved"])
    running = move(lifecycle.ALLOW, left, attempt="a")
    assert (running.send_at, running.deadline) == (None, now + settings.REPORT_WITHIN)
    ends = now + timedelta(hours=1)
    now += timedelta(minutes=10)
    put_back = move(lifecycle.RETRY, left)
    assert (put_back.send_at, put_back.deadline) == (now + then_run.RETRY_AFTER, ends)
    move(lifecycle.ALLOW, left, attempt="a")
    assert told() == {}
    move(lifecycle.SUCCEED, left, result_json="1")
    assert (senders, waiters) == (["approved"], ["approved", "approved", "succeeded"])
    finished = (left["run"], left["id"], None, {"status": "succeeded", "ran": True})
    assert told() == {Event.CALL_FINISHED: finished}


def test_an_ordinary_approved_call_is_not_sent(runtime, run, operator):
    operator.approve(runtime.ask(run, "pay"))
    assert Call.objects.get().send_at is None


@pytest.mark.parametrize(("step", "status"), [("COMPLETE", "pending"), ("BLOCK", "cancelled")])
def test_a_runs_end_is_told_and_only_its_completion_spares_what_visto_sends(left, run, step, status):
    listen(Event.BLOCKED, Event.FINISHED)
    with locked_run(run, by=VISTO) as row:
        lifecycle.move_run(lifecycle.TABLE[step], row, by=VISTO)
    events = [Event.FINISHED, Event.BLOCKED] if step == "BLOCK" else [Event.FINISHED]
    assert told() == dict.fromkeys(events, (run, None, None, None))
    assert Call.objects.get().status == status


@pytest.mark.parametrize(
    ("fields", "needed"),
    [
        ({}, False),
        ({"was_held": True}, True),
        ({"violation_json": "{}"}, True),
        ({"violation_json": "{}", "was_observed": True}, False),
    ],
)
def test_a_call_needed_approval_if_it_was_held_or_granted(fields, needed):
    assert lifecycle.needed_approval(Call(**fields)) is needed


def test_only_a_held_calls_steps_are_logged_and_they_are_masked(runtime, run, operator):
    set_policy(**POLICY, redact=["card"])
    runtime.use(run, "search")
    held = runtime.ask(run, "pay", {"card": "41112222"})
    operator.approve(held)
    runtime.ask_again(held)
    assert [(entry.run, entry.call) for entry in entries("call.started")] == [(run, held["id"])]
    assert entries("approval.approved")[0].data["arguments"] == {"card": "[redacted]"}


def test_a_step_raises_its_runs_version_by_one(runtime, run):
    call = runtime.ask(run, "search")
    with locked_call(call["id"], by=VISTO) as row:
        row.run.version = 7
        lifecycle.move_call(lifecycle.LOSE, row, by=VISTO)
        assert row.run.version == 8


@pytest.mark.parametrize(("visto_runs_tools", "while_unknown"), [(False, "running"), (True, "waiting")])
def test_a_run_waits_while_any_call_needs_a_person(runtime, run, visto_runs_tools, while_unknown):
    def status_after(step, call):
        return move(step, call).run.status

    running = runtime.ask(run, "search")
    assert Run.objects.get().status == "running"
    first, second = (runtime.ask(run, "pay", {"n": n}) for n in (1, 2))
    Run.objects.update(visto_runs_tools=visto_runs_tools)
    assert [status_after(lifecycle.CANCEL, call) for call in (first, second)] == ["waiting", "running"]
    assert status_after(lifecycle.LOSE, running) == while_unknown
    assert status_after(lifecycle.SETTLE_RAN, running) == "running"


def test_an_ordinary_step_keeps_what_is_known_of_a_calls_kind(runtime, run):
    set_policy(allowed_tools=["*"], kinds={"web": ["fetch"]}, rules=[{**ASK, "seen": ["web"]}])
    page = runtime.ask(run, "fetch")
    runtime.ask(run, "pay")
    move(lifecycle.LOSE, page)
    assert [mark.number for mark in KindMark.objects.all()] == [1]
