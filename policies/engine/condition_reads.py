"""What a condition can read, from its syntax tree. Where that is in doubt, it says too much."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from policies.engine import cel_tree
from policies.engine.argument_names import ANY
from policies.engine.cel_tree import Node
from policies.engine.patterns import is_tool_name

FIELDS = frozenset({"tool", "status", "args", "result"})

Path = tuple[str, ...]

_A_CALL = ("calls", ANY)
# In place of a variable's name, for a text that is written in the condition.
_LITERAL = ""
_LOOK_UPS = ("_[_]", "_[?_]", "_?._")
# Nested choices could multiply the values to follow without end.
_MOST_FOLLOWED = 200


@dataclass(frozen=True)
class Reads:
    """The parts of `calls` that a condition reads. The rest need not be loaded."""

    fields: frozenset[str] = FIELDS
    # Only calls of these tools have their arguments or results looked at. None for any tool.
    tools: frozenset[str] | None = None


@dataclass(frozen=True)
class _Value:
    """Something that an expression may stand for: a variable, and the keys that lead into it."""

    path: Path
    # How many lists the condition has put round it.
    lists: int = 0
    # For an earlier call: the tools that it is known to be of.
    tools: frozenset[str] | None = None


_Scope = Mapping[str, set[_Value]]


class Reading:
    """Follows each variable through a condition, and notes where it is looked into."""

    def __init__(self, root: Node) -> None:
        self._reached: set[_Value] = set()
        self._whole: set[Path] = set()
        # The ids of the nodes that stand for the whole of what a tool gave, such as `c.result`.
        self.answers: set[int] = set()
        self._use(self._follow(root, {}))

    @property
    def variables(self) -> frozenset[str]:
        return frozenset(value.path[0] for value in self._reached) - {_LITERAL}

    def paths_in(self, variable: str) -> frozenset[str]:
        """Return the dotted paths that are looked up in a variable. ANY stands for any item or key."""
        paths = (value.path for value in self._reached if value.path[0] == variable)
        return frozenset(".".join(path[1:]) for path in paths if set(path[1:]) - {ANY})

    def may_read_any(self, variable: str) -> bool:
        """Say whether the variable is read as a whole, or by a key that is not written out."""
        return (variable,) in self._whole or any(value.path == (variable, ANY) for value in self._reached)

    def of_calls(self) -> Reads | None:
        if "calls" not in self.variables:
            return None
        parts = [value for value in self._reached if value.path[0] == "calls" and len(value.path) > 2]
        fields = frozenset(part.path[2] for part in parts)
        if not fields <= FIELDS:
            return Reads()
        tools: set[str] = set()
        for part in parts:
            if part.path[2] in ("args", "result"):
                if part.tools is None:
                    return Reads(fields)
                tools |= part.tools
        return Reads(fields, frozenset(tools))

    def _follow(self, node: Node, scope: _Scope) -> set[_Value]:
        values = self._values_of(node, scope)
        self._reached |= values
        if len(values) > _MOST_FOLLOWED:
            self._use(values)
            return set()
        return values

    def _values_of(self, node: Node, scope: _Scope) -> set[_Value]:
        if node.HasField("variable"):
            # A leading dot reaches past the names that loops bind.
            name = node.variable.name
            return scope.get(name, {_Value((name.removeprefix("."),))})
        if node.constant.HasField("text"):
            return {_Value((_LITERAL, node.constant.text))}
        if node.HasField("loop"):
            return self._loop(node.loop, scope)
        operands = [self._follow(operand, scope) for operand in cel_tree.operands(node)]
        every = set().union(*operands)
        if node.HasField("select"):
            found = _inside(every, node.select.field)
            if any(_is_an_answer(value.path) for value in found):
                self.answers.add(node.id)
            return found
        if node.HasField("list"):
            return {replace(value, lists=value.lists + 1) for value in every}
        if node.HasField("call"):
            return self._call(node, operands)
        self._use(every)
        return set()

    def _call(self, node: Node, operands: list[set[_Value]]) -> set[_Value]:
        function = node.call.function
        if function in _LOOK_UPS:
            container, keys = operands
            self._use(keys)
            found = _under(container, keys)
            if cel_tree.text_of(node.call.args[1]) is None:
                found |= _inside(container, ANY)
            return found
        if function == "_?_:_":
            self._use(operands[0])
            return operands[1] | operands[2]
        if function == "size":
            return set()
        every = set().union(*operands)
        if function == "@in":
            self._reached |= _under(operands[1], operands[0])
        if function != "_+_":
            self._use(every)
        # Functions such as `orValue` and `reverse` give back what they were given.
        return every

    def _loop(self, loop: Node, scope: _Scope) -> set[_Value]:
        items = _inside(self._follow(loop.range, scope), ANY)
        tools = _tools_kept_by(loop)
        if tools is not None:
            items = {replace(item, tools=tools) if item.path == _A_CALL else item for item in items}
        start = self._follow(loop.start, scope)
        inner = {**scope, loop.item: items, loop.accumulator: start}
        self._use(self._follow(loop.condition, inner))
        gathered = start | self._follow(loop.step, inner)
        return self._follow(loop.result, {**scope, loop.accumulator: gathered})

    def _use(self, values: set[_Value]) -> None:
        """Note that these are read whole, as by a comparison."""
        for value in values:
            self._whole.add(value.path)
            if value.path[0] == "calls" and len(value.path) <= len(_A_CALL):
                self._reached.add(_Value((*_A_CALL, ANY)))


def _is_an_answer(path: Path) -> bool:
    return path == (*_A_CALL, "result") or path[:-1] == ("facts",)


def _inside(containers: set[_Value], key: str) -> set[_Value]:
    found = set()
    for container in containers:
        if container.lists:
            found.add(replace(container, lists=container.lists - 1))
        elif container.path[0] != _LITERAL:
            found.add(replace(container, path=(*container.path, key)))
    return found


def _under(containers: set[_Value], keys: set[_Value]) -> set[_Value]:
    """Look into the containers by each of the keys that is a literal text."""
    found = set()
    for key in keys:
        if key.path[0] == _LITERAL:
            found |= _inside(containers, key.path[1])
    return found


def _tools_kept_by(loop: Node) -> frozenset[str] | None:
    """Find a test like `c.tool == "x" && ...`, by which a loop passes over the calls of other tools."""
    step = loop.step.call
    if step.function == "_||_" and step.args[0].variable.name == loop.accumulator:
        test = step.args[1]
    elif step.function == "_?_:_" and step.args[2].variable.name == loop.accumulator:
        test = step.args[0]
    else:
        return None
    for part in cel_tree.joined_by("_&&_", test):
        if part.call.function not in ("_==_", "@in"):
            continue
        left, right = part.call.args
        if left.select.field != "tool" or left.select.operand.variable.name != loop.item:
            continue
        literals = right.list.items if part.call.function == "@in" else [right]
        names = frozenset(cel_tree.text_of(literal) or "" for literal in literals)
        if names and all(map(is_tool_name, names)):
            return names
    return None
