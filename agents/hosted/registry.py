"""The kinds of hosted agent that this installation can run. Apps register theirs when they load."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from agents.planning import Planner
from agents.tools import Tool


@dataclass(frozen=True)
class Program:
    planner: Planner
    tools: Mapping[str, Tool]
    example: str
    # Whether planning costs money, so that the budget is checked first.
    spends: bool = False


programs: dict[str, Program] = {}


def register(name: str, planner: Planner, tools: Iterable[Tool], *, example: str = "") -> None:
    programs[name] = Program(planner, {tool.name: tool for tool in tools}, example)
