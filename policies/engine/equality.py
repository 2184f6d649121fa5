"""Makes ==, != and `in` an error between values of unlike types, as > is.

CEL says that "500" is not 500, but the tool may well read the one as the other. CEL's own operators cannot
be replaced, so each one that may meet unlike values is renamed to a function of ours.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator
from typing import Any

from cel_expr_python import cel

from policies.engine import cel_tree, optionals
from policies.engine.cel_tree import Node, Tree
from policies.engine.optionals import Has

UNLIKE = "It compares values of unlike types, such as a text and a number"
HAS_AN_OPTIONAL = (
    "It compares a value that may have an optional in it. "
    'Take the value out first, as in args.?a.orValue("") or [?args.?a]'
)

_RENAMED = {"_==_": "@equal", "_!=_": "@unequal", "@in": "@among"}
_COMPARISONS = (*_RENAMED, "_<_", "_<=_", "_>_", "_>=_")
_KINDS = {str: "text", int: "number", float: "number", bool: "boolean", list: "list", dict: "map"}


def extension() -> cel.CelExtension:
    takes = [cel.Type.DYN, cel.Type.DYN, cel.Type.STRING]
    refuse = cel.Overload("@refuse", cel.Type.BOOL, [], impl=_refuse)
    functions = [cel.FunctionDecl("@refuse", [refuse])]
    for name, apply in (("@equal", _equal), ("@unequal", _unequal), ("@among", _among)):
        functions.append(cel.FunctionDecl(name, [cel.Overload(name, cel.Type.BOOL, takes, impl=apply)]))
    return cel.CelExtension("equality", functions)


def huge(number: int) -> dict[str, bytes]:
    """Return a stand-in for an integer that CEL cannot hold. JSON has no bytes, so no argument is one."""
    return {"huge": hex(number).encode()}


def rewrite(tree: Tree, answers: Container[int]) -> bool:
    """Rename each operator that may be given unlike values, and say whether there was one.

    `answers` has the ids of the nodes that stand for the whole of what a tool gave.
    """
    has = optionals.find(tree)
    expected = _expected_kinds(tree.root)
    changes, refused = [], []
    for node in _in_doubt(tree, tree.root, frozenset()):
        if not _can_be_checked(node, has):
            refused.append(node)
            continue
        kinds: set[str] = set()
        for value, other in _both_ways(node):
            if written := _kinds_written(node, other):
                kinds |= expected[_shape(value)]
                # A tool that answers with an object often gives a text when it has found nothing.
                if value.id in answers:
                    kinds |= {"list", "map"}
                    if written & {"list", "map"}:
                        kinds |= set(_KINDS.values())
        changes.append((node, " ".join(sorted(kinds))))
    for node in refused:
        node.call.function = "@refuse"
        node.call.ClearField("args")
    # From the inside out, since putting an operand in a list copies it.
    for node, kinds_as_text in reversed(changes):
        for operand in node.call.args:
            if has[operand.id] is Has.ITSELF:
                _put_in_a_list(tree, operand)
        node.call.function = _RENAMED[node.call.function]
        node.call.args.add(id=tree.new_id()).constant.text = kinds_as_text
    return bool(changes or refused)


def compares_an_optional(tree: Tree) -> bool:
    """Say whether `rewrite` would make a comparison an error, whatever the values."""
    has = optionals.find(tree)
    return not all(_can_be_checked(node, has) for node in _in_doubt(tree, tree.root, frozenset()))


def _can_be_checked(node: Node, has: dict[int, Has]) -> bool:
    """Say whether our function would be given no optional. Two that are compared can be put in lists."""
    sides = {has[operand.id] for operand in node.call.args}
    return sides == {Has.NONE} or (sides == {Has.ITSELF} and node.call.function != "@in")


def _in_doubt(tree: Tree, node: Node, calls: frozenset[str]) -> Iterator[Node]:
    """Find the operators to rename. `calls` are the names that stand for an earlier call here."""
    if node.call.function in _RENAMED and _may_be_unlike(tree, node, calls):
        yield node
    inner = calls
    if node.HasField("loop"):
        inner = calls - {node.loop.item, node.loop.accumulator}
        if node.loop.range.variable.name == "calls":
            inner |= {node.loop.item}
    for operand in cel_tree.operands(node):
        is_outside = node.HasField("loop") and operand.id in (node.loop.range.id, node.loop.start.id)
        yield from _in_doubt(tree, operand, calls if is_outside else inner)


def _may_be_unlike(tree: Tree, node: Node, calls: frozenset[str]) -> bool:
    left, right = node.call.args
    for side in (left, right):
        if side.call.function == "type" or tree.is_null(side):
            return False
    # Always a text, and compared for every call of a run.
    if left.select.field in ("tool", "status") and left.select.operand.variable.name in calls:
        return _kinds_written(node, right) != {"text"}
    if node.call.function == "@in":
        return not (_is_plain(tree, left) and right.HasField("variable") and right.variable.name == "args")
    return not (_is_plain(tree, left) and _is_plain(tree, right))


def _is_plain(tree: Tree, node: Node) -> bool:
    """Believe the checker only where it does not guess. It takes `args.a[?0].orValue(0)` for an int."""
    if node.HasField("call"):
        is_known = node.call.function not in ("_[_]", "_?_:_", "value", "orValue")
    else:
        is_known = node.HasField("constant") or node.variable.name.split(".")[0] in ("tool", "agent", "run")
    return is_known and tree.is_plain(node)


def _expected_kinds(root: Node) -> dict[Hashable, set[str]]:
    """Return the kinds of literal that each value is compared with. The author has thought of those."""
    expected: dict[Hashable, set[str]] = defaultdict(set)
    for node in cel_tree.walk(root):
        if node.call.function in _COMPARISONS:
            for value, other in _both_ways(node):
                expected[_shape(value)] |= _kinds_written(node, other)
    return expected


def _both_ways(node: Node) -> list[tuple[Node, Node]]:
    left, right = node.call.args
    if node.call.function == "@in":
        return [(left, right)]
    return [(left, right), (right, left)]


def _kinds_written(comparison: Node, operand: Node) -> set[str]:
    """Return the kinds of the literals on one side, or none if there is anything else."""
    kinds = set()
    for each in operand.list.items if comparison.call.function == "@in" else [operand]:
        if each.HasField("list") or each.HasField("map"):
            kinds.add("list" if each.HasField("list") else "map")
        elif not each.HasField("constant"):
            return set()
        for _field, value in each.constant.ListFields():
            kinds.add(_KINDS[type(value)])
    return kinds


def _shape(node: Node) -> Hashable:
    own = (node.variable.name, node.select.field, node.call.function, node.constant.SerializeToString())
    return (*own, *map(_shape, cel_tree.operands(node)))


def _put_in_a_list(tree: Tree, optional: Node) -> None:
    """Turn it into `[?optional]`, which has its value or is empty."""
    inner = type(optional)()
    inner.CopyFrom(optional)
    optional.Clear()
    optional.id = tree.new_id()
    optional.list.items.append(inner)
    optional.list.optional.append(0)


def _refuse() -> bool:
    raise TypeError(HAS_AN_OPTIONAL)


def _equal(left: Any, right: Any, expected: str) -> bool:
    if type(left) is str and type(right) is str:
        return left == right
    is_same = _same(left, right)
    if is_same is None and not _are_expected(left, right, expected):
        raise TypeError(UNLIKE)
    return bool(is_same)


def _unequal(left: Any, right: Any, expected: str) -> bool:
    return not _equal(left, right, expected)


def _among(value: Any, items: Any, expected: str) -> bool:
    if _kind(items) not in ("list", "map"):
        raise TypeError("No matching overloads found : @in")
    if type(value) in (str, int) and set(map(type, items)) <= {type(value)}:
        return value in items
    is_in_doubt = False
    for item in items:
        is_same = _same(value, item)
        if is_same:
            return True
        if is_same is None and not _are_expected(value, item, expected):
            is_in_doubt = True
    if is_in_doubt:
        raise TypeError(UNLIKE)
    return False


def _are_expected(left: Any, right: Any, expected: str) -> bool:
    kinds = {_kind(left), _kind(right)}
    return len(kinds) == 2 and kinds <= set(expected.split())


def _same(left: Any, right: Any) -> bool | None:
    """Return None where the two differ only in places whose types are unlike."""
    if left is None or right is None:
        return left is right
    kind = _kind(left)
    if kind != _kind(right):
        return None
    if kind == "list":
        if len(left) != len(right):
            return False
        answers = set(map(_same, left, right))
    elif kind == "map":
        if left.keys() != right.keys():
            return False
        answers = {_same(item, right[key]) for key, item in left.items()}
    elif {type(left), type(right)} == {int, float}:
        # As CEL does.
        return float(left) == float(right)
    else:
        return bool(left == right)
    if False in answers:
        return False
    return None if None in answers else True


def _kind(value: Any) -> str:
    if type(value) is dict and isinstance(value.get("huge"), bytes | bytearray):
        return "number"
    return _KINDS.get(type(value)) or type(value).__name__
