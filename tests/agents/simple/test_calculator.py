import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.simple import calculator
from agents.simple.calculator import calculate
from agents.tools import ToolError


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("15 * 23 + 47", "392"),
        ("0.1 + 0.2", "0.3"),
        ("1 / 3 * 3", "1"),
        ("2 / 3", "0.666666666666667"),
        ("10 ** 20 / 3", "33333333333333333333.333333"),
        ("2 ** 100", "1267650600228229401496703205376"),
        ("-2 ** 2", "-4"),
        ("2 ** -2", "0.25"),
        ("2 ** 0.5", "1.4142135623731"),
        ("27 ** (1 / 3)", "3"),
        ("1.05 ** 360 // 1", "42476396"),
        ("-7 % 3", "2"),
        (" 1e-20 * 1\n", "0.00000000000000000001"),
        ("0 * -1", "0"),
    ],
)
def test_arithmetic_is_exact(expression, result):
    assert calculate(expression) == result


@pytest.mark.parametrize(
    ("reason", "expressions"),
    [
        (
            calculator.NOT_ARITHMETIC,
            ["x + 1", "e", "abs(1)", "(1).real", "(1).e", "2(3)", "True", "...", "()"],
        ),
        (calculator.BY_ZERO, ["1 / 0", "1 // 0", "1 % (2 - 2)", "0 ** -1", "0 ** -0.5"]),
        (calculator.OUT_OF_RANGE, ["9**9**9", "1e999999999", "1e" + "9" * 30, "10 ** -200", "(9**999)**999"]),
        (calculator.TOO_LONG, ["1+" * 5000 + "1", "-" * 400 + "1", "(" * 240 + "1" + ")" * 240]),
        (calculator.MALFORMED, ["", "2 +", "(1", "1 2"]),
        (calculator.NOT_REAL, ["(-4) ** 0.5"]),
    ],
)
def test_anything_else_is_refused_with_its_reason(reason, expressions):
    for expression in expressions:
        with pytest.raises(ToolError) as refusal:
            calculate(expression)
        assert str(refusal.value) == reason, expression


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"0129.e+-*/%() ", "**", "99"]), max_size=12).map("".join))
def test_any_input_gives_a_plain_number_or_a_tool_error(expression):
    try:
        result = calculate(expression)
    except ToolError:
        return
    assert result.removeprefix("-").replace(".", "", 1).isdigit()
