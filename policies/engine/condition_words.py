"""A simple condition as a sentence, for a model that has just been stopped by it."""

import json

from policies.engine import cel_tree
from policies.engine.cel_tree import Node

# Each test as it is, and negated.
_TESTS = {
    "_>_": ("is more than", "is at most"),
    "_>=_": ("is at least", "is less than"),
    "_<_": ("is less than", "is at least"),
    "_<=_": ("is at most", "is more than"),
    "_==_": ("is", "is not"),
    "_!=_": ("is not", "is"),
    "@in": ("is one of", "is not one of"),
    "contains": ("contains", "does not contain"),
    "startsWith": ("starts with", "does not start with"),
    "endsWith": ("ends with", "does not end with"),
    "matches": ("matches the pattern", "does not match the pattern"),
}
_SUMS = {"_+_": "plus", "_-_": "minus", "_*_": "times"}
# They leave a value as it is, for all that the model can do about it.
_CONVERSIONS = ("double", "dyn", "lowerAscii", "upperAscii", "trim")
_VARIABLES = {
    "tool": "the tool",
    "agent": "the agent",
    "run.input": "the run's input",
    "run.iterations": "the number of the run's calls",
    "run.cost_usd": "the run's cost in USD",
}


class _NotSimple(Exception):
    pass


def of(root: Node) -> str | None:
    """Return words such as "amount is more than 500", or None if plain words could mislead."""
    try:
        for function, word in (("_||_", " or "), ("_&&_", " and ")):
            if root.call.function == function:
                return word.join(_test(part) for part in cel_tree.joined_by(function, root))
        return _test(root)
    except _NotSimple:
        return None


def _test(node: Node, *, is_negated: bool = False) -> str:
    operands = cel_tree.operands(node)
    if node.call.function == "!_":
        return _test(operands[0], is_negated=not is_negated)
    if node.call.function in _TESTS:
        verb = _TESTS[node.call.function][is_negated]
        return f"{_value(operands[0])} {verb} {_value(operands[1])}"
    if node.select.is_test:
        return f"{_argument(node)} is {'missing' if is_negated else 'given'}"
    return f"{_argument(node)} is {'false' if is_negated else 'true'}"


def _value(node: Node) -> str:
    operands = cel_tree.operands(node)
    function = node.call.function
    if node.constant.ListFields():
        return json.dumps(node.constant.ListFields()[0][1], ensure_ascii=False)
    if node.list.items:
        return ", ".join(map(_value, operands))
    if node.variable.name in _VARIABLES:
        return _VARIABLES[node.variable.name]
    if function in _CONVERSIONS:
        return _value(operands[0])
    if function == "size":
        return f"the length of {_argument(operands[0])}"
    # Words have no brackets, so a sum of sums is not simple.
    if function in _SUMS and not any(operand.call.function in _SUMS for operand in operands):
        return f"{_value(operands[0])} {_SUMS[function]} {_value(operands[1])}"
    if node.select.is_test:
        raise _NotSimple
    return _argument(node)


def _argument(node: Node) -> str:
    if not node.HasField("select"):
        raise _NotSimple
    if node.select.operand.variable.name == "args":
        return node.select.field
    return f"{_argument(node.select.operand)}.{node.select.field}"
