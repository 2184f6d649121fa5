"""Calls as models without tool calling write them. They are found so that none is dropped, and never read."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agents.evaluation.records import CallRecord

REFUSAL = "has a tool call written as text, which Visto does not read"

_START = re.compile(
    r"""
        <(?:tool_?call|function_?call|tool_use)s?>\s*(?=[{\[]|<(?!invoke|function=)|[\w.-]+\s*[<({])
      | <(?:function=|invoke[ ]name=")(?P<tag>[\w.-]*)
      | \[TOOL_CALLS\]\s* | <\|(?:python_tag|tool_call)\|>\s*
      | ^[ \t]*(?:Action:(?P<action>[^\n]*)\n\s*)?Action[ ]Input:\s*
      | ^[ \t]*(?:Action:\s*)?(?=\[?\{\s*"name":\s*"[\w.-]+",\s*"(?:arguments|parameters)":)
    """,
    re.MULTILINE | re.VERBOSE,
)
# Every start has one of these, and they are much quicker to look for.
_SIGNS = ("<", "[TOOL_CALLS]", "Action Input:", '"name":')
# Content blocks that a database kept as text.
_IN_BLOCKS = re.compile(r"""["'](?:(?:\w+_)?tool_use|tool_call|function_call|toolUse|functionCall)["']""")
_QUOTED = re.compile(r"(?<!\S)`[^`\n\"]{1,200}`")


@dataclass(frozen=True)
class Written:
    """As much of a call as its text plainly says."""

    # As `letters` gives it. None, which no tool is, where the text does not say.
    tool: str | None = None
    arguments: dict[str, Any] | None = None

    def may_have(self, arguments: Any) -> bool:
        return self.arguments is None or arguments in (None, self.arguments)


def find(text: str) -> Iterator[Written]:
    """Find the calls in what a model said. What is marked as code is an example."""
    if text.startswith("[{") and _IN_BLOCKS.search(text):
        yield Written()
    if not any(sign in text for sign in _SIGNS):
        return
    for outside_fences in text.split("```")[::2]:
        prose = _QUOTED.sub("", outside_fences)
        # JSON on the line after a tag begins where the tag's match ends, and is the same call.
        starts = list({start.end(): start for start in _START.finditer(prose)}.values())
        for start, following in zip(starts, [*starts[1:], None], strict=False):
            rest = prose[start.end() : following.start() if following else None]
            yield from _written(start["tag"] or start["action"], _json_that_begins(rest))


def has_others(text: str, calls: list[CallRecord]) -> bool:
    """Say whether the text has a call that is no copy of one of these, as some servers leave."""
    left = list(calls)
    for written in find(text):
        for place, call in enumerate(left):
            if letters(call.tool) == written.tool and written.may_have(call.arguments):
                del left[place]
                break
        else:
            return True
    return False


def _written(tool: str | None, value: Any) -> Iterator[Written]:
    if tool:
        yield Written(letters(tool), value if isinstance(value, dict) else None)
        return
    for call in value if isinstance(value, list) and value else [value]:
        if not isinstance(call, dict) or not isinstance(call.get("name"), str):
            yield Written()
            continue
        arguments = call.get("arguments", call.get("parameters"))
        if isinstance(arguments, str):
            arguments = _json_that_begins(arguments)
        yield Written(letters(call["name"]), arguments if isinstance(arguments, dict) else None)


def _json_that_begins(text: str) -> Any:
    try:
        return json.JSONDecoder().raw_decode(text.removeprefix(">"))[0]
    except (ValueError, RecursionError):
        return None


def letters(name: str) -> str:
    """Return one spelling of a name. A framework may show a model "Search the web" for search_the_web."""
    return re.sub(r"[\W_]", "", name.lower())
