"""A policy's `kinds`, as a file writes them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, GetJsonSchemaHandler, TypeAdapter, WrapSerializer
from pydantic.dataclasses import dataclass

from policies.clauses.base import STRICT, NamesKinds, Needs
from policies.clauses.registry import Clauses
from policies.engine.argument_names import Spellings
from policies.engine.history import Unknowable
from policies.engine.kinds import BUILT_IN, Kind
from policies.engine.patterns import ToolSet, check_pattern
from policies.engine.situation import Situation
from policies.format import fields as f
from visto_core import canonical


@dataclass(frozen=True, config=STRICT)
class _MemberHead:
    tool: f.SomeTools


@dataclass(frozen=True, config=STRICT)
class KindMember(Clauses, _MemberHead):
    """The calls of `tool` for which every clause fires. The clauses may read only the call."""

    def __post_init__(self) -> None:
        for key in ("message", "approval"):
            if getattr(self, key) is not None:
                raise ValueError(f"`{key}` belongs in a rule, and not in a kind.")
        for key, clause in self.clauses.items():
            if isinstance(clause, NamesKinds):
                raise ValueError("A kind cannot name another kind. List that kind's tools here too.")
            if clause.needs() not in Needs.ARGUMENTS:
                raise ValueError(
                    f"A kind may read only the call's tool and arguments, and this `{key}` reads more. "
                    "Put it in a rule."
                )

    @cached_property
    def tools(self) -> ToolSet:
        return ToolSet(self.tool, ignore_case=True)

    def includes(self, call: Situation) -> bool:
        # A tool may ignore case, and act on a value that no clause has seen.
        if name := self._spellings.in_another_case(call.arguments):
            raise Unknowable(f"an argument differs from {name} only by letter case")
        return self.findings(call, self.tools) is not None

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings({name for clause in self.clauses.values() for name in clause.arguments_read()})


def _read_member(value: object) -> object:
    if isinstance(value, dict | KindMember):
        return value
    return {"tool": check_pattern(value)}


def _write_member(member: KindMember, write: Any) -> Any:
    if len(member.tool) == 1 and not member.clauses:
        return next(iter(member.tool))
    return write(member)


def _read_members(value: object) -> list[Any]:
    return [value] if isinstance(value, dict | KindMember) else f.some(value, "tool")


def _own_name(name: str) -> str:
    if name.lower() in BUILT_IN:
        raise ValueError(f"{name} is built in, from the tools' annotations. Give this kind another name.")
    return name


class _OrAName:
    """In the schema for editors, a tool's name may stand in this place."""

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [{"type": "string"}, handler(schema)]}


_Member = Annotated[KindMember, BeforeValidator(_read_member), WrapSerializer(_write_member), _OrAName()]
Members = Annotated[tuple[_Member, ...], BeforeValidator(_read_members), _OrAName()]
KindName = Annotated[f.Name, AfterValidator(_own_name)]
_members: TypeAdapter[tuple[KindMember, ...]] = TypeAdapter(Members)


def compiled(written: Mapping[str, tuple[KindMember, ...]]) -> dict[str, Kind]:
    """Return a policy's own kinds and the built-in ones, by name."""
    found = dict(BUILT_IN)
    for name, members in written.items():
        document = _members.dump_python(members, mode="json", exclude_none=True)
        found[name] = Kind(name, members, canonical.sha256(canonical.dumps(document)))
    return found
