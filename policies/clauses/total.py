"""`total`: a sum or a count must stay under a limit."""

from collections.abc import Collection, Mapping
from decimal import Decimal

from pydantic.dataclasses import dataclass

from policies.clauses import phrases
from policies.clauses.base import STRICT, Clause, Finding, Needs, Stage
from policies.clauses.phrases import Phrase, gettext_noop
from policies.engine.history import EXACT, Unknowable, amount, argument
from policies.engine.patterns import ToolSet
from policies.engine.situation import Situation
from policies.format import fields as f


@dataclass(frozen=True, config=STRICT)
class Total(Clause):
    """Fires if this call would take a sum, across all runs of this agent, past a limit."""

    over: f.Number
    """The limit. It may be reached, but not passed."""
    of: f.ArgumentName | None = None
    """The argument to add up. If left out, calls are counted."""
    within: f.Duration | None = None
    same: f.ArgumentNames = frozenset()
    """Keep a separate sum for each value of these arguments."""

    def check(self, call: Situation, tools: ToolSet) -> Finding | None:
        if not self._passes_the_limit(call, tools):
            return None
        what = f"total of {self.of}" if self.of else "number of calls"
        if self.same:
            what += f" for the same {' and '.join(sorted(self.same))}"
        fact = f"It would take the {what} past {self.over:f}"
        if self.within:
            fact += f" within {f.format_duration(self.within)}"
        return Finding(f"{fact}.", "Do not split it into smaller calls.")

    def _passes_the_limit(self, call: Situation, tools: ToolSet) -> bool:
        own = Decimal(1) if self.of is None else amount(argument(call.arguments, self.of))
        if own is None:
            raise Unknowable(f"the argument {self.of} must be a number of 0 or more")
        values = {name: argument(call.arguments, name) for name in sorted(self.same)}
        for name, value in values.items():
            if not isinstance(value, str | int | float):
                raise Unknowable(f"the argument {name} must be a text, a number or a boolean")
        since = call.now - self.within if self.within else None
        return EXACT.add(call.history.total(tools, values, since, self.of), own) > self.over

    def stage(self) -> Stage:
        return Stage.ALWAYS

    def needs(self) -> Needs:
        if self.of or self.same:
            return Needs.OTHER_RUNS | Needs.ARGUMENTS
        return Needs.OTHER_RUNS

    def arguments_read(self) -> Collection[str]:
        if self.of:
            return {self.of, *self.same}
        return self.same

    def tools_named(self) -> Mapping[str, Collection[str]]:
        return {}

    def can_be_granted(self) -> bool:
        return False

    def fixed_arguments(self) -> Collection[str]:
        return ()

    def describe(self) -> list[Phrase]:
        if self.of:
            text = gettext_noop("if the agent's total of %(name)s would pass %(limit)s")
        else:
            text = gettext_noop("if the agent's count of such calls would pass %(limit)s")
        return [
            Phrase(text, name=self.of or "", limit=f"{self.over:f}"),
            *phrases.with_the_same(self.same),
            *phrases.in_the_last(self.within),
        ]
