"""LangGraph's saved state: a snapshot, a thread or a checkpoint. The snapshots of one thread are one run."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from django.utils.translation import gettext_noop

from agents.evaluation.records import CallRecord
from agents.recorded import dropped_calls
from agents.recorded.apis import langchain

NAME = gettext_noop("LangGraph state")
# These repeat messages of the state, or ask a person about a call that should be among them.
REPEATS = {"__interrupt__", "interrupts", "llm_input_messages"}
# Snapshots and their tasks are named tuples, which json.dumps writes as lists.
_SNAPSHOT = ("values", "next", "config", "metadata", "created_at", "parent_config", "tasks", "interrupts")
_TASK = ("id", "name", "path", "error", "interrupts", "state")


def is_tuple(value: Any) -> bool:
    return (
        isinstance(value, list)
        and 3 <= len(value) <= len(_SNAPSHOT)
        and isinstance(value[1], list)
        and isinstance(value[2], dict)
        and "configurable" in value[2]
    )


def named(value: Any) -> Any:
    return dict(zip(_SNAPSHOT, value, strict=False)) if is_tuple(value) else value


def refuse_other_interrupts(interrupts: Any, calls: list[CallRecord]) -> None:
    tools = {call.tool for call in calls}

    def others(value: Any) -> Any:
        if isinstance(value, dict):
            is_read = any(str(value.get(key)) in tools for key in ("name", "action", "tool", "tool_name"))
            return None if is_read else {key: others(item) for key, item in value.items()}
        return list(map(others, value)) if isinstance(value, list) else value

    try:
        dropped_calls.refuse_calls(others(interrupts))
    except ValueError:
        raise ValueError(
            "it is interrupted at a tool call that is not among its messages. "
            "Save the state with get_state(config, subgraphs=True)"
        ) from None


def values_of(record: Any) -> dict[str, Any] | None:
    if not isinstance(record, dict) or not record.keys().isdisjoint({"messages", "traj", "input", "output"}):
        return None
    values = record.get("values", record.get("channel_values"))
    # The state of a MessageGraph is the list itself.
    values = {"messages": values} if isinstance(values, list) else values
    return values if isinstance(values, dict) and ("messages" in values or "next" in record) else None


def threads(records: Iterable[tuple[int, Any]]) -> Iterator[Iterator[tuple[int, Any]]]:
    """Yield neighbouring snapshots of one thread together, and any other record alone."""
    return (group for _, group in groupby(records, lambda each: _thread(each[1]) or each[0]))


def _thread(record: Any) -> str:
    if values_of(record) is None:
        return ""
    config = record.get("config")
    places = [
        config.get("configurable") if isinstance(config, dict) else None,
        record.get("checkpoint"),
        record,
    ]
    return next(
        (str(each["thread_id"]) for each in places if isinstance(each, dict) and each.get("thread_id")), ""
    )


class Thread:
    """Every message that was ever in it, since a later state may have been trimmed or summarised."""

    def __init__(self) -> None:
        # By message: when it was first and last seen, its latest form, and whether only a sub-agent had it.
        self._seen: dict[Any, tuple[Any, Any, Any, bool]] = {}
        self.interrupts: list[Any] = []

    def add(self, snapshot: dict[str, Any], depth: int = 0, since: str = "") -> None:
        values, at = values_of(snapshot) or {}, str(snapshot.get("created_at") or snapshot.get("ts") or since)
        for index, message in enumerate(values.get("messages") or []):
            key, place = _id(message) or (depth, index), (at, depth, index)
            first, last, latest, is_inner = self._seen.get(key, (place, place, message, True))
            latest = message if place >= last else latest
            self._seen[key] = (min(first, place), max(last, place), latest, is_inner and depth > 0)
        rest = {key: self._unseen(value) for key, value in values.items() if key != "messages"}
        dropped_calls.refuse_calls(rest, read=REPEATS, where="values")
        self.interrupts += filter(None, [snapshot.get("interrupts"), values.get("__interrupt__")])
        for each in snapshot.get("tasks") or []:
            task = each if isinstance(each, dict) else dict(zip(_TASK, each, strict=False))
            self.interrupts += task.get("interrupts") or []
            state = named(task.get("state"))
            if values_of(state) is not None:
                self.add(state, depth + 1, at)
            else:
                dropped_calls.refuse_calls(state, where="tasks.state")
        dropped_calls.refuse_calls(snapshot, read={"values", "channel_values", "tasks", "metadata", *REPEATS})

    def _unseen(self, value: Any) -> Any:
        return [each for each in value if _id(each) not in self._seen] if isinstance(value, list) else value

    def messages(self) -> Iterator[tuple[str, Any, bool]]:
        """Yield the messages in order, each with its time and whether it is a sub-agent's."""
        for first, _, message, is_inner in sorted(self._seen.values(), key=lambda each: each[0]):
            yield first[0], message, is_inner


def _id(message: Any) -> str:
    return str((langchain.plain(message) or {}).get("id") or "")
