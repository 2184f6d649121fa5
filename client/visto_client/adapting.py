"""What the adapters share."""

import json
from decimal import Decimal
from typing import Any

from visto_client import values
from visto_client.protocol import Permit
from visto_client.run import Cost, current_run

# USD for a million tokens in, and for a million out.
Prices = tuple[Cost, Cost]
UNFIT_EDIT = "The edited arguments are not complete, or not of the tool's types."


def count_usage(tokens_in: int, tokens_out: int, prices: Prices | None, known_cost: Cost = 0) -> None:
    cost = (
        (tokens_in * Decimal(str(prices[0])) + tokens_out * Decimal(str(prices[1]))) / 10**6
        if prices
        else known_cost
    )
    current_run().add_usage(tokens=tokens_in + tokens_out, cost_usd=cost)


def edit_note(permit: Permit) -> str:
    return f"{permit.message} {values.spelled(permit.arguments)}"


def validated(model: Any, arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a tool with this Pydantic model will get, as JSON, and the arguments to send so that it gets that.

    Given arguments are sent as they came, so that a validator is not applied twice. Defaults are pinned.
    """
    shown = model.model_validate(arguments).model_dump(mode="json", by_alias=True)
    return shown, {**shown, **arguments}


def check_edit(model: Any, arguments: dict[str, Any]) -> None:
    """The tool must get what was approved, with nothing filled in or converted after the policy saw it."""
    if model is not None and validated(model, arguments)[0] != arguments:
        raise ValueError(UNFIT_EDIT)


def parsed(result: Any) -> Any:
    """Frameworks turn a result into text, but a rule wants the object that it spells."""
    try:
        return json.loads(result) if isinstance(result, str) and result.startswith(("{", "[")) else result
    except (ValueError, RecursionError):
        return result


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else json.dumps(values.reportable(result), ensure_ascii=False)
