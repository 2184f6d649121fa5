"""`enforce_budget`: whether a model may be asked once more."""

import pytest

from policies.agent_policy import AgentPolicy, PolicyViolationError, enforce_budget

LIMITS = {"max_cost_usd": 1, "max_tokens": 100, "max_cost_usd_per_day": 5}


def outcome(policy, *spent, **more):
    try:
        return enforce_budget(policy, *spent, **more) or "allow"
    except PolicyViolationError as violation:
        assert (violation.tool, violation.arguments, violation.policy) == ("model", {}, "default")  # noqa: PT017
        return violation.code


@pytest.mark.parametrize(
    ("cost", "tokens", "more", "expected"),
    [
        ("0.999999999", 99, {"cost_today": "4.999999999"}, "allow"),
        (1, 0, {}, "max_cost"),
        (0, 100, {}, "max_tokens"),
        (0, 0, {"cost_today": 5}, "max_cost"),
        (0, 0, {"paused": True}, "agent_paused"),
    ],
)
def test_a_request_needs_some_budget_left(cost, tokens, more, expected):
    assert outcome(AgentPolicy(**LIMITS), cost, tokens, **more) == expected


def test_a_request_is_no_call_and_a_free_model_needs_no_money():
    policy = AgentPolicy(max_iterations=0, max_calls_per_minute=0, max_cost_usd=0, max_tokens=1)
    assert outcome(policy, 0) == "allow"


def test_observing_lifts_a_limit_and_not_a_pause():
    policy = AgentPolicy(**LIMITS, mode="observe")
    assert (outcome(policy, 1).code, outcome(policy, 1).tool) == ("max_cost", "model")
    assert (outcome(policy, 0), outcome(policy, 0, paused=True)) == ("allow", "agent_paused")
