"""Input that would make a check slow is refused, in words that name the budget."""

import json

import pytest

from policies.agent_policy import AgentPolicy, PastCall, PolicyViolationError, Rule, enforce_policy
from policies.engine import budgets
from policies.engine.schemas import Schema

BRANCH = {"items": {"$ref": "#/$defs/tree"}}
TREE = {"$defs": {"tree": {"oneOf": [BRANCH, {**BRANCH, "minItems": 1}]}}, "properties": {"tree": BRANCH}}
DEEP = {"tree": json.loads("[" * 60 + "]" * 60)}


def refusal(*given, **more):
    with pytest.raises(PolicyViolationError) as raised:
        enforce_policy(*given, **more)
    return raised.value


@pytest.mark.parametrize(
    ("when", "calls"),
    [
        ('calls.exists(c, c.tool == "x") || calls.exists(c, c.tool == "y")', 5001),
        ('calls.exists(c, calls.exists(d, d.tool == "x"))', 101),
    ],
)
def test_too_many_steps_are_named_even_under_redaction(when, calls):
    policy = AgentPolicy(["*"], redact=["card"], rules=[Rule("r", "a", "deny", when)])
    found = refusal("a", {}, policy, history=[PastCall("a")] * calls)
    assert (found.code, found.rule) == ("rule_error", "r")
    assert "budget of 10,000 steps" in found.message
    assert "argument is present" not in found.message
    assert enforce_policy("a", {}, policy, history=[PastCall("a")] * (calls - 3)) is None


def test_a_schema_that_would_never_finish_is_a_rule_error():
    found = refusal("a", DEEP, AgentPolicy(["*"], schemas={"a": TREE}))
    assert found.code == "rule_error"
    assert "time budget of 0.25 s" in found.message
    assert "time budget" in Schema(TREE).problem(DEEP)
    assert Schema(TREE).problems_by_field(DEEP) == {}


def test_larger_arguments_get_more_time_unless_the_caller_is_in_a_hurry(monkeypatch):
    monkeypatch.setattr(budgets, "SCHEMA_SECONDS", 1e-9)
    monkeypatch.setattr(budgets, "SCHEMA_SECONDS_A_MEGABYTE", 1e6)
    schema, arguments = Schema({"additionalProperties": {"items": {"type": "integer"}}}), {"a": [1] * 500}
    assert schema.check(arguments) is None
    with budgets.hurried(1e-9), pytest.raises(budgets.OverBudget):
        schema.check(arguments)


def test_a_pattern_that_is_slow_to_compile_is_compiled_once(monkeypatch):
    schema = Schema({"additionalProperties": {"items": {"pattern": "^.{0,1000}.{0,1000}.{0,1000}$"}}})
    assert schema.check({"a": ["ñ" * 3000]}) is None
    monkeypatch.delattr("re2.compile")
    assert schema.check({"a": ["x"] * 40}) is None
    assert "must meet pattern" in schema.check({"a": ["x" * 3001]})


def test_max_pending_refuses_only_what_would_be_held():
    policy = AgentPolicy(["search"], human_approval_required=["pay"], max_pending=2)
    assert refusal("pay", {}, policy, pending=1).code == "approval_required"
    found = refusal("pay", {}, policy, pending=lambda: 2)
    assert (found.code, found.limit, found.observed) == ("rate_limit", 2, 3)
    assert enforce_policy("search", {}, policy, pending=2) is None
    assert enforce_policy("pay", {}, policy, human_approved=True, pending=2) is None
