"""Whether an agent that starts here was started by a gated one, and so must be gated too."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_need_a_gate: ContextVar[bool] = ContextVar("visto_sub_agents_need_a_gate", default=False)


@contextmanager
def watched(*, allow_ungated: bool) -> Iterator[None]:
    token = _need_a_gate.set(not allow_ungated)
    try:
        yield
    finally:
        _need_a_gate.reset(token)


def need_a_gate() -> bool:
    return _need_a_gate.get()


def refuse(tools: list[str], remedy: str) -> None:
    if tools:
        raise TypeError(
            f"A sub-agent would use {', '.join(tools)} without asking Visto, so it was stopped. "
            f"{remedy}, or pass allow_ungated=True for the agent that starts it."
        )
