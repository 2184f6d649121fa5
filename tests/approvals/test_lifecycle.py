"""The table, the constraints behind it, and the diagram of it in the docs."""

import re
from datetime import timedelta
from pathlib import Path

import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone

from agents.models import NEW, Call, CallStatus, Run, RunStatus
from approvals import gate, lifecycle, reporting, runs, wakeups
from approvals.models import Approval, ApprovalStatus
from approvals.storage.locks import locked_call
from approvals.upkeep import sweeper
from audit.models import Entry
from visto_core.actors import VISTO

STATUSES = {Call: CallStatus, Approval: ApprovalStatus, Run: RunStatus}
NOW = timezone.now()


def edges(model, but=None):
    return {
        (source, step.to, name)
        for name, step in lifecycle.TABLE.items()
        if step.model is model and step is not but
        for source in step.sources
    }


@pytest.mark.parametrize("model", [Approval, Run])
def test_the_diagram_in_the_docs_is_the_table(model):
    page = Path("docs/development.md").read_text()
    diagram = re.search(
        rf"```mermaid\n---\ntitle: {model.__name__}\n---\nstateDiagram-v2\n(.*?)```", page, re.S
    )[1]
    drawn = set()
    for line in diagram.splitlines():
        source, to, names = re.fullmatch(r" *(\S+) --> (\w+): (.+)", line).groups()
        drawn |= {(NEW if source == "[*]" else source, to, name) for name in names.split(", ")}
    assert drawn == edges(model)


def test_the_newcomers_diagrams_have_every_step_of_a_call_and_explain_every_status():
    section = Path("docs/concepts.md").read_text().split("## The life of a call")[1]
    drawn = re.findall(r"^ +(\S+) --> (\S+):", section.replace("[*]", "new"), re.M)
    committed = edges(Call, but=lifecycle.TAKE_BACK)
    assert sorted(drawn) == sorted({("new" if old == NEW else old, to) for old, to, _name in committed})
    first_column = " ".join(re.findall(r"^\| (.+?) \|", section, re.M))
    assert sorted(re.findall(r"`(\w+)`", first_column)) == sorted(CallStatus.values)


@pytest.mark.parametrize("model", STATUSES)
def test_every_status_can_be_reached(model):
    assert {to for _source, to, _name in edges(model)} == set(STATUSES[model].values)


def test_a_call_runs_only_when_new_or_approved_and_only_a_late_report_changes_an_ending():
    assert {source for source, to, _name in edges(Call) if to == "running"} == {NEW, "approved"}
    assert {name for _source, to, name in edges(Call) if to == "approved"} == {"APPROVE", "CONFIRM", "RETRY"}
    assert {source for source, _to, _name in edges(Call, but=lifecycle.TAKE_BACK)} == {
        NEW,
        "pending",
        "approved",
        "running",
        "unknown",
        "failed",
    }
    assert {to for source, to, _name in edges(Call, but=lifecycle.TAKE_BACK) if source == "failed"} == {
        "failed"
    }
    assert {source for source, _to, _name in edges(Run)} == {NEW, "running", "waiting"}


def test_a_step_that_the_table_lacks_is_refused_before_anything_is_written():
    # With no `db` fixture, a step that reached the database would fail in another way.
    for step in lifecycle.TABLE.values():
        for move, model in [(lifecycle.move_call, Call), (lifecycle.move_run, Run)]:
            for status in {NEW, *STATUSES[model].values} - set(step.sources if step.model is model else ()):
                row = model(status=status)
                with pytest.raises(lifecycle.IllegalStep):
                    move(step, row, by=VISTO)
                assert row.status == status


def test_a_denied_call_cannot_be_started(runtime, run):
    denied = runtime.ask(run, "nope")
    with (
        pytest.raises(lifecycle.IllegalStep, match="from denied to running"),
        locked_call(denied["id"], by=VISTO) as call,
    ):
        lifecycle.move_call(lifecycle.ALLOW, call, by=VISTO)


@pytest.mark.parametrize(
    ("model", "tool", "change"),
    [
        (Call, "pay", {"status": "paid"}),
        (Call, "pay", {"status": "running"}),
        (Call, "pay", {"deadline": None}),
        (Call, "pay", {"was_held": False}),
        (Call, "pay", {"finished_at": NOW}),
        (Call, "pay", {"live_agent": None}),
        (Call, "pay", {"result_json": "1"}),
        (Call, "nope", {"status": "running"}),
        (Call, "nope", {"status": "succeeded"}),
        (Call, "nope", {"status": "rejected"}),
        (Call, "nope", {"cost_usd": 1}),
        (Call, "nope", {"deadline": NOW}),
        (Call, "search", {"attempt": ""}),
        (Call, "search", {"status": "succeeded"}),
        (Call, "search", {"status": "unknown"}),
        (Approval, "pay", {"status": "approved"}),
        (Approval, "pay", {"status": "approved", "decided_at": NOW}),
        (Approval, "pay", {"status": "expired"}),
        (Approval, "pay", {"decided_at": NOW}),
        (Run, "pay", {"status": "completed"}),
        (Run, "pay", {"status": "done", "finished_at": NOW}),
        (Run, "pay", {"finished_at": NOW}),
        (Run, "pay", {"erased_at": NOW}),
        (Run, "pay", {"origin": "imported"}),
        (Run, "pay", {"lease_until": NOW}),
        (Run, "pay", {"visto_plans": True}),
    ],
)
def test_the_database_refuses_an_impossible_row(runtime, run, model, tool, change):
    runtime.ask(run, tool)
    with pytest.raises(IntegrityError, match="_fits_its_"), transaction.atomic():
        model.objects.update(**change)


def test_each_step_of_a_held_call_is_recorded_and_wakes_whom_it_should(runtime, run, operator, monkeypatch):
    woken, known = [], Entry.objects.count()
    monkeypatch.setattr(wakeups, "wake_waiters", lambda call: woken.append(call.status))
    call = runtime.ask(run, "pay", {"amount": 1})
    approval, digest = call["approval"]["id"], call["digest"]
    edited = operator.approve(call, arguments={"amount": 2}, comment="Less").json()["digest"]
    runtime.report(runtime.ask_again(call), result="ok")
    runtime.post(f"runs/{run}/finish")
    found = list(Entry.objects.order_by("sequence")[known:])
    assert [(entry.action, entry.actor) for entry in found] == [
        ("policy.violation", "agent:bot"),
        ("approval.edited", "olga"),
        ("approval.approved", "olga"),
        ("call.started", "agent:bot"),
        ("call.executed", "agent:bot"),
        ("run.finished", "agent:bot"),
    ]
    assert [entry.code for entry in found] == ["approval_required", *[""] * 5]
    assert found[0].data == {**call["violation"], "policy_version": 1, "approval": approval}
    change = {"before": {"amount": 1}, "after": {"amount": 2}, "digest_before": digest, "digest": edited}
    assert found[1].data == {
        "approval": approval,
        **change,
        "comment": "Less",
        "demands_dropped": [],
    }
    assert found[2].data == {
        "approval": approval,
        "arguments": {"amount": 2},
        "digest": edited,
        "comment": "Less",
    }
    assert found[3].data == {"digest": edited}
    assert sorted(found[4].data) == ["digest", "result_digest", "status"]
    assert (found[4].data["status"], found[4].data["digest"]) == ("succeeded", edited)
    assert (found[5].data["status"], found[5].data["calls"]) == ("completed", 1)
    assert woken == ["approved"]


def test_each_status_has_its_own_deadline(runtime, run, operator, later, settings):
    def time_left():
        return timedelta(minutes=round((Call.objects.get().deadline - timezone.now()).total_seconds() / 60))

    call = runtime.ask(run, "pay")
    assert time_left() == timedelta(hours=24)
    later(hours=20)
    operator.approve(call)
    assert time_left() == timedelta(hours=24)
    runtime.ask_again(call)
    assert time_left() == settings.REPORT_WITHIN


def test_visto_can_run_the_tools_of_a_run_that_it_does_not_plan(runtime, run, later):
    Run.objects.update(visto_runs_tools=True)
    call = gate.ask(run, gate.Request("1", "search", {}), by=VISTO).call
    own = runtime.post(f"runs/{run}/calls", tool_call_id="2", tool="search", arguments={})
    assert (own.status_code, runtime.report({"id": call.id}, result="made up").status_code) == (409, 409)
    assert runtime.post(f"runs/{run}/usage", id="1", tokens=1).status_code == 200
    # No worker holds it, so the call has a deadline, and then needs a person.
    later(hours=1)
    sweeper.sweep()
    assert (Call.objects.get().status, Run.objects.get().status, Run.objects.get().lease) == (
        "unknown",
        "waiting",
        0,
    )
    assert reporting.report(call.id, reporting.Outcome("late"), by=VISTO).status == "succeeded"
    assert runs.finish(run, by=runtime.agent.actor).status == "completed"
