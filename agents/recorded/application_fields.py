"""An application's own fields, beside its messages. They may mention a call without being another."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

from agents.evaluation.matching import read_arguments
from agents.evaluation.records import CallRecord
from agents.recorded.dropped_calls import ARGUMENT_KEYS, KIND_KEYS, NAME_KEYS, VAGUE_KEYS, bare

_NAMES = {"tool", "toolname", "toolused", "functionname", *NAME_KEYS}
_IDS = {"id", "callid", "toolcallid", "tooluseid"}
_ARGUMENTS = ARGUMENT_KEYS | VAGUE_KEYS
_OF_A_CALL = {*_NAMES, *_ARGUMENTS, "output", "result"}
_CALLED = re.compile("tools?(?:call|called|used)$")
_OF_NO_TOOL = re.compile(
    "(?:phone|voice|video|inbound|outbound|sales|support)call$|(?:tool|function)calling$"
)
_HTTP = ("GET", "POST", "PUT", "PATCH", "DELETE")
_SAMPLING = {"temperature", "top_p", "top_k", "max_tokens", "max_output_tokens", "seed", "model", "stream"}


def check(
    refuse: Callable[[dict[str, Any], Collection[str]], None],
    record: dict[str, Any],
    read: Collection[str],
    calls: Sequence[CallRecord],
) -> None:
    """Refuse a record whose own fields hide a call.

    `refuse` is a guard from `dropped_calls`, and `calls` were read from the keys `read`.
    """
    try:
        refuse(record, read)
    except ValueError:
        rest = {key: value for key, value in record.items() if key not in read}
        # Its id and name are its own, and no call's.
        own = {key: rest.pop(key) for key in ("id", "name") if key in rest}
        rest = _Unmentioned(calls).fields(rest, is_whole=False)
        refuse(own | {key: _Unmentioned(calls).clear(value) for key, value in rest.items()}, read)


class _Unmentioned:
    """Each call accounts for one mention, so that a second is still refused."""

    def __init__(self, calls: Sequence[CallRecord]) -> None:
        self._taken: set[int] = set()
        self._calls: dict[str, list[CallRecord]] = defaultdict(list)
        for call in reversed(calls):
            for key in {call.tool, call.tool_call_id}:
                self._calls[key].append(call)

    def clear(self, value: Any) -> Any:
        """Return a copy, less what only looks like a further call."""
        if isinstance(value, list):
            return [None if self._is_a_name(item) else self.clear(item) for item in value]
        if isinstance(value, dict):
            return {key: self.clear(item) for key, item in self.fields(value).items()}
        return value

    def fields(self, value: dict[str, Any], *, is_whole: bool = True) -> dict[str, Any]:
        """Clear one object, whatever is inside its values. A whole mention loses its texts too."""
        flat = value
        if isinstance(function := value.get("function"), dict) and not function.keys() & value.keys():
            flat = {key: item for key, item in value.items() if key != "function"} | function
        names, ids, arguments = (
            [item for key, item in flat.items() if item is not None and bare(key) in keys]
            for keys in (_NAMES, _IDS, _ARGUMENTS)
        )
        if self._take(names, ids, arguments):
            told = {*_NAMES, *_IDS, *_ARGUMENTS, *KIND_KEYS}
            told |= {"output", "result"} if is_whole else set()
            kept = {key: item for key, item in flat.items() if bare(key) not in told}
            return {key: item for key, item in kept.items() if not is_whole or isinstance(item, dict | list)}
        has_more = any(bare(key) in _OF_A_CALL for key in value)
        return {
            key: item
            for key, item in value.items()
            if not _is_no_tool(bare(key), item, has_more)
            and not (_CALLED.search(bare(key)) and self._is_a_name(item))
        }

    def _is_a_name(self, item: Any) -> bool:
        return isinstance(item, str) and self._take([item], [], [])

    def _take(self, names: list[Any], ids: list[Any], arguments: list[Any]) -> bool:
        candidates = self._calls.get(str((ids or names)[0]), []) if ids or names else []
        while candidates and id(candidates[-1]) in self._taken:
            candidates.pop()
        given = [read_arguments(each) for each in arguments] if candidates else []
        for call in reversed(candidates):
            if (
                id(call) not in self._taken
                and all(name == call.tool for name in names)
                and all(str(each) == call.tool_call_id for each in ids)
                and all(each == call.arguments for each in given)
            ):
                self._taken.add(id(call))
                return True
        return False


def _is_no_tool(key: str, value: Any, has_more: bool) -> bool:
    """Recognise a telephone call, a data set's topic, an HTTP request, or a model's settings."""
    if key in KIND_KEYS:
        return isinstance(value, str) and not has_more and bool(_OF_NO_TOOL.match(bare(value)))
    if key in ("params", "parameters"):
        return isinstance(value, dict) and bool(value) and value.keys() <= _SAMPLING
    return (key == "callid" and not has_more) or (key == "method" and value in _HTTP)
