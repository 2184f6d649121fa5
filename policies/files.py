"""Policy files: reading them, with each mistake placed and explained, and writing them."""

import dataclasses
import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import ErrorDetails, core_schema
from ruamel.yaml import YAML, RoundTripRepresenter, ScalarNode

from policies.format import fields, lint, syntax
from policies.format.definition import AgentPolicy, Mistake
from policies.format.facts import BadFact
from policies.format.kinds import KindMember
from policies.format.spelling import suggest
from policies.format.syntax import MAX_CHARACTERS, Document, InvalidFile, Problem

_adapter = TypeAdapter(AgentPolicy)
_flag: TypeAdapter[bool] = TypeAdapter(fields.Flag)


def _sections(section: Any) -> dict[str | int, Any]:
    """Find the class of each key, at any depth, that has keys of its own."""
    found: dict[str | int, Any] = {}
    for field in dataclasses.fields(section):
        for kind in (field.type, *get_args(field.type)):
            # An annotation, such as WithJsonSchema, can be an instance of a dataclass.
            if isinstance(kind, type) and dataclasses.is_dataclass(kind):
                found |= {field.name: kind, **_sections(kind)}
    return found


SECTIONS = _sections(AgentPolicy) | {"kinds": KindMember}
_MOST_PROBLEMS = 50
# The nearest real key to these is allowed_tools, which means the opposite.
_A_DENY_LIST = re.compile(r"(?i)den[iye]|block|forbid|disallow|(not|un).?allow|ban|exclu|prohib|black|bloque")


def read(path: str | Path) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            return file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise InvalidFile(Problem("The file is not UTF-8 text. Save it as UTF-8.")) from None


def load(path: str | Path) -> AgentPolicy:
    return parse(read(path))


def parse(text: str, *, baseline: bool | None = None) -> AgentPolicy:
    return check(text, baseline=baseline)[0]


def check(
    text: str, empty_groups: lint.EmptyGroups = lambda names: (), *, baseline: bool | None = None
) -> tuple[AgentPolicy, list[Problem]]:
    """Return the policy and any warnings. Raises InvalidFile, with every problem that could be found.

    `empty_groups` says which of some approver groups have nobody, where there is a database to ask.
    `baseline` stands in for that key of the file.
    """
    document = Document(text)
    if not isinstance(document.value, dict):
        raise InvalidFile(Problem("A policy is a mapping of keys, such as `name: my-policy`."))
    # Editors put this key in JSON files.
    document.value.pop("$schema", None)
    if baseline is not None:
        document.value["baseline"] = baseline
    found = dict.fromkeys(_empty_keys(document.value, ()), _EMPTY)
    if "name" not in document.value:
        found[("name",)] = "The policy needs a name. Add `name: my-policy`."
    try:
        policy = from_document(document.value)
    except ValidationError as error:
        found = {**dict(map(_explain, error.errors()[:_MOST_PROBLEMS])), **found}
    else:
        found |= dict(islice(lint.errors(policy), _MOST_PROBLEMS))
    if found:
        raise InvalidFile(*(document.problem(*problem) for problem in found.items()))
    warnings = [*lint.warnings(policy), *lint.unstaffed(policy, empty_groups)]
    return policy, [document.problem(*warning) for warning in warnings]


def from_document(document: dict[str, Any]) -> AgentPolicy:
    if "baseline" in document and _is_set(document["baseline"]):
        unstated: dict[str, Any] = {"max_iterations": None, "max_cost_usd": None}
        if "unlisted_tools" not in document:
            unstated["allowed_tools"] = ["*"]
        document = unstated | document
    return _adapter.validate_python(document)


def _is_set(flag: object) -> bool:
    try:
        return _flag.validate_python(flag)
    except ValidationError:
        # The whole document is read next, which says where the mistake is.
        return False


def to_document(policy: AgentPolicy) -> dict[str, Any]:
    """Return plain JSON that is equal for policies that mean the same."""
    document = _adapter.dump_python(policy, mode="json", exclude_none=True, by_alias=True)
    order = ["name", "mode", "allowed_tools", "human_approval_required", *document]
    # A baseline with no list of tools allows them all, so an empty list is kept.
    kept = ["allowed_tools"] if policy.baseline else []
    return {key: document[key] for key in order if key in kept or document[key] not in ([], {})}


def to_yaml(policy: AgentPolicy) -> str:
    return dump_yaml(to_document(policy))


class _Representer(RoundTripRepresenter):
    def represent_text(self, text: str) -> ScalarNode:
        # Unescaped, a line break such as U+0085 is read back as a space.
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if text.isprintable() else '"')


_Representer.add_representer(str, _Representer.represent_text)


def dump_yaml(value: Any) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.Representer = _Representer
    yaml.indent(sequence=4, offset=2)
    yaml.width = MAX_CHARACTERS
    yaml.representer.ignore_aliases = lambda *_: True
    yaml.dump(value, text)
    return text.getvalue()


class _WithoutNull(GenerateJsonSchema):
    """A file leaves a key out; it may not give it null."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") is None:
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)


def json_schema() -> dict[str, Any]:
    schema = _adapter.json_schema(schema_generator=_WithoutNull)
    schema["properties"]["$schema"] = {"type": "string"}
    # In Python it has a default, only because it follows `tool`.
    rule = schema["$defs"][SECTIONS["rules"].__name__]
    rule["required"].append("effect")
    del rule["properties"]["effect"]["default"]
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **schema, "title": "Visto policy", "required": ["name"]}


_EMPTY = "This key has no value. Give it one, check the indentation below it, or remove it."


def _empty_keys(value: Any, path: syntax.Path) -> Iterator[syntax.Path]:
    """Read as "not set", an empty `group:` or `max_tokens:` would loosen the policy without a word."""
    if value is None:
        yield path
    elif isinstance(value, dict | list) and path != ("schemas",):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _empty_keys(item, (*path, key))


def _explain(detail: ErrorDetails) -> tuple[syntax.Path, str]:
    kind, path = detail["type"], tuple(part for part in detail["loc"] if part != "[key]")
    if isinstance(mistake := detail.get("ctx", {}).get("error"), Mistake | BadFact):
        path = mistake.path
    if kind == "unexpected_keyword_argument" and len(path) == 1 and _A_DENY_LIST.search(str(path[0])):
        return path, _how_to_deny(detail["input"])
    if kind == "unexpected_keyword_argument":
        section = next((SECTIONS[part] for part in reversed(path[:-1]) if part in SECTIONS), AgentPolicy)
        keys = [field.name.rstrip("_") for field in dataclasses.fields(section)]
        return path, f"This key is unknown. {suggest(str(path[-1]), keys) or 'Use ' + ', '.join(keys) + '.'}"
    messages = {
        "missing": "This key is missing. Add it.",
        "dataclass_type": "Write keys and values here, like {key: value}.",
        "dict_type": "Write keys and values here, like {key: value}.",
        "tuple_type": "Write a list here: start each item with a dash.",
        "string_type": "Write text here, in quotes if it starts with a brace.",
    }
    return path, messages.get(kind, detail["msg"].removeprefix("Value error, "))


def _how_to_deny(tools: Any) -> str:
    try:
        names = json.dumps(sorted(fields.some_tools(tools))[:20])
    except (ValueError, TypeError):
        names = "[some_tool]"
    return (
        "There is no such key: what is not allowed is already refused. To refuse a tool that a pattern "
        f"allows, add this under `rules:` - {{name: never, tool: {names}, effect: deny}}"
    )
