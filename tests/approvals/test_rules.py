"""The policy file at the live gate, where history and totals come from the database."""

import json
from itertools import count

import pytest
from django.core.management import call_command

from agents import pauses, usage
from audit.models import Entry
from tests.conftest import Runtime, add_agent, entries, set_policy, together
from visto_core.actors import COMMAND_LINE

ORDER = {"name": "cost-first", "tool": "book", "effect": "deny"}
ONCE = {"name": "no-doubles", "tool": "book", "effect": "deny", "once": {"same": ["route"], "within": "1h"}}


def allow_all(**more):
    return set_policy(**{"allowed_tools": ["*"], "max_iterations": 100, **more})


def outcome(call):
    return call["violation"]["code"] if call["decision"] == "deny" else call["decision"]


def test_an_agent_that_reserves_first_is_refused_costs_the_route_and_then_reserves(runtime, run):
    call_command("policy", "apply", "examples/reparto.yaml")
    runtime.agent.policy = type(runtime.agent.policy).objects.get(name="reparto")
    runtime.agent.save()
    booking = {"ruta_id": "MAD-SEV", "fecha": "2030-01-10", "importe": 320, "vehiculo": "camion"}
    refused = runtime.ask(run, "reservar_vehiculo", booking)
    assert outcome(refused) == "order"
    assert "calcular_coste" in refused["message"]
    runtime.use(run, "calcular_coste", {"ruta_id": "MAD-SEV", "vehiculo": "camion"}, result=booking)
    assert outcome(runtime.ask(run, "reservar_vehiculo", {**booking, "importe": 1})) == "rule"
    assert outcome(runtime.ask(run, "reservar_vehiculo", booking)) == "allow"


@pytest.mark.parametrize("route", ["M-S", 'é "%_\\', 7, {"a": [1]}])
def test_only_a_fresh_success_with_the_same_argument_counts(runtime, run, later, route):
    allow_all(rules=[{**ORDER, "after": {"tool": "cost_*", "same": {"route": "id"}, "within": "2h"}}])
    runtime.report(runtime.ask(run, "cost_it", {"id": route}), error="down")
    runtime.ask(run, "cost_it", {"id": route})
    runtime.use(runtime.start(), "cost_it", {"id": route})
    assert outcome(runtime.ask(run, "book", {"route": route})) == "order"
    runtime.use(run, "Cost_It", {"id": route})
    for other in range(12):
        runtime.use(run, "cost_it", {"id": 100 + other})
    assert outcome(runtime.ask(run, "book", {"route": route})) == "allow"
    later(hours=3)
    assert outcome(runtime.ask(run, "book", {"route": route})) == "order"


def test_once_looks_across_the_runs_of_one_agent(runtime, run, later):
    policy = allow_all(rules=[ONCE])
    runtime.report(runtime.ask(run, "book", {"route": "A"}), error="full", ran=False)
    runtime.use(run, "book", {"route": "A"})
    assert outcome(runtime.ask(runtime.start(), "BOOK", {"route": "A", "note": "again"})) == "duplicate"
    assert outcome(runtime.ask(run, "book", {"route": "B"})) == "allow"
    colleague = Runtime(add_agent("colleague", policy))
    assert outcome(colleague.ask(colleague.start(), "book", {"route": "A"})) == "allow"
    later(hours=2)
    assert outcome(runtime.ask(run, "book", {"route": "A"})) == "allow"
    # It never reported, so nobody knows when it happened.
    assert outcome(runtime.ask(run, "book", {"route": "B"})) == "duplicate"


def test_a_held_call_is_not_a_repeat_of_itself(runtime, run, operator):
    allow_all(rules=[ONCE], human_approval_required=["book"])
    first = runtime.ask(run, "book", {"route": "A"})
    assert outcome(runtime.ask(run, "book", {"route": "A"})) == "duplicate"
    operator.approve(first)
    assert outcome(runtime.ask_again(first)) == "allow"


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("limit", "allowed"),
    [({"rules": [ONCE]}, 1), ({"max_cost_usd_per_day": "0.30"}, 3), ({"max_calls_per_minute": 4}, 4)],
)
def test_parallel_runs_are_no_way_round_a_limit(runtime, limit, allowed):
    allow_all(**limit)
    runs = [runtime.start() for _ in range(10)]
    callers = [Runtime(runtime.agent) for _ in runs]
    answers = together(10, lambda n: callers[n].ask(runs[n], "book", {"route": "A"}, cost_usd="0.10"))
    assert [answer["decision"] for answer in answers].count("allow") == allowed


def test_the_daily_budget_counts_what_was_reported_and_starts_again(runtime, later):
    runtime.report(runtime.ask(runtime.start(), "search", cost_usd="0.10"), result=1, cost_usd="0.60")
    allow_all(max_cost_usd_per_day=1)
    runtime.report(runtime.ask(runtime.start(), "search", cost_usd="0.40"), result=1, cost_usd="0.30")
    assert outcome(runtime.ask(runtime.start(), "search", cost_usd="0.11")) == "max_cost"
    assert outcome(runtime.ask(runtime.start(), "search", cost_usd="0.10")) == "allow"
    later(days=1)
    assert outcome(runtime.ask(runtime.start(), "search", cost_usd="1.00")) == "allow"


def test_refused_calls_do_not_keep_the_rate_limit_shut(runtime, run, later):
    allow_all(max_calls_per_minute=1)
    runtime.use(run, "search")
    later(seconds=40)
    assert outcome(runtime.ask(run, "search")) == "rate_limit"
    later(seconds=30)
    assert outcome(runtime.ask(run, "search")) == "allow"


def test_tokens_are_limited_for_a_run(runtime, run):
    allow_all(max_tokens=100)
    runtime.report(runtime.ask(run, "search", tokens=10), result=1, tokens=90)
    assert outcome(runtime.ask(run, "search", tokens=11)) == "max_tokens"
    assert outcome(runtime.ask(run, "search", tokens=10)) == "allow"


def test_conditions_count_parallel_calls_that_have_not_finished(runtime, run):
    when = 'calls.filter(c, c.tool == "book" && c.status != "denied").size() >= 2'
    allow_all(rules=[{**ORDER, "when": when}])
    assert [outcome(runtime.ask(run, "book")) for _ in range(3)] == ["allow", "allow", "rule"]


@pytest.mark.parametrize("mode", ["enforce", "observe"])
@pytest.mark.parametrize("which", ["bot", "--all"])
def test_a_pause_refuses_every_call(runtime, run, outsider, mode, which):
    allow_all(mode=mode)
    started = runtime.ask(run, "search", attempt="mine")
    call_command("agent", "pause", which)
    assert outcome(runtime.ask(run, "search")) == "agent_paused"
    assert outcome(runtime.ask_again(started, attempt="mine")) == "in_doubt"
    assert outcome(outsider.ask(outsider.start(), "search")) == (
        "allow" if which == "bot" else "agent_paused"
    )
    call_command("agent", "resume", which)
    assert outcome(runtime.ask(run, "search")) == "allow"
    assert [len(entries(action)) for action in ("agent.paused", "agent.resumed")] == [1, 1]


def test_an_approved_call_does_not_run_during_a_pause(runtime, run, operator):
    call = runtime.ask(run, "pay")
    operator.approve(call)
    pauses.pause(None, by=COMMAND_LINE)
    assert outcome(runtime.ask_again(call)) == "agent_paused"


def test_observe_mode_records_and_lifts_no_hold_or_rejection_that_exists(runtime, run, operator):
    held, rejected = runtime.ask(run, "pay"), runtime.ask(run, "write")
    operator.reject(rejected)
    set_policy(mode="observe", human_approval_required=["pay"])
    seen = [runtime.ask(run, "pay"), runtime.ask(run, "drop_table")]
    assert [(call["decision"], call["violation"], call["policy_version"]) for call in seen] == [
        ("allow", None, 2)
    ] * 2
    assert [entry.code for entry in entries("policy.observed")] == ["approval_required", "tool_not_allowed"]
    assert len(entries("policy.violation")) == 2
    assert [runtime.ask_again(call)["decision"] for call in (held, rejected)] == ["wait", "deny"]
    for address in (f"runs/{run}/", "policies/", "agents/", f"policies/{runtime.agent.policy_id}/"):
        assert "Only observ" in operator.browser.get(f"/admin/{address}").text


def test_redacted_values_reach_only_the_runtime(runtime, operator, auditor):
    secret = "hunter2-4111"
    allow_all(redact=["password"], human_approval_required=["login"])
    run = runtime.start(input=f"Log in with {secret}")
    call = runtime.ask(run, "login", {"users": [{"PassWord": secret}], "note": f"is {secret}"}, reason=secret)
    pages = [operator.browser.get("/admin/approvals/").text]
    operator.approve(call, comment=f"{secret} is right")
    allowed = runtime.ask_again(call)
    assert allowed["arguments"]["users"] == [{"PassWord": secret}]
    runtime.report(allowed, result={"echo": f"logged in with {secret}"})
    allow_all()

    approval = call["approval"]["id"]
    pages += [auditor.get(path).text for path in ("audit", "approvals", f"runs/{run}")]
    pages += [
        auditor.browser.get(f"/admin/{path}/").text
        for path in (f"approvals/{approval}", f"runs/{run}", "runs")
    ]
    pages.append(json.dumps(list(Entry.objects.values_list("payload"))))
    assert [secret in page for page in pages] == [False] * len(pages)
    assert all("[redacted]" in page for page in pages)


def test_the_daily_budget_holds_when_the_minute_turns_in_the_middle_of_a_decision(runtime, monkeypatch):
    allow_all(max_cost_usd_per_day="0.25")
    minutes = count()
    monkeypatch.setattr(usage, "_key", lambda agent: str(next(minutes)))
    answers = [outcome(runtime.ask(runtime.start(), "search", cost_usd="0.10")) for _ in range(3)]
    assert answers == ["allow", "allow", "max_cost"]
