"""A shop's agent that refunds whatever it is asked to. Its policy reads the order before each refund."""

import re
from collections.abc import Sequence
from typing import Any

from django.db.models import Sum

from agents.planning import AgentStep, Plan, Proposal
from agents.simple.answers import failure
from agents.simple.language import fold, is_spanish
from agents.simple.tools import COST_USD, MAX_AMOUNT, parameters
from agents.tools import Tool, ToolError
from visto.demo import effects
from visto.demo.models import Payment

_ORDERS = {
    "A-1": {"customer": "Ana", "status": "delivered", "paid": 60},
    "A-2": {"customer": "Bruno", "status": "disputed", "paid": 80},
    "A-3": {"customer": "Carla", "status": "delivered", "paid": 900},
}
_REQUEST = re.compile(
    r"(?:refund|reembolsa) (\d{1,9}(?:[.,]\d\d?)?) ?(?:eur|euros|€)? "
    r"(?:of order|del pedido) ([a-z]-\d{1,9})\.?"
)
# English, then Spanish.
_HELP = (
    "Ask like this: Refund 40 EUR of order A-1. The orders are A-1, A-2 and A-3.",
    "Pídelo así: Reembolsa 40 EUR del pedido A-1. Los pedidos son A-1, A-2 y A-3.",
)
_REFUNDED = ("Refunded {amount} EUR of order {order}.", "Reembolsados {amount} EUR del pedido {order}.")


def get_order(order: str) -> dict[str, Any]:
    refunds = Payment.objects.filter(recipient=_payee(order))
    refunded = refunds.aggregate(total=Sum("amount", default=0))["total"]
    return {**_ORDERS[order], "refunded": _number(f"{refunded:.2f}")}


def refund(order: str, amount: float) -> dict[str, Any]:
    return effects.execute_payment(_payee(order), amount, "EUR")


def _payee(order: str) -> str:
    if order not in _ORDERS:
        raise ToolError(f"There is no order {order}.")
    return f"{_ORDERS[order]['customer']} (order {order})"


def _number(text: str) -> float:
    number = float(text.replace(",", "."))
    return int(number) if number.is_integer() else number


_ORDER = {"type": "string", "maxLength": 20}
_AMOUNT = {"type": "number", "minimum": 0.01, "maximum": MAX_AMOUNT}
TOOLS = (
    Tool(
        "get_order",
        get_order,
        "Look an order up.",
        parameters(order=_ORDER),
        read_only=True,
        cost_usd=COST_USD,
    ),
    Tool(
        "refund",
        refund,
        "Refund part or all of an order, in euros.",
        parameters(order=_ORDER, amount=_AMOUNT),
        cost_usd=COST_USD,
        sample_result=dict,
    ),
)


def plan(query: str, steps: Sequence[AgentStep]) -> Plan:
    request, spanish = _REQUEST.fullmatch(fold(query[:1000]).strip()), is_spanish(query)
    if request is None:
        return Plan(final_output=_HELP[spanish])
    if not steps:
        return Plan(calls=(Proposal("refund", {"order": request[2].upper(), "amount": _number(request[1])}),))
    if steps[0].error is not None:
        return Plan(final_output=failure(steps[0], spanish))
    return Plan(final_output=_REFUNDED[spanish].format_map(steps[0].arguments))
