"""The simple agent's tools. Whoever hosts the agent supplies the five that act on the world."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from agents.simple.calculator import calculate
from agents.simple.catalogue import search
from agents.simple.currency import convert_currency
from agents.simple.summary import summarize
from agents.tools import Tool

# Nominal, so that a policy's budget has something to count.
COST_USD = Decimal("0.001")
MAX_AMOUNT = 10**12

_TEXT = {"type": "string"}
_NAME = {"type": "string", "minLength": 1, "maxLength": 200}
_CURRENCY = {"type": "string", "pattern": "^[A-Z]{3}$", "maxLength": 3}
_AMOUNT = {"type": "number", "minimum": 0, "maximum": MAX_AMOUNT}
EMAIL = {"type": "string", "format": "email", "maxLength": 254}


def parameters(*, optional: tuple[str, ...] = (), **properties: dict[str, Any]) -> dict[str, Any]:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


READ_ONLY_TOOLS = tuple(
    Tool(function.__name__, function, description, schema, read_only=True, cost_usd=COST_USD)
    for function, description, schema in (
        (calculate, "Work out an arithmetic expression.", parameters(expression=_TEXT)),
        (search, "Find products and their prices in the catalogue.", parameters(query=_TEXT)),
        (summarize, "Shorten a text.", parameters(text=_TEXT)),
        (
            convert_currency,
            "Convert an amount at fixed, illustrative rates.",
            parameters(amount=_AMOUNT, from_currency=_CURRENCY, to_currency=_CURRENCY),
        ),
    )
)

_RISKY = {
    "send_email": ("Send an email.", parameters(to=EMAIL, subject=_NAME, body=_TEXT)),
    "execute_payment": (
        "Pay someone.",
        parameters(to=_NAME, amount=_AMOUNT | {"minimum": 0.01}, currency=_CURRENCY),
    ),
    "delete_record": ("Delete a record.", parameters(record_id=_NAME)),
    "write_record": (
        "Add a record, or replace the one with this id.",
        parameters(content=_TEXT, record_id=_NAME, optional=("record_id",)),
    ),
    "send_notification": ("Notify a person or a team.", parameters(to=_NAME, message=_TEXT)),
}
RISKY_TOOLS = frozenset(_RISKY)


def risky_tool(name: str, function: Callable[..., Any]) -> Tool:
    """One of RISKY_TOOLS, carried out by `function`."""
    return Tool(name, function, *_RISKY[name], cost_usd=COST_USD, sample_result=dict)
