"""Pydantic AI: `Agent(model, tools=tools, capabilities=[VistoGate()])`."""

from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from pydantic_ai import ApprovalRequired, ModelResponse, RunContext, ToolCallPart
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed

from visto_client import adapting
from visto_client.dumping import dump
from visto_client.errors import ApprovalPending, VistoError, for_model
from visto_client.protocol import Permit
from visto_client.run import Cost, current_run


@dataclass
class VistoGate(AbstractCapability[Any]):
    """Put it last, so that no other capability changes a call after it is judged."""

    # Without them, Pydantic AI's own price for the model is used where it has one.
    prices: adapting.Prices | None = None

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: dict[str, Any], handler: Any
    ) -> Any:
        run = current_run()
        # Models reuse call ids. The time of the response that has the call is kept in the history.
        turn = next(message for message in reversed(ctx.messages) if isinstance(message, ModelResponse))
        call_id = f"{turn.timestamp.timestamp()}:{call.tool_call_id}"
        shown = dump(args)
        model, given = _model(ctx, call), _given(call, shown)
        if earlier := run.asked(call.tool_name, call_id):
            with suppress(ValueError):
                again, to_send = adapting.validated(model, given, earlier)
                if again in earlier and again != shown:
                    shown, given, args = again, to_send, model.model_validate(to_send)
        if shown != given and shown not in earlier:
            earlier.append(shown)
        try:
            permit = await run.ado(run.asking(call.tool_name, shown, call_id=call_id))
        except ApprovalPending as pending:
            # However the program answers this, it is Visto that decides when the call comes back.
            raise ApprovalRequired(pending.to_dict()) from None
        except VistoError as error:
            raise ToolFailed(for_model(error)) from None
        result = permit.result
        if not permit.done:
            try:
                result = await handler(_edited(model, permit, (shown, given)) if permit.edited else args)
            except Exception as error:
                await run.ado(run.reporting(permit, error=error))
                raise
            await run.ado(run.reporting(permit, result))
        return {"note": adapting.edit_note(permit), "result": result} if permit.edited else result

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        cost: Cost = 0
        with suppress(LookupError, ValueError):
            cost = 0 if self.prices else response.usage.cost or response.cost().total_price
        adapting.count_usage(response.usage.input_tokens, response.usage.output_tokens, self.prices, cost)
        return response


def _model(ctx: Any, call: ToolCallPart) -> Any:
    def validate(arguments: dict[str, Any]) -> Any:
        validator = ctx.tool_manager.tools[call.tool_name].args_validator
        return validator.validate_python(arguments, context=ctx.validation_context)

    return SimpleNamespace(model_validate=validate)


def _given(call: ToolCallPart, shown: dict[str, Any]) -> dict[str, Any]:
    """A tool whose one parameter is an object is called with that object's fields."""
    given = call.args_as_dict()
    is_one_object = [type(each) for each in shown.values()] == [dict]
    return dict.fromkeys(shown, given) if is_one_object and given.keys() != shown.keys() else given


def _edited(model: Any, permit: Permit, before: adapting.Judged) -> dict[str, Any]:
    try:
        return model.model_validate(adapting.check_edit(model, permit.arguments, before))
    except ValueError as error:
        raise ToolFailed(f"The tool did not run. {error}") from None
