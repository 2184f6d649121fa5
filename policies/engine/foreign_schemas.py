"""Somebody else's JSON Schema, less the keywords that cannot be checked here. Its owner checks them all."""

import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from policies.engine import schemas

Path = tuple[str | int, ...]
Node = dict[str, Any]

# With no format checker, which would read a pattern as Python does and not as RE2 does.
_META = Draft202012Validator(Draft202012Validator.META_SCHEMA)
HOLD_ONE = {"items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"}
HOLD_ONE |= {"unevaluatedItems", "unevaluatedProperties", "contentSchema"}
HOLD_A_LIST = {"allOf", "anyOf", "oneOf", "prefixItems"}
HOLD_A_MAP = {"properties", "dependentSchemas", "$defs", "definitions"}
# Formats are read in many ways, and so are the patterns of `patternProperties`.
_NEVER_CHECKED = {"format", "patternProperties", "$dynamicRef", "dependencies"}
# Each second keyword is about whatever the first does not cover.
_THE_REST = {
    "patternProperties": "additionalProperties",
    "properties": "additionalProperties",
    "prefixItems": "items",
}
# RE2 reads these as ASCII, where Python, Rust and .NET take any script's letters and spaces.
_BY_SCRIPT = re.compile(r"(?<!\\)(\\\\)*\\[wWbBs]")


def spell_out_nullable(node: Node) -> None:
    """Say in JSON Schema what OpenAPI 3.0 means by `nullable: true`."""
    if node.pop("nullable", None) is not True:
        return
    if node.keys() & {"$ref", "allOf", "anyOf", "oneOf", "not", "const"}:
        kept = ("title", "description", "default", "$defs", "definitions")
        inner = {keyword: node.pop(keyword) for keyword in list(node) if keyword not in kept}
        node["anyOf"] = [inner, {"type": "null"}]
        return
    types = [node["type"]] if isinstance(node.get("type"), str) else node.get("type")
    if isinstance(types, list) and "null" not in types:
        node["type"] = [*types, "null"]
    if isinstance(node.get("enum"), list) and None not in node["enum"]:
        node["enum"] = [*node["enum"], None]


def checkable_part(document: object) -> tuple[Node, list[str]]:
    """Return what can be checked, and the place of each keyword that was dropped."""
    if not isinstance(document, dict):
        return {}, []
    pruning = _Pruning(deepcopy(document))
    return pruning.root, sorted({".".join(map(str, path)) for path in pruning.dropped})


class _Pruning:
    def __init__(self, root: Node) -> None:
        self.root = root
        self.dropped: list[Path] = []
        self._nodes: list[tuple[Path, Node]] = []
        self._visit((), root)
        self._drop_broken_references()
        if self.dropped:
            self._drop_what_became_stricter()
            self._drop_broken_references()

    def _drop(self, path: Path, node: Node, keyword: str) -> None:
        if keyword in node:
            del node[keyword]
            self.dropped.append((*path, keyword))

    def _visit(self, path: Path, node: Node) -> None:
        self._nodes.append((path, node))
        node.pop("$schema", None)
        node.pop("$id", None)
        spell_out_nullable(node)
        for keyword in _unusable(node):
            self._drop(path, node, keyword)
            if keyword in _THE_REST:
                self._drop(path, node, _THE_REST[keyword])
        for place, holder in _subschemas(node):
            inner = holder[place[-1]]
            if isinstance(inner, dict):
                self._visit((*path, *place), inner)
            elif not isinstance(inner, bool):
                holder[place[-1]] = True
                self.dropped.append((*path, *place))

    def _drop_broken_references(self) -> None:
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(self.root))
        visited = {id(node) for _path, node in self._nodes}
        for path, node in self._nodes:
            if "$ref" not in node:
                continue
            try:
                target = resolver.lookup(node["$ref"]).contents
            except (Unresolvable, ValueError, TypeError):
                target = None
            if not isinstance(target, bool) and id(target) not in visited:
                self._drop(path, node, "$ref")

    def _drop_what_became_stricter(self) -> None:
        """Under `not` and its like, a schema that lets more by would refuse calls that are valid."""
        # A reference may lead to what was dropped.
        causes = self.dropped + [(*path, "$ref") for path, node in self._nodes if "$ref" in node]
        looser = {path[:length] for path in causes for length in range(len(path) + 1)}
        for path, node in self._nodes:
            if (*path, "oneOf") in looser and "oneOf" in node:
                node.setdefault("allOf", []).append({"anyOf": node.pop("oneOf")})
            for cause, keyword in (("not", "not"), ("if", "if"), ("contains", "maxContains")):
                if (*path, cause) in looser:
                    self._drop(path, node, keyword)
            if path in looser:
                self._drop(path, node, "unevaluatedProperties")
                self._drop(path, node, "unevaluatedItems")


def _unusable(node: Node) -> set[str]:
    """Judge the node's own keywords, with a schema that takes anything in place of each one inside it."""
    alone = dict(node)
    for keyword in node.keys() & HOLD_ONE:
        alone[keyword] = True
    for keyword in node.keys() & HOLD_A_LIST:
        if isinstance(node[keyword], list):
            alone[keyword] = [True] * len(node[keyword])
    for keyword in node.keys() & HOLD_A_MAP:
        if isinstance(node[keyword], dict):
            alone[keyword] = {}
    found = {str(error.path[0]) for error in _META.iter_errors(alone)} | (node.keys() & _NEVER_CHECKED)
    if "pattern" in node and "pattern" not in found:
        try:
            schemas.compiled_pattern(node["pattern"])
        except ValueError:
            found.add("pattern")
        if _BY_SCRIPT.search(node["pattern"]):
            found.add("pattern")
    return found


def _subschemas(node: Node) -> Iterator[tuple[Path, Any]]:
    """Yield the place of each schema directly inside this one, and the object or list that holds it."""
    for keyword, value in list(node.items()):
        if keyword in HOLD_ONE:
            yield (keyword,), node
        elif keyword in HOLD_A_LIST:
            yield from (((keyword, position), value) for position in range(len(value)))
        elif keyword in HOLD_A_MAP:
            yield from (((keyword, name), value) for name in list(value))
