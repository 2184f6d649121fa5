"""The question that `once` and `total` put to a history: which of an agent's calls count with this one?"""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

from policies.engine.history import ALL_ARGUMENTS, amount, argument, comparable
from policies.engine.patterns import ToolSet

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})(\.[0-9]{1,30})?")


@dataclass(frozen=True)
class Grouping:
    """How one clause sorts an agent's calls into groups that count together."""

    tools: ToolSet
    # The arguments that the calls of a group share. With None they share their tool and all their arguments.
    same: Collection[str] | None
    exact: bool
    within: timedelta | None
    counts_failures: bool
    # The argument to add up. With None each call counts as one.
    of: str | None = None

    @cached_property
    def _names(self) -> list[str]:
        return sorted(self.same or ())

    @cached_property
    def way(self) -> str:
        """Equal for groupings that give a call the same group. It is a text, since those keep their hash."""
        return repr((self.same is None, self._names, self.exact))

    @property
    def reads_arguments(self) -> bool:
        return self.same is None or bool(self.same) or self.of is not None

    def values(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return what puts a call in its group, by name. An argument that it leaves out is MISSING."""
        if self.same is None:
            return {ALL_ARGUMENTS: arguments}
        return {name: argument(arguments, name) for name in self._names}

    def group(self, tool: str, arguments: Mapping[str, Any]) -> Hashable:
        if self.same is None:
            return comparable([arguments if self.exact else folded(arguments), tool.lower()])
        group: list[Hashable] = []
        for name in self._names:
            value = argument(arguments, name)
            if not self.exact:
                value = folded(value)
            group.append(value if type(value) is str else comparable(value))
        return tuple(group)

    def share(self, arguments: Mapping[str, Any]) -> Decimal:
        """Return what an earlier call adds. One with no amount is older than the rule, which refuses such."""
        if self.of is None:
            return Decimal(1)
        return amount(argument(arguments, self.of)) or Decimal(0)


# Each decision asks for the same few again.
shared_grouping: Callable[..., Grouping] = lru_cache(maxsize=4096)(Grouping)


# Not frozen, which would make it several times slower to build.
@dataclass(slots=True)
class Alike:
    """The other calls, in any run of the agent, that are in one group with this one at this moment."""

    grouping: Grouping
    tool: str
    arguments: Mapping[str, Any]
    now: datetime

    @property
    def tools(self) -> ToolSet:
        if self.grouping.same is None:
            return ToolSet([self.tool], ignore_case=True)
        return self.grouping.tools

    @property
    def group(self) -> Hashable:
        return self.grouping.group(self.tool, self.arguments)

    @property
    def since(self) -> datetime | None:
        """A call that ended before this no longer counts. One that is not over counts at any age."""
        if self.grouping.within is None:
            return None
        return self.now - self.grouping.within


class CountsCalls(ABC):
    """A clause that asks a history for calls of other runs. Memory and retention keep what it names here."""

    @abstractmethod
    def grouping(self, tools: ToolSet) -> Grouping:
        """Say which calls count together. `tools` are its rule's."""


def folded(value: Any) -> Any:
    """Return the one spelling of a value: "José ", "JOSÉ" and "josé" give the same, and "7" gives 7.

    Digests of what this returns are stored and cannot be made again, so it must never change.
    """
    if isinstance(value, str):
        return _folded_text(value)
    if isinstance(value, dict):
        return {key: folded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [folded(item) for item in value]
    return value


def _folded_text(value: str) -> str | int | float:
    if value.isascii():
        text = value.lower().strip()
    else:
        # Folding the case can undo the normal form.
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", value).casefold()).strip()
    # Most texts plainly are no number, and the last character is quicker to look at than the pattern.
    found = _NUMBER.fullmatch(text) if text[-1:].isdigit() else None
    if found is None:
        return text
    number = float(text) if found[1] else int(text)
    # "1.10" is not how the number 1.1 is written, and may well be another id.
    return number if repr(number) == text else text
