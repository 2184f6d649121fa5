"""Conditions in CEL. They are compiled once, and say what they read."""

import math
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings
from google.protobuf.message import DecodeError

from policies.engine import budgets, cel_tree, condition_words, equality, exact_sums
from policies.engine.condition_reads import Reading
from visto_core import canonical

MAX_LENGTH = 4000

_OBJECT = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
# Declared one by one, so that a misspelt field is found when the policy is read.
VARIABLES = {
    "args": _OBJECT,
    "tool": cel.Type.STRING,
    "agent": cel.Type.STRING,
    "now": cel.Type.TIMESTAMP,
    "run.input": cel.Type.STRING,
    "run.labels": _OBJECT,
    "run.iterations": cel.Type.DYN,
    "run.cost_usd": cel.Type.DYN,
    "run.on_behalf_of": cel.Type.STRING,
    "run.proven": cel.Type.BOOL,
    "run.external_id": cel.Type.STRING,
    "calls": cel.Type.List(_OBJECT),
    "facts": _OBJECT,
}
# What a fact is looked up by must stay the same while its call waits.
_FOR_LOOK_UPS = (
    "args",
    "run.input",
    "run.labels",
    "run.on_behalf_of",
    "run.proven",
    "run.external_id",
    "facts",
)
_INT_MIN, _INT_MAX, _UINT_MAX = -(2**63), 2**63 - 1, 2**64 - 1
_HUGE = "It may read an integer of more than 64 bits"
_TOO_MANY_STEPS = (
    f"it passed its budget of {budgets.CONDITION_STEPS:,} steps, one for each item that it goes through. "
    "Start a new run, or send shorter lists"
)
_STAND_INS: tuple[Callable[[int], Any], ...] = (
    # Equal only to itself, and an error in any sum or comparison.
    equality.huge,
    lambda number: _INT_MAX if number > 0 else _INT_MIN,
    lambda number: float(number) if number.bit_length() < 1024 else math.inf,
)
_EXTENSIONS: list[Any] = [
    ext_strings.ExtStrings(),
    ext_math.ExtMath(),
    ext_lists.ExtLists(),
    ext_bindings.ExtBindings(),
    ext_optional.ExtOptional(),
    exact_sums.extension(),
    equality.extension(),
]
_ENVIRONMENT = cel.NewEnv(variables=VARIABLES, extensions=_EXTENSIONS)
_MATCHES = _ENVIRONMENT.compile("tool.matches(agent)")


class ConditionError(ValueError):
    # CEL's message can quote a value, even as the key that it did not find.
    quotes_no_value = False


class _Compiled:
    def __init__(self, source: str) -> None:
        if len(source) > MAX_LENGTH:
            raise ConditionError(f"A condition is at most {MAX_LENGTH} characters long.")
        self._source = source
        try:
            self._program = _ENVIRONMENT.compile(source)
            tree = cel_tree.Tree(self._program.serialize())
        except RuntimeError as error:
            raise ConditionError(_explain(str(error))) from None
        except DecodeError:
            raise ConditionError("The condition is nested too deeply. Split it into several rules.") from None
        _check_patterns(tree)
        reading = Reading(tree.root)
        # The names of types, such as `int`, stand in the tree as variables do.
        self.variables = reading.variables & VARIABLES.keys()
        self.arguments = reading.paths_in("args")
        self.fact_paths = reading.paths_in("facts")
        self.facts = frozenset(path.partition(".")[0] for path in self.fact_paths)
        if "facts" in self.variables and (not self.facts or reading.may_read_any("facts")):
            raise ConditionError("Name each fact that it reads, like facts.order.paid.")
        self.reads_any_argument = reading.may_read_any("args")
        # What it reads of `calls`, if it reads them at all.
        self.reads = reading.of_calls()
        self.words = condition_words.of(tree.root)
        self.compares_an_optional = equality.compares_an_optional(tree)
        has_new_sums = exact_sums.rewrite(tree)
        if equality.rewrite(tree, reading.answers) or has_new_sums:
            self._program = _ENVIRONMENT.deserialize(tree.serialize())


def tree(source: str) -> cel_tree.Node:
    """Return the syntax tree of a valid condition or expression, as it was written."""
    return cel_tree.Tree(_ENVIRONMENT.compile(source).serialize()).root


class Expression(_Compiled):
    """The value of one of a look-up's arguments."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        others = sorted(self.variables.difference(_FOR_LOOK_UPS))
        if others:
            raise ConditionError(f"A look-up cannot use {others[0]}. It can use {', '.join(_FOR_LOOK_UPS)}.")

    def value(self, variables: Mapping[str, Any]) -> Any:
        try:
            found = self._program.eval(data={name: variables[name] for name in self.variables})
            value = found.plain_value()
            canonical.check(value, "Its value")
        except Exception as error:
            raise ConditionError(_without_status(str(error))) from None
        if found.type() == cel.Type.ERROR:
            raise ConditionError(_without_status(value))
        return value


class Condition(_Compiled):
    def __init__(self, source: str) -> None:
        super().__init__(source)
        if self._program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise ConditionError("A condition must be true or false, like args.amount > 500.")

    def holds(self, variables: Mapping[str, Any]) -> bool:
        # CEL takes time over each variable that it is given, read or not.
        read = {}
        for name in self.variables:
            if name in variables:
                read[name] = variables[name]
        try:
            return _evaluate(self._program, read)
        except ConditionError as error:
            if not str(error).startswith("Integer value"):
                missing = re.fullmatch(r'Key not found in map : "?(\w+)"?', str(error))
                error.quotes_no_value = missing is not None and missing[1] in self._source
                error.quotes_no_value |= str(error) in (equality.UNLIKE, equality.HAS_AN_OPTIONAL)
                raise
        # CEL refuses a whole variable for one integer beyond 64 bits, read or not. If unlike things can take
        # its place and the answer stays, the condition does not depend on it.
        answers = set()
        for stand_in in _STAND_INS:
            try:
                answers.add(_evaluate(self._program, _without_huge(variables, stand_in)))
            except ConditionError:
                raise ConditionError(_HUGE) from None
        if len(answers) > 1:
            raise ConditionError(_HUGE)
        return answers.pop()


@lru_cache(maxsize=4096)
def compiled(source: str) -> Condition:
    return Condition(source)


@lru_cache(maxsize=4096)
def expression(source: str) -> Expression:
    return Expression(source)


def _check_patterns(tree: cel_tree.Tree) -> None:
    """CEL would find a bad regular expression only when a call reached it."""
    for node in cel_tree.walk(tree.root):
        if node.call.function == "matches":
            pattern = cel_tree.text_of(node.call.args[-1])
            if pattern is not None:
                _evaluate(_MATCHES, {"tool": "", "agent": pattern})


def _evaluate(program: cel.Expression, variables: Mapping[str, Any]) -> bool:
    try:
        value = program.eval(None, variables).value()
    except Exception as error:
        if "Iteration budget exceeded" in str(error):
            raise budgets.OverBudget(_TOO_MANY_STEPS) from None
        raise ConditionError(_without_status(str(error))) from None
    # An error comes back as a value, and a truthy one.
    if not isinstance(value, bool):
        raise ConditionError(_without_status(value) if isinstance(value, str) else "It is not true or false")
    return value


def _without_huge(value: Any, stand_in: Callable[[int], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_huge(item, stand_in) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_huge(item, stand_in) for item in value]
    if isinstance(value, int) and not _INT_MIN <= value <= _UINT_MAX:
        return stand_in(value)
    return value


def _without_status(message: str) -> str:
    return re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$", "", message[:300])


def _explain(message: str) -> str:
    first = _without_status(message.partition("\n")[0])
    first = re.sub(r"^ERROR: <input>:\d+:(\d+): (.*?)( \(in container ''\))?$", r"\2, at column \1", first)
    if "undeclared reference" in first:
        return f"The condition has an {first}. It can use {', '.join(VARIABLES)}; text needs quotes."
    return f"The condition is not valid CEL: {first}. Compare with ==, and combine with &&, || and !."
