"""A look-up that an agent always makes first, offered as a fact for the approver to see."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from django.db.models import QuerySet

from agents import masking
from agents.models import Agent, Call, CallStatus, Run
from agents.toolboxes import finding
from agents.tools import ToolError
from approvals.tuning import tool_names
from visto_core.actors import VISTO

_SAMPLES = 20
_MOST_SHOWN = 8
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


@dataclass
class OfferedFact:
    tool: str
    same: Sequence[str]
    show: list[str]
    # Visto can make the look-up itself, so the agent need not.
    is_fetched: bool
    for_tools: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        words = tool_names.words(tool_names.own_name(self.tool))
        name = "_".join(words[1:] if tool_names.reads(self.tool) else words)
        return name if _NAME.fullmatch(name) else "record"

    @property
    def document(self) -> dict[str, Any]:
        arguments = {name: f"args.{name}" for name in self.same}
        return {"tool": self.tool, "with": arguments, "show": self.show, "for": sorted(self.for_tools)}


def offer(
    agent: Agent, runs: QuerySet[Run], before: str, then: str, same: Sequence[str]
) -> OfferedFact | None:
    """Offer `before` as a fact of `then`, if the arguments that they share are all that it takes."""
    if not (same and all(map(_NAME.fullmatch, same))):
        return None
    look_ups, writes = _newest(runs, before), _newest(runs, then)
    if any(call.arguments.keys() != set(same) for call in look_ups):
        return None
    if any(not call.arguments.keys() >= set(same) for call in writes):
        return None
    show = [name for name in _plain_values(look_ups) if name not in same][:_MOST_SHOWN]
    if not show:
        return None
    try:
        place = finding.find(agent, before)
    except ToolError:
        return None
    if place and not place.is_read_only:
        return None
    return OfferedFact(before, same, show, is_fetched=place is not None, for_tools=[then])


def _newest(runs: QuerySet[Run], tool: str) -> list[Call]:
    calls = Call.objects.filter(run__in=runs, run__erased_at=None, tool=tool, status=CallStatus.SUCCEEDED)
    return list(calls.select_related("run__agent__policy").order_by("-created_at")[:_SAMPLES])


def _plain_values(look_ups: list[Call]) -> list[str]:
    """Name the texts, numbers and flags that every result has, and that are masked in none."""
    names: list[str] | None = None
    for call, masked in zip(look_ups, masking.shown(look_ups, to=VISTO), strict=True):
        result, seen = _object(call.result), _object(masked.result)
        plain = []
        for name, value in result.items():
            if _NAME.fullmatch(name) and not isinstance(value, dict | list) and seen.get(name) == value:
                plain.append(name)
        names = plain if names is None else [name for name in names if name in plain]
    return names or []


def _object(result: Any) -> Mapping[str, Any]:
    if isinstance(result, str):
        with suppress(ValueError, RecursionError):
            result = json.loads(result)
    return result if isinstance(result, dict) else {}
