"""One tool of the OpenAI Agents SDK, behind the gate."""

import copy
import inspect
import json
import math
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agents import FunctionTool
from agents.function_schema import function_schema
from agents.tool import maybe_invoke_function_tool_failure_error_function

from visto_client import adapting, sub_agents
from visto_client.errors import ApprovalPending, DidNotRun, VistoError, for_model
from visto_client.messages import delegated
from visto_client.run import current_run
from visto_client.upstream_tools import UpstreamTool


def gated(tool: Any, pauses: "Pauses", *, allow_ungated: bool) -> Any:
    if gate_of(tool):
        return tool
    gate = (_FunctionGate if isinstance(tool, FunctionTool) else _CustomGate)(tool, pauses)
    gate.allow_ungated = allow_ungated
    return gate.tool


def gate_of(tool: Any) -> "Gate | None":
    gate = getattr(getattr(tool, "needs_approval", None), "__self__", None)
    return gate if isinstance(gate, Gate) else None


@dataclass(frozen=True)
class UpstreamInvoker:
    """Stands where the SDK wants a tool's function, and marks the tool as one that Visto runs."""

    tool: UpstreamTool

    async def __call__(self, context: Any, text: str) -> Any:
        self.tool.refuse()


class Pauses:
    """What lasts from the check before a pause to the start of the tool, by run, tool and the SDK's id."""

    def __init__(self) -> None:
        self._attempts: dict[Any, str] = {}
        # Visto is given an id with the count of model requests, which an agent used as a tool moves on.
        self._ids: dict[Any, str] = {}

    async def is_pending(
        self, tool: str, call_id: str, new_id: str, arguments: Callable[[str], dict[str, Any]]
    ) -> bool:
        run = current_run()
        id = self._ids.setdefault((run.id, tool, call_id), new_id)
        # Taken out while it is in use. Two resumes that both held it would both be told to go.
        kept = self._attempts.pop((run.id, tool, id), None)
        try:
            attempt, shown = kept or uuid.uuid4().hex, arguments(id)
            await run.ado(run.asking(tool, shown, call_id=id, attempt=attempt))
            kept = attempt
        except ApprovalPending:
            if shown not in (asked := run.asked(tool, id)):
                asked.append(shown)
            return True
        except (ValueError, VistoError):
            pass
        finally:
            if kept:
                self._attempts[run.id, tool, id] = kept
        return False

    async def is_still_pending(self, tool: str, call_id: str) -> bool | None:
        """Under the id that it was asked with, perhaps by another process. None if it never was."""
        run = current_run()
        ids = [id for id in run.call_ids(tool) if id.partition(":")[2] == call_id and run.asked(tool, id)]
        if not ids:
            return None
        return await self.is_pending(tool, call_id, ids[-1], lambda id: run.asked(tool, id)[-1])

    def take(self, tool: str, call_id: str, new_id: str) -> tuple[str, str | None]:
        """The id and the attempt to start with."""
        run = current_run()
        id = self._ids.pop((run.id, tool, call_id), new_id)
        return id, self._attempts.pop((run.id, tool, id), None)


class Gate(ABC):
    """`tool` takes the original's place."""

    _model: Any = None
    # Whether the tool may start an agent that is not guarded.
    allow_ungated = False

    def __init__(self, original: Any, pauses: Pauses) -> None:
        if original.needs_approval:
            raise TypeError(f"{original.name} has needs_approval. Hold it in the Visto policy instead.")
        self._original, self.pauses = original, pauses
        self.tool = copy.copy(original)
        self.tool.on_invoke_tool, self.tool.needs_approval = self._invoke, self._must_pause

    @abstractmethod
    def _read(self, given: Any) -> dict[str, Any]:
        """What the model sent, as arguments."""

    @abstractmethod
    def _write(self, arguments: dict[str, Any]) -> str:
        """Turns arguments into the text that the original takes."""

    @abstractmethod
    async def _start(self, context: Any, text: str) -> Any:
        """Run the original, and let its errors through."""

    async def _explain(self, context: Any, error: Exception) -> str | None:
        """What the model reads of an error. None leaves it to the SDK."""
        return None

    def _judged(self, id: str, given: Any) -> adapting.Judged:
        return adapting.judged(current_run(), self.tool.name, id, self._model, self._read(given))

    async def _must_pause(self, context: Any, given: Any, call_id: str) -> bool:
        """Only says whether to pause. `_invoke` asks again, because the SDK can skip this."""
        return current_run().wait != math.inf and await self.pauses.is_pending(
            self.tool.name,
            call_id,
            f"{context.usage.requests}:{call_id}",
            lambda id: self._judged(id, given)[0],
        )

    async def _invoke(self, context: Any, text: str) -> Any:
        run, call_id = current_run(), context.tool_call_id
        id, attempt = self.pauses.take(self.tool.name, call_id, f"{context.usage.requests}:{call_id}")
        try:
            shown, to_send = self._judged(id, text)
            permit = await run.ado(run.asking(self.tool.name, shown, call_id=id, attempt=attempt))
        except ValueError as error:
            return f"The tool did not run. {error}"
        except VistoError as error:
            return for_model(error)
        result = permit.result
        if isinstance(self._original.on_invoke_tool, UpstreamInvoker):
            # The SDK would show the model an object as Python writes it.
            result = adapting.as_text(result)
        if not permit.done:
            started = False
            try:
                if permit.edited:
                    to_send = adapting.check_edit(self._model, permit.arguments, (shown, to_send))
                text = self._write(to_send)
                started = True
                with delegated() as inside, sub_agents.watched(allow_ungated=self.allow_ungated):
                    result = await self._start(context, text)
            except Exception as error:
                await run.ado(run.reporting(permit, error=error, started=started))
                if isinstance(error, DidNotRun):
                    return for_model(error)
                if (said := await self._explain(context, error)) is None:
                    raise
                return said
            await run.ado(run.reporting(permit, adapting.parsed(result), by_model=inside.asked_a_model))
        return f"{adapting.edit_note(permit)}\n{adapting.as_text(result)}" if permit.edited else result


class _FunctionGate(Gate):
    def __init__(self, original: Any, pauses: Pauses) -> None:
        super().__init__(original, pauses)
        if isinstance(original.on_invoke_tool, UpstreamInvoker) and original.tool_input_guardrails:
            raise TypeError(
                f"Visto would send {original.name} before its guardrails. Put them in the policy."
            )
        # The SDK would turn an exception into text, and a failure would be reported as a success.
        self._raising = copy.copy(original)
        self._raising._use_default_failure_error_function, self._raising._failure_error_function = False, None
        if function := getattr(original, "__wrapped__", None):
            self._model = function_schema(function, strict_json_schema=False).params_pydantic_model
        elif type(original).__module__.startswith("agents.sandbox."):
            self._model = getattr(original, "args_model", None)

    def _read(self, given: Any) -> dict[str, Any]:
        arguments = json.loads(given or "{}") if isinstance(given, str) else given
        if not isinstance(arguments, dict):
            raise ValueError("The arguments are not a JSON object.")
        return arguments

    def _write(self, arguments: dict[str, Any]) -> str:
        return json.dumps(arguments)

    async def _start(self, context: Any, text: str) -> Any:
        return await self._raising.on_invoke_tool(context, text)

    async def _explain(self, context: Any, error: Exception) -> str | None:
        return await maybe_invoke_function_tool_failure_error_function(
            function_tool=self._original, context=context, error=error
        )


class _CustomGate(Gate):
    """Such a tool takes one text, which the policy sees as `input`."""

    def __init__(self, original: Any, pauses: Pauses) -> None:
        super().__init__(original, pauses)
        # A sandbox's `apply_patch` would ask about each operation, and not about the text that runs.
        self.tool.runtime_needs_approval = lambda: self._must_pause

    def _read(self, given: Any) -> dict[str, Any]:
        return {"input": given}

    def _write(self, arguments: dict[str, Any]) -> str:
        if arguments.keys() != {"input"} or not isinstance(arguments["input"], str):
            raise ValueError(adapting.UNFIT_EDIT)
        return arguments["input"]

    async def _start(self, context: Any, text: str) -> Any:
        result = self._original.on_invoke_tool(context, text)
        return await result if inspect.isawaitable(result) else result
