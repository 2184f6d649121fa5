"""Keeps a LangChain permit to one start of one tool, with the arguments that were judged."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from threading import Lock
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode

from visto_client.errors import VistoError
from visto_client.messages import note_a_model

# LangChain tells the handler in this variable of each tool that starts, however deep in a sub-agent.
_watcher: ContextVar[BaseCallbackHandler | None] = ContextVar("visto_watcher", default=None)
register_configure_hook(_watcher, inheritable=False)


class UngatedSubAgent(VistoError):
    def __init__(self, tool: str) -> None:
        super().__init__(
            f"A sub-agent called {tool} without asking Visto, so it was stopped and {tool} did not run. "
            "Give each sub-agent VistoMiddleware() too. In deepagents, pass "
            'subagents=[{**GENERAL_PURPOSE_SUBAGENT, "middleware": [VistoMiddleware()]}].'
        )


@contextmanager
def only(request: ToolCallRequest, *, allow_ungated: bool) -> Iterator[None]:
    """Stops any other call of a model in here, unless it gets a permit of its own."""
    token = _watcher.set(None if allow_ungated else _Watcher(request.tool_call["id"]))
    try:
        yield
    finally:
        _watcher.reset(token)


class _Watcher(BaseCallbackHandler):
    raise_error = True
    run_inline = True

    def __init__(self, call_id: str | None) -> None:
        self._call_id, self._started = call_id, Lock()

    def on_llm_start(self, *given: Any, **details: Any) -> None:
        note_a_model()

    def on_chat_model_start(self, *given: Any, **details: Any) -> None:
        note_a_model()

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **details: Any) -> None:
        call_id = details.get("tool_call_id")
        # With no id it is not a model's call: the tool's own code uses another tool as a function.
        if call_id is None:
            return
        # Models reuse ids, so a sub-agent's call may have this one too.
        if call_id != self._call_id or not self._started.acquire(blocking=False):
            raise UngatedSubAgent(serialized["name"])


class Once:
    """Stands for the tool where other middleware comes after Visto's, and might repeat or change the call."""

    def __init__(self, request: ToolCallRequest, arguments: dict[str, Any]) -> None:
        self._tool: Any = request.tool
        self._injected = with_injected(request, {}).keys()
        self._allowed = deepcopy(self._without_injected(arguments))
        self._started = Lock()

    def invoke(self, call: dict[str, Any], *rest: Any, **options: Any) -> Any:
        self._start(call)
        return self._tool.invoke(call, *rest, **options)

    async def ainvoke(self, call: dict[str, Any], *rest: Any, **options: Any) -> Any:
        self._start(call)
        return await self._tool.ainvoke(call, *rest, **options)

    def _start(self, call: dict[str, Any]) -> None:
        if self._without_injected(call["args"]) != self._allowed:
            raise VistoError("The call was changed after Visto allowed it. Put VistoMiddleware last.")
        if not self._started.acquire(blocking=False):
            raise VistoError("One permit starts a tool once. Put VistoMiddleware after what retries it.")

    def _without_injected(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in arguments.items() if name not in self._injected}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tool, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._tool)


def with_injected(request: ToolCallRequest, arguments: dict[str, Any]) -> dict[str, Any]:
    """Adds what the graph gives the tool beside the model's arguments, such as its state."""
    call: Any = {**request.tool_call, "args": arguments}
    return dict(ToolNode([])._inject_tool_args(call, request.runtime, request.tool)["args"])
