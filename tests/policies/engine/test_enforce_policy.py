import pickle
import subprocess
import sys
from decimal import Decimal

import pytest

from policies.agent_policy import AgentPolicy, PolicyViolationError, enforce_policy
from policies.engine.patterns import matches

POLICY = AgentPolicy(allowed_tools={"search", "get_*"}, human_approval_required={"send_email"})


def code(tool, policy=POLICY, arguments=None, **state):
    try:
        enforce_policy(tool, arguments or {}, policy, **state)
    except PolicyViolationError as violation:
        return violation.code
    return None


@pytest.mark.parametrize(
    ("tool", "state", "expected"),
    [
        ("search", {}, None),
        ("get_user", {}, None),
        ("Search", {}, "tool_not_allowed"),
        ("get_ x", {}, "tool_not_allowed"),
        ("search\n", {}, "tool_not_allowed"),
        ("pay", {"human_approved": True}, "tool_not_allowed"),
        ("send_email", {}, "approval_required"),
        ("send_email", {"human_approved": "no"}, "approval_required"),
        ("send_email", {"human_approved": True}, None),
        ("search", {"iterations_so_far": 11}, None),
        ("search", {"iterations_so_far": 12}, "max_iterations"),
        ("send_email", {"iterations_so_far": 12}, "max_iterations"),
        ("search", {"cost_so_far": sum([0.1] * 9), "call_cost": 0.1}, None),
        ("search", {"cost_so_far": 1.0}, None),
        ("search", {"cost_so_far": "0.95", "call_cost": "0.06"}, "max_cost"),
        ("send_email", {"cost_so_far": 1.01, "human_approved": True}, "max_cost"),
        ("search", {"run_closed": True}, "run_closed"),
        ("search", {"arguments": {"q": "a\0b"}}, "invalid_arguments"),
        ("search", {"arguments": {"q": [float("nan")]}}, "invalid_arguments"),
    ],
)
def test_decisions(tool, state, expected):
    assert code(tool, **state) == expected


def test_the_default_policy_allows_nothing():
    assert code("search", AgentPolicy()) == "tool_not_allowed"


def test_a_hold_ignores_case():
    assert (
        code("SEND_EMAIL", AgentPolicy({"*"}, human_approval_required={"send_email"})) == "approval_required"
    )


@pytest.mark.parametrize("cost", [-1, float("nan"), float("inf"), "a lot", None, True])
def test_a_cost_that_is_no_amount_never_allows(cost):
    with pytest.raises(ValueError, match="amount"):
        enforce_policy("search", {}, POLICY, cost_so_far=cost)


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [("a.b", "axb", False), ("a*a", "a", False), ("*b*b", "abb", True), ("*a" * 60 + "*b", "a" * 128, False)],
)
def test_only_the_star_is_special(pattern, name, expected):
    assert matches(pattern, name) is expected


def test_a_violation_pickles_and_has_an_audit_form():
    with pytest.raises(PolicyViolationError) as raised:
        enforce_policy("search", {"q": "é"}, POLICY, cost_so_far=1.5)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.limit, copy.observed, str(copy)) == (Decimal(1), Decimal("1.5"), str(raised.value))
    wanted = {
        "code": "max_cost",
        "tool": "search",
        "arguments": {"q": "é"},
        "limit": "1.00",
        "observed": "1.50",
    }
    assert copy.to_dict().items() >= wanted.items()


def test_the_library_loads_without_django():
    program = "import sys, agents.simple_agent, policies.files; print('django' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
