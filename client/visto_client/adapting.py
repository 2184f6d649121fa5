"""What the adapters share."""

import json
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from visto_client import results, values
from visto_client.dumping import dump, has_mask
from visto_client.protocol import Permit
from visto_client.run import Cost, Run, current_run

# USD for a million tokens in, and for a million out.
Prices = tuple[Cost, Cost]
# What the policy and the approver see, and what the tool is sent.
Judged = tuple[dict[str, Any], dict[str, Any]]
UNFIT_EDIT = values.UNFIT_EDIT
# The settings of a model request that give the provider tools to run, and those that hold more settings.
_PROVIDER_TOOLS = ("tools", "prompt", "mcp_servers", "web_search_options", "openai_native_tools")
_MORE_SETTINGS = ("extra_body", "extra_args", "model_kwargs")


def provider_tools(settings: Mapping[str, Any]) -> Iterator[str]:
    """Names the settings of a model that bring in tools which no adapter sees."""
    for name, value in settings.items():
        if name in _PROVIDER_TOOLS and value not in (None, [], ()):
            yield name
        elif name in _MORE_SETTINGS and isinstance(value, Mapping):
            for inner in provider_tools(value):
                yield f"{name}.{inner}"


def refuse_ungated(owner: str, ungated: list[str]) -> None:
    if ungated:
        raise TypeError(
            f"{owner} has tools that Visto cannot gate here: {', '.join(ungated)}. "
            "Pass allow_ungated=True to accept that."
        )


def count_usage(tokens_in: int, tokens_out: int, prices: Prices | None, known_cost: Cost = 0) -> None:
    cost = (
        (tokens_in * Decimal(str(prices[0])) + tokens_out * Decimal(str(prices[1]))) / 10**6
        if prices
        else known_cost
    )
    current_run().add_usage(tokens=tokens_in + tokens_out, cost_usd=cost)


def edit_note(permit: Permit) -> str:
    return f"{permit.message} {values.spelled(permit.arguments)}"


def validated(model: Any, arguments: dict[str, Any], earlier: Iterable[dict[str, Any]] = ()) -> Judged:
    """What a tool with this Pydantic model will get, as JSON, and the arguments to send so that it gets that.

    Given arguments are sent as they came, so that a validator is not applied twice. Defaults are pinned, to
    those of an `earlier` ask of this call if there is one: a fresh id or time would make it a new call.
    """
    shown = dump(model.model_validate(arguments))
    for wanted in [*earlier, shown]:
        for to_send in (_filled(arguments, wanted), arguments):
            if _gives(model, to_send, wanted):
                return wanted, to_send
    raise ValueError("The tool's validation gives other arguments each time, so they cannot be judged.")


def judged(run: Run, tool: str, call_id: str, model: Any, arguments: dict[str, Any]) -> Judged:
    """As `validated`, and the same whenever this call of this run comes again."""
    if model is None:
        return arguments, arguments
    earlier = run.asked(tool, call_id)
    shown, to_send = validated(model, arguments, earlier)
    if to_send != arguments and shown not in earlier:
        earlier.append(shown)
    return shown, to_send


def check_edit(model: Any, arguments: dict[str, Any], before: Judged | None = None) -> dict[str, Any]:
    """What to send for the tool to get just what was approved, with nothing filled in or converted."""
    if model is None:
        return arguments
    if before:
        to_send = _rebased(arguments, *before)
        if _gives(model, to_send, arguments) and has_mask(to_send) <= has_mask(before[1]):
            return to_send
    # The asterisks that stand for a secret are not the secret.
    if has_mask(arguments) or not _gives(model, arguments, arguments):
        raise ValueError(UNFIT_EDIT)
    return arguments


def _gives(model: Any, to_send: dict[str, Any], wanted: dict[str, Any]) -> bool:
    try:
        return dump(model.model_validate(to_send)) == wanted
    except ValueError:
        return False


def _filled(given: Any, shown: Any) -> Any:
    """`given`, with what it left out taken from `shown`."""
    if isinstance(given, dict) and isinstance(shown, dict):
        defaults = {key: item for key, item in shown.items() if not has_mask(item)}
        return defaults | {key: _filled(item, shown.get(key)) for key, item in given.items()}
    if isinstance(given, list) and isinstance(shown, list) and len(given) == len(shown):
        return [*map(_filled, given, shown)]
    return given


def _rebased(approved: Any, shown: Any, to_send: Any) -> Any:
    """`to_send`, changed only where `approved` differs from `shown`."""
    if values.spelled(approved) == values.spelled(shown):
        return to_send
    if not all(isinstance(each, dict) for each in (approved, shown, to_send)):
        return approved
    return {
        key: _rebased(item, shown[key], to_send[key]) if key in shown and key in to_send else item
        for key, item in approved.items()
        if key in to_send or key not in shown or item != shown[key]
    }


def parsed(result: Any) -> Any:
    """Frameworks turn a result into text, but a rule wants the object that it spells."""
    try:
        return json.loads(result) if isinstance(result, str) and result.startswith(("{", "[")) else result
    except (ValueError, RecursionError):
        return result


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else json.dumps(results.reportable(result), ensure_ascii=False)
