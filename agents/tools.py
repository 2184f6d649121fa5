"""A tool that Visto can run itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from policies.schemas import Schema


class ToolError(Exception):
    """The tool did nothing, for a reason that the agent should read."""


@dataclass(frozen=True)
class Tool:
    name: str
    function: Callable[..., Any]
    description: str
    # A JSON Schema of the keyword arguments that `function` takes.
    parameters: Mapping[str, Any]
    read_only: bool = False
    # Whether running it twice does no more than running it once.
    idempotent: bool = False
    cost_usd: Decimal = Decimal(0)

    @property
    def can_retry(self) -> bool:
        return self.read_only or self.idempotent

    def run(self, arguments: Mapping[str, Any]) -> Any:
        if problem := Schema(self.parameters).problem(arguments):
            raise ToolError(problem)
        return self.function(**arguments)
