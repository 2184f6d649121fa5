"""An OpenAPI file's references and schemas, as JSON Schema that stands alone."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from agents.upstreams.openapi.files import Node, as_text
from policies.engine import foreign_schemas
from visto_core import canonical

_LONGEST_CHAIN = 32
# They say nothing about a request, or would move the base of a reference.
_DROPPED = {"xml", "externalDocs", "example", "discriminator", "$id", "$schema", "$defs", "definitions"}
_ALTERNATIVES = {"oneOf", "anyOf", "if", "not", "patternProperties"}


class CannotBeOffered(Exception):
    """One operation is left out, for this reason."""


@dataclass
class Fields:
    """The named fields of an object."""

    schemas: Node = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    # False if its shape is more than a list of fields.
    is_plain: bool = True


class Schemas:
    def __init__(self, document: Node) -> None:
        self._document = document
        # By reference: the schema, the references in it, and its length.
        self._converted: dict[str, tuple[Any, set[str], int]] = {}
        # It grows with the time that has been spent.
        self.work = 0

    def follow(self, node: Any) -> Any:
        """Return what a reference leads to, with the keys that are beside it."""
        for _link in range(_LONGEST_CHAIN):
            if not isinstance(node, dict) or "$ref" not in node:
                return node
            beside = {key: value for key, value in node.items() if key != "$ref"}
            node = self._target(node["$ref"])
            if beside and isinstance(node, dict):
                node = node | beside
        raise CannotBeOffered("its references go round in a circle")

    def fields(self, schema: Any) -> Fields:
        """Gather the fields that a request may have, through `allOf`."""
        found = Fields()
        pending = [schema]
        for _part in range(200):
            if not pending:
                break
            part = self.follow(pending.pop(0))
            if not isinstance(part, dict):
                continue
            if part.keys() & _ALTERNATIVES:
                found.is_plain = False
            for name, inner in part.get("properties", {}).items():
                self.work += 10
                if name in found.schemas:
                    inner = {"allOf": [found.schemas[name], inner]}
                found.schemas[name] = inner
            if isinstance(part.get("required"), list):
                found.required += part["required"]
            pending += part.get("allOf", [])
        if pending:
            raise CannotBeOffered("its allOf goes round in a circle, or has more than 200 parts")
        for name in found.required:
            found.schemas.setdefault(name, {})
        found.schemas = {name: each for name, each in found.schemas.items() if not self._is_read_only(each)}
        return found

    def standing_alone(self, schema: Node, most_characters: int) -> Node:
        """Convert a schema, and put whatever it refers to under its `$defs`."""
        pending: set[str] = set()
        converted = self._convert(schema, pending)
        length = len(as_text(converted))
        definitions: Node = {}
        while pending and length <= most_characters:
            reference = pending.pop()
            name = _name_of(reference)
            if name not in definitions:
                definitions[name], inside, its_length = self._definition(reference)
                pending |= inside
                length += its_length
        self.work += min(length, most_characters)
        if length > most_characters:
            raise CannotBeOffered(f"its schema has more than {most_characters:,} characters")
        if definitions:
            converted["$defs"] = dict(sorted(definitions.items()))
        return converted

    def _definition(self, reference: str) -> tuple[Any, set[str], int]:
        if reference not in self._converted:
            inside: set[str] = set()
            self.follow({"$ref": reference})
            converted = self._convert(self._target(reference), inside)
            self._converted[reference] = converted, inside, len(as_text(converted))
        return self._converted[reference]

    def _target(self, reference: str) -> Any:
        if not reference.startswith("#/"):
            raise CannotBeOffered(f"it refers to {reference[:100]}, and no other file is ever read")
        node: Any = self._document
        try:
            for step in unquote(reference[2:]).split("/"):
                key = step.replace("~1", "/").replace("~0", "~")
                node = node[int(key) if isinstance(node, list) else key]
        except (LookupError, TypeError, ValueError):
            raise CannotBeOffered(f"it refers to {reference[:100]}, which is not in the file") from None
        return node

    def _is_read_only(self, schema: Any) -> bool:
        schema = self.follow(schema)
        return isinstance(schema, dict) and schema.get("readOnly") is True

    def _convert(self, schema: Any, references: set[str]) -> Any:
        if not isinstance(schema, dict):
            return schema
        self.work += 10
        node = {key: value for key, value in schema.items() if key not in _DROPPED and key[:2] != "x-"}
        if "$ref" in node:
            references.add(node["$ref"])
            node["$ref"] = f"#/$defs/{_name_of(node['$ref'])}"
        if "properties" in node:
            self._drop_what_only_answers_have(node)
        for keyword, value in node.items():
            if keyword in foreign_schemas.HOLD_ONE:
                node[keyword] = self._convert(value, references)
            elif keyword in foreign_schemas.HOLD_A_LIST:
                node[keyword] = [self._convert(each, references) for each in value]
            elif keyword in foreign_schemas.HOLD_A_MAP or keyword == "patternProperties":
                node[keyword] = {name: self._convert(each, references) for name, each in value.items()}
        if "discriminator" in schema and "oneOf" in node and "anyOf" not in node:
            # The discriminator chooses, so a value may well fit several.
            node["anyOf"] = node.pop("oneOf")
        for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            # OpenAPI 3.0 has a flag where JSON Schema has a number.
            if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
                node[exclusive] = node.pop(bound)
        foreign_schemas.spell_out_nullable(node)
        return node

    def _drop_what_only_answers_have(self, node: Node) -> None:
        dropped = {name for name, each in node["properties"].items() if self._is_read_only(each)}
        node["properties"] = {name: each for name, each in node["properties"].items() if name not in dropped}
        if isinstance(node.get("required"), list):
            node["required"] = [name for name in node["required"] if name not in dropped]


def _name_of(reference: str) -> str:
    if usual := re.fullmatch(r"#/components/schemas/([\w.-]+)", reference, re.ASCII):
        return usual[1]
    return f"part_{canonical.sha256(reference)[:16]}"
