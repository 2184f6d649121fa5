import pytest

from agents.models import Call, Run
from approvals.models import Approval
from approvals.notifications import outbox
from approvals.upkeep.sweeper import sweep
from tests.conftest import POLICY, entries, set_policy


@pytest.mark.parametrize(
    ("tool", "minutes", "status", "cost", "action"),
    [("pay", 24 * 60, "expired", 0, "approval.expired"), ("search", 15, "unknown", 1, "call.unknown")],
)
def test_a_call_lapses_at_its_deadline_and_once(runtime, run, later, tool, minutes, status, cost, action):
    call = runtime.ask(run, tool, cost_usd=1)
    later(minutes=minutes - 1)
    sweep()
    assert Call.objects.get().status == call["status"]
    later(minutes=2)
    sweep()
    sweep()
    assert (Call.objects.get().status, len(entries(action))) == (status, 1)
    assert (Run.objects.get().status, Run.objects.get().cost_usd) == ("running", cost)
    assert not Approval.objects.filter(status="pending").exists()


def test_only_an_idle_run_is_closed(runtime, later):
    set_policy(**POLICY, approval={"expires_after": "240h"})
    runs = _, active, waiting = [runtime.start() for _ in range(3)]
    runtime.ask(waiting, "pay")
    later(days=6)
    runtime.use(active, "search")
    later(days=2)
    sweep()
    assert [Run.objects.get(pk=run).status for run in runs] == ["cancelled", "running", "waiting"]


def test_one_bad_row_does_not_stop_the_sweep(runtime, run, later, monkeypatch):
    for tool in ("search", "pay"):
        runtime.ask(run, tool)
    monkeypatch.setattr(
        outbox, "prepare", lambda event, *about, **more: [] * (1 // (event != "call.unknown"))
    )
    later(hours=25)
    sweep()
    assert [call.status for call in Call.objects.all()] == ["running", "expired"]


def test_the_idle_run_of_a_coding_agents_session_is_completed(runtime, later):
    run = runtime.start(external_id="codex:s1:0a1b2c3d")
    later(days=8)
    sweep()
    assert Run.objects.values_list("status", "error").get(pk=run) == ("completed", "")
