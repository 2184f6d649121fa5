"""Kinds of call, and the question that `seen` puts to a history: which of a run's calls were of this kind?"""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from policies.engine.budgets import OverBudget
from policies.engine.conditions import ConditionError
from policies.engine.history import History, PastCall, Unknowable
from policies.engine.patterns import ToolSet
from policies.engine.redaction import MASK
from policies.engine.situation import Situation
from visto_core import canonical

READ_ONLY = "read_only"
CANNOT_JUDGE = (ConditionError, OverBudget, Unknowable, RecursionError, OverflowError)


class Member(Protocol):
    """Some tools, and perhaps clauses that choose among their calls."""

    @property
    def tool(self) -> Collection[str]: ...

    @property
    def tools(self) -> ToolSet: ...

    @property
    def clauses(self) -> Mapping[str, Any]: ...

    def includes(self, call: Situation) -> bool: ...


@dataclass(frozen=True)
class Kind:
    name: str
    members: Sequence[Member]
    # Equal for kinds that have the same members, in any policy and under any name.
    digest: str

    @property
    def is_built_in(self) -> bool:
        return self.name == READ_ONLY

    @cached_property
    def patterns(self) -> frozenset[str]:
        """The tools whose calls may be of this kind."""
        if self.is_built_in:
            return frozenset({"*"})
        return frozenset(pattern for member in self.members for pattern in member.tool)

    @cached_property
    def tools(self) -> ToolSet:
        return ToolSet(self.patterns, ignore_case=True)

    def has_every_call(self, tool: str, read_only: Container[str]) -> bool:
        if self.is_built_in:
            return tool in read_only
        return any(tool in member.tools and not member.clauses for member in self.members)

    def goes_by_arguments(self, tool: str) -> bool:
        """Say whether the tool's name alone leaves it open."""
        return not self.is_built_in and tool in self.tools and not self.has_every_call(tool, ())

    def includes(self, call: Situation) -> bool:
        """Raise one of CANNOT_JUDGE if no member includes the call, and some member cannot tell."""
        if self.has_every_call(call.tool, call.read_only):
            return True
        doubt = None
        for member in self.members:
            try:
                if call.tool in member.tools and member.includes(call):
                    return True
            except CANNOT_JUDGE as error:
                doubt = error
        if doubt:
            raise doubt
        return False


BUILT_IN = {READ_ONLY: Kind(READ_ONLY, (), READ_ONLY)}


@dataclass(frozen=True, slots=True)
class Trust:
    """What an operator can vouch for under a rule: results of this kind. It is stored under this key."""

    kind: Kind
    key: str


@dataclass(frozen=True, slots=True)
class OfKind:
    """The other calls of a run that are of a kind, or may be, and that may have run."""

    kind: Kind
    agent: str
    read_only: Container[str]
    # Calls that were vouched for under this key are left out.
    trust_key: str | None = None

    def may_include(self, past: PastCall) -> bool:
        """Go by its tool and arguments, whatever its status. In doubt it is included."""
        if not self.kind.goes_by_arguments(past.tool):
            return self.kind.has_every_call(past.tool, self.read_only)
        try:
            if past.has_lost_arguments or MASK in canonical.dumps(canonical.storable(past.arguments)):
                return True
            call = Situation(past.tool, past.arguments, History(), past.at, agent=self.agent)
            return self.kind.includes(call)
        except CANNOT_JUDGE:
            return True
