"""Options and edges of the clauses, and how the clauses of one rule work together."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from unittest.mock import Mock

import pytest

from policies.clauses.base import Needs
from policies.engine import asking
from policies.engine.history import Counted, History, PastCall
from policies.format.syntax import InvalidFile
from tests.policies.judging import outcome, rule, violation

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
HELD = "approval_required"
BY_ARGUMENTS = "kinds: {k: [{tool: book, when: args.n > 1 && agent == 'shop'}]}"


@pytest.mark.parametrize(
    ("clause", "to", "status", "expected"),
    [
        ("once: {same: to}", "ANA", "succeeded", "duplicate"),
        ("once: {same: to, exact: true}", "ANA", "succeeded", "allow"),
        ("once: {same: to}", "ana", "failed", HELD),
        ("once: {same: to, failed: ignore}", "ana", "failed", "allow"),
        ("total: {over: 1, same: to}", "ANA", "succeeded", "rule"),
        ("total: {over: 1, same: to, exact: true}", "ANA", "succeeded", "allow"),
        ("total: {over: 1, same: to}", "ana", "failed", HELD),
        ("total: {over: 1, same: to, failed: ignore}", "ana", "failed", "allow"),
    ],
)
def test_which_earlier_calls_count(clause, to, status, expected):
    earlier = PastCall("book", {"to": to}, status=status)
    assert outcome(rule(clause), "book", {"to": "ana"}, history=[earlier]) == expected


def test_a_total_that_rests_on_failed_calls_names_them():
    history = History()
    history.total = lambda alike: Counted(failed=Decimal(1), failures=("c1",))
    hold = violation(rule("total: {over: 1}"), "book", history=history)
    assert (hold.code, hold.failures) == (HELD, ["c1"])
    assert "past 1, if calls that failed did act." in hold.message


@pytest.mark.parametrize(
    ("keys", "minutes_ago", "minutes_left"),
    [
        ("after: {tool: get, within: 1h}", [50, 20], 40),
        ("after: {tool: get}", [20], None),
        ("after: {tool: get, within: 1h}\n  when: false", [], None),
    ],
)
def test_a_hold_goes_stale_with_the_latest_call_that_it_must_follow(keys, minutes_ago, minutes_left):
    history = [PastCall("get", at=NOW - timedelta(minutes=each)) for each in minutes_ago]
    hold = violation(rule(f"{keys}\nhuman_approval_required: [book]"), "book", history=history, now=NOW)
    assert (hold.code, hold.stale_at) == (HELD, minutes_left and NOW + timedelta(minutes=minutes_left))


@pytest.mark.parametrize(("later", "expected"), [(1, "allow"), (2, "rule")])
def test_a_call_that_is_judged_again_counts_those_that_came_since(later, expected):
    history = History()
    history.for_condition = lambda reads: ([], [PastCall("book").for_conditions] * later)
    assert outcome(rule("when: size(calls) > 1"), "book", history=history) == expected


@pytest.mark.parametrize(
    ("first", "expected"), [("total: {over: 5}", "rule_error"), ("when: false", "allow")]
)
def test_only_a_guard_spares_a_call_that_another_clause_cannot_judge(first, expected):
    assert outcome(rule(f"{first}\n  outside: {{arg: path, of: /srv}}"), "book") == expected


@pytest.mark.parametrize(("keys", "questions"), [("once: {}", 1), ("once: {}\n  when: args.n > 1", 0)])
def test_only_the_first_clause_reads_ahead(keys, questions):
    history = Mock(wraps=History())
    asking.read_ahead(rule(keys), asking.Asked("book", {}, NOW), history)
    assert history.repeats.call_count == questions


def test_a_message_takes_the_place_of_the_kinds_name():
    refusal = violation(rule("kind: k\n  message: Never.\nkinds: {k: [book]}"), "book")
    assert refusal.message == "Rule r refuses this call. Never."


@pytest.mark.parametrize(
    ("key", "needs"), [("kind", Needs.NOTHING), ("seen", Needs.RUN_CALLS | Needs.RUN_DETAILS)]
)
def test_a_kind_that_goes_by_arguments_needs_them(key, needs):
    assert rule(f"{key}: k\n{BY_ARGUMENTS}").rules[0].needs == needs | Needs.ARGUMENTS


@pytest.mark.parametrize(
    ("n", "agent", "expected"), [(2, "shop", "rule"), (1, "shop", "allow"), (2, "x", "allow")]
)
def test_the_call_itself_meets_a_kind_by_its_arguments_and_agent(n, agent, expected):
    assert outcome(rule(f"seen: k\n{BY_ARGUMENTS}"), "book", {"n": n}, agent=agent) == expected


@pytest.mark.parametrize(("count", "first", "has_more"), [(10, 1, False), (11, 2, True)])
def test_a_hold_names_the_latest_ten_calls_of_a_kind_in_order(count, first, has_more):
    hold = violation(rule("seen: k\nkinds: {k: [get]}", "ask"), "book", history=[PastCall("get")] * count)
    (met,) = hold.seen["r"]
    assert ([each.number for each in met.calls], met.has_more) == (list(range(first, count + 1)), has_more)


def test_the_model_is_told_how_each_kind_was_met():
    seeing = rule("seen: [a, b]\nkinds: {a: [get], b: [book]}")
    refusal = violation(seeing, "book", labels={"unseen_past": "yes"})
    assert "kinds: a (perhaps before this run), b (this call)." in refusal.message


@pytest.mark.parametrize(
    ("condition", "code"),
    [("args.n > 1", ""), ("args.l.map(x,  x * 2)  == [2]", "args.l.map(x, x * 2) == [2]")],
)
def test_a_condition_is_shown_as_code_only_if_it_has_no_words(condition, code):
    assert rule(f"when: {condition}").rules[0].when.code == code


def sql(keys="writes: true"):
    return rule(f"sql: {{arg: q, dialect: postgres, {keys}}}")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("tables: []", "at least one name"),
        ("tables: [5]", "not a name in SQL"),
        ("writes: true, schema: 5", "not the name of one schema"),
        ("writes: true, schema: a.b", "not the name of one schema"),
    ],
)
def test_a_mistake_in_an_sql_name_is_explained(keys, words):
    with pytest.raises(InvalidFile, match=words):
        sql(keys)


def test_a_harmless_functions_schema_is_read_as_the_database_reads_it():
    trusting = sql("writes: true, functions: [App.f]")
    found = [outcome(trusting, "book", {"q": f"select {schema}.f()"}) for schema in ("app", '"App"')]
    assert found == ["allow", "rule"]


def test_sql_is_said_not_to_write_only_if_it_can_be_read():
    clause = sql().rules[0].sql
    plain, broken = (clause.exhibit({"q": text}) for text in ("select 1", "select 'a"))
    assert [note.render(str) for note in plain.notes] == ["Nothing in its text writes."]
    assert (broken.parts, broken.notes) == ([("", "select 'a")], [])


@pytest.mark.parametrize(
    ("text", "doubts"),
    [
        ("select 1", []),
        ("select 'a", ["Visto cannot tell all that this SQL does. It may read or change any table."]),
        ("select wipe()", ["Visto does not know these functions, which may touch any table: wipe"]),
    ],
)
def test_an_approver_is_told_what_visto_cannot_see_in_sql(text, doubts):
    shown = sql().rules[0].sql.exhibit({"q": text})
    assert (shown.arg, [doubt.render(str) for doubt in shown.doubts]) == ("q", doubts)
