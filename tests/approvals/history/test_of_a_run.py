"""What a stored history answers about the call's own run."""

import pytest

from agents import usage
from agents.history import erased_calls, queries
from agents.history.argument_index import Wanted
from agents.history.stored import StoredHistory
from agents.models import Call, Message, Run
from policies.engine import budgets
from policies.engine.asking import Asked
from policies.engine.condition_reads import Reads
from policies.engine.patterns import ToolSet
from tests.approvals.history.conftest import HOUR, NOW, new_call, start, store
from tests.conftest import add_agent, set_policy
from visto_core import sql

GET = ToolSet(["get"], ignore_case=True)


def test_what_a_run_has_used_leaves_out_the_call_itself():
    call = Call(run=Run(cost_usd=10, tokens=100), number=4, cost_usd=3, tokens=30)
    assert StoredHistory(call).used_by_run() == (3, 7, 70)


def test_messages_are_the_runs_own_from_before_the_call_newest_first(bot):
    run = start(bot)
    for each, text, before in [(run, "a", 0), (start(bot), "b", 0), (run, "c", 1), (run, "d", 2)]:
        Message.objects.create(run=each, key=text, text=text, calls_before=before, created_at=NOW)
    assert list(StoredHistory(Call(run=run, number=2)).messages()) == ["c", "a"]


def test_results_are_the_runs_earlier_successes_within_the_budget(bot, monkeypatch):
    run = start(bot)
    store(start(bot), "get", result_json="0")
    store(run, "get", {"n": 1}, result_json="11"), store(run, "get"), store(run, "get", status="failed")
    history = StoredHistory(store(run, status="running"))
    store(run, "get", result_json="5")
    size = 2 * budgets.A_ROW + len('{"n":1}11{}')
    monkeypatch.setattr(budgets, "HISTORY_BYTES", size)
    assert [(past.arguments, past.result) for past in history.results(GET)] == [({}, None), ({"n": 1}, 11)]
    monkeypatch.setattr(budgets, "HISTORY_BYTES", size - 1)
    with pytest.raises(budgets.OverBudget):
        list(history.results(GET))


@pytest.mark.parametrize("values", [{}, {"n": 1}])
def test_after_reads_only_the_runs_successes_in_its_window(bot, monkeypatch, values):
    run, one = start(bot), {"n": 1}
    store(start(bot), "get", one), store(run, "get", one, "failed"), store(run, "get", one, at=NOW - 2 * HOUR)
    store(run, "get", one, created_at=NOW - 3 * HOUR)
    history = StoredHistory(new_call(run))
    assert [(past.status, past.at) for past in history.succeeded(GET, values, NOW - HOUR)] == [
        ("succeeded", NOW)
    ]
    monkeypatch.setattr(budgets, "HISTORY_BYTES", 1)
    with pytest.raises(budgets.OverBudget, match="Start a new run"):
        list(history.succeeded(GET, values, None))


def test_a_condition_is_given_only_the_texts_that_it_reads(bot):
    run = start(bot)
    for tool in "abc":
        store(run, tool, {"n": 1}, result_json="2")

    def seen(fields, tools):
        earlier, _later = StoredHistory(new_call(run)).for_condition(
            Reads(frozenset(fields), frozenset(tools))
        )
        return [(each["args"], each["result"]) for each in earlier]

    assert seen(["args"], "ab") == [({"n": 1}, None), ({"n": 1}, None), ({}, None)]
    assert seen(["args", "result"], "") == [({}, None)] * 3


def test_what_the_rules_will_ask_is_read_ahead_unless_the_call_is_refused_anyway(db, monkeypatch):
    clauses = [
        {"after": {"tool": "get", "same": ["to"], "within": "1h"}},
        {"once": {"same": ["to"]}},
        {"when": "size(calls) > 3"},
    ]
    rules = [{"name": f"r{n}", "tool": "pay", "effect": "deny", **each} for n, each in enumerate(clauses)]
    agent = add_agent("bot", set_policy(allowed_tools=["*"], max_calls_per_minute=9, rules=rules))
    call, read = new_call(start(agent)), []
    monkeypatch.setattr(sql, "read_ahead", lambda *given: read.extend(map(vars, given)))

    def read_ahead(*, is_paused=False, **fields):
        read.clear()
        agent.is_paused = is_paused
        vars(call).update({"hallucinated": False, "arguments_json": "x" * 10_000} | fields)
        StoredHistory(call).read_ahead(agent.policies, Asked("pay", {"to": "ana"}, NOW))
        return read

    rate = vars(usage.calls_last_minute(agent, NOW))
    after = queries.first_candidates(call, Wanted(GET, {"to": "ana"}, NOW - HOUR, in_run=True))
    assert len(read_ahead()) == 5
    assert all(each in read for each in (rate, vars(after), vars(erased_calls.key_query())))
    assert not read_ahead(is_paused=True)
    assert not read_ahead(hallucinated=True)
    assert not read_ahead(arguments_json="x" * 10_001)
    assert rate not in read_ahead(status="approved")
