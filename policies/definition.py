"""What a policy is. These classes are the one description of the file format."""

from datetime import timedelta
from decimal import Decimal
from functools import cached_property

from pydantic import ConfigDict
from pydantic.dataclasses import dataclass

from policies.fields import Count, Duration, Money, Name, Tools
from policies.patterns import ToolSet

STRICT = ConfigDict(extra="forbid", use_attribute_docstrings=True)


@dataclass(frozen=True, config=STRICT)
class ApprovalTerms:
    expires_after: Duration = timedelta(hours=24)


@dataclass(frozen=True, config=STRICT)
class AgentPolicy:
    allowed_tools: Tools = frozenset()
    max_iterations: Count = 12
    max_cost_usd: Money = Decimal("1.00")
    human_approval_required: Tools = frozenset()
    name: Name = "default"
    approval: ApprovalTerms = ApprovalTerms()

    @property
    def expires_after(self) -> timedelta:
        return self.approval.expires_after

    @cached_property
    def permitted(self) -> ToolSet:
        return ToolSet([*self.allowed_tools, *self.human_approval_required])

    @cached_property
    def held(self) -> ToolSet:
        return ToolSet(self.human_approval_required, ignore_case=True)
