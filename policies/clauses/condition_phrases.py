"""A condition in words for people, read from its syntax tree."""

import json
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache

from policies.clauses.phrases import Phrase, gettext_noop
from policies.engine import cel_tree, cel_values, conditions, written_numbers
from policies.engine.cel_tree import Node
from policies.engine.cel_values import NotSimple

_IS, _IS_NOT = gettext_noop("%(a)s is %(b)s"), gettext_noop("%(a)s is not %(b)s")
_MORE, _AT_MOST = gettext_noop("%(a)s is more than %(b)s"), gettext_noop("%(a)s is at most %(b)s")
_LESS, _AT_LEAST = gettext_noop("%(a)s is less than %(b)s"), gettext_noop("%(a)s is at least %(b)s")
# Each test as it is, and negated.
_TESTS = {
    "_>_": (_MORE, _AT_MOST),
    "_>=_": (_AT_LEAST, _LESS),
    "_<_": (_LESS, _AT_LEAST),
    "_<=_": (_AT_MOST, _MORE),
    "_==_": (_IS, _IS_NOT),
    "_!=_": (_IS_NOT, _IS),
    "@in": (gettext_noop("%(a)s is one of %(b)s"), gettext_noop("%(a)s is none of %(b)s")),
    "contains": (gettext_noop("%(a)s contains %(b)s"), gettext_noop("%(a)s does not contain %(b)s")),
    "startsWith": (gettext_noop("%(a)s starts with %(b)s"), gettext_noop("%(a)s does not start with %(b)s")),
    "endsWith": (gettext_noop("%(a)s ends with %(b)s"), gettext_noop("%(a)s does not end with %(b)s")),
}
_PRESENCE = (gettext_noop("%(a)s is given"), gettext_noop("%(a)s is missing"))
_SUMS = {
    "_+_": gettext_noop("%(a)s plus %(b)s"),
    "_-_": gettext_noop("%(a)s minus %(b)s"),
    "_*_": gettext_noop("%(a)s times %(b)s"),
}
_AND, _OR = gettext_noop("%(a)s and %(b)s"), gettext_noop("%(a)s or %(b)s")
_WHEN, _UNLESS = gettext_noop("when %(condition)s"), gettext_noop("unless %(condition)s")
_VARIABLES = {
    "tool": gettext_noop("the tool"),
    "agent": gettext_noop("the agent"),
    "run.on_behalf_of": gettext_noop("the person that the run acts for"),
}
_TYPES = {
    ("int", "double"): gettext_noop("%(a)s is a number"),
    ("string",): gettext_noop("%(a)s is a text"),
    ("map",): gettext_noop("%(a)s is a group of values"),
}


@lru_cache(maxsize=1024)
def of(source: str) -> Phrase | None:
    """Return words such as "when amount is more than 100", or None if words could mislead."""
    try:
        return _opened(conditions.tree(source))
    except NotSimple:
        return None


def _opened(node: Node) -> Phrase:
    operands = cel_tree.operands(node)
    # A lifted hold: what was held, less what is let by.
    if node.call.function == "_?_:_" and _is_false(operands[2]):
        held, still = _opened(operands[0]), _opened(operands[1])
        if held.text == _WHEN and still.text == _UNLESS:
            return Phrase("%(a)s, %(b)s", a=held, b=still)
        return Phrase(gettext_noop("%(a)s, and %(b)s"), a=held, b=still)
    if node.call.function == "!_" and _is_compound(operands[0]):
        return Phrase(_UNLESS, condition=_statement(operands[0]))
    return Phrase(_WHEN, condition=_statement(node))


def _statement(node: Node) -> Phrase:
    if node.call.function == "_||_":
        return _joined(_OR, [_part(each) for each in cel_tree.joined_by("_||_", node)])
    if node.call.function == "_&&_":
        return _joined(_AND, _all_of(cel_tree.joined_by("_&&_", node)))
    return _test(node)


def _all_of(nodes: list[Node]) -> list[Phrase]:
    """Word each part, but for a test of presence that a test of the same value's type makes needless."""
    typed = [cel_values.path(found[0]) for found in map(_type_test, nodes) if found]
    return [_part(node) for node in nodes if cel_values.presence(node) not in typed]


def _joined(text: str, parts: Sequence[str | Phrase]) -> Phrase:
    """Join them by halves, so that a long list is not deeply nested."""
    if len(parts) == 1:
        return Phrase("%(a)s", a=parts[0])
    half = len(parts) // 2
    return Phrase(text, a=_joined(text, parts[:half]), b=_joined(text, parts[half:]))


def _part(node: Node) -> Phrase:
    is_negated_group = node.call.function == "!_" and _is_compound(node.call.args[0])
    if _is_compound(node) and not is_negated_group:
        return Phrase("(%(a)s)", a=_statement(node))
    return _test(node)


def _is_compound(node: Node) -> bool:
    return node.call.function in ("_&&_", "_||_")


def _is_false(node: Node) -> bool:
    return bool(node.constant.HasField("flag") and not node.constant.flag)


def _test(node: Node, *, is_negated: bool = False) -> Phrase:
    operands = cel_tree.operands(node)
    if node.call.function == "!_":
        return _test(operands[0], is_negated=not is_negated)
    if is_negated and _is_compound(node):
        return Phrase(gettext_noop("it is not so that (%(a)s)"), a=_statement(node))
    if found := cel_values.presence(node):
        return Phrase(_PRESENCE[is_negated], a=_named(found))
    if not is_negated and (typed := _type_test(node)):
        return Phrase(typed[1], a=_value(typed[0]))
    if not is_negated and node.HasField("loop"):
        return Phrase(gettext_noop("it has no arguments other than %(a)s"), a=_only_arguments(node))
    if node.call.function == "@in" and not operands[1].HasField("list"):
        raise NotSimple
    if node.call.function in _TESTS:
        return Phrase(_TESTS[node.call.function][is_negated], a=_value(operands[0]), b=_value(operands[1]))
    return Phrase(_IS, a=_named(cel_values.path(node)), b=_literal(not is_negated))


def _type_test(node: Node) -> tuple[Node, str] | None:
    """Return the value and the words of a test such as type(args.a) in [int, double]."""
    if node.call.function not in ("@in", "_==_") or node.call.args[0].call.function != "type":
        return None
    tested, types = node.call.args
    names = tuple(each.variable.name for each in types.list.items or [types])
    if names not in _TYPES or types.HasField("list") != (node.call.function == "@in"):
        raise NotSimple
    return tested.call.args[0], _TYPES[names]


def _only_arguments(node: Node) -> str | Phrase:
    """Return the names in args.all(name, name in [...])."""
    loop = node.loop
    if loop.range.variable.name != "args" or loop.step.call.function != "_&&_":
        raise NotSimple
    so_far, test = loop.step.call.args
    if so_far.variable.name != loop.accumulator or test.call.function != "@in":
        raise NotSimple
    if test.call.args[0].variable.name != loop.item or not test.call.args[1].HasField("list"):
        raise NotSimple
    return _value(test.call.args[1])


def _value(node: Node) -> str | Phrase:
    operands = cel_tree.operands(node)
    if node.HasField("constant"):
        return _literal(cel_values.literal(node))
    if node.list.items:
        return _joined("%(a)s, %(b)s", [_literal(cel_values.literal(each)) for each in operands])
    # Words have no brackets, so a sum of sums is not simple.
    if node.call.function in _SUMS and not any(each.call.function in _SUMS for each in operands):
        return Phrase(_SUMS[node.call.function], a=_value(operands[0]), b=_value(operands[1]))
    return _named(cel_values.path(node))


def _literal(value: cel_values.Literal) -> str | Phrase:
    if isinstance(value, bool):
        return Phrase(gettext_noop("true") if value else gettext_noop("false"))
    if isinstance(value, Decimal):
        return written_numbers.with_one_reading(value)
    return json.dumps(value, ensure_ascii=False)


def _named(path: tuple[str, ...]) -> str | Phrase:
    variable, *keys = path
    if variable == "args" and keys:
        return ".".join(keys)
    if variable == "facts" and len(keys) > 1:
        return Phrase(gettext_noop("%(value)s of the fact %(fact)s"), value=".".join(keys[1:]), fact=keys[0])
    if variable == "facts" and keys:
        return Phrase(gettext_noop("the fact %(fact)s"), fact=keys[0])
    if variable in _VARIABLES and not keys:
        return Phrase(_VARIABLES[variable])
    raise NotSimple
