"""Each kind of answer that the gate gives, and the entries that it and a report leave."""

import hashlib
import time
from datetime import timedelta
from decimal import Decimal

import pytest

from agents import pauses
from agents.history import kind_marks
from agents.hosted import registry
from agents.models import Call, KindMark, MaskedValue, Run
from agents.tools import Tool
from approvals import gate, runs, then_run
from approvals.errors import ForAnUpstream
from approvals.models import Approval
from approvals.storage.locks import locked_run
from approvals.telemetry import spans
from approvals.upkeep import erasure
from tests.conftest import add_agent, add_upstream, entries, set_baseline, set_policy
from visto_core.actors import COMMAND_LINE, VISTO
from visto_relay import answers

ASK = {"name": "ask", "tool": "pay", "effect": "ask"}
SURE = {**ASK, "name": "sure", "approval": {"by": "requester"}}


def rules(*each, **more):
    return set_policy(allowed_tools=["*"], rules=each, **more)


def only(action):
    (entry,) = entries(action)
    return entry.data


def test_a_plain_call_goes_once_and_is_traced_but_not_logged(runtime, run, monkeypatch):
    traced, before = [], time.time_ns()
    monkeypatch.setattr(spans, "decided", lambda call, began: traced.append((call, began)))
    request = gate.Request("1", "search", {}, cost_usd=Decimal("0.5"), tokens=7)
    answer = gate.ask(run, request, by=runtime.agent.actor)
    assert (answer.decision, answer.question, answer.confirmation) == ("allow", None, None)
    ((call, began),) = traced
    assert (call, before <= began <= time.time_ns()) == (answer.call, True)
    assert gate.ask(run, request, by=runtime.agent.actor).decision == "in_doubt"
    runtime.report({"id": call.pk}, result="ok", cost_usd="0.1", tokens=9)
    call.refresh_from_db()
    assert (call.asked_cost_usd, call.asked_tokens, call.tokens) == (Decimal("0.5"), 7, 9)
    assert (call.was_edited, entries("call.allowed")) == (False, [])


def test_a_held_call_is_on_record_from_its_hold_to_its_result(runtime, run, operator):
    held = runtime.ask(run, "pay")
    assert held["message"] == "pay needs a person's approval. Wait for the decision."
    hold = only("policy.violation")
    assert (hold["code"], hold["approval"]) == ("approval_required", held["approval"]["id"])
    operator.approve(held, arguments={"amount": 1})
    call = runtime.ask_again(held)
    assert (call["decision"], call.get("confirmation")) == ("allow", None)
    assert call["message"] == Call.objects.get().message != ""
    assert only("call.started") == {"digest": call["digest"]}
    runtime.report(call, result="paid")
    result_digest = hashlib.sha256(b'"paid"').hexdigest()
    executed = {"status": "succeeded", "digest": call["digest"], "result_digest": result_digest}
    assert only("call.executed") == executed


def test_a_report_that_it_ran_after_all_is_on_record(runtime, run, operator):
    operator.approve(call := runtime.ask(run, "pay"))
    runtime.report(runtime.ask_again(call), error="Down", ran=False)
    assert only("call.executed")["ran"] is False
    runtime.report(call, error="Down")
    late = {"was": "failed", "status": "failed", "ran": True, "error": "Down", "digest": call["digest"]}
    assert only("call.contradicted") == late


def test_a_requesters_yes_is_given_or_takes_a_prompt(runtime):
    rules(SURE)
    run = runtime.start(on_behalf_of="carla")
    assert runtime.ask(run, "pay", asking="page")["decision"] == "deny"
    held = runtime.ask(run, "pay")
    assert held["decision"] == "wait"
    runtime.post(f"approvals/{held['approval']['id']}/confirm", digest=held["digest"])
    assert runtime.ask_again(held)["confirmation"] == "given"
    set_baseline(mode="observe", rules=[ASK])
    call = runtime.ask(run, "pay", asking="prompt")
    assert (call["decision"], call["confirmation"]) == ("allow", "prompt")
    assert (only("call.prompted")["digest"], only("call.prompted")["rule"]) == (call["digest"], "sure")
    assert only("policy.observed")["rule"] == "ask"


def test_a_condition_knows_the_agent_and_the_run(runtime, operator):
    when = (
        "agent == 'bot' && run.input == 'Go' && run.labels.env == 'prod'"
        " && run.on_behalf_of == 'olga' && run.external_id == 'x'"
    )
    proven = {"name": "proven", "tool": "write", "when": "run.proven", "effect": "ask"}
    rules({**ASK, "when": when, "approval": {"four_eyes": True}}, proven)
    run = runtime.start(input="Go", labels={"env": "prod"}, on_behalf_of="olga", external_id="x")
    assert [runtime.ask(run, tool)["decision"] for tool in ("pay", "write")] == ["wait", "allow"]
    olga = runtime.agent.actor_for(operator.actor)
    own, _ = runs.start(by=olga)
    assert gate.ask(own.pk, gate.Request("1", "write", {}), by=olga).decision == "wait"


def test_a_calls_own_tokens_count_and_its_secrets_are_learnt(runtime, run):
    rules(max_tokens=10, redact=["card"])
    assert runtime.ask(run, "search", {"card": "4111"}, tokens=11)["decision"] == "deny"
    assert MaskedValue.objects.get().value == "4111"


def test_a_closed_run_takes_no_call_and_knows_its_own_even_when_erased(runtime, run):
    call = runtime.use(run, "search")
    runtime.post(f"runs/{run}/finish")
    assert runtime.ask_again(call)["decision"] == "done"
    assert runtime.ask(run, "search")["violation"]["code"] == "run_closed"
    erasure.erase_run(run, by=COMMAND_LINE)
    assert runtime.ask_again(call)["id"] == call["id"]


def test_a_final_rejection_refuses_what_nothing_else_does(runtime, run, operator):
    operator.reject(runtime.ask(run, "pay"), final=True)
    assert runtime.ask(run, "pay")["violation"]["code"] == "rejected"
    pauses.pause(runtime.agent, by=COMMAND_LINE)
    assert runtime.ask(run, "pay")["violation"]["code"] == "agent_paused"


def test_only_new_calls_during_a_pause_are_too_many(runtime, run, monkeypatch):
    monkeypatch.setattr(gate, "PAUSED_CALLS_A_MINUTE", 1)
    assert [runtime.ask(run, "nope")["decision"] for _ in range(2)] == ["deny", "deny"]
    pauses.pause(runtime.agent, by=COMMAND_LINE)
    runtime.ask(run, "search", {"text": "x" * 5000})
    assert entries("policy.violation")[-1].data["arguments"] == {}
    assert runtime.post(f"runs/{run}/calls", tool_call_id="x", tool="search", arguments={}).status_code == 429


def test_an_upstreams_tool_is_not_let_go_unless_a_program_has_its_own(runtime, run, operator, monkeypatch):
    tools = {"mail__own": Tool("mail__own", lambda: "ok", "", {})}
    monkeypatch.setitem(registry.programs, "own", registry.Program(lambda *_: None, tools, example=""))
    hosted = add_agent("hosted", rules(), program="own")
    add_upstream(agent=runtime.agent)
    add_upstream("mail", agent=hosted)
    with pytest.raises(ForAnUpstream):
        gate.ask(run, gate.Request("1", "post__send", {}), by=runtime.agent.actor)
    with locked_run(runs.start_hosted("hosted", by=operator.actor, input="Go").pk, by=VISTO) as its_run:
        gate.require_its_runner(its_run, "mail__own", by=VISTO, lease=1)
        with pytest.raises(ForAnUpstream):
            gate.require_its_runner(its_run, "mail__send", by=VISTO, lease=1)


def test_a_call_that_visto_will_run_says_so_and_bars_its_twin(runtime, run):
    rules({**ASK, "approval": {"then": "run"}})
    other = runtime.start()
    Run.objects.update(visto_runs_tools=True)

    def ask(run, id):
        return gate.ask(run, gate.Request(id, "pay", {}), by=VISTO)

    assert ask(run, "1").message.endswith(f"Wait for the decision. {then_run.NOTE}")
    assert ask(other, "2").call.violation["code"] == "duplicate"
    pauses.pause(runtime.agent, by=COMMAND_LINE)
    assert ask(other, "3").call.violation["code"] == "agent_paused"


def test_a_call_that_visto_sends_is_waited_for_or_in_doubt():
    sending, lost = (gate.answer_for(Call(visto_sends=True, status=each)) for each in ("running", "unknown"))
    assert (sending.decision, "Ask again" in sending.message) == ("wait", True)
    assert (lost.decision, lost.message) == ("in_doubt", answers.UNKNOWN)


def test_an_observed_hold_is_news_unless_people_answered_that_policys(runtime, run, operator):
    operator.approve(call := runtime.ask(run, "pay"))
    rules(ASK, mode="observe")
    assert (runtime.ask_again(call)["decision"], entries("policy.observed")) == ("allow", [])
    set_baseline(rules=[ASK])
    operator.approve(call := runtime.ask(run, "pay"))
    runtime.ask_again(call)
    assert only("policy.observed")["source"] == "policy"


def test_a_repeated_look_up_gives_more_time_only_to_calls_that_still_wait(runtime, run, operator, later):
    rules(ASK, {**ASK, "name": "fresh", "after": {"tool": "look", "within": "10m"}, "effect": "deny"})
    runtime.use(run, "look")
    waiting, rejected = (runtime.ask(run, "pay") for _ in range(2))
    operator.reject(rejected)
    later(minutes=5)
    runtime.use(run, "look")
    first, second = (call.finished_at for call in Call.objects.filter(tool="look").order_by("number"))
    stale = [Approval.objects.get(call=call["id"]).stale_at for call in (rejected, waiting)]
    assert stale == [first + timedelta(minutes=10), second + timedelta(minutes=10)]
    later(minutes=11)
    assert runtime.ask(run, "pay")["violation"]["code"] == "order"


def test_calls_are_marked_by_kind_before_any_rule_asks(runtime, run, monkeypatch):
    monkeypatch.setattr(kind_marks, "CALLS_BETWEEN_SCANS", 2)
    rules({**ASK, "seen": ["saved", "read_only"]}, kinds={"saved": ["save"]})
    for _ in range(2):
        runtime.use(run, "save")
    assert KindMark.objects.get().number == 1


def test_under_redaction_every_entry_has_the_salted_digest(runtime, operator):
    rules(ASK, {**SURE, "tool": "write"}, redact=["card"], audit_allowed=True)
    run = runtime.start(on_behalf_of="carla")
    operator.approve(held := runtime.ask(run, "pay"))
    runtime.report(runtime.ask_again(held), error="Down", ran=False)
    runtime.report(held, result="paid", arguments={"n": 1})
    stored = Call.objects.get()
    assert stored.salt
    assert held["digest"] != stored.digest
    for action in ("call.started", "call.executed", "call.mismatched", "call.contradicted"):
        assert entries(action)[-1].data["digest"] == held["digest"]
    salted = hashlib.sha256(f'{stored.salt}"paid"'.encode()).hexdigest()
    assert entries("call.executed")[-1].data["result_digest"] == salted
    assert runtime.ask(run, "search")["digest"] == only("call.allowed")["digest"]
    assert runtime.ask(run, "write", asking="prompt")["digest"] == only("call.prompted")["digest"]
