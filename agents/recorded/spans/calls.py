"""One call from all that tells of it: a model's request, the tool's spans, and later requests' histories."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime

from agents.planning import MAX_CALLS
from agents.recorded.conversation import PassOver
from agents.recorded.spans import left_out
from agents.recorded.spans.parts import Call, Part, Result
from agents.recorded.spans.span import Step

# How many of a tool's latest calls are searched for one that has no id to be found by.
_RECENT = 200


@dataclass(slots=True, eq=False)
class Seen:
    call: Call
    at: datetime
    trace: str
    # When the model's request and the tool's span ended, if there was one.
    asked_until: datetime | None = None
    ran_until: datetime | None = None
    result: Result | None = None
    finished_at: datetime | None = None
    # The tool's spans that have another directly inside them.
    wrappers: set[str] = field(default_factory=set)
    # Every id that it has been told under. Libraries pass on different ones, or make their own.
    ids: set[str] = field(default_factory=set)
    # Whether a history has had it under its first id, which shows that histories do not rename it.
    keeps_its_id: bool = False
    # Whether the request that asked for it may have another library's span of the same request inside it.
    may_wrap: bool = False


class Calls:
    """Steps are given in the order in which they started."""

    def __init__(self, is_elsewhere: Callable[[Call], bool]) -> None:
        self.seen: list[Seen] = []
        self._is_elsewhere = is_elsewhere
        self._by_id: dict[str, list[Seen]] = defaultdict(list)
        self._by_name: dict[str, list[Seen]] = defaultdict(list)
        self._by_arguments: dict[tuple[str, str], list[Seen]] = defaultdict(list)
        self._by_span: dict[tuple[str, str], Seen] = {}
        self._skipped: set[tuple[str, str, str]] = set()

    def asked(self, step: Step) -> list[Seen]:
        """Add the calls in a model's answer. They are new, unless another span is of the same request."""
        end, taken = step.end or step.start, list[Seen]()
        for part in step.output:
            if isinstance(part, Call):
                same = (
                    seen
                    for seen in self._like(part, step)
                    if _is_same_request(seen, part, step) and seen not in taken
                )
                seen = next(same, None) or self._add(part, end, step.trace)
                self._learn(seen, part)
                seen.may_wrap |= not step.is_wrapped
                seen.asked_until = max(end, seen.asked_until or end)
                taken.append(seen)
            elif isinstance(part, Result):
                self._answer(part, taken, end)
        return taken

    def ran(self, step: Step) -> Seen:
        assert step.call
        call, end = step.call, step.end or step.start
        outer = self._by_span.get((step.trace, step.inside))
        if outer and step.inside not in outer.wrappers and _wraps(outer.call, call, step.is_mcp):
            seen = outer
            seen.wrappers.add(step.inside)
            # The outer span has the last word, since it is what the agent saw.
            if seen.result is None or (seen.result.content is None and not seen.result.failed):
                seen.result = step.result or seen.result
        else:
            seen = self._requested(call, step) or self._add(call, step.start, step.trace)
            seen.at = step.start if seen.ran_until is None else seen.at
            seen.ran_until, seen.finished_at = end, step.end
            if step.result and (step.result.content is not None or not seen.result or seen.result.failed):
                seen.result = step.result
        self._learn(seen, call)
        self._by_span[step.trace, step.id] = seen
        return seen

    def recall(self, history: list[Part], at: datetime, trace: str, pass_over: PassOver) -> Iterable[Part]:
        """Go through a history, adding only what no span has told. Yields each part when it is reached."""
        left = Counter((part.id, part.name, part.key) for part in history if isinstance(part, Call))
        left_alike = Counter((part.name, part.key) for part in history if isinstance(part, Call))
        told = {(part.id, part.name) for part in history if isinstance(part, Call)}
        taken: set[Seen] = set()
        open_calls: list[Seen] = []
        for part in history:
            if isinstance(part, Call):
                mark = part.id, part.name, part.key
                seen = self._recalled(part, left[mark], taken)
                seen = seen or self._renamed(part, left_alike[part.name, part.key], taken, told)
                left[mark] -= 1
                left_alike[part.name, part.key] -= 1
                if seen is None and self._is_elsewhere(part):
                    if mark not in self._skipped:
                        pass_over(left_out.CALLS_ELSEWHERE)
                    self._skipped.add(mark)
                    seen = Seen(part, at, trace, ids={part.id})
                else:
                    seen = seen or self._add(part, at, trace)
                    self._learn(seen, part)
                    seen.keeps_its_id |= part.id == seen.call.id
                taken.add(seen)
                open_calls.append(seen)
            elif isinstance(part, Result) and not self._answer(part, open_calls, at, closes=True):
                # Where the provider keeps the history, a request has the result and not its call.
                known = self._by_id.get(part.id) or self._by_name.get(part.name) or []
                if not self._answer(part, known[-1:], at) and (part.id, "", "") not in self._skipped:
                    self._skipped.add((part.id, "", ""))
                    pass_over(left_out.LONE_RESULTS)
            yield part

    def _like(self, call: Call, step: Step) -> list[Seen]:
        """Return the latest calls of the same tool that may have the same id."""
        if same_id := [
            seen for seen in self._by_id.get(call.id, [])[-_RECENT:] if seen.call.name == call.name
        ]:
            return same_id
        recent = self._by_name[call.name][-_RECENT:]
        return [
            seen for seen in recent if not (call.id and seen.call.id) or (step.is_wrapped and seen.may_wrap)
        ]

    def _requested(self, call: Call, step: Step) -> Seen | None:
        named = self._by_id.get(call.id, [])[-_RECENT:]
        waiting = [
            seen
            for seen in named or self._by_name[call.name][-_RECENT:]
            if seen.ran_until is None and (named or seen.result is None)
        ]
        for seen in waiting:
            if (seen.call.name, seen.call.key) == (call.name, call.key):
                return seen
        # A span's arguments may differ from the model's: defaults are added, or a lone one loses its name.
        for seen in waiting:
            if _is_named_alike(seen.call, call) if named else not (call.id and seen.call.id):
                return seen
        for seen in reversed(named):
            # A client's and a server's span that are not linked, or a call that was held and then ran.
            is_during = seen.ran_until is not None and step.start < seen.ran_until
            is_resumed = seen.asked_until and (seen.result is None or seen.result.failed)
            if seen.call.name == call.name and _may_equal(seen.call, call) and (is_during or is_resumed):
                return seen
        return None

    def _recalled(self, call: Call, left: int, taken: set[Seen]) -> Seen | None:
        """Find the known call that a history repeats.

        `left` counts this call and those equal to it that follow it in the history.
        """
        known = [seen for seen in self._by_id.get(call.id, ()) if seen.call.name == call.name]
        if len(known) > 1:
            known = [seen for seen in known if _may_equal(seen.call, call)]
        elif known and not call.has_unique_id and not _may_equal(known[0].call, call):
            known = []
        if not known:
            for key in (call.key, ""):
                equal = self._by_arguments.get((call.name, key), []) if call.key else self._by_name[call.name]
                known = [seen for seen in equal if not (call.id and seen.call.id) and seen not in taken]
                if known:
                    return known[0] if call.id else known[max(len(known) - left, 0)]
            # The tool's span may have other arguments than the model's, as in `_requested`.
            recent = self._by_name[call.name][-_RECENT:]
            known = [seen for seen in recent if not (seen.asked_until or (call.id and seen.call.id))]
            return next((seen for seen in known if seen.ran_until and seen not in taken), None)
        # A history that was trimmed has the latest of them.
        known = [seen for seen in known if seen not in taken]
        return known[max(len(known) - left, 0)] if known else None

    def _renamed(self, call: Call, left: int, taken: set[Seen], told: set[tuple[str, str]]) -> Seen | None:
        """Return the equal call that this history lacks, if it has this one under a new id."""
        if not call.id or self._by_id.get(call.id):
            return None
        missing = [
            seen
            for seen in self._by_name[call.name][-_RECENT:]
            if _may_equal(seen.call, call)
            and not seen.keeps_its_id
            and seen not in taken
            and not any((each, call.name) in told for each in seen.ids)
        ]
        return missing[max(len(missing) - left, 0)] if missing else None

    def _answer(self, result: Result, among: list[Seen], at: datetime, closes: bool = False) -> bool:
        for index, seen in enumerate(among):
            has_its_id = result.id == seen.call.id or result.id in seen.ids
            if has_its_id or (result.name == seen.call.name and result.id in ("", result.name)):
                if closes:
                    del among[index]
                if seen.result is None and (result.content is not None or result.failed):
                    seen.result, seen.finished_at = result, at
                elif seen.result and seen.result.content is None:
                    seen.result = result._replace(failed=result.failed or seen.result.failed)
                return True
        return False

    def _add(self, call: Call, at: datetime, trace: str) -> Seen:
        if len(self.seen) >= MAX_CALLS:
            raise ValueError(f"it takes its run to more than {MAX_CALLS:,} calls")
        seen = Seen(call, at, trace)
        self.seen.append(seen)
        self._by_name[call.name].append(seen)
        self._by_arguments[call.name, call.key].append(seen)
        return seen

    def _learn(self, seen: Seen, call: Call) -> None:
        if call.id and call.id not in seen.ids:
            seen.ids.add(call.id)
            seen.call = seen.call._replace(id=seen.call.id or call.id)
            self._by_id[call.id].append(seen)
        if call.key and not seen.call.key:
            self._by_arguments[seen.call.name, ""].remove(seen)
            seen.call = seen.call._replace(arguments=call.arguments, key=call.key)
            self._by_arguments[seen.call.name, call.key].append(seen)


def _is_same_request(seen: Seen, call: Call, step: Step) -> bool:
    if seen.asked_until is None:
        # The tool's span came first, by another machine's clock.
        return bool(call.id) and seen.call.id == call.id and _may_equal(seen.call, call)
    # Requests made side by side may ask for equal things, so with no id one must be inside the other.
    is_linked = (bool(call.id) and seen.call.id == call.id) or step.is_wrapped
    return is_linked and step.start < seen.asked_until and _may_equal(seen.call, call)


def _wraps(outer: Call, inner: Call, is_mcp: bool) -> bool:
    """Say whether the inner span is the same call again, seen by a client, a server or another library."""
    if outer.id and inner.id and not is_mcp:
        # No tool calls itself with the arguments that it was given.
        return outer.id == inner.id or (
            bool(outer.key) and (outer.name, outer.key) == (inner.name, inner.key)
        )
    return _is_named_alike(outer, inner) if is_mcp else outer.name == inner.name and _may_equal(outer, inner)


def _is_named_alike(outer: Call, inner: Call) -> bool:
    """Say whether two calls name one tool. Agents put a server's name before those of its tools."""
    return outer.name == inner.name or outer.name.endswith(tuple(mark + inner.name for mark in "_-./:"))


def _may_equal(one: Call, other: Call) -> bool:
    return not one.key or not other.key or one.key == other.key
