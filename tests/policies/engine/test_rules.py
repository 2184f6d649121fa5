import pickle
from datetime import UTC, datetime, timedelta

import pytest

from agents.simple_agent import SimpleAgent
from policies.agent_policy import History, PastCall, PolicyViolationError, enforce_policy
from tests.policies.judging import outcome, policy, rule, violation

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def past(tool, arguments, status="succeeded", hours=0):
    return PastCall(tool, arguments, status=status, at=NOW - timedelta(hours=hours))


@pytest.mark.parametrize(
    ("earlier", "expected"),
    [
        (past("cost", {"id": 1}), "allow"),
        (past("COST", {"id": 1.0}, hours=2), "allow"),
        (past("cost", {"id": 1}, hours=2.01), "order"),
        (past("other", {"id": 1}), "order"),
        *((past("cost", other), "order") for other in ({"id": 2}, {"id": True}, {"id": "1"}, {})),
        *(
            (past("cost", {"id": 1}, status), "order")
            for status in ("failed", "running", "denied", "unknown")
        ),
    ],
)
def test_after_needs_a_recent_success_with_the_same_arguments(earlier, expected):
    ordered = rule("after: {tool: cost, same: [id], within: 2h}")
    assert outcome(ordered, "book", {"id": 1}, history=[earlier], now=NOW) == expected


def test_after_takes_a_pattern_in_any_case():
    ordered = rule("after: {tool: 'Get_*'}")
    assert [outcome(ordered, "book", history=[past(tool, {})]) for tool in ("gET_a", "set_a")] == [
        "allow",
        "order",
    ]


def test_after_pairs_different_names_and_names_the_missing_step():
    ordered = rule("after: {tool: cost, same: {trip.id: route}}")
    costed = [past("cost", {"route": 1}), past("cost", {})]
    assert outcome(ordered, "book", {"trip": {"id": 1}}, history=costed) == "allow"
    assert outcome(ordered, "book", {}, history=costed) == "order"
    assert (
        "Call cost first"
        in violation(ordered, "book", {"trip": {"id": 1}}, history=History(other_runs=costed)).message
    )


@pytest.mark.parametrize(
    ("status", "hours", "expected"),
    [
        *((status, 99, "duplicate") for status in ("pending", "approved", "running", "unknown")),
        ("failed", 24, "approval_required"),
        ("failed", 25, "allow"),
        *((status, 0, "allow") for status in ("denied", "rejected", "expired", "cancelled")),
        ("succeeded", 24, "duplicate"),
        ("succeeded", 25, "allow"),
    ],
)
@pytest.mark.parametrize("where", ["calls", "other_runs"])
def test_once_sees_what_was_made_or_is_under_way(status, hours, expected, where):
    history = History(**{where: [past("book", {"id": 1, "note": "a"}, status, hours)]})
    assert (
        outcome(rule("once: {same: [id], within: 24h}"), "book", {"id": 1}, history=history, now=NOW)
        == expected
    )


def test_a_bare_once_compares_all_arguments():
    history = [past("book", {"a": 1, "b": {"x": 1, "y": 2}})]
    assert (
        outcome(rule("once: {}"), "book", {"b": {"y": 2, "x": 1.0}, "a": 1}, history=history) == "duplicate"
    )
    assert outcome(rule("once: {}"), "book", {"a": 1}, history=history) == "allow"


@pytest.mark.parametrize(
    ("when", "value", "expected"),
    [
        ("args.a > 499.5", 500, "rule"),
        ("args.a > 500", 500.0, "allow"),
        ("args.a > 500", 2**63, "rule"),
        ("args.a > 500", "700", "rule_error"),
        ("args.a > 500", None, "rule_error"),
        ("args.b > 500", 1, "rule_error"),
        ("args.a", "yes", "rule_error"),
        ("args.a / 2 > 1", 1.5, "rule_error"),
        ("double(args.a) * 2.0 > 1.0", 1.5, "rule"),
        ("args.a == 500", "500", "rule_error"),
        ("args.a.lowerAscii() == 'x'", "X", "rule"),
        ("'x'.matches(args.a)", "(", "rule_error"),
        ("args.a.endsWith('@b.com')", "x@a.com\0@b.com", "invalid_arguments"),
        (
            "run.input.endsWith('end') && run.labels.k == args.a "
            "&& run.cost_usd == 0.5 && run.iterations == 2",
            "v",
            "rule",
        ),
    ],
)
def test_a_condition_fires_only_when_true_and_refuses_when_it_fails(when, value, expected):
    run = {"run_input": "a\0end", "labels": {"k": "v"}, "cost_so_far": "0.5", "iterations_so_far": 2}
    assert outcome(rule(f'when: "{when}"'), "book", {"a": value}, human_approved=True, **run) == expected


def test_a_rule_fires_only_when_all_its_clauses_do():
    both = rule("when: args.a > 1\n  after: {tool: cost}")
    assert [outcome(both, "BOOK", {"a": a}) for a in (1, 2)] == ["allow", "order"]
    assert outcome(both, "book", {"a": 2}, history=[past("cost", {})]) == "allow"


def test_every_asking_rule_adds_its_demand():
    asks = policy(
        "approval: {group: ops}\nrules: [{name: a, tool: t, effect: ask}, "
        "{name: b, tool: t, effect: ask, approval: {group: Fin, quorum: 2}}]"
    )
    held = pickle.loads(pickle.dumps(violation(asks, "t")))
    assert [(terms.group, terms.quorum) for terms in held.demands.values()] == [("ops", 1), ("fin", 2)]


def test_four_eyes_refuses_a_run_that_names_nobody():
    strict = rule("approval: {four_eyes: true}", "ask")
    assert outcome(strict, "book", human_approved=True) == "rule"
    assert outcome(strict, "book", requester_known=True) == "approval_required"


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ("{format: email}", "a@b.com", "a@theirs.com, b@b.com"),
        ("{format: date}", "2030-02-28", "2030-02-30"),
        ("{multipleOf: 0.01}", 19.99, 19.995),
        ("{type: number}", 500, "500"),
        ("{pattern: '^(a+)+$'}", "aaa", "a" * 99 + "b"),
        ("{uniqueItems: true}", [1, True], [1, 1.0]),
        ("{$ref: '#/$defs/small'}", 1, 7777),
    ],
)
def test_a_schema_refuses_without_repeating_the_value(schema, good, bad):
    checked = policy(f"schemas: {{t: {{$defs: {{small: {{maximum: 5}}}}, properties: {{a: {schema}}}}}}}")
    refusal = violation(checked, "T", {"a": bad})
    assert (outcome(checked, "t", {"a": good}), refusal.code) == ("allow", "invalid_arguments")
    assert str(bad) not in refusal.message


def test_a_schema_that_never_ends_refuses():
    assert outcome(policy("schemas: {t: {$ref: '#'}}"), "t") == "rule_error"


@pytest.mark.parametrize(
    ("limit", "key", "last", "over", "code"),
    [
        ("max_tokens: 10", "tokens_so_far", 10, 11, "max_tokens"),
        ("max_tokens: 0", "call_tokens", 0, 1, "max_tokens"),
        ("max_cost_usd_per_day: 5", "cost_today", "5.00", "5.01", "max_cost"),
        ("max_cost_usd_per_day: 0.5", "call_cost", "0.50", "0.51", "max_cost"),
        ("max_calls_per_minute: 3", "calls_last_minute", 2, 3, "rate_limit"),
    ],
)
def test_a_limit_may_be_reached_but_not_passed(limit, key, last, over, code):
    assert [outcome(policy(limit), "t", **{key: value}) for value in (last, over)] == ["allow", code]


def test_observe_mode_returns_the_violation_but_lifts_no_pause_closure_or_input_limit():
    watching = policy("mode: observe\nrules: [{name: r, tool: t, effect: deny}]")
    assert enforce_policy("t", {}, watching).rule == "r"
    assert outcome(watching, "t", paused=True) == "agent_paused"
    assert outcome(watching, "t", run_closed=True) == "run_closed"
    assert outcome(watching, "t", {"a": float("nan")}) == "invalid_arguments"


def test_the_simple_agent_gives_rules_its_input_its_calls_and_its_earlier_runs():
    query = "calculate 2 + 2 and then calculate 3 + 3"
    assert len(SimpleAgent(policy()).run(query).trajectory) == 2
    for when in ("run.input.contains('3 + 3')", "calls.exists(c, c.status == 'succeeded')"):
        with pytest.raises(PolicyViolationError, match="Rule r refuses"):
            SimpleAgent(rule(f"when: {when}", tool="calculate")).run(query)
    agent = SimpleAgent(rule("once: {}", tool="calculate"))
    agent.run(query)
    with pytest.raises(PolicyViolationError, match="already been made"):
        agent.run(query)


def test_once_with_same_ignores_the_other_arguments():
    paid = [past("book", {"id": 1, "note": "first"})]
    assert (
        outcome(rule("once: {same: [id]}"), "book", {"id": 1, "note": "again"}, history=paid) == "duplicate"
    )


class Stored(History):
    """Like a database's: it has later calls too, and keeps what it was asked for."""

    def for_condition(self, reads):
        self.asked = reads
        return [], [past("book", {}).for_conditions]

    def succeeded(self, tools, values, since):
        self.asked = values, since
        return []


@pytest.mark.parametrize("when", ["size(calls) == 0", "size(calls) == 1"])
def test_a_condition_fires_on_the_earlier_calls_or_on_all(when):
    assert outcome(rule(f"when: {when}"), "book", history=(stored := Stored())) == "rule"
    assert stored.asked is not None


def test_a_history_is_told_what_to_look_for():
    clause = "after: {tool: cost, same: [id], within: 1h}"
    outcome(rule(clause), "book", {"id": 7}, history=(stored := Stored()), now=NOW)
    assert stored.asked == ({"id": 7}, NOW - timedelta(hours=1))


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("args.amount > 5", "allow"),
        ("args.amount > 0", "rule"),
        ("args.id > 5", "rule_error"),
        ("args.id == 5", "allow"),
        ("args.id == args.id", "rule"),
        ("args.id == '5'", "rule_error"),
        ("type(args.id) == int", "rule_error"),
    ],
)
def test_a_huge_integer_stops_only_the_conditions_that_depend_on_it(when, expected):
    found = violation(rule(f"when: {when}"), "book", {"amount": 1, "id": 2**70})
    assert (found.code if found else "allow") == expected
    assert (expected == "rule_error") == ("more than 64 bits" in str(found))


@pytest.mark.parametrize(
    ("when", "wanted"),
    [
        ("args.ids[0] == 7", "rule"),
        ("args.ids[1] > 0", "rule_error"),
        ("args.ids[2] < 0", "rule"),
        ("args.ids[3] > 0u", "rule"),
    ],
)
def test_a_huge_integer_in_a_list_troubles_only_the_conditions_that_read_it(when, wanted):
    assert outcome(rule(f"when: {when}"), "book", {"ids": [7, 2**64, -(2**63), 2**64 - 1]}) == wanted


def test_four_eyes_refuses_a_person_whom_a_look_up_does_not_find():
    strict = rule("approval: {four_eyes: true}", "ask")
    found = [violation(strict, "book", requester_known=lambda known=known: known) for known in (False, True)]
    assert [(each.code, each.rule) for each in found] == [("rule", "r"), ("approval_required", "r")]
    everywhere = policy("human_approval_required: [book]\napproval: {four_eyes: true}")
    assert violation(everywhere, "book").rule == "four_eyes"
