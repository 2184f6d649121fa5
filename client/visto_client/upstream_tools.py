"""The tools of an agent's upstreams. Visto runs them, so to ask for one is to call it."""

from dataclasses import dataclass
from typing import Any, Literal, NoReturn

from visto_client import values
from visto_client.errors import DidNotRun, VistoError
from visto_client.protocol import Steps
from visto_client.run import Run, current_run

Framework = Literal["langchain", "openai_agents", "pydantic_ai"]


@dataclass(frozen=True)
class UpstreamTool:
    """Call it in a run, with keyword arguments. It raises what a guarded function does."""

    name: str
    description: str
    # A JSON Schema of its arguments.
    parameters: dict[str, Any]

    def __call__(self, /, **arguments: Any) -> Any:
        run = current_run()
        return run.do(self._calling(run, arguments))

    async def acall(self, /, **arguments: Any) -> Any:
        run = current_run()
        return await run.ado(self._calling(run, arguments))

    def _calling(self, run: Run, arguments: dict[str, Any]) -> Steps[Any]:
        permit = yield from run.asking(self.name, values.encode(arguments))
        if permit.done:
            return permit.result
        error = VistoError(f"No upstream of this agent has the tool {self.name} any longer.")
        yield from run.reporting(permit, error=error, started=False)
        raise error

    def refuse(self, /, *context: Any, **arguments: Any) -> NoReturn:
        """An adapter gets the outcome by asking, so it never starts the tool that its framework was given."""
        raise DidNotRun(f"The agent lacks Visto's adapter, or no longer has the upstream of {self.name}.")
