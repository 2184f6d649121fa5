"""The time of one decision under 100 rules with 100 earlier calls, beyond its conditions' own time."""

import platform
import time
import timeit
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

from policies import files
from policies.agent_policy import AgentPolicy, History, PastCall, enforce_policy
from policies.engine.conditions import Condition

TARGET_US = 50
BATCHES, BATCH = 150, 10


def policy(tools: int) -> AgentPolicy:
    """100 rules shared evenly by `tools`. Of each tool's five: three conditions, an `after` and a `once`."""
    clauses: list[dict[str, object]] = [
        {"when": "args.amount > 500"},
        {"when": "args.route.startsWith('X')"},
        {"when": "run.iterations > 500"},
        {"after": {"tool": "tool_1", "same": ["route"], "within": "2h"}},
        {"once": {"same": ["route", "day"], "within": "24h"}},
    ]
    rules = [
        {"name": f"r{n}", "tool": f"tool_{n // 5 % tools}", "effect": "deny", **clauses[n % 5]}
        for n in range(100)
    ]
    return files.from_document({"allowed_tools": ["tool_*"], "max_iterations": 1000, "rules": rules})


def microseconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, timer=time.process_time, repeat=BATCHES, number=BATCH)) / BATCH * 1e6


def main() -> None:
    calls = [PastCall(f"tool_{n % 20}", {"route": f"R{n}", "day": "2030-01-01"}) for n in range(100)]
    # The call is allowed, so every rule is evaluated. The step that `after` wants is its tool's oldest call.
    arguments = {"route": "R1", "day": "2030-01-02", "amount": 120}
    print(f"Python {platform.python_version()}, {platform.machine()}; target {TARGET_US} µs")
    for tools in (20, 1):
        for history in (History(calls), calls):
            decide = partial(enforce_policy, "tool_0", arguments, policy(tools), 100, "0.2", history=history)
            whole = microseconds(decide)
            # Timed with CEL's evaluation left out, since a difference of two noisy times says little.
            with patch.object(Condition, "holds", lambda self, variables: False):
                engine = microseconds(decide)
            shape = f"{100 // tools:3} rules apply, {type(history).__name__:7}"
            print(f"{shape} {engine:6.1f} µs beyond conditions, {whole:6.1f} µs in all")


if __name__ == "__main__":
    main()
