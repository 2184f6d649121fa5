"""`when`: a condition in CEL."""

from collections.abc import Collection, Mapping
from datetime import UTC
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from policies.clauses.base import Clause, Finding, Needs, Stage
from policies.clauses.phrases import Phrase, gettext_noop
from policies.engine import conditions
from policies.engine.patterns import ToolSet
from policies.engine.situation import Situation
from visto_core import canonical


class When(str, Clause):
    """Fires when a condition is true. It is the condition's own text, as `Rule.when` has always been."""

    __slots__ = ()

    @property
    def condition(self) -> conditions.Condition:
        return conditions.compiled(self)

    def check(self, call: Situation, tools: ToolSet) -> Finding | None:
        if not self._holds(call):
            return None
        return Finding(f"This is true of the call: {' '.join(self.split())}.", "", yields_to_message=True)

    def _holds(self, call: Situation) -> bool:
        condition, variables = self.condition, _variables(call)
        if condition.reads is None:
            return condition.holds(variables)
        earlier, later = call.history.for_condition(condition.reads)
        holds = condition.holds({**variables, "calls": earlier})
        # A cap must count what came since, and a later call must not pass for a missing earlier one.
        # Both are evaluated, so that one which cannot be is never hidden by the other.
        if later and condition.holds({**variables, "calls": earlier + later}):
            return True
        return holds

    def stage(self) -> Stage:
        return Stage.GUARD

    def needs(self) -> Needs:
        needs = Needs.ARGUMENTS
        if self.condition.reads:
            needs |= Needs.RUN_CALLS | Needs.RESULTS
        if self.condition.reads_its_run:
            needs |= Needs.RUN_ITERATIONS
        return needs

    def arguments_read(self) -> Collection[str]:
        return ()

    def tools_named(self) -> Mapping[str, Collection[str]]:
        return {}

    def can_be_granted(self) -> bool:
        return True

    def fixed_arguments(self) -> Collection[str]:
        return ()

    def describe(self) -> list[Phrase]:
        return [Phrase(gettext_noop("when %(condition)s"), condition=" ".join(self.split()))]


def _variables(call: Situation) -> dict[str, Any]:
    if call.variables is None:
        call.variables = {
            "args": call.arguments,
            "tool": call.tool,
            "agent": call.agent,
            "now": call.now.astimezone(UTC),
            # CEL cuts a string at NUL.
            "run.input": canonical.escape(call.run_input),
            "run.labels": canonical.storable(call.labels) if call.labels else {},
            "run.iterations": call.iterations,
            "run.cost_usd": float(call.cost_usd),
        }
    return call.variables


def _read(value: object) -> When:
    source = str(value).lower() if isinstance(value, bool) else value
    if not isinstance(source, str):
        raise ValueError("Write the condition as text, like args.amount > 500.")
    when = When(source.strip())
    conditions.compiled(when)
    return when


_HELP = "A CEL condition over args, tool, agent, now, run and calls. Fires when true."
WhenText = Annotated[
    str, PlainValidator(_read), PlainSerializer(str), WithJsonSchema({"type": "string", "description": _HELP})
]
