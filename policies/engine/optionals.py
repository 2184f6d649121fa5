"""Finds the parts of a condition whose value may have an optional in it.

CEL crashes if it gives one to Python. Its checker does not see one in `dyn()`, or one made by `args.a[?0]`.
"""

from collections.abc import Mapping
from enum import Enum, auto

from policies.engine import cel_tree
from policies.engine.cel_tree import Node, Tree


class Has(Enum):
    NONE = auto()
    # The value is an optional, with no other in it.
    ITSELF = auto()
    # It may be one, or have one at any depth.
    ANYWHERE = auto()


_NEVER_GIVE_ONE = ("_==_", "_!=_", "@in", "!_", "_&&_", "_||_", "hasValue", "size", "type")
_ALWAYS_GIVE_ONE = ("_?._", "_[?_]", "or")


def find(tree: Tree) -> dict[int, Has]:
    """Return what each node has, by its id."""
    found: dict[int, Has] = {}

    def visit(node: Node, names: Mapping[str, Has]) -> Has:
        if node.HasField("variable"):
            has = names.get(node.variable.name, Has.NONE)
        elif node.HasField("loop"):
            loop = node.loop
            item = Has.NONE if visit(loop.range, names) is Has.NONE else Has.ANYWHERE
            start = visit(loop.start, names)
            inside = {**names, loop.item: item, loop.accumulator: start}
            visit(loop.condition, inside)
            end = _either(start, visit(loop.step, inside))
            has = visit(loop.result, {**names, loop.accumulator: end})
        else:
            has = _made_of(tree, node, [visit(operand, names) for operand in cel_tree.operands(node)])
        found[node.id] = has
        return has

    visit(tree.root, {})
    return found


def _made_of(tree: Tree, node: Node, parts: list[Has]) -> Has:
    function = node.call.function
    if function in _NEVER_GIVE_ONE or node.select.is_test:
        return Has.NONE
    if Has.ANYWHERE in parts:
        return Has.ANYWHERE
    if function in _ALWAYS_GIVE_ONE:
        return Has.ITSELF
    if function == "_[_]" or node.HasField("select"):
        return parts[0]
    if function == "_?_:_":
        return _either(parts[1], parts[2])
    opened = [0] if function in ("value", "orValue") else node.list.optional
    for place, part in enumerate(parts):
        if part is Has.ITSELF and place not in opened:
            return Has.ANYWHERE
    return Has.ITSELF if tree.is_optional(node) else Has.NONE


def _either(one: Has, other: Has) -> Has:
    return one if one is other else Has.ANYWHERE
