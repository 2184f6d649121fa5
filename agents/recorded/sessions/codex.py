"""Codex's rollouts: the Responses API's items, and events that repeat most of them."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from django.utils.translation import gettext_noop

from agents.evaluation.records import RunRecord
from agents.recorded.conversation import parsed, text_of
from agents.recorded.dropped_calls import refuse_calls
from agents.recorded.sessions import codex_events, grouping, hook_names, left_out, lines
from agents.recorded.sessions.grouping import Head
from agents.recorded.sessions.lines import Line
from agents.recorded.sessions.session import SECOND_SESSION, Session, Stamp, is_tagged
from agents.recorded.source import Source

_NAME = gettext_noop("Codex session")
_ANSWERED_BY_SUB_AGENTS = ("wait_agent", "close_agent", "resume_agent")
_OUTPUTS = (
    "function_call_output",
    "custom_tool_call_output",
    "local_shell_call_output",
    "tool_search_output",
)
# These hold settings and copies of the history, which can look like calls and are none.
_QUOTING = ("compacted", "token_usage_record", "turn_context", "world_state")
_INJECTED = ("# AGENTS.md instructions", "<skill>", "Another language model started to solve", "Warning: ")
_FROM_THE_EDITOR = "## My request for Codex:"
# In the lines that Codex puts above a command's output.
_EXIT_CODE = re.compile(
    r"(?:(?:Chunk ID|Wall time):.*\n){0,2}(?:Exit code:|Process exited with code) (-?\d{1,10})$", re.MULTILINE
)
# A rollout has no flag for a call that could not start.
_NOT_RUN = re.compile(
    r"aborted\b|Wall time:.*\naborted\b|unsupported (?:custom tool )?call|Script failed|execution error"
    r"|failed (?:to parse function arguments|in sandbox)|(?:exec command |patch )?rejected\b|tool call error"
    r"|(?:apply_patch verification|exec_command|write_stdin) failed|err: "
)
_UUID7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")


def recognises(source: Source) -> str:
    first = lines.first(source)
    keys = first.keys()
    if {"timestamp", "type", "payload"} <= keys:
        kind = first["type"] or next(source.values("item.type" if source.is_list else "type"))
        return _NAME if kind == "session_meta" else ""
    is_early = {"id", "timestamp"} <= keys <= {"id", "timestamp", "instructions", "git"}
    return _NAME if is_early or keys == {"session", "items"} else ""


def runs(sources: Sequence[Source]) -> Iterator[RunRecord]:
    return grouping.runs(
        "codex", map(_head, sources), lambda head, session: _File(head, session).read(), hook_names.of_codex
    )


def _lines(source: Source, *, peeking: bool = False) -> Iterator[tuple[str, Line]]:
    """Yield the lines in today's shape.

    Early versions wrote a header and bare items, and the first wrote one object.
    """
    for number, (place, line) in enumerate(lines.read(source, peeking=peeking)):
        if "payload" in line or "record_type" in line:
            yield place, line
        elif number:
            yield place, {"type": "response_item", "payload": line}
        elif isinstance(items := line.get("items", []), list):
            yield place, {"type": "session_meta", "payload": line.get("session", line)}
            for index, item in enumerate(items, 1):
                yield f"item {index}", {"type": "response_item", "payload": item}
        else:
            raise source.bad(place, "its items are not a list")


def _head(source: Source) -> Head:
    found = _lines(source, peeking=True)
    place, line = next(found)
    with source.reading(place):
        meta = line["payload"]
        started_by = meta["source"].get("subagent") if isinstance(meta.get("source"), dict) else None
        spawn = started_by.get("thread_spawn", {}) if isinstance(started_by, dict) else {}
        parent = meta.get("parent_thread_id") or spawn.get("parent_thread_id") or ""
        head = Head(source, meta["id"], bool(started_by or parent), parent and meta.get("session_id", parent))
    # A fork goes on with the first lines of the session that it copied.
    for place, line in found:
        if line.get("type") != "session_meta":
            break
        with source.reading(place):
            head.family = str(line["payload"]["id"])
    return head


class _File:
    def __init__(self, head: Head, session: Session) -> None:
        self._head, self._session, self._source = head, session, head.source
        self._threads: set[str] = set()
        self._has_begun = False
        # Whether this turn was copied by a fork. None where the file does not say.
        self._is_copy: bool | None = None
        self._times_used: Counter[str] = Counter()
        self._total = None
        # What the user typed, and what the model was sent as the user's, for versions with only that.
        self._typed: list[tuple[Stamp, str]] = []
        self._sent: list[tuple[Stamp, str]] = []
        self._events: list[tuple[str, Stamp, bool, codex_events.Event]] = []
        self._has_unnamed_searches = False

    def read(self) -> None:
        session = self._session
        for place, line in _lines(self._source):
            with self._source.reading(place):
                self._take(place, line)
        session.heard.add(self._head.id)
        # An event can come before its item. Those that name a tool go first, as others may be about them.
        for place, stamp, is_copy, event in sorted(self._events, key=lambda each: not each[3].tool):
            session.now, session.working_in = stamp, event.folder
            with self._source.reading(place):
                self._settle(event, is_copy)
        said = [] if self._head.is_sub_agent else self._typed or self._sent
        times: Counter[str] = Counter()
        for stamp, text in said:
            session.now = stamp
            times[text] += 1
            session.user_said((text, times[text]), text)

    def _take(self, place: str, line: Line) -> None:
        kind, payload = line.get("type"), line.get("payload", {})
        self._session.at(line.get("timestamp") or (kind == "session_meta" and payload.get("timestamp")))
        if kind in ("session_meta", "turn_context"):
            self._session.working_in = str(payload.get("cwd") or self._session.working_in)
        if kind == "session_meta":
            if self._has_begun and payload["id"] not in self._threads:
                raise ValueError(SECOND_SESSION)
            self._threads.add(payload["id"])
            self._session.folder = self._session.folder or str(payload.get("cwd") or "")
            return
        self._has_begun = True
        if len(self._threads) > 1 and (kind == "turn_context" or payload.get("type") == "task_started"):
            # These ids begin with the time, so a turn from before the fork sorts before it.
            turn, thread = payload.get("turn_id") or "", self._head.id
            self._is_copy = turn[:13] < thread[:13] if _UUID7.match(turn) and _UUID7.match(thread) else None
        if kind == "response_item":
            self._item(payload)
        elif kind == "event_msg":
            self._event(place, payload)
        else:
            refuse_calls(None if kind in _QUOTING else line)
            self._source.pass_over(left_out.OTHER_LINES)

    def _item(self, item: Line) -> None:
        match item.get("type", "message" if "role" in item else None):
            case "message":
                refuse_calls(item, read=("internal_chat_message_metadata_passthrough",), where="payload")
                if item["role"] == "user":
                    self._hear(self._sent, item["content"])
                elif item["role"] != "assistant":
                    self._source.pass_over(left_out.INJECTED)
                elif not self._head.is_sub_agent:
                    self._session.agent_said(text_of(item["content"]))
            case "function_call" | "custom_tool_call":
                tool, namespace = item["name"], item.get("namespace") or ""
                if tool and namespace.startswith("mcp__"):
                    tool = f"{namespace.removesuffix('__')}__{tool}"
                is_text = item["type"] == "custom_tool_call"
                self._call(item, tool, {"input": item["input"]} if is_text else item["arguments"])
            case "local_shell_call":
                given = {key: value for key, value in item["action"].items() if value is not None}
                self._call(item, "local_shell", {key: given[key] for key in given if key != "type"})
            case "tool_search_call":
                self._call(item, "tool_search", item["arguments"])
            case "web_search_call":
                self._has_unnamed_searches |= not item.get("id")
                self._hosted(item, "web_search", item.get("action"))
            case "image_generation_call":
                self._hosted(item, "image_generation", {"prompt": item.get("revised_prompt")})
            case kind if kind in _OUTPUTS:
                result, failed = _outcome(item["tools" if kind == "tool_search_output" else "output"])
                call_id = item.get("call_id") or "tool_search"
                self._session.result(call_id, result, failed=failed)
                call = self._session.find(call_id)
                if call and call.tool in _ANSWERED_BY_SUB_AGENTS:
                    call.by_model = True
                if call and call.tool == "spawn_agent" and not call.is_copy:
                    spawned = parsed(result)
                    if isinstance(spawned, dict) and "agent_id" in spawned:
                        self._session.started.add(spawned["agent_id"])
            case _:
                refuse_calls(item, where="payload")
                self._source.pass_over(left_out.OTHER_LINES)

    def _call(self, item: Line, tool: str, arguments: Any) -> str:
        is_search = item["type"] == "tool_search_call"
        call_id: str = item.get("call_id") or (not is_search and item.get("id")) or tool
        # A file has each item once, so only another file can have a copy of it.
        self._times_used[call_id] += 1
        turn = (self._times_used[call_id], tool, hash(json.dumps(arguments)))
        self._session.call(call_id, tool, arguments, turn=turn, is_copy=bool(self._is_copy))
        return call_id

    def _hosted(self, item: Line, tool: str, arguments: Any) -> None:
        """Take a call that the model's provider ran. The one item is both call and result."""
        call_id = self._call(item, tool, arguments)
        if item.get("status") in ("completed", "failed"):
            self._session.result(call_id, None, failed=item["status"] == "failed")

    def _event(self, place: str, event: Line) -> None:
        item = event["item"] if event.get("type") == "item_completed" else event
        kind = item.get("type")
        if kind in ("user_message", "UserMessage"):
            self._hear(self._typed, item["message" if kind == "user_message" else "content"])
        elif kind == "token_count" and (info := event.get("info") or {}).get("total_token_usage"):
            total = info["total_token_usage"].get("total_tokens")
            if total != self._total and not self._is_copy:
                thread = (self._is_copy is None and self._head.family) or self._head.id
                self._session.used((thread, total), info["last_token_usage"].get("total_tokens"))
            self._total = total
        elif item.get("source") == "user_shell":
            self._source.pass_over(left_out.USERS_COMMANDS)
        elif about_a_call := codex_events.read(item):
            self._events.append((place, self._session.now, bool(self._is_copy), about_a_call))
        else:
            self._source.pass_over(left_out.OTHER_LINES)

    def _settle(self, event: codex_events.Event, is_copy: bool) -> None:
        session = self._session
        if call := session.find(event.id):
            call.failed = call.failed or bool(event.failed)
        elif event.is_search and self._has_unnamed_searches:
            return
        elif event.tool:
            # A script made this call, so the model's items do not have it.
            session.call(event.id, event.tool, event.arguments, turn=None, is_copy=is_copy)
        else:
            raise ValueError(f"it is about a tool call that is not in the session ({event.id:.60})")
        if event.failed is not None:
            session.result(event.id, event.result, failed=event.failed)

    def _hear(self, said: list[tuple[Stamp, str]], content: Any) -> None:
        blocks = content if isinstance(content, list) else [content]
        texts = [text for block in blocks if (text := text_of([block]))]
        words = [
            text.rpartition(_FROM_THE_EDITOR)[2].strip()
            for text in texts
            if not (self._head.is_sub_agent or is_tagged(text))
            and (said is self._typed or not text.startswith(_INJECTED))
        ]
        said.append((self._session.now, "\n".join(words)))
        if said is self._sent:
            self._source.pass_over(left_out.INJECTED, len(texts) - len(words))


def _outcome(output: Any) -> tuple[Any, bool]:
    """Return the result, and whether the call failed."""
    if isinstance(output, dict) and "content" in output:
        result, failed = _outcome(output["content"])
        return result, failed or output.get("success") is False
    value = parsed(output)
    if isinstance(value, dict) and isinstance(metadata := value.get("metadata"), dict) and "output" in value:
        return output, bool(metadata.get("exit_code"))
    text = text_of(output)
    if code := _EXIT_CODE.match(text):
        return output, int(code[1]) != 0
    return output, bool(_NOT_RUN.match(text))
