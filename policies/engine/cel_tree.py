"""The syntax tree of a checked CEL expression, which the CEL package gives only as protobuf bytes."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# A message of the kinds below.
Node = Any

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "bool": _Field.TYPE_BOOL,
    "double": _Field.TYPE_DOUBLE,
    "int": _Field.TYPE_INT64,
    "string": _Field.TYPE_STRING,
}
# The fields that Visto reads, with their numbers in CEL's own schema. Protobuf keeps the others as they are.
_MESSAGES = {
    "Packed": [(1, "type_url", "string"), (2, "checked", "Checked")],
    "Checked": [(2, "references", "ReferenceEntry[]"), (3, "types", "TypeEntry[]"), (4, "root", "Expr")],
    "TypeEntry": [(1, "id", "int"), (2, "type", "Type")],
    "Type": [(2, "null", "int"), (3, "primitive", "int"), (14, "abstract", "Variable")],
    "ReferenceEntry": [(1, "id", "int"), (2, "reference", "Reference")],
    "Reference": [(3, "overloads", "string[]")],
    "Expr": [
        (2, "id", "int"),
        (3, "constant", "Constant"),
        (4, "variable", "Variable"),
        (5, "select", "Select"),
        (6, "call", "Call"),
        (7, "list", "List"),
        (8, "map", "Map"),
        (9, "loop", "Loop"),
    ],
    "Constant": [(2, "flag", "bool"), (3, "whole", "int"), (5, "decimal", "double"), (6, "text", "string")],
    "Variable": [(1, "name", "string")],
    "Select": [(1, "operand", "Expr"), (2, "field", "string"), (3, "is_test", "bool")],
    "Call": [(1, "target", "Expr"), (2, "function", "string"), (3, "args", "Expr[]")],
    "List": [(1, "items", "Expr[]"), (2, "optional", "int[]")],
    "Map": [(2, "entries", "Entry[]")],
    "Entry": [(3, "key", "Expr"), (4, "value", "Expr")],
    "Loop": [
        (1, "item", "string"),
        (2, "range", "Expr"),
        (3, "accumulator", "string"),
        (4, "start", "Expr"),
        (5, "condition", "Expr"),
        (6, "step", "Expr"),
        (7, "result", "Expr"),
    ],
}


def _message_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="visto_cel.proto")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, field_name, kind in fields:
            field = message.field.add(name=field_name, number=number)
            field.label = _Field.LABEL_REPEATED if kind.endswith("[]") else _Field.LABEL_OPTIONAL
            if kind.removesuffix("[]") in _SCALARS:
                field.type = _SCALARS[kind.removesuffix("[]")]
            else:
                field.type_name = "." + kind.removesuffix("[]")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Packed"))


_Packed = _message_class()


class Tree:
    def __init__(self, serialized: bytes) -> None:
        self._packed = _Packed.FromString(serialized)
        self.root: Node = self._packed.checked.root
        # By a call's id: the overloads that the checker found it could be.
        self.overloads = {each.id: set(each.reference.overloads) for each in self._packed.checked.references}
        self._types = {each.id: each.type for each in self._packed.checked.types}
        # Far above those that the parser gives.
        self._new_ids = count(10**9)

    def is_plain(self, node: Node) -> bool:
        """Say whether the checker knows it to be a text, a number or a boolean, and which."""
        return node.id in self._types and self._types[node.id].HasField("primitive")

    def is_null(self, node: Node) -> bool:
        return node.HasField("constant") and self._types[node.id].HasField("null")

    def is_optional(self, node: Node) -> bool:
        return node.id in self._types and self._types[node.id].abstract.name == "optional_type"

    def new_id(self) -> int:
        return next(self._new_ids)

    def serialize(self) -> bytes:
        return self._packed.SerializeToString()


def operands(node: Node) -> list[Node]:
    """Return the nodes directly under this one. A method's target comes before its arguments."""
    if node.HasField("select"):
        return [node.select.operand]
    if node.HasField("loop"):
        loop = node.loop
        return [loop.range, loop.start, loop.condition, loop.step, loop.result]
    if node.HasField("map"):
        return [part for entry in node.map.entries for part in (entry.key, entry.value)]
    if node.call.HasField("target"):
        return [node.call.target, *node.call.args]
    return [*node.call.args, *node.list.items]


def walk(node: Node) -> Iterator[Node]:
    yield node
    for operand in operands(node):
        yield from walk(operand)


def joined_by(function: str, node: Node) -> list[Node]:
    """Return the parts of a chain such as `a && b && c`."""
    if node.call.function != function:
        return [node]
    return [part for operand in node.call.args for part in joined_by(function, operand)]


def text_of(node: Node) -> str | None:
    """Return the node's text, if it is a literal one."""
    return node.constant.text if node.constant.HasField("text") else None
