"""What a memory of an agent's calls answers, as their states change and time passes."""

from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from policies.engine.asking import Asked, Setting, judge
from policies.engine.counting import Alike
from policies.engine.facts import Reading
from policies.engine.history import Counted, Witness
from policies.engine.kinds import OfKind
from policies.engine.memory import CannotTell, Event, Hidden, Memory
from tests.policies.judging import policy, rule

NOW = datetime(2026, 3, 2, 12, tzinfo=UTC)
TICK, SECOND, HOUR = timedelta.resolution, timedelta(seconds=1), timedelta(hours=1)
CAPPED = "rules: [{name: r, tool: book, effect: deny, when: facts.trip.price > 100}]"


def event(tool="book", arguments=None, at=NOW, **more):
    return Event(tool, arguments or {}, at=at, **more)


def checked(run, under, call, setting=None):
    asked = Asked(call.tool, call.arguments, call.at, facts=run.facts_of(call))
    return judge(under, asked, setting or Setting(), run)


def code(*given):
    return found.code if (found := checked(*given).violation) else "allow"


def total(memory, at=NOW):
    return memory.total(Alike(memory.policy.groupings[0], "book", {}, at))


def test_a_total_keeps_failures_apart_and_follows_each_calls_state():
    memory = Memory(rule("total: {of: amount, over: 100}"))
    run = memory.start_run()
    run.record(event("look", {"amount": 50}))
    for amount, status in [(1, "succeeded"), (2, "running"), (4, "failed"), (8, "failed"), (16, "denied")]:
        run.record(event("book", {"amount": amount}, status=status))
    assert total(memory) == Counted(3, 12)
    run.record(event("book", {"amount": 2}, status="failed", number=3))
    assert total(memory) == Counted(1, 14)


def test_a_success_counts_to_the_end_of_its_window_and_an_unfinished_call_at_any_age():
    memory = Memory(rule("total: {of: amount, over: 100, within: 1h}"))
    run = memory.start_run()
    run.record(event("book", {"amount": 1}))
    run.record(event("book", {"amount": 2}, status="unknown"))
    assert total(memory, NOW + HOUR) == Counted(3)
    assert total(memory, NOW + HOUR + TICK) == Counted(2)


@pytest.mark.parametrize("clause", ["once: {}", "once: {same: [id]}", "total: {of: amount, over: 9}"])
def test_lost_arguments_leave_a_question_about_them_open(clause):
    memory = Memory(rule(clause))
    memory.start_run().record(event(hidden=Hidden.LOST))
    with pytest.raises(CannotTell):
        total(memory)


def test_a_plain_count_needs_no_arguments():
    memory = Memory(rule("total: {over: 9}"))
    memory.start_run().record(event(hidden=Hidden.LOST))
    assert total(memory) == Counted(1)


def test_a_sealed_call_is_left_out_only_if_it_is_known_to_be_another():
    def ask(id, **more):
        memory = Memory(rule("once: {same: [id]}"), **more)
        memory.start_run().record(event(hidden=Hidden.SEALED))
        return memory.total(Alike(memory.policy.groupings[0], "book", {"id": id}, NOW))

    def was_sealed(alike):
        return alike.arguments == {"id": 7}

    assert ask(8, was_sealed=was_sealed) == Counted()
    with pytest.raises(CannotTell):
        ask(7, was_sealed=was_sealed)
    with pytest.raises(CannotTell):
        ask(8)


def test_a_call_is_in_the_minute_after_it_was_asked_for_unless_it_is_denied():
    run = Memory(policy("max_calls_per_minute: 9")).start_run()
    assert run.calls_last_minute(NOW) == 0
    run.record(event(status="running"))
    run.record(event(status="denied"))
    run.record(event(at=NOW + SECOND))
    run.record(event(at=NOW + SECOND))
    run.record(event(at=NOW + 2 * SECOND, number=1))
    assert run.calls_last_minute(NOW + 60 * SECOND - TICK) == 3
    assert run.calls_last_minute(NOW + 60 * SECOND) == 2
    assert run.calls_last_minute(NOW + 61 * SECOND) == 0


def test_calls_with_no_real_times_meet_no_limit_on_a_minute():
    run = Memory(policy("max_calls_per_minute: 9"), has_times=False).start_run()
    run.record(event())
    assert run.calls_last_minute(NOW) == 0


def test_a_call_is_pending_until_it_is_decided_or_its_time_is_up():
    run = Memory(policy()).start_run()
    run.record(event())
    run.record(event(status="pending"))
    run.record(event(status="pending", expires_at=NOW + HOUR))
    assert run.calls_pending(NOW) == 2
    assert run.calls_pending(NOW + HOUR) == 1
    run.record(event(status="approved", number=2))
    assert run.calls_pending(NOW) == 1


def test_a_day_is_that_of_the_zone_and_adds_up_all_runs():
    memory = Memory(policy(), timezone(9.5 * HOUR))
    midnight = NOW + 2.5 * HOUR
    for at, cost in [(midnight - TICK, 1), (midnight, 2), (midnight + HOUR, 4)]:
        memory.start_run().record(event(at=at, cost_usd=Decimal(cost)))
    run = memory.start_run()
    assert (run.cost_today(midnight - TICK), run.cost_today(midnight)) == (1, 6)


@pytest.mark.parametrize(
    ("status", "cost", "tokens", "used"),
    [
        ("succeeded", 2, 20, (7, 3, 30)),
        ("succeeded", 5, 20, (7, 6, 30)),
        ("succeeded", 2, 50, (7, 3, 60)),
        ("rejected", 2, 20, (7, 1, 10)),
    ],
)
def test_what_a_call_spends_replaces_what_it_reserved(status, cost, tokens, used):
    run = Memory(policy()).start_run(calls_not_given=5)
    run.record(event(cost_usd=Decimal(1), tokens=10))
    run.record(event(status="pending", cost_usd=Decimal(2), tokens=20))
    run.record(event(status=status, cost_usd=Decimal(cost), tokens=tokens, number=2))
    assert run.used_by_run() == used


def test_a_call_that_has_since_succeeded_can_be_followed():
    ordered = rule("after: {tool: look, same: [id]}")
    run = Memory(ordered).start_run()
    run.record(event("look", {"id": 1}, status="running"))
    run.record(event("look", {"id": 2}))
    assert code(run, ordered, event("book", {"id": 1})) == "order"
    run.record(event("look", {"id": 1}, number=1))
    assert [code(run, ordered, event("book", {"id": id})) for id in (1, 2)] == ["allow", "allow"]


def test_the_calls_of_a_kind_are_the_latest_that_may_have_run_and_are_not_vouched_for():
    wary = policy("kinds: {web: [fetch]}\nrules: [{name: r, tool: book, seen: [web], effect: ask}]")
    wanted = OfKind(wary.kinds_looked_for[0], "", (), "key")
    run = Memory(wary).start_run()
    for call in [event("fetch"), event("fetch", status="denied"), event("look"), event("fetch", number=9)]:
        run.record(call)
    assert run.of_kind(wanted, 5) == [Witness(9, "fetch"), Witness(1, "fetch")]
    assert run.of_kind(wanted, 1) == [Witness(9, "fetch")]
    run.vouch(9, "key")
    assert run.of_kind(wanted, 1) == [Witness(1, "fetch")]


@pytest.mark.parametrize(("is_read_only", "then"), [(False, "order"), (True, "allow")])
def test_a_call_that_writes_uses_up_a_fact_that_is_looked_up_by_its_run(is_read_only, then):
    capped = policy(
        "facts: {trip: {tool: get_trip, with: {id: run.labels.trip, own: run.proven}}}\n" + CAPPED
    )
    setting = Setting(labels={"trip": 7}, proven=True)
    run = Memory(capped).start_run(setting=setting)
    run.record(event("get_trip", {"id": 7, "own": True}, result={"price": 60}))
    assert code(run, capped, event(), setting) == "allow"
    run.record(event(is_read_only=is_read_only))
    assert code(run, capped, event(), setting) == then


def test_a_fact_is_as_the_gate_stored_it_or_as_fresh_as_the_call_that_it_is_given_for():
    capped = policy("facts: {trip: {tool: get_trip}}\n" + CAPPED)
    run = Memory(capped).start_run()
    stored = Reading("trip", "get_trip", {}, {"price": 60}, NOW - HOUR, is_fetched=True)
    assert checked(run, capped, event(stored_facts=(stored,))).facts == (stored,)
    (given,) = checked(run, capped, event(given_facts={"trip": {"price": 70}})).facts
    assert (given.result, given.at) == ({"price": 70}, NOW)


def test_a_calls_new_state_takes_the_place_of_its_old_one():
    run = Memory(rule("once: {}")).start_run()
    run.record(event(status="running"))
    run.record(event("look"))
    run.record(event(status="failed", number=1))
    assert [(call.tool, call.status) for call in run.calls()] == [("book", "failed"), ("look", "succeeded")]


def test_a_new_call_drops_only_those_that_have_left_its_window():
    memory = Memory(rule("total: {of: amount, over: 100, within: 1h}"))
    run = memory.start_run()
    for amount, at in [(1, NOW - HOUR), (2, NOW - SECOND), (4, NOW + SECOND)]:
        run.record(event("book", {"amount": amount}, at))
    assert total(memory, NOW + SECOND) == Counted(6)
