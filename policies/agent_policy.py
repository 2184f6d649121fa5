"""`enforce_policy`, the one function that decides whether a tool may run."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from audit import canonical
from policies.definition import AgentPolicy
from policies.money import ZERO, Amount, format_usd, usd
from policies.patterns import is_tool_name
from policies.violations import Code, PolicyViolationError

__all__ = ["AgentPolicy", "PolicyViolationError", "enforce_policy"]


def enforce_policy(
    tool_name: str,
    arguments: Mapping[str, Any],
    policy: AgentPolicy,
    iterations_so_far: int = 0,
    cost_so_far: Amount = ZERO,
    human_approved: bool = False,
    *,
    call_cost: Amount = ZERO,
    run_closed: bool = False,
) -> None:
    """Return if the call may run now; otherwise raise PolicyViolationError."""
    violation = partial(PolicyViolationError, tool=tool_name, arguments=arguments, policy=policy.name)
    if run_closed:
        raise violation("This run is closed. Start a new run.", code=Code.RUN_CLOSED)
    if not is_tool_name(tool_name) or tool_name not in policy.permitted:
        raise violation(f"{tool_name} is not allowed. Use another tool.", code=Code.TOOL_NOT_ALLOWED)
    if iterations_so_far >= policy.max_iterations:
        raise violation(
            f"This run has used its {policy.max_iterations} calls. Stop and answer with what you have.",
            code=Code.MAX_ITERATIONS,
            limit=policy.max_iterations,
            observed=iterations_so_far + 1,
        )
    budget, cost = usd(policy.max_cost_usd), usd(cost_so_far) + usd(call_cost)
    if cost > budget:
        raise violation(
            f"This call would pass the run's budget of {format_usd(budget)} USD. Stop and answer.",
            code=Code.MAX_COST,
            limit=budget,
            observed=cost,
        )
    try:
        canonical.check(arguments, "arguments")
    except canonical.UnclearJSON as error:
        raise violation(f"{error} Correct the arguments.", code=Code.INVALID_ARGUMENTS) from None
    if tool_name in policy.held and human_approved is not True:
        raise violation(f"{tool_name} needs a person's approval. Wait for it.", code=Code.APPROVAL_REQUIRED)
