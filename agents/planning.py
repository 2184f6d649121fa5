"""What a planner is given and what it answers. Planners propose calls; they never run them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any


@dataclass(frozen=True)
class AgentStep:
    """One settled call. `error` says why it failed, was refused or was rejected."""

    tool: str
    arguments: dict[str, Any]
    result: Any = None
    error: str | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.tool, self.result))


@dataclass(frozen=True)
class Proposal:
    tool: str
    arguments: dict[str, Any]
    reason: str = ""


@dataclass(frozen=True)
class Plan:
    """The calls of the next turn or, when there are none, the final answer."""

    calls: tuple[Proposal, ...] = ()
    final_output: str = ""
    # What it cost to make this plan.
    cost_usd: Decimal = Decimal(0)


# A planner keeps no state, so that any worker can go on from the stored trajectory.
Planner = Callable[[str, Sequence[AgentStep]], Plan]
