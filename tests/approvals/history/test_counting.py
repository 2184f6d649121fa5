"""`once` and `total` count the same calls, however those are stored and found."""

from dataclasses import replace
from decimal import Decimal

import pytest

from agents.history import argument_index, erased_calls, totals
from agents.history.argument_index import Wanted
from agents.history.stored import StoredHistory
from agents.models import Agent, ArgumentKey, Call, ErasedArgument, Run
from policies.engine import budgets
from policies.engine.counting import Alike, Grouping
from policies.engine.history import Counted, Unknowable
from policies.engine.patterns import ToolSet
from tests.approvals.history.conftest import HOUR, NOW, TOOLS, new_call, seal, start, store

GROUPING = Grouping(ToolSet(TOOLS, ignore_case=True), ("to",), False, HOUR, False, "amount")
STAGES = ["indexed", "unindexed", "sealed", "erased"]


def alike(arguments, **changes):
    return Alike(replace(GROUPING, **changes), "pay", arguments, NOW)


def reach(stage, agent):
    """Bring the stored calls to this stage, and return a new call of the agent."""
    if stage in ("sealed", "erased"):
        seal(*Run.objects.all())
    if stage in ("unindexed", "erased"):
        ArgumentKey.objects.all().delete()
    if stage == "erased":
        Call.objects.update(arguments_json="{}")
    if stage == "unindexed":
        Agent.objects.update(unindexed_until=NOW + HOUR)
    return new_call(start(Agent.objects.get(pk=agent.pk)))


@pytest.mark.parametrize("stage", STAGES)
def test_a_total_has_exactly_the_calls_of_its_group(bot, other, stage):
    run, ana = start(bot), {"to": "ana", "b": 1, "c": 2}
    for tool in ("read", "quote"):
        store(run, tool, ana | {"amount": 1000})
    store(run, "pay", {"to": "eva", "amount": 2000})
    store(run, "pay", {"to": "ana"})
    store(run, "pay", {"amount": 3000})
    store(run, "pay", ana | {"amount": 1000}, at=NOW - 2 * HOUR)
    store(run, "pay", ana | {"amount": 1000}, "failed", did_not_run=True)
    store(start(other), "pay", ana | {"amount": 1000})
    store(run, "pay", ana | {"amount": 1}, created_at=NOW - 2 * HOUR)
    store(run, "Re_fund_card", {"to": "ana", "amount": 2})
    store(run, "pay", {"to": "aNa  ", "amount": 4})
    store(run, "pay", {"to": "ana", "amount": 8}, "running", at=NOW - 2 * HOUR)
    failure = (str(store(run, "pay", {"to": "ana", "amount": 16}, "failed").pk),)
    call = reach(stage, bot)
    for asked, expected in [
        (alike(ana), Counted(15)),
        (alike(ana, exact=True), Counted(11)),
        (alike(ana, counts_failures=True), Counted(15, 16, failure)),
        (alike(ana, of=None), Counted(5)),
        (alike(ana, same=("to", "b", "c")), Counted(1)),
        (alike({"to": "ANA", "amount": 4}, same=None), Counted(4)),
        (alike(ana, same=()), Counted(5015)),
        (alike(ana, same=(), of=None, counts_failures=True), Counted(7, 1, failure)),
    ]:
        assert StoredHistory(call).total(asked) == expected
        assert totals.by_time(call, asked) == expected


@pytest.mark.parametrize("stage", STAGES)
def test_an_argument_that_is_left_out_is_the_same_only_as_another_left_out(bot, stage):
    run = start(bot)
    store(run, "pay", {"to": "eva", "note": 1}), store(run, "pay", {"to": "ana"})
    history = StoredHistory(reach(stage, bot))
    for arguments, same, made in [
        ({}, ("note",), 1),
        ({}, ("to",), 0),
        ({"to": "ana"}, ("to", "note"), 1),
        ({"to": "eva"}, ("to", "note"), 0),
        ({"to": "ana", "note": 1}, ("to", "note"), 0),
    ]:
        assert history.repeats(alike(arguments, same=same, of=None)) == Counted(made), (arguments, same)


def test_a_call_that_is_not_indexed_yet_is_no_repeat_of_itself(bot):
    store(start(bot), "pay", {"to": "ana"}, "running")
    reach("unindexed", bot)
    assert StoredHistory(Call.objects.get()).repeats(alike({"to": "ana"}, of=None)) == Counted()


@pytest.mark.parametrize("stage", ["indexed", "erased"])
def test_each_of_many_calls_counts_once_and_five_failures_are_named(bot, stage, monkeypatch):
    monkeypatch.setattr(erased_calls, "_BATCH", 4)
    run = start(bot)
    for status in ["succeeded"] * 7 + ["failed"] * 6:
        store(run, "pay", {"to": "ana", "amount": 1}, status)
    call, asked = reach(stage, bot), alike({"to": "ana"}, counts_failures=True)
    for counted in (StoredHistory(call).total(asked), totals.by_time(call, asked)):
        assert (counted.made, counted.failed, len(counted.failures)) == (7, 6, 5)


def test_after_the_first_few_every_row_comes_once_since_their_order_may_change():
    rows = list(range(1200))
    first, *rest = erased_calls._few_then_all(rows)
    assert (first, [row for batch in rest for row in batch]) == (rows[:10], rows)


def test_a_call_that_0_2_0_erased_is_known_in_the_usual_spellings(bot):
    run = start(bot)
    for to in ("AB CD", "Ab Cd", "Ab cd", "ab cd ", "aB cD"):
        store(run, "pay", {"to": to})
    call = reach("erased", bot)
    ErasedArgument.objects.filter(name=erased_calls.stored_key().folded_name(bot.pk, "to")).delete()
    assert StoredHistory(call).total(alike({"to": " aB cD"}, of=None)) == Counted(5)


def test_an_erased_call_with_too_many_arguments_leaves_doubt(bot, monkeypatch):
    monkeypatch.setattr(erased_calls, "MOST_NAMES", 2)
    run = start(bot)
    whole, cut = store(run, "pay", {"a": 1, "b": 2}), store(run, "pay", dict.fromkeys("abcd", 1))
    seal(run)

    def shares(call, name):
        return list(erased_calls.shares(bot.pk, [call.pk], Wanted(GROUPING.tools, {name: 1}, None), None))

    assert (shares(whole, "d"), shares(cut, "c")) == ([], [(cut.pk, Decimal(1))])
    with pytest.raises(Unknowable, match="too many arguments"):
        shares(cut, "d")


@pytest.mark.parametrize(("stage", "advice"), [("indexed", "shorten"), ("unindexed", "still indexing")])
def test_only_calls_that_may_count_spend_the_budget(bot, other, monkeypatch, stage, advice):
    run, asked = start(bot), alike({"to": "ana"}, of=None)
    for _ in range(11):
        store(run, "pay", {"to": "ana"})
    store(run, "pay", {"to": "ana"}, "denied"), store(start(other), "pay", {"to": "ana"})
    if stage == "indexed":
        store(run, "pay", {"to": "eva"})
    call, size = reach(stage, bot), 11 * (budgets.A_ROW + len('{"to":"ana"}'))
    for total in (StoredHistory(call).total, lambda asked: totals.by_time(call, asked)):
        monkeypatch.setattr(budgets, "HISTORY_BYTES", size)
        assert total(asked) == Counted(11)
        monkeypatch.setattr(budgets, "HISTORY_BYTES", size - 1)
        with pytest.raises(budgets.OverBudget, match=advice):
            total(asked)


def test_a_common_value_is_read_by_time_only_while_the_window_has_few_calls(bot, monkeypatch):
    monkeypatch.setattr(argument_index, "_ENOUGH_TO_BE_COMMON", 0)
    monkeypatch.setattr(totals, "_MANY_CALLS_SINCE", totals._MANY_CALLS_SINCE.replace("500", "0"))
    run, wanted = start(bot), Wanted.of(alike({"to": "ana"}))
    store(run, "pay", {"to": "ana"}, at=NOW - 2 * HOUR)
    assert totals.is_best_read_by_time(new_call(run), wanted)
    store(run, "pay", {"to": "ana"})
    assert not totals.is_best_read_by_time(new_call(run), wanted)
