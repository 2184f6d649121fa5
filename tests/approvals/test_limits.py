"""What the gate does with an agent that sends too much."""

import json

import pytest
from django.db import connection

from agents import batches, masking, pauses
from agents.models import Call, Run
from approvals import gate
from audit.models import Entry
from tests.conftest import POLICY, Runtime, entries, set_policy, together
from visto.api import answers
from visto_core.actors import COMMAND_LINE

LARGE = {"text": "x" * 5000}


def test_max_pending_counts_what_waits_in_any_run(runtime, run, outsider, operator, later):
    set_policy(**POLICY, max_pending=2, approval={"expires_after": "1h"})
    outsider.ask(outsider.start(), "pay")
    first, second, third = (runtime.ask(runtime.start(), "pay") for _ in range(3))
    assert (second["decision"], third["violation"]["code"]) == ("wait", "rate_limit")
    assert runtime.ask_again(first)["decision"] == "wait"
    assert operator.approve(first, arguments={"n": 1}).status_code == 200
    assert [runtime.ask(run, "pay")["decision"] for _ in range(2)] == ["wait", "deny"]
    assert runtime.ask_again(first)["decision"] == "allow"
    later(hours=2)
    assert runtime.ask(run, "pay")["decision"] == "wait"


@pytest.mark.django_db(transaction=True)
def test_parallel_runs_are_no_way_round_max_pending(runtime):
    set_policy(**POLICY, max_pending=3)
    callers = [(Runtime(runtime.agent), runtime.start()) for _ in range(10)]
    found = together(10, lambda n: callers[n][0].ask(callers[n][1], "pay")["decision"])
    assert found.count("wait") == 3


def test_a_paused_agents_large_arguments_are_stored_once(runtime, run):
    pauses.pause(runtime.agent, by=COMMAND_LINE)
    small, large = runtime.ask(run, "search", {"n": 1}), runtime.ask(run, "search", LARGE)
    assert (large["violation"]["code"], large["arguments"]) == ("agent_paused", LARGE)
    assert str([*Call.objects.values(), *Entry.objects.values()]).count(LARGE["text"]) == 1
    about_small, about_large = (entry.data for entry in entries("policy.violation"))
    assert about_small["arguments"] == small["arguments"]
    assert (about_large["arguments_omitted"], about_large["digest"]) == (True, large["digest"])


@pytest.mark.parametrize(("limit", "most"), [("PAUSED_CALLS_A_MINUTE", 2), ("PAUSED_BYTES_A_MINUTE", 10_000)])
def test_a_paused_agent_that_goes_on_gets_429(runtime, run, outsider, monkeypatch, later, limit, most):
    monkeypatch.setattr(gate, limit, most)
    runtime.ask(run, "nope", LARGE)
    pauses.pause(None, by=COMMAND_LINE)
    refused = [runtime.ask(run, "search", LARGE) for _ in range(2)]
    response = runtime.post(f"runs/{run}/calls", tool_call_id="more", tool="search", arguments={})
    assert (response.status_code, response["Retry-After"]) == (429, "60")
    assert "paused" in response.json()["detail"]
    assert Call.objects.count() == Run.objects.get().iterations == len(entries("policy.violation")) == 3
    assert runtime.ask_again(refused[0])["violation"]["code"] == "agent_paused"
    assert outsider.ask(outsider.start(), "search")["violation"]["code"] == "agent_paused"
    later(seconds=61)
    assert runtime.ask(run, "search")["violation"]["code"] == "agent_paused"


def test_a_long_run_is_streamed_with_the_same_fields_and_digest(runtime, operator, monkeypatch):
    set_policy(**POLICY, redact=["card"])
    runs = [runtime.start(input="4111 1111 ]}") for _ in range(2)]
    for run in runs:
        for number in range(5):
            runtime.use(run, "search", {"card": "4111 1111"}, result=[number])
    Call.objects.update(salt="the same in both runs")
    runtime.post(f"runs/{runs[0]}/finish")
    whole = [caller.get(f"runs/{runs[0]}").json() for caller in (runtime, operator)]
    monkeypatch.setattr(batches, "_BYTES", 3000)
    assert [len(calls) for calls in batches.of(Run.objects.get(pk=runs[0]).calls.all())] == [2, 2, 1]
    assert [json.loads(caller.get(f"runs/{runs[0]}").getvalue()) for caller in (runtime, operator)] == whole
    assert runtime.post(f"runs/{runs[1]}/finish").streaming
    assert len({entry.data["trajectory_digest"] for entry in entries("run.finished")}) == 1


def test_a_call_is_worded_as_its_schema_says(runtime, run, operator):
    runtime.use(run, "search", {"n": 1})
    runtime.report(runtime.ask(run, "search", cost_usd="0.125"), error="No")
    runtime.ask(run, "nope")
    operator.approve(runtime.ask(run, "pay"), arguments={"n": 2})
    set_policy(mode="observe")
    runtime.ask(run, "nope")
    assert [answers.call(call) for call in Call.objects.all()] == answers.Call(
        Call.objects.all(), many=True
    ).data


def test_the_inbox_reads_a_run_once_for_a_name_that_was_redacted_later(runtime, run, operator, monkeypatch):
    runtime.use(run, "search", {"card": "4111 1111"})
    runtime.ask(run, "pay", {"note": "4111 1111"})
    set_policy(**POLICY, redact=["card"])
    search, searched = masking._search, []
    monkeypatch.setattr(masking, "_search", lambda run: searched.append(run) or search(run))
    for _ in range(3):
        assert "note: [redacted]" in operator.browser.get("/admin/approvals/").text
    assert len(searched) == 1


@pytest.mark.parametrize(
    "many",
    [{"a": [{"b": 1}] * 80_000}, {f"k{n}": {"b": 1} for n in range(40_000)}, {"a": "\u200b" * 150_000}],
)
def test_the_review_page_folds_long_values_and_hides_none(runtime, run, operator, many):
    runtime.use(run, "search", many, result=many)
    call = runtime.ask(run, "pay", {**many, "to": "the last argument"})
    page = operator.browser.get(f"/admin/approvals/{call['approval']['id']}/").text
    assert len(page) < 4_000_000
    assert "the last argument" in page.partition("Raw JSON")[0]
    assert "more characters." in page


def test_the_health_check_fails_when_the_database_refuses_writes(db, client):
    assert client.get("/healthz").status_code == 200
    with connection.cursor() as cursor:
        is_sqlite = connection.vendor == "sqlite"
        cursor.execute("PRAGMA query_only = ON" if is_sqlite else "SET LOCAL transaction_read_only = on")
        status = client.get("/healthz").status_code
        if is_sqlite:
            connection.connection.execute("PRAGMA query_only = OFF")
    assert status == 503
