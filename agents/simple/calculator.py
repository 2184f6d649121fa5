"""Arithmetic on exact fractions, by walking the syntax tree. Nothing is ever executed."""

import ast
import operator
import re
from collections.abc import Callable
from decimal import Context, Decimal, Inexact, InvalidOperation
from fractions import Fraction
from typing import Any

from agents.tools import ToolError

MAX_LENGTH = 500
MAX_DEPTH = 100
MAX_DIGITS = 100
_MAX_BITS = 20_000

TOO_LONG = "The expression is too long or too deeply nested."
NOT_ARITHMETIC = "Only numbers, brackets and + - * / // % ** are allowed."
MALFORMED = "The expression is incomplete or malformed."
BY_ZERO = "Division by zero."
OUT_OF_RANGE = "A number is too large or too small to work with."
NOT_REAL = "The result is not a real number."

_ALPHABET = re.compile(r"[0-9eE.+\-*/%() ]*")


def calculate(expression: str) -> str:
    if len(expression) > MAX_LENGTH:
        raise ToolError(TOO_LONG)
    source = " ".join(expression.split())
    if not _ALPHABET.fullmatch(source):
        raise ToolError(NOT_ARITHMETIC)
    try:
        return _spell(_value(ast.parse(source, mode="eval").body, source, 0))
    except SyntaxError:
        raise ToolError(TOO_LONG if source.count("(") > MAX_DEPTH else MALFORMED) from None
    except (RecursionError, MemoryError):
        raise ToolError(TOO_LONG) from None
    except ZeroDivisionError:
        raise ToolError(BY_ZERO) from None
    except InvalidOperation:
        raise ToolError(OUT_OF_RANGE) from None


def _value(node: ast.expr, source: str, depth: int) -> Fraction:
    if depth > MAX_DEPTH:
        raise ToolError(TOO_LONG)
    match node:
        case ast.Constant(value=int() | float()):
            # From the text, because the parser has already rounded 0.1 to a float.
            literal = Decimal(source[node.col_offset : node.end_col_offset])
            if abs(literal.adjusted()) > MAX_DIGITS:
                raise ToolError(OUT_OF_RANGE)
            value = Fraction(literal)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            value = _value(operand, source, depth + 1) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            operands = _value(left, source, depth + 1), _value(right, source, depth + 1)
            value = Fraction(_OPERATORS[type(op)](*operands))
        case _:
            raise ToolError(NOT_ARITHMETIC)
    if _bits(value) > _MAX_BITS:
        raise ToolError(OUT_OF_RANGE)
    return value


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    # Sized beforehand, since computing 9**9**9 to see that it is too large would take hours.
    if (_bits(base) - 1) * abs(exponent) > _MAX_BITS:
        raise ToolError(OUT_OF_RANGE)
    if exponent.denominator == 1:
        return base**exponent.numerator
    if base < 0:
        raise ToolError(NOT_REAL)
    if base == 0 and exponent < 0:
        raise ZeroDivisionError
    context = Context(prec=MAX_DIGITS + 50)
    return Fraction(context.power(_decimal(base, context), _decimal(exponent, context)))


_OPERATORS: dict[type[ast.operator], Callable[[Fraction, Fraction], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _decimal(value: Fraction, context: Context) -> Decimal:
    return context.divide(Decimal(value.numerator), Decimal(value.denominator))


def _spell(value: Fraction) -> str:
    """Exact where the decimals end; otherwise 15 significant digits, and at least six decimals."""
    context = Context(prec=MAX_DIGITS)
    number = _decimal(value, context)
    if abs(number.adjusted()) >= MAX_DIGITS:
        raise ToolError(OUT_OF_RANGE)
    if context.flags[Inexact]:
        context = Context(prec=max(15, number.adjusted() + 7))
        number = _decimal(value, context)
    return f"{number.normalize(context):f}"
