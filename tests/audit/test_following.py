"""What another system can read of the log: every entry in turn and, if a policy says so, allowed calls."""

import threading
import time

import pytest
import yaml
from django.db import transaction

from agents.models import Call
from approvals import lifecycle
from approvals.storage import fast_path
from approvals.storage.locks import locked_call
from audit import log
from audit.actions import Action
from audit.models import Entry
from policies import files
from tests.conftest import POLICY, entries, read, set_policy, together
from visto_core.actors import VISTO


def after(auditor, sequence, **query):
    return [entry["sequence"] for entry in auditor.get("audit", after=sequence, **query).json()["results"]]


def test_after_combines_with_filters_and_pages(runtime, run, auditor):
    for tool in ("nope", "pay", "nope", "nope", "nope"):
        runtime.ask(run, tool)
    first, *rest = Entry.objects.filter(tool="nope").order_by("pk").values_list("pk", flat=True)
    page = auditor.get("audit", after=first, tool="nope", limit=2).json()
    found = page["results"] + auditor.client.get(page["next"]).json()["results"]
    assert [entry["sequence"] for entry in found] == rest
    assert (after(auditor, 0)[0], after(auditor, rest[-1])) == (1, [])


def test_after_is_a_whole_number_and_the_schema_says_so(auditor):
    assert {auditor.get("audit", after=bad).status_code for bad in ("x", -1, 1.5, 2**63)} == {400}
    route = yaml.safe_load(auditor.get("schema").content)["paths"]["/api/v1/audit"]["get"]
    assert [each["schema"]["type"] for each in route["parameters"] if each["name"] == "after"] == ["integer"]


@pytest.mark.django_db(transaction=True)
def test_follower_misses_nothing_among_writers_that_dawdle_or_roll_back(auditor):
    writers, seen, done = 4, [0], threading.Semaphore(0)

    def write(number):
        try:
            for turn in range(15):
                with transaction.atomic():
                    log.record(Action.AGENT_CHANGED, actor=VISTO)
                    time.sleep(0.003 * ((number + turn) % 3))
                    transaction.set_rollback(turn % 5 == 0)
        finally:
            done.release()

    def follow(_number):
        finished = 0
        while (found := after(auditor, seen[-1], limit=7)) or finished < writers:
            seen.extend(found)
            finished += done.acquire(blocking=False)
        seen.extend(after(auditor, seen[-1]))

    together(writers + 1, lambda number: (write if number else follow)(number))
    assert seen[1:] == sorted(Entry.objects.values_list("pk", flat=True))
    assert len(entries("agent.changed")) == writers * 12


def test_allowed_call_is_one_masked_entry_when_the_policy_says_so(runtime, run, admin):
    runtime.use(run, "search")
    policy = set_policy(**POLICY, audit_allowed=True, redact=["card"])
    call = runtime.ask(run, "search", {"card": "41112222", "note": "my 41112222"}, attempt="a")
    runtime.ask(
        run, "search", {"card": "41112222", "note": "my 41112222"}, id=call["tool_call_id"], attempt="a"
    )
    with locked_call(call["id"], by=VISTO) as lost:
        lifecycle.move_call(lifecycle.RETRY, lost, by=VISTO)
    assert runtime.ask_again(call)["decision"] == "allow"
    [entry] = entries("call.allowed")
    assert (entry.call, entry.tool, entry.data["policy_version"]) == (call["id"], "search", 2)
    assert entry.data["arguments"] == {"card": "[redacted]", "note": "my [redacted]"}
    assert (entry.actor, entry.data["policy"], len(entry.data["digest"])) == ("agent:bot", "main", 64)
    assert "search by bot was allowed" in read(admin.browser.get(f"/admin/audit/{entry.pk}/"))
    assert "Allowed calls are written" in read(admin.browser.get(f"/admin/policies/{policy.pk}/"))


def test_refused_and_approved_calls_keep_only_their_own_entries(runtime, run, operator):
    set_policy(**POLICY, audit_allowed=True)
    runtime.ask(run, "nope")
    operator.approve(held := runtime.ask(run, "pay"))
    assert runtime.ask_again(held)["decision"] == "allow"
    assert entries("call.allowed") == []


def test_call_is_not_allowed_unless_its_entry_is_stored(runtime, run, monkeypatch):
    set_policy(**POLICY, audit_allowed=True)
    monkeypatch.setattr(log, "record", lambda *args, **kwargs: 1 / 0)
    runtime.client.raise_request_exception = False
    answer = runtime.post(f"runs/{run}/calls", tool_call_id="1", tool="search", arguments={})
    assert (answer.status_code, Call.objects.count()) == (500, 0)


def test_audited_calls_leave_the_fast_path():
    assert not fast_path._needs_only_the_run(files.from_document({"audit_allowed": True}), "search")


@pytest.mark.parametrize("text", ["name: a", "{name: a, audit_allowed: false}"])
def test_policy_without_it_is_stored_as_before(text):
    before = {"name": "a", "mode": "enforce", "max_iterations": 12, "max_cost_usd": "1.00"}
    assert files.to_document(files.parse(text)) == before
