import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from policies import files
from policies.agent_policy import PastCall
from tests.policies.judging import outcome, violation

quick = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
one_of = st.sampled_from
TOOLS = one_of(["a", "b", "A"])
ARGUMENTS = st.fixed_dictionaries(
    {}, optional={"x": one_of([0, 1, 2.5, "1", True, None, [1], "ls", "ls; rm a", "/a/b", "/b"])}
)
SAME = {"same": one_of([[], ["x"]]), "within": one_of(["90m", "1d"])}
CLAUSE = st.one_of(
    st.fixed_dictionaries({name: clause})
    for name, clause in {
        "unsourced": st.fixed_dictionaries(
            {"args": one_of(["x", "*"])}, optional={"tools": one_of([[], ["a"]])}
        ),
        "total": st.fixed_dictionaries({"over": one_of([0, 2, 2.5])}, optional={"of": st.just("x"), **SAME}),
        "command": one_of([{"arg": "x", "runs": ["rm"]}, {"arg": "x", "other_than": ["ls"]}]),
        "outside": st.just({"arg": "x", "of": ["/a"]}),
        "when": one_of(["agent == ''", "now > timestamp('2020-01-01T00:00:00Z')"]),
    }.items()
)


def alone(rule):
    return {"tool": rule["tool"], "effect": rule["effect"]}


RULE = st.fixed_dictionaries(
    {"tool": one_of(["a", "b", "*"]), "effect": one_of(["ask", "ask", "deny"])},
    optional={
        "when": one_of(["true", "false", "args.x > 1", "has(args.x)", "size(calls) > 1"]),
        "after": st.fixed_dictionaries({"tool": TOOLS}, optional=SAME),
        "once": st.fixed_dictionaries({}, optional=SAME),
    },
).flatmap(lambda rule: st.just(rule) | CLAUSE.map(rule.__or__) | CLAUSE.map(alone(rule).__or__))
RULES = st.lists(RULE, max_size=5).map(
    lambda rules: [{"name": f"r{n}", **rule} for n, rule in enumerate(rules)]
)
HISTORY = st.lists(
    st.builds(PastCall, TOOLS, ARGUMENTS, ARGUMENTS, status=one_of(["succeeded", "failed", "pending"])),
    max_size=4,
)


def under(rules):
    lists = {"allowed_tools": ["a"], "human_approval_required": ["b"], "unlisted_tools": "ask"}
    return files.from_document({**lists, "rules": rules})


@quick
@given(RULES, TOOLS, ARGUMENTS, HISTORY, st.data())
def test_rule_order_never_matters(rules, tool, arguments, history, data):
    orders = (rules, data.draw(st.permutations(rules)))
    one, other = (violation(under(order), tool, arguments, history=history) for order in orders)
    assert (one and vars(one)) == (other and vars(other))


@quick
@given(RULES, RULE, one_of(["a", "z"]), TOOLS, ARGUMENTS, HISTORY)
def test_adding_a_rule_never_loosens_a_decision(rules, extra, name, tool, arguments, history):
    before, after = (
        violation(under(some), tool, arguments, history=history)
        for some in (rules, [*rules, {"name": name, **extra}])
    )
    if before and after and after.is_hold:
        assert before.is_hold
        assert before.demands.items() <= after.demands.items()
    assert after or not before


@quick
@given(
    RULES,
    RULE,
    one_of(["args.absent > 1", "1 / 0 == 1", "calls[9].tool == ''", "dyn(tool)"]),
    ARGUMENTS,
    HISTORY,
)
def test_no_error_allows_even_with_approval(rules, broken, when, arguments, history):
    policy = under([*rules, {**broken, "name": "z", "tool": "a", "when": when}])
    assert outcome(policy, "a", arguments, history=history, human_approved=True) not in (
        "allow",
        "approval_required",
    )


@quick
@given(
    RULES,
    RULE,
    one_of(
        [
            {"total": {"of": "absent", "over": 5}},
            {"total": {"same": ["absent"], "over": 5}},
            {"command": {"arg": "absent", "runs": ["rm"]}},
            {"outside": {"arg": "absent", "of": ["/"]}},
        ]
    ),
    ARGUMENTS,
    HISTORY,
)
def test_a_missing_argument_never_allows_whatever_else_the_rule_has(rules, other, clause, arguments, history):
    policy = under([*rules, {**other, **clause, "name": "z", "tool": "a", "when": "true"}])
    found = violation(policy, "a", arguments, history=history, human_approved=True)
    assert found
    assert not found.is_hold


TEXT = st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1) | one_of(
    ["e\u0301", "a\x85b", "a\u2028 b", "no", "1e3", "! a", "=", "<<", "2030-01-01"]
)


@quick
@given(
    RULES,
    TEXT,
    st.decimals(0, 1000, places=4),
    st.floats(allow_nan=False, allow_infinity=False, min_value=-1e15, max_value=1e15),
)
def test_export_then_parse_changes_nothing(rules, text, cost, number):
    document = {"name": "p", "allowed_tools": ["*"], "max_cost_usd": str(cost), "rules": rules}
    policy = files.parse(
        json.dumps({**document, "summaries": {"a": text}, "schemas": {"a": {"enum": [text, number, None]}}})
    )
    assert files.parse(files.to_yaml(policy)) == policy
