"""One call from spans that each tell of a moment of it, as OpenInference writes them for BeeAI.

The tool reports its start and its outcome, and so may the agent that runs it. None of them has an id.
"""

import re
from collections import defaultdict
from dataclasses import replace

from agents.recorded.spans.calls import Calls, Seen
from agents.recorded.spans.parts import Call, Result, decoded
from agents.recorded.spans.span import Event, Span, Step

_TARGET = re.compile(
    r"tool\.(?P<tool>.+)\.(?P<of_tool>start|success|error|retry|finish)"
    r"|agent\..+\.tool(?P<of_agent>Start|Success|Error)"
)
# These follow an outcome, and add nothing to it.
_ECHOES = ("retry", "finish")
# How many calls that have started and not ended are searched.
_OPEN = 200


def event_of(span: Span) -> Event | None:
    found = _TARGET.fullmatch(str(span.attributes.get("target")))
    if not found:
        return None
    moment = (found["of_tool"] or found["of_agent"]).lower()
    return Event(moment, by_agent=bool(found["of_agent"]), tool=found["tool"] or "")


def is_echo(span: Span) -> bool:
    event = event_of(span)
    return event is not None and event.moment in _ECHOES


def read(span: Span, event: Event, error: str | None) -> tuple[Call, Result | None]:
    attributes = span.attributes
    # In any other span, this attribute has the tool's schema.
    arguments = decoded(attributes.get("tool.parameters"))
    call = Call.of(None, attributes.get("tool.name") or event.tool, arguments)
    if event.moment == "start":
        return call, None
    if event.moment == "error":
        return call, Result("", call.name, error or attributes.get("exception.message") or "failed", True)
    return call, Result("", call.name, decoded(attributes.get("output.value")), False)


class Events:
    """Steps are given in the order in which they started."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        # The calls whose outcome is awaited, by whether it is the agent that will tell of it.
        self._open: dict[bool, list[Seen]] = defaultdict(list)

    def add(self, step: Step) -> None:
        assert step.call
        assert step.event
        own, others = self._open[step.event.by_agent], self._open[not step.event.by_agent]
        if step.event.moment == "start":
            seen = _match(step.call, [each for each in others if each not in own])
            own.append(seen or self._calls.ran(replace(step, end=None)))
            del own[:-_OPEN]
        elif seen := _match(step.call, own):
            own.remove(seen)
            seen.finished_at = step.start
            if seen.result is None or (step.result and step.result.content is not None):
                seen.result = step.result
        else:
            self._calls.ran(step)


def _match(call: Call, among: list[Seen]) -> Seen | None:
    """Find the oldest call of this tool, and with these arguments if any has them."""
    named = [seen for seen in among if _last_word(seen.call.name) == _last_word(call.name)]
    equal = [seen for seen in among if call.key and seen.call.key == call.key]
    both = [seen for seen in named if seen in equal]
    return next(iter(both or named or equal), None)


def _last_word(name: str) -> str:
    """Return the last part of a tool's name.

    The agent says `OpenMeteo` where the tool says `weather.openMeteo`.
    """
    return re.sub(r"[\W_]", "", name.rpartition(".")[2]).casefold()
