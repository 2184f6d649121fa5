"""`once`: an action must not be repeated."""

from collections.abc import Collection, Mapping

from pydantic.dataclasses import dataclass

from policies.clauses import phrases
from policies.clauses.base import STRICT, Clause, Finding, Needs, Stage
from policies.clauses.phrases import Phrase, gettext_noop
from policies.engine.history import ALL_ARGUMENTS, argument, has_values
from policies.engine.patterns import ToolSet
from policies.engine.situation import Situation
from policies.engine.violations import Code
from policies.format import fields as f


@dataclass(frozen=True, config=STRICT)
class Once(Clause):
    """Fires if any run of this agent has made, or is making, such a call."""

    same: f.ArgumentNames | None = None
    """The arguments that make two calls the same action. If left out: the tool and all its arguments."""
    within: f.Duration | None = None

    def check(self, call: Situation, tools: ToolSet) -> Finding | None:
        if not self._is_repeat(call, tools):
            return None
        matching = ""
        if self.same is None:
            matching = " with the same arguments"
        elif self.same:
            matching = f" with the same {' and '.join(sorted(self.same))}"
        fact = f"A call{matching} has already been made to {call.tool}, or is under way."
        return Finding(fact, "Do not repeat it.", Code.DUPLICATE)

    def _is_repeat(self, call: Situation, tools: ToolSet) -> bool:
        names = call.arguments if self.same is None else self.same
        # An argument that both calls leave out counts as the same.
        wanted = [(name, argument(call.arguments, name)) for name in names]
        values = dict(wanted)
        if self.same is None:
            tools = ToolSet([call.tool], ignore_case=True)
            values = {ALL_ARGUMENTS: call.arguments}
        since = call.now - self.within if self.within else None
        for past in call.history.made(tools, values, since):
            if (
                has_values(past.arguments, wanted)
                and past.counts(since)
                and past.tool in tools
                and (self.same is not None or len(past.arguments) == len(wanted))
            ):
                return True
        # Asked second, so that a call which is erased meanwhile is seen by one or the other.
        return call.history.made_and_erased(tools, values, since)

    def stage(self) -> Stage:
        return Stage.LAST

    def needs(self) -> Needs:
        return Needs.ARGUMENTS | Needs.OTHER_RUNS

    def arguments_read(self) -> Collection[str]:
        return self.same or ()

    def tools_named(self) -> Mapping[str, Collection[str]]:
        return {}

    def can_be_granted(self) -> bool:
        return False

    def fixed_arguments(self) -> Collection[str]:
        return ()

    def describe(self) -> list[Phrase]:
        words = [Phrase(gettext_noop("if the agent has already made such a call"))]
        if self.same is None:
            words.append(Phrase(gettext_noop("with the same arguments")))
        else:
            words += phrases.with_the_same(self.same)
        return words + phrases.in_the_last(self.within)
