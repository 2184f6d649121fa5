from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from agents.evaluation.records import CallRecord, RunRecord
from agents.history import argument_index
from agents.models import ErasedArgument, RetentionKey, Run
from approvals.tuning import service as tuning
from approvals.tuning.replay import replay
from approvals.upkeep import erasure, retention
from policies import files, versions
from policies.engine import budgets
from tests.conftest import Api, set_policy, together
from visto_core.actors import COMMAND_LINE

DAILY = {"of": "amount", "over": 1000, "within": "24h", "same": ["customer"]}


def cap(total=DAILY, tool="refund*", effect="deny", **more):
    rules = [{"name": "cap", "tool": tool, "total": total, "effect": effect}]
    return set_policy(allowed_tools=["*"], rules=rules, **more)


def ask(runtime, amount, tool="refund", **more):
    return runtime.ask(runtime.start(), tool, {"amount": amount, "customer": "c", **more})


def refund(runtime, amount, **more):
    call = ask(runtime, amount, **more)
    assert runtime.report(call, result="ok").status_code == 200
    runtime.post(f"runs/{call['run']}/finish")
    return call


def verdict(runtime, amount, **more):
    call = ask(runtime, amount, **more)
    if call["decision"] == "allow":
        runtime.report(call, error="So that it does not count", ran=False)
    return call["violation"]["code"] if call["violation"] else call["decision"]


def room(runtime, amount, **more):
    return (verdict(runtime, amount, **more), verdict(runtime, amount + 0.01, **more)) == ("allow", "rule")


def test_a_total_spans_the_agents_runs_and_the_rules_tools_for_one_customer(runtime, outsider, later):
    set_policy("other", allowed_tools=["*"])
    cap()
    refund(runtime, 100.1), refund(runtime, 200.2, tool="Refund_card"), ask(runtime, 300)
    refund(runtime, 900, customer="d"), refund(runtime, 900, tool="quote"), refund(outsider, 900)
    assert room(runtime, 399.7)
    later(hours=25)
    # The one that never reported may still be running.
    assert room(runtime, 700)


def test_a_call_with_very_many_arguments_counts_too(runtime):
    cap()
    refund(runtime, 600, **{f"a{n}": n for n in range(300)})
    assert room(runtime, 400)


def test_an_edit_cannot_pass_the_total_and_a_call_is_not_counted_against_itself(runtime, operator):
    cap(human_approval_required=["refund"])
    held = ask(runtime, 200)
    refund(runtime, 700, tool="refund_card")
    assert operator.approve(held, arguments={"amount": 301, "customer": "c"}).status_code == 422
    assert operator.approve(held, arguments={"amount": 300, "customer": "c"}).status_code == 200
    assert runtime.ask_again(held)["decision"] == "allow"
    assert room(runtime, 0, tool="refund_card")


def test_an_edit_to_another_customer_moves_the_amount(runtime, operator):
    cap(human_approval_required=["refund"])
    operator.approve(ask(runtime, 600), arguments={"amount": 600, "customer": "d"})
    assert room(runtime, 1000, tool="refund_card")
    assert room(runtime, 400, tool="refund_card", customer="d")


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("total", [DAILY, {"over": 6}])
def test_twenty_parallel_calls_in_different_runs_share_one_total(runtime, total):
    cap(total)
    runs = [runtime.start() for _ in range(20)]
    body = {"tool_call_id": "1", "tool": "refund", "arguments": {"amount": 150, "customer": "c"}}

    def call(number):
        api = Api(runtime.token)
        answer = api.post(f"runs/{runs[number]}/calls", **body).json()
        api.post(f"calls/{answer['id']}/result", result="ok")
        return answer["decision"]

    assert Counter(together(20, call)) == {"allow": 6, "deny": 14}


def test_a_customer_with_many_old_calls_is_read_by_the_window(runtime, later, monkeypatch):
    monkeypatch.setattr(argument_index, "_ENOUGH_TO_BE_COMMON", 1)
    cap()
    refund(runtime, 900)
    later(hours=25)
    refund(runtime, 300, customer="C "), refund(runtime, 900, customer="d")
    monkeypatch.setattr(argument_index, "search", None)
    assert room(runtime, 700)


def test_other_customers_erased_calls_cost_no_budget(runtime, erase, monkeypatch):
    cap()
    for number in range(3):
        refund(runtime, 900, customer=f"other-{number}")
    erase()
    monkeypatch.setattr(budgets, "HISTORY_BYTES", 150)
    assert verdict(runtime, 1) == "allow"


def test_only_the_window_and_the_customer_are_read_and_too_much_refuses(runtime, later, monkeypatch):
    cap()
    refund(runtime, 1, note="x" * 2000)
    monkeypatch.setattr(budgets, "HISTORY_BYTES", 1000)
    assert (verdict(runtime, 1), verdict(runtime, 1, customer="d")) == ("rule_error", "allow")
    later(hours=25)
    assert verdict(runtime, 1) == "allow"


@pytest.fixture
def erase(settings, later):
    def after_two_hours():
        settings.RETENTION = timedelta(hours=1)
        later(hours=2)
        retention.catch_up(seconds=60)
        assert not Run.objects.filter(finished_at__isnull=False, erased_at=None).exists()

    return after_two_hours


def test_a_total_holds_under_retention_which_keeps_no_other_number(runtime, erase, later):
    cap()
    (
        refund(runtime, 600.5, phone=600123123),
        refund(runtime, 900, customer="d"),
        refund(runtime, 77, tool="quote"),
    )
    erase()
    assert sorted(ErasedArgument.objects.exclude(amount="").values_list("amount", flat=True)) == [
        "600.5",
        "900",
    ]
    assert room(runtime, 399.5)
    cap({"over": 1, "same": ["customer"]})
    assert (verdict(runtime, 1), verdict(runtime, 1, customer="e")) == ("rule", "allow")
    cap()
    later(hours=23)
    assert room(runtime, 1000)


def test_a_total_that_is_newer_than_an_erasure_in_its_window_refuses(runtime, erase, later):
    set_policy(allowed_tools=["*"])
    refund(runtime, 600)
    erase()
    cap()
    assert "erased before any rule added up amount" in ask(runtime, 1)["message"]
    assert verdict(runtime, 1, customer="d") == "allow"
    later(hours=23)
    assert verdict(runtime, 1) == "allow"


def test_an_erased_call_that_may_have_counted_refuses(runtime, erase):
    cap()
    refund(runtime, 600, **{f"a{n}": n for n in range(300)}, zone="north")
    erase()
    assert room(runtime, 400)
    cap({**DAILY, "same": ["zone"]})
    assert verdict(runtime, 1, zone="north") == "rule_error"


def test_a_total_refuses_when_no_key_opens_what_is_kept(runtime, erase, monkeypatch):
    cap()
    refund(runtime, 600)
    erase()
    monkeypatch.setattr(RetentionKey, "is_unreadable", True)
    assert "VISTO_OLD_SECRET_KEYS" in ask(runtime, 1)["message"]
    # The manual's last resort.
    ErasedArgument.objects.all().delete(), RetentionKey.objects.all().delete()
    assert room(runtime, 1000)


def test_what_is_erased_on_request_counts_until_it_is_forgotten(runtime):
    cap()
    call = refund(runtime, 600)
    runtime.post(f"runs/{call['run']}/finish")
    erasure.erase_run(call["run"], by=COMMAND_LINE)
    assert (room(runtime, 1000), room(runtime, 400)) == (False, True)
    erasure.erase_run(call["run"], by=COMMAND_LINE, forget=True)
    assert room(runtime, 1000)


@pytest.mark.parametrize("total", [DAILY, {"over": 3, "within": "24h"}, {"of": "amount", "over": 1500}])
def test_a_backtest_of_a_total_agrees_with_the_gate(runtime, later, total):
    policy, decisions = cap(total), []
    for amount, customer, hours in [
        (600, "c", 1),
        (300, "c", 1),
        (200, "c", 1),
        (500, "d", 20),
        (700, "c", 2.5),
    ] * 2:
        later(hours=hours)
        call = ask(runtime, amount, customer=customer)
        runtime.report(
            call,
            **{"error": "No", "ran": False} if amount == 300 and len(decisions) > 4 else {"result": "ok"},
        )
        decisions.append(call["decision"])
    report = tuning.backtest_runs(versions.load(policy.current_id), Run.objects.all(), by=COMMAND_LINE)
    assert (report.allow, report.deny) == (decisions.count("allow"), decisions.count("deny"))
    assert 0 < report.deny < 10


def test_a_backtest_counts_what_a_younger_run_had_already_spent(runtime, later):
    policy, runs = cap(), [runtime.start() for _ in range(4)]
    for run, hours in zip(reversed(runs), [1, 1, 1, 23.5], strict=True):
        later(hours=hours)
        runtime.report(runtime.ask(run, "refund", {"amount": 400, "customer": "c"}), result="ok")
    report = tuning.backtest_runs(versions.load(policy.current_id), Run.objects.all(), by=COMMAND_LINE)
    assert (report.allow, [run for run, *_ in report.examples]) == (3, [runs[1]])
    agent, draft = Run.objects.first().agent, files.parse("name: p\nallowed_tools: ['*']")
    assert tuning.compare(agent, draft, most_calls=100, by=COMMAND_LINE).newly_allowed == 1


def test_a_backtest_misses_no_run_however_many_overlap_and_keeps_only_those_that_do(db):
    at = lambda minutes: datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=minutes)  # noqa: E731
    runs = [RunRecord(origin="live", started_at=at(minutes / 10)) for minutes in range(6000)]
    for run in runs:
        run.calls = [CallRecord("refund", {}, status="succeeded", asked_at=run.started_at)]
    runs[0].calls[0].asked_at = at(999)
    unread = iter(runs)
    replayed = replay([versions.load(cap({"over": 5999}).current_id)], unread)
    assert (next(replayed).run, next(unread)) == (runs[1], runs[3])
    *_, last = replay([versions.load(cap({"over": 5999}).current_id)], runs)
    assert (last.run, last.answers[0][0].rule) == (runs[0], "cap")
