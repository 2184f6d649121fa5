"""Short wording: a call in one sentence, from the policy's `summaries`, and counts."""

import json
import re
from collections.abc import Mapping
from typing import Any

from policies.engine.history import MISSING, argument
from policies.engine.patterns import matches
from policies.format.definition import AgentPolicy

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_LONGEST_VALUE = 120
_SHORT_PAIR = 40


def summary(policy: AgentPolicy, tool: str, arguments: Mapping[str, Any]) -> str:
    """Give it masked arguments. The most specific pattern wins; with none, the arguments are listed."""
    fitting = [pattern for pattern in policy.summaries if matches(pattern.lower(), tool.lower())]
    if not fitting:
        return f"{tool} {listed(arguments)}".strip()
    template = policy.summaries[max(fitting, key=lambda pattern: ("*" not in pattern, len(pattern), pattern))]
    # Not str.format, which would follow attributes.
    return _PLACEHOLDER.sub(lambda found: _shown(argument(arguments, found[1].strip())), template)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def listed(arguments: Mapping[str, Any]) -> str:
    """Long values come last, shortest first, so that a mail's body cannot push out its recipient."""
    pairs = [f"{key}: {_shown(value)}" for key, value in arguments.items()]
    return _cut(", ".join(sorted(pairs, key=lambda pair: max(len(pair), _SHORT_PAIR))), 300)


def _shown(value: Any) -> str:
    if value is MISSING:
        return "?"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    return _cut(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), _LONGEST_VALUE)


def _cut(text: str, length: int) -> str:
    return re.sub(r"[\r\n\t]+", " ", text[:length]) + ("…" if len(text) > length else "")
