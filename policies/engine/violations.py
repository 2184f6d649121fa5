"""How a policy says no, or not yet."""

from collections.abc import Collection, Mapping
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from policies.engine.history import Met
from policies.engine.money import format_usd
from policies.engine.redaction import Redactor
from visto_core import canonical

if TYPE_CHECKING:
    from policies.format.definition import ApprovalTerms


class Code(StrEnum):
    TOOL_NOT_ALLOWED = "tool_not_allowed"
    MAX_ITERATIONS = "max_iterations"
    MAX_COST = "max_cost"
    MAX_TOKENS = "max_tokens"
    RATE_LIMIT = "rate_limit"
    INVALID_ARGUMENTS = "invalid_arguments"
    RULE = "rule"
    ORDER = "order"
    DUPLICATE = "duplicate"
    RULE_ERROR = "rule_error"
    AGENT_PAUSED = "agent_paused"
    RUN_CLOSED = "run_closed"
    # A person has refused this call for the rest of its run.
    REJECTED = "rejected"
    # An MCP client must name its conversations before this call can be judged or sent.
    RUN_NEEDED = "run_needed"
    # Its upstream cannot take it now.
    NOT_SENT = "not_sent"
    APPROVAL_REQUIRED = "approval_required"


class Source(StrEnum):
    """Which policy a violation came from, where there is a baseline."""

    BASELINE = "baseline"
    POLICY = "policy"
    BOTH = "both"


# What the baseline's demands and facts begin with. No rule or fact has a colon in its name.
BASELINE = "baseline:"
# The demand of a call that is held because an earlier one failed, and may have acted. No rule has this name.
AFTER_A_FAILURE = "(failed)"
# Likewise, because a call whose outcome is unknown may yet change one of its facts.
BEHIND_AN_UNKNOWN = "(unknown)"

# The refusals that end a hosted run, since no other call would fare better.
LIMITS = {Code.MAX_ITERATIONS, Code.MAX_COST, Code.MAX_TOKENS, Code.RATE_LIMIT, Code.AGENT_PAUSED}


class PolicyViolationError(Exception):
    """A refusal or, with the code `approval_required`, a hold. The message is written for the agent."""

    def __init__(
        self,
        message: str,
        *,
        code: str = Code.RULE,
        tool: str = "",
        arguments: Mapping[str, Any] | None = None,
        policy: str = "",
        rule: str | None = None,
        limit: Decimal | int | None = None,
        observed: Decimal | int | None = None,
        demands: Mapping[str, "ApprovalTerms"] | None = None,
        redact: Collection[str] = (),
        failures: Collection[str] = (),
        stale_at: datetime | None = None,
        lacks_a_fact: bool = False,
    ) -> None:
        # Only the message goes to Exception; pickle restores the rest from __dict__.
        super().__init__(message)
        self.message = message
        self.code = str(code)
        self.tool = tool
        self.arguments = {} if arguments is None else arguments
        self.policy = policy
        self.rule = rule
        self.limit = limit
        self.observed = observed
        # For a hold: the terms of each rule that asks. A tool that is always held has the empty name.
        self.demands = dict(demands or {})
        self.redact = redact
        # For a hold: the ids of failed calls that it may repeat.
        self.failures = list(failures)
        # For a hold: after this a rule would refuse the call, unless the run looks something up again.
        self.stale_at = stale_at
        # The call could not be judged yet, so an approval of it still stands.
        self.lacks_a_fact = lacks_a_fact
        # For each rule with `seen`: the calls by which the run has met its kinds.
        self.seen: dict[str, list[Met]] = {}
        self.source: Source | None = None

    @property
    def is_hold(self) -> bool:
        return self.code == Code.APPROVAL_REQUIRED

    @property
    def requester_rules(self) -> list[str]:
        """The rules of a hold that ask the person whom the run acts for."""
        return [name for name, terms in self.demands.items() if terms.by]

    @property
    def asks_only_the_requester(self) -> bool:
        return bool(self.demands) and all(terms.by for terms in self.demands.values())

    def to_dict(self) -> dict[str, Any]:
        """Return the audit form: plain JSON, with amounts as strings and redacted arguments masked."""
        arguments = canonical.storable(self.arguments)
        return canonical.storable(
            {
                "code": self.code,
                "message": self.message,
                "tool": self.tool,
                "arguments": Redactor(self.redact, arguments).mask(arguments),
                "policy": self.policy,
                "rule": self.rule,
                "limit": _plain(self.limit),
                "observed": _plain(self.observed),
                **({"by": "requester"} if self.asks_only_the_requester else {}),
                **({"source": str(self.source)} if self.source else {}),
                **({"failures": self.failures} if self.failures else {}),
                **({"seen": _seen(self.seen)} if self.seen else {}),
            },
            depth=0,
        )


def is_the_baselines(violation: Mapping[str, Any] | None) -> bool:
    """Say whether the `policy` and `rule` of a violation, in its audit form, are the baseline's."""
    return (violation or {}).get("source") in (Source.BASELINE, Source.BOTH)


def _seen(by_rule: Mapping[str, list[Met]]) -> list[dict[str, Any]]:
    return [
        {
            "rule": rule,
            "kind": met.kind,
            "calls": [{"id": each.id, "number": each.number} for each in met.calls],
            "more": met.has_more,
            "this_call": met.is_this_call,
        }
        for rule, kinds in by_rule.items()
        for met in kinds
    ]


def _plain(figure: Decimal | int | None) -> str | int | None:
    return format_usd(figure) if isinstance(figure, Decimal) else figure
