import hashlib
from uuid import uuid4

import pytest

from agents.models import Call, Run
from approvals import decisions, gate, runs
from approvals.errors import Conflict
from approvals.models import Approval
from audit import log
from policies.engine import asking
from tests.conftest import POLICY, entries, set_policy


def state(runtime, run):
    return runtime.get(f"runs/{run}").json()


def outcome(call):
    return call["decision"], call["status"], call["violation"] and call["violation"]["code"]


def test_an_allowed_call_runs_once_and_writes_no_audit_entry(runtime, run):
    before = log.tip()
    again = runtime.ask_again(runtime.use(run, "search", {"q": "x"}, result={"hits": 2}))
    assert (again["decision"], again["result"]) == ("done", {"hits": 2})
    assert log.tip() == before


def test_an_approved_call_is_logged_from_hold_to_execution(runtime, run, operator):
    call = runtime.ask(run, "pay", {"amount": 100})
    assert state(runtime, run)["status"] == "waiting"
    assert runtime.get(f"calls/{call['id']}/wait", timeout=0).json() == {"status": "pending"}
    assert operator.approve(call).json()["decided_by"] == "olga"
    assert runtime.get(f"calls/{call['id']}/wait").json() == {"status": "approved"}
    assert state(runtime, run)["status"] == "running"
    assert runtime.ask_again(call)["decision"] == "allow"
    runtime.report(call, result="paid")
    logged = log.Entry.objects.filter(run=run).order_by("sequence").values_list("action", "actor")
    assert list(logged) == [
        ("policy.violation", "agent:bot"),
        ("approval.approved", "olga"),
        ("call.started", "agent:bot"),
        ("call.executed", "agent:bot"),
    ]


@pytest.mark.parametrize(
    ("tool", "expected", "approvals"),
    [
        ("pay", ("wait", "pending", "approval_required"), 1),
        ("drop_table", ("deny", "denied", "tool_not_allowed"), 0),
        ("PAY", ("deny", "denied", "tool_not_allowed"), 0),
    ],
)
def test_asking_five_times_is_one_call_and_one_violation(runtime, run, tool, expected, approvals):
    assert {outcome(runtime.ask(run, tool, id="same")) for _ in range(5)} == {expected}
    assert [entry.code for entry in entries("policy.violation")] == [expected[2]]
    assert (state(runtime, run)["iterations"], Approval.objects.count()) == (1, approvals)


@pytest.mark.parametrize(
    ("id", "tool", "amount"), [("a", "pay", 900), ("a", "pay", "100"), ("a", "write", 100), ("b", "pay", 100)]
)
def test_another_call_inherits_no_approval(runtime, run, operator, id, tool, amount):
    first = runtime.ask(run, "pay", {"amount": 100}, id="a")
    operator.approve(first)
    second = runtime.ask(run, tool, {"amount": amount}, id=id)
    assert second["decision"] == "wait"
    assert second["approval"]["id"] != first["approval"]["id"]


def test_an_approval_stays_in_its_run(runtime, run, operator):
    operator.approve(runtime.ask(run, "pay", id="a"))
    assert runtime.ask(runtime.start(), "pay", id="a")["decision"] == "wait"


def test_the_digest_ignores_key_order_and_keeps_large_integers(runtime, run, operator):
    call = runtime.ask(run, "pay", {"b": 2**63 - 1, "a": "ñ"}, id="a")
    text = '{"arguments":{"a":"ñ","b":9223372036854775807},"tool":"pay"}'
    assert call["digest"] == hashlib.sha256(text.encode()).hexdigest()
    assert runtime.ask(run, "pay", {"a": "ñ", "b": 2**63 - 1}, id="a")["id"] == call["id"]
    assert runtime.ask(run, "pay", {"a": "ñ", "b": 2**63 - 2}, id="a")["id"] != call["id"]
    assert operator.approve(call).json()["arguments"] == {"a": "ñ", "b": 2**63 - 1}
    assert runtime.ask_again(call)["arguments"] == {"a": "ñ", "b": 2**63 - 1}


def test_a_turn_replayed_after_each_approval_runs_each_tool_once(runtime, run, operator):
    turn, ran = [runtime.ask(run, "write", {"path": path}) for path in "abc"], []
    for approved in turn:
        operator.approve(approved)
        for call in turn:
            if runtime.ask_again(call)["decision"] == "allow":
                ran.append(call["arguments"]["path"])
                runtime.report(call, result="ok")
    assert ran == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("first", "second", "decision"),
    [
        ("a", "a", "allow"),
        ("a", "b", "in_doubt"),
        ("a", None, "in_doubt"),
        (None, None, "in_doubt"),
        ("", "", "in_doubt"),
    ],
)
def test_allow_is_repeated_only_to_its_attempt(runtime, run, first, second, decision):
    call = runtime.ask(run, "search", attempt=first)
    assert (call["decision"], runtime.ask_again(call, attempt=second)["decision"]) == ("allow", decision)


@pytest.mark.parametrize("event", ["closed", "overdue"])
def test_allow_is_not_repeated_too_late_but_the_result_is_taken(runtime, run, later, event):
    call = runtime.ask(run, "search", attempt="a", cost_usd="0.25")
    runtime.post(f"runs/{run}/finish") if event == "closed" else later(minutes=16)
    again = runtime.ask_again(call, attempt="a")
    assert (again["decision"], again["status"]) == ("in_doubt", "running" if event == "closed" else "unknown")
    assert state(runtime, run)["cost_usd"] == "0.25"
    assert runtime.report(call, result=1).json()["status"] == "succeeded"


@pytest.mark.parametrize(
    ("policy", "code"),
    [({"allowed_tools": ["search"]}, "tool_not_allowed"), ({**POLICY, "max_cost_usd": 0.1}, "max_cost")],
)
def test_an_approved_call_meets_the_current_policy(runtime, run, operator, policy, code):
    call = runtime.ask(run, "pay", cost_usd="0.50")
    set_policy(**policy)
    operator.approve(call)
    assert {outcome(runtime.ask_again(call)) for _ in range(2)} == {("deny", "denied", code)}
    assert [entry.code for entry in entries("policy.violation")] == ["approval_required", code]
    assert state(runtime, run)["cost_usd"] == "0.00"


def test_the_recheck_uses_the_calls_own_number_and_counts_its_cost_once(runtime, run, operator):
    set_policy(**POLICY, max_iterations=1)
    call = runtime.ask(run, "pay", cost_usd="1.00")
    assert runtime.ask(run, "search")["decision"] == "deny"
    operator.approve(call)
    assert runtime.ask_again(call)["decision"] == "allow"


def test_a_looser_policy_does_not_lift_a_hold(runtime, run):
    call = runtime.ask(run, "pay")
    set_policy(allowed_tools=["pay"])
    assert runtime.ask_again(call)["decision"] == "wait"


def test_a_rejection_is_final_and_says_why(runtime, run, operator, admin):
    call = runtime.ask(run, "pay", cost_usd="0.50")
    operator.reject(call, comment="Wrong account")
    late = admin.approve(call)
    assert (late.status_code, late.json()["detail"]) == (409, "olga has already rejected this call.")
    again = runtime.ask_again(call)
    assert outcome(again) == ("deny", "rejected", None)
    assert "Wrong account" in again["message"]
    assert state(runtime, run)["cost_usd"] == "0.00"


def test_an_approval_needs_the_digest_that_was_shown(runtime, run, operator):
    call = runtime.ask(run, "pay")
    assert operator.approve(call, digest="0" * 64).status_code == 409
    with pytest.raises(Conflict, match="stale"):
        decisions.approve(call["approval"]["id"], by=operator.actor, digest=None)
    assert runtime.ask_again(call)["decision"] == "wait"


@pytest.mark.parametrize(("approved", "why"), [(False, "Nobody decided"), (True, "not used in time")])
def test_a_call_expires_without_the_sweeper(runtime, run, operator, later, approved, why):
    call = runtime.ask(run, "pay", cost_usd="1.00")
    if approved:
        operator.approve(call)
    later(hours=25)
    assert operator.approve(call).status_code == 409
    assert len(entries("approval.expired")) == 1
    again = runtime.ask_again(call)
    assert outcome(again) == ("deny", "expired", None)
    assert why in again["message"]
    assert runtime.ask(run, "pay", cost_usd="1.00")["decision"] == "wait"


def test_closing_cancels_what_has_not_started(runtime, run, operator):
    pending, approved, _ = (runtime.ask(run, tool, cost_usd="0.10") for tool in ("pay", "write", "search"))
    operator.approve(approved)
    closed = runtime.post(f"runs/{run}/finish", final_output="Bye").json()
    assert [call["status"] for call in closed["trajectory"]] == ["cancelled", "cancelled", "running"]
    assert (closed["status"], closed["cost_usd"]) == ("completed", "0.10")
    assert operator.approve(pending).status_code == 409
    assert runtime.ask_again(approved)["decision"] == "deny"
    assert outcome(runtime.ask(run, "search")) == ("deny", "denied", "run_closed")
    assert runtime.post(f"runs/{run}/finish", final_output="Bye").status_code == 200
    assert runtime.post(f"runs/{run}/finish", error="Other").status_code == 409


def test_a_waiting_run_judges_siblings_and_waits_for_the_last(runtime, run, operator):
    first, second = runtime.ask(run, "pay"), runtime.ask(run, "write")
    runtime.use(run, "search")
    operator.approve(first)
    assert state(runtime, run)["status"] == "waiting"
    operator.reject(second)
    assert state(runtime, run)["status"] == "running"


def test_the_budget_may_be_spent_exactly_and_held_calls_reserve_it(runtime, run):
    answers = [runtime.ask(run, tool, cost_usd=0.1) for tool in ["pay"] + ["search"] * 10]
    assert [call["decision"] for call in answers] == ["wait"] + ["allow"] * 9 + ["deny"]
    assert state(runtime, run)["cost_usd"] == "1.00"


@pytest.mark.parametrize(
    ("reported", "total", "decision"),
    [
        (None, "1.00", "allow"),
        ("0.01", "0.02", "allow"),
        ("3", "6.00", "deny"),
        (10**9, "2000000000.00", "deny"),
    ],
)
def test_a_reported_cost_replaces_the_reservation(runtime, run, reported, total, decision):
    for call in [runtime.ask(run, "search", cost_usd="0.50") for _ in range(2)]:
        runtime.report(call, result=1, cost_usd=reported)
    assert state(runtime, run)["cost_usd"] == total
    assert runtime.ask(run, "search")["decision"] == decision


def test_refused_calls_are_iterations_and_a_refusal_beats_a_hold(runtime, run):
    for _ in range(11):
        runtime.ask(run, "nope")
    runtime.use(run, "search")
    violation = runtime.ask(run, "pay")["violation"]
    assert (violation["code"], violation["limit"], violation["observed"]) == ("max_iterations", 12, 13)


def test_a_full_run_refuses_new_calls_and_still_answers_old_ones(runtime, run):
    call = runtime.ask(run, "pay")
    Run.objects.update(iterations=gate.MAX_CALLS)
    refused = runtime.post(f"runs/{run}/calls", tool_call_id="x", tool="search", arguments={})
    assert refused.status_code == 409
    assert "10,000" in refused.json()["detail"]
    assert runtime.ask_again(call)["decision"] == "wait"


def test_only_a_started_call_takes_a_result_and_only_one(runtime, run):
    for tool in ("pay", "nope"):
        assert runtime.report(runtime.ask(run, tool), result=1).status_code == 409
    call = runtime.ask(run, "search")
    bodies = [{"error": "Down"}, {"error": "Down"}, {"error": "Other"}, {"result": 1}]
    assert [runtime.report(call, **body).status_code for body in bodies] == [200, 200, 409, 409]
    again = runtime.ask_again(call)
    assert (again["decision"], again["status"], again["error"]) == ("done", "failed", "Down")


@pytest.mark.parametrize(("module", "name"), [(asking, "enforce_policy"), (log, "record")])
def test_a_failure_while_deciding_allows_nothing_and_stores_nothing(runtime, run, monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *args, **kwargs: 1 / 0)
    response = runtime.post(f"runs/{run}/calls", tool_call_id="a", tool="pay", arguments={})
    assert response.status_code == 500
    assert (Call.objects.count(), Approval.objects.count(), Run.objects.get().iterations) == (0, 0, 0)


def test_arguments_that_were_no_object_are_refused_even_for_an_allowed_tool(runtime, run):
    request = gate.Request("1", "search", {"unparsed": "{oops"}, reason="To look", malformed=True)
    call = gate.ask(run, request, by=runtime.agent.actor).call
    assert (call.status, call.violation["code"], call.reason) == ("denied", "invalid_arguments", "To look")
    assert entries("policy.violation")[0].actor == "agent:bot"


def test_every_step_of_a_call_advances_its_run(runtime, operator):
    """The fast path and the search trust a run whose version has not moved."""
    set_policy(**POLICY, approval={"quorum": 2}, max_pending=1)
    run = runtime.start()
    call, versions = runtime.ask(run, "pay"), [Run.objects.get().version]
    for amount in (1, 2):
        call["digest"] = operator.approve(call, arguments={"amount": amount}).json()["digest"]
        versions.append(Run.objects.get().version)
    assert versions == [1, 2, 3]


def test_the_lock_itself_knows_no_run_of_another_agent(run, outsider):
    for run_id in (run, uuid4()):
        with pytest.raises(Run.DoesNotExist):
            gate.ask(run_id, gate.Request("1", "search", {}), by=outsider.agent.actor)


def test_closing_a_run_names_who_cancelled_its_call(runtime, run, operator):
    runtime.ask(run, "pay")
    runs.cancel(run, by=operator.actor)
    assert entries("approval.cancelled")[0].actor == "olga"
