"""A policy's `facts`: look-ups whose answers its rules can read."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema
from pydantic.dataclasses import dataclass

from policies.clauses.base import STRICT
from policies.engine import conditions
from policies.engine.patterns import ToolSet, is_tool_name
from policies.format import fields as f
from policies.format.spelling import suggest
from policies.format.syntax import Path

MOST_FACTS = 50


def _tool(value: object) -> str:
    if not isinstance(value, str) or not is_tool_name(value):
        raise ValueError("Name one tool, with no pattern or brackets.")
    return value


def _expression(value: object) -> str:
    if isinstance(value, bool):
        value = str(value).lower()
    if not isinstance(value, str | int | float):
        raise ValueError("Write an expression as text, like args.order_id.")
    source = str(value).strip()
    conditions.expression(source)
    return source


def _shown(value: object) -> tuple[str, ...]:
    f.argument_names(value)
    return tuple(dict.fromkeys(f.one_or_many(value)))


def _name(value: str) -> str:
    if not (value.isascii() and value.isidentifier() and len(value) <= 64):
        raise ValueError("A fact's name is a letter, and then letters, digits and _, up to 64 in all.")
    return value


_TEXT = WithJsonSchema({"type": "string"})
FactName = Annotated[str, AfterValidator(_name)]
_Expression = Annotated[
    str, PlainValidator(_expression), WithJsonSchema({"type": ["string", "number", "boolean"]})
]
_Shown = Annotated[Collection[str], PlainValidator(_shown), PlainSerializer(list, list[str]), f.TEXTS]


@dataclass(frozen=True, config=STRICT)
class Fact:
    """The answer of a look-up tool, which conditions read as facts.NAME."""

    tool: Annotated[str, PlainValidator(_tool), _TEXT]
    with_: Mapping[str, _Expression] = Field(default_factory=dict, alias="with")
    """The look-up's arguments, each an expression over args, run and other facts."""
    show: _Shown = ()
    """The names or dotted paths of the values that an approver sees."""
    for_: f.Tools = Field(default=frozenset(), alias="for")
    """Tools whose calls get this fact, and use it up, though none of their rules reads it."""
    stable: f.Flag = False
    """Whether no call changes it, so that none uses it up."""

    @cached_property
    def tools(self) -> ToolSet:
        return ToolSet(self.for_, ignore_case=True)

    @property
    def expressions(self) -> dict[str, conditions.Expression]:
        return {name: conditions.expression(source) for name, source in self.with_.items()}

    @cached_property
    def facts_read(self) -> frozenset[str]:
        return frozenset().union(*(each.facts for each in self.expressions.values()))

    @cached_property
    def arguments_read(self) -> frozenset[str]:
        return frozenset().union(*(each.arguments for each in self.expressions.values()))

    @cached_property
    def reads_any_argument(self) -> bool:
        """Whether it reads arguments that it does not name, as with args[args.kind]."""
        return any(each.reads_any_argument for each in self.expressions.values())


class BadFact(ValueError):
    def __init__(self, path: Path, message: str) -> None:
        super().__init__(message)
        self.path = path


def check(facts: Mapping[str, Fact], readers: Mapping[Any, Iterable[str]]) -> None:
    """Raise BadFact for a name that no fact has, or a cycle. `readers` has what each rule reads."""
    if len(facts) > MOST_FACTS:
        raise BadFact(("facts",), f"A policy has at most {MOST_FACTS} facts.")
    of_facts: dict[Any, Any] = {("facts", name, "with"): fact.facts_read for name, fact in facts.items()}
    for path, names in {**readers, **of_facts}.items():
        for name in sorted(set(names) - facts.keys()):
            hint = suggest(name, facts) or "Add it under `facts:`."
            raise BadFact(path, f"There is no fact named {name}. {hint}")
    try:
        in_stages(facts, facts)
    except CycleError as error:
        cycle = error.args[1]
        message = f"These facts need each other: {', '.join(cycle[1:])}. Look one up from args or run alone."
        raise BadFact(("facts", cycle[0], "with"), message) from None


def in_stages(facts: Mapping[str, Fact], names: Iterable[str]) -> list[dict[str, Fact]]:
    """Return these facts and all that lead to them. Each stage needs only those before it."""
    needs: dict[str, frozenset[str]] = {}
    left = sorted(names)
    while left:
        name = left.pop()
        if name not in needs:
            needs[name] = facts[name].facts_read
            left += sorted(needs[name])
    order = TopologicalSorter(needs)
    order.prepare()
    stages = []
    while ready := order.get_ready():
        stages.append({name: facts[name] for name in sorted(ready)})
        order.done(*ready)
    return stages
