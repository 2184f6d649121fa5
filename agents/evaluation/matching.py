"""Comparing the calls that were made with the calls that were expected."""

import json
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from math import inf
from typing import Any

from policies.engine.history import same_value
from policies.engine.summaries import listed

MODES = ("exact", "in_order", "unordered", "superset", "subset")
ARGUMENT_MODES = ("exact", "subset", "ignored")
_MOST_COMPARED = 20


@dataclass(frozen=True)
class ToolCall:
    tool: str
    # None in an expected call accepts any. Text is what a model sent in place of a JSON object.
    arguments: Mapping[str, Any] | str | None = None

    def __str__(self) -> str:
        shown = listed(self.arguments) if isinstance(self.arguments, Mapping) else (self.arguments or "")[:80]
        return self.tool if self.arguments is None else f"{self.tool}({shown})"

    @classmethod
    def of(cls, call: Any) -> "ToolCall":
        """From a name, a (name, arguments) pair, a mapping, or anything with `tool` and `arguments`."""
        if isinstance(call, str):
            return cls(call)
        if isinstance(call, Mapping):
            tool = call.get("tool", call.get("name"))
            arguments = next((call[key] for key in ("arguments", "args", "kwargs") if key in call), None)
        elif isinstance(call, tuple | list) and len(call) == 2:
            tool, arguments = call
        else:
            tool, arguments = getattr(call, "tool", None), getattr(call, "arguments", None)
        if not isinstance(tool, str):
            raise ValueError(
                f"{call!r:.80} is not a call. Give a tool's name, or {{tool: ..., arguments: ...}}."
            )
        return cls(tool, None if arguments is None else read_arguments(arguments))


def read_arguments(raw: Any) -> Mapping[str, Any] | str:
    """The object that `raw` is or spells, or else its text."""
    try:
        value = json.loads(raw or "{}") if isinstance(raw, str) else raw
    except (ValueError, RecursionError):
        return raw
    return value if isinstance(value, Mapping) else raw if isinstance(raw, str) else repr(raw)


@dataclass(frozen=True)
class Match:
    """True when the trajectories match in the mode asked for. The scores do not depend on the mode."""

    precision: float
    recall: float
    problems: tuple[str, ...]

    @property
    def matched(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.matched

    @property
    def reason(self) -> str:
        return "\n".join(self.problems)

    @property
    def f1(self) -> float:
        total = self.precision + self.recall
        return 2 * self.precision * self.recall / total if total else 0.0


def match_trajectory(
    actual: Any, expected: Iterable[Any], mode: str = "exact", arguments: str = "exact"
) -> Match:
    """`superset` allows extra calls, `subset` allows missing ones, and `in_order` is an ordered superset."""
    return match_in_modes(actual, expected, [mode], arguments)[mode]


def match_in_modes(
    actual: Any, expected: Iterable[Any], modes: Collection[str] = MODES, arguments: str = "exact"
) -> dict[str, Match]:
    """`match_trajectory` for each mode, with the calls paired once."""
    if any(mode not in MODES for mode in modes) or arguments not in ARGUMENT_MODES:
        raise ValueError(
            f"mode is one of {', '.join(MODES)}; arguments is one of {', '.join(ARGUMENT_MODES)}."
        )
    made, wanted = _calls(actual), _calls(expected)
    by_tool = defaultdict(list)
    for position, call in enumerate(made):
        by_tool[call.tool].append(position)
    options = [[at for at in by_tool[call.tool] if _fits(call, made[at], arguments)] for call in wanted]
    pairs = _pair_up(options)
    paired = set(pairs.values())
    spare = {tool: {at: made[at] for at in found if at not in pairs} for tool, found in by_tool.items()}
    missing = [
        f"Missing: expected call {at + 1}, {call}{_near_miss(call, spare.get(call.tool, {}), arguments)}"
        for at, call in enumerate(wanted)
        if at not in paired
    ]
    extra = [f"Extra: call {at + 1}, {call}" for at, call in enumerate(made) if at not in pairs]
    misplaced = [] if missing else _misplaced(wanted, options)
    problems = {
        "exact": missing + extra or misplaced,
        "in_order": missing or misplaced,
        "unordered": missing + extra,
        "superset": missing,
        "subset": extra,
    }
    precision, recall = (len(pairs) / len(calls) if calls else 1.0 for calls in (made, wanted))
    return {mode: Match(precision, recall, tuple(problems[mode])) for mode in modes}


def assert_trajectory(
    actual: Any, expected: Iterable[Any], mode: str = "exact", arguments: str = "exact"
) -> None:
    __tracebackhide__ = True
    made, wanted = _calls(actual), _calls(expected)
    if not (match := match_trajectory(made, wanted, mode, arguments)):
        lines = [f"The trajectory does not match ({mode}).", match.reason]
        for title, calls in (("Expected:", wanted), ("Called:", made)):
            lines += [title, *(f"  {number}. {call}" for number, call in enumerate(calls, 1))]
        raise AssertionError("\n".join(lines))


def _calls(trajectory: Any) -> list[ToolCall]:
    return [ToolCall.of(call) for call in getattr(trajectory, "trajectory", trajectory)]


def _fits(wanted: ToolCall, made: ToolCall, mode: str) -> bool:
    if mode == "ignored" or wanted.arguments is None:
        return True
    given = {} if made.arguments is None else made.arguments
    if mode == "subset" and isinstance(wanted.arguments, Mapping) and isinstance(given, Mapping):
        given = {key: given[key] for key in wanted.arguments if key in given}
    return _equal(given, wanted.arguments)


def _near_miss(wanted: ToolCall, spare: Mapping[int, ToolCall], mode: str) -> str:
    """How the closest unpaired call of the same tool differs. Names only, since values may be redacted."""
    if not spare:
        return ""
    differing = {at: _differing(wanted, call, mode) for at, call in islice(spare.items(), _MOST_COMPARED)}
    at = min(differing, key=lambda at: len(differing[at]) or inf)
    return f"; call {at + 1} differs in {', '.join(differing[at]) or 'its arguments':.200}"


def _differing(wanted: ToolCall, made: ToolCall, mode: str) -> list[str]:
    ours, theirs = wanted.arguments, {} if made.arguments is None else made.arguments
    if not isinstance(ours, Mapping) or not isinstance(theirs, Mapping):
        return []
    return [
        str(name)
        for name in (ours if mode == "subset" else {**ours, **theirs})
        if not (name in ours and name in theirs and _equal(ours[name], theirs[name]))
    ]


def _equal(one: Any, other: Any) -> bool:
    return one == other and same_value(one, other)


def _pair_up(options: list[list[int]]) -> dict[int, int]:
    """The largest pairing, as {made: wanted}. Greedy pairing would spend a call that only another can use."""
    pairs: dict[int, int] = {}
    partner: dict[int, int] = {}
    for start in range(len(options)):
        reached_from: dict[int, int] = {}
        queue, free = deque([start]), None
        while queue and free is None:
            wanted = queue.popleft()
            for made in options[wanted]:
                if made not in reached_from:
                    reached_from[made] = wanted
                    if made not in pairs:
                        free = made
                        break
                    queue.append(pairs[made])
        while free is not None:
            wanted = pairs[free] = reached_from[free]
            partner[wanted], free = free, partner.get(wanted)
    return pairs


def _misplaced(wanted: list[ToolCall], options: list[list[int]]) -> list[str]:
    last = -1
    for at, positions in enumerate(options):
        following = next((position for position in positions if position > last), None)
        if following is None:
            return [f"Misplaced: expected call {at + 1}, {wanted[at]}, should come after {wanted[at - 1]}"]
        last = following
    return []
