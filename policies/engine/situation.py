"""What a call is judged against."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from policies.engine.history import History, Unknowable, argument
from policies.engine.money import ZERO


@dataclass(slots=True)
class Situation:
    """A call, and all that a policy can know about it. Each count and sum leaves the call itself out.

    It holds nothing of a policy's own, so one situation can be put to several policies.
    """

    tool: str
    arguments: Mapping[str, Any]
    history: History
    now: datetime
    _: KW_ONLY

    call_cost: Decimal = ZERO
    call_tokens: int = 0
    is_approved: bool = False

    run_input: str = ""
    labels: Mapping[str, Any] = field(default_factory=dict)
    iterations: int = 0
    cost_usd: Decimal = ZERO
    tokens: int = 0
    run_closed: bool = False
    # A function is called only if its answer is needed.
    requester_known: bool | Callable[[], bool] = False
    # The run acts for somebody, who need not have an account.
    requester_named: bool = False

    agent: str = ""
    paused: bool = False
    cost_today: Decimal = ZERO
    calls_last_minute: int = 0
    pending: int | Callable[[], int] = 0

    # The first condition builds these, and the rest share them.
    variables: dict[str, Any] | None = field(default=None, init=False, repr=False, compare=False)

    def text(self, name: str) -> str:
        """Return the argument with this name or dotted path. Raises Unknowable unless it is a text."""
        value = argument(self.arguments, name)
        if not isinstance(value, str):
            raise Unknowable(f"the argument {name} must be a text")
        return value
