"""Makes +, - and * in a condition exact, and the same for 80 as for 80.0.

CEL has no sum of an int and a double, and its own sum of two doubles cannot be replaced. So the checker is
told of mixed sums, and then each operator that may meet a number is renamed to a function of ours.
"""

import operator
from collections.abc import Callable
from decimal import Context, Decimal
from functools import partial
from typing import Any

from cel_expr_python import cel

from policies.engine import cel_tree, optionals

# Far more digits than a float keeps. With no traps, infinity and NaN behave as they do in CEL.
_DECIMAL = Context(prec=80, traps=[])
# By CEL's name for the operator: its name in overloads, and how to apply it to integers and to decimals.
_OPERATORS: dict[str, tuple[str, Callable[..., Any], Callable[..., Decimal]]] = {
    "_+_": ("add", operator.add, _DECIMAL.add),
    "_-_": ("subtract", operator.sub, _DECIMAL.subtract),
    "_*_": ("multiply", operator.mul, _DECIMAL.multiply),
}


def extension() -> cel.CelExtension:
    dyn, whole, double = cel.Type.DYN, cel.Type.INT, cel.Type.DOUBLE
    functions = []
    for symbol, (name, _, _) in _OPERATORS.items():
        apply = partial(_apply, symbol)
        # They return dyn, so that the checker lets a sum be compared with 1 as well as with 1.0.
        mixed = [
            cel.Overload(f"{name}_double_int", dyn, [double, whole], impl=apply),
            cel.Overload(f"{name}_int_double", dyn, [whole, double], impl=apply),
        ]
        exact = cel.Overload(f"@{name}", dyn, [dyn, dyn], impl=apply)
        functions += [cel.FunctionDecl(symbol, mixed), cel.FunctionDecl(f"@{name}", [exact])]
    return cel.CelExtension("exact_sums", functions)


def rewrite(tree: cel_tree.Tree) -> bool:
    """Rename each operator that may be given two doubles, and say whether there was one."""
    has = optionals.find(tree)
    is_changed = False
    for node in cel_tree.walk(tree.root):
        if node.call.function in _OPERATORS:
            name = _OPERATORS[node.call.function][0]
            # CEL crashes if it gives an optional to Python. Its own operator gives an error.
            is_safe = all(has[operand.id] is optionals.Has.NONE for operand in node.call.args)
            if is_safe and f"{name}_double" in tree.overloads[node.id]:
                node.call.function = f"@{name}"
                is_changed = True
    return is_changed


def _apply(symbol: str, left: Any, right: Any) -> Any:
    name, on_integers, on_decimals = _OPERATORS[symbol]
    kinds = {type(left), type(right)}
    if kinds == {int}:
        return on_integers(left, right)
    if kinds <= {int, float}:
        # A float's shortest text is the number that was written, since longer ones are refused.
        return float(on_decimals(Decimal(repr(left)), Decimal(repr(right))))
    if name == "add" and kinds in ({str}, {list}):
        return left + right
    raise TypeError(f"No matching overloads found : {symbol}")
