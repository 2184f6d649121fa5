"""Gemini CLI's chats: one JSON object, or JSON Lines in which a message is written again as it grows."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from django.utils.translation import gettext_noop

from agents.evaluation.records import RunRecord
from agents.recorded.conversation import text_of
from agents.recorded.dropped_calls import refuse_calls
from agents.recorded.sessions import grouping, hook_names, left_out, lines
from agents.recorded.sessions.grouping import Head
from agents.recorded.sessions.lines import Line
from agents.recorded.sessions.session import SECOND_SESSION, Session, is_tagged
from agents.recorded.source import Source
from visto_core import canonical

_NAME = gettext_noop("Gemini CLI session")
_ENDED = ("success", "error", "cancelled")
_INJECTED = (
    "System: ",
    "[System: ",
    "[Function Response: ",
    "I ran the following shell command:",
    "User has manually exited Plan Mode",
    "Plan approved. Switching to",
)
# What follows one of these is a file or a hook's text.
_ATTACHED = re.compile("--- Content from referenced files ---|<hook_context>")
# Where the first message names a folder. The project's is the one that has its hash.
_FOLDER = re.compile(r"^(?:  - |I'm currently working in the directory: )(.+)$", re.MULTILINE)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def recognises(source: Source) -> str:
    return _NAME if {"sessionId", "projectHash"} <= lines.first(source).keys() else ""


def runs(sources: Sequence[Source]) -> Iterator[RunRecord]:
    heads = [_head(source) for source in sources]
    # A sub-agent's file does not name its parent. Its folder does, and so does the call that started it.
    if strays := {head.id: head for head in heads if head.is_sub_agent and not head.parent}:
        for head in heads:
            for started in _started(head.source) & strays.keys():
                strays[started].parent = head.id
    return grouping.runs(
        "gemini-cli", heads, lambda head, session: _File(head, session).read(), hook_names.of_gemini
    )


def _head(source: Source) -> Head:
    place, line = next(lines.read(source, peeking=True))
    is_sub_agent, folder = line.get("kind") == "subagent", PurePath(source.name).parent
    is_in_place = is_sub_agent and _UUID.fullmatch(folder.name)
    with source.reading(place):
        return Head(source, line["sessionId"], is_sub_agent, folder.name if is_in_place else "")


def _started(source: Source) -> set[str]:
    found = set()
    for place, line in lines.read(source, peeking=True):
        with source.reading(place):
            for message in line.get("messages", [line]):
                found |= {call.get("agentId") for call in message.get("toolCalls") or ()}
    return found


class _File:
    def __init__(self, head: Head, session: Session) -> None:
        self._head, self._session, self._source = head, session, head.source
        self._project = None
        self._made: set[int] = set()
        # The message in which a call began: by its id and any message that has it, and until it ends.
        self._turns: dict[tuple[Any, str], str] = {}
        self._open: dict[Any, str] = {}

    def read(self) -> None:
        self._session.heard.add(self._head.id)
        for place, line in lines.read(self._source):
            with self._source.reading(place):
                messages = self._messages(line)
            for number, message in enumerate(messages, 1):
                with self._source.reading(place if message is line else f"{place}, message {number}"):
                    self._message(message)

    def _messages(self, line: Line) -> list[Line]:
        """Return a line's messages.

        What a rewind or a patch takes out of the history has still happened, and stays.
        """
        if "$patch" in line:
            patch = line["$patch"]
            refuse_calls(patch, read=("updates", "content", "toolCalls"), where="$patch")
            for update in [patch, *patch.get("updates", ())]:
                self._history(_parts(update.get("content")), update.get("id"))
        elif "id" in line:
            return [line]
        else:
            if "projectHash" in line and line["sessionId"] != self._head.id:
                raise ValueError(SECOND_SESSION)
            self._project = line.get("projectHash", self._project)
            fields = line.get("$set", line)
            refuse_calls({key: fields[key] for key in fields if key not in ("messages", "memoryScratchpad")})
            self._session.at(fields.get("startTime"))
            if "messages" in fields:
                return list(fields["messages"])
        self._source.pass_over(left_out.OTHER_LINES)
        return []

    def _message(self, message: Line) -> None:
        session, kind, parts = self._session, message["type"], _parts(message.get("content"))
        refuse_calls(message, read=("content", "displayContent", "toolCalls", "tokens"))
        session.at(message.get("timestamp"))
        session.used(message["id"], (message.get("tokens") or {}).get("total"))
        calls = message.get("toolCalls") or ()
        for call in calls:
            self._call(call, message["id"])
            self._made.add(_essence(call))
        self._history(parts, message["id"])
        if kind == "user":
            self._hear(message, parts)
        elif kind == "gemini":
            if not self._head.is_sub_agent:
                session.agent_said(text_of([part for part in parts if not part.get("thought")]))
        else:
            self._source.pass_over(left_out.OTHER_LINES)
        for call in calls:
            if call.get("status") in _ENDED:
                # By now, the call's time is that of its end.
                session.at(call.get("timestamp"))
                session.result(call["id"], _result(call), failed=call["status"] != "success")
            if call.get("agentId"):
                session.started.add(call["agentId"])
                if known := session.find(call["id"]):
                    known.by_model = True

    def _call(self, call: Line, message: str) -> None:
        call_id = call.get("id")
        # One that has not ended can go on in the next message. After its end, the id is free again.
        turn = self._turns.get((call_id, message)) or self._open.get(call_id) or message
        self._turns[call_id, message] = self._open[call_id] = turn
        known = self._session.call(call_id, call.get("name"), call.get("args"), turn=turn)
        if known.answered is None:
            known.arguments = call.get("args")
        if call.get("status") in _ENDED:
            del self._open[call_id]

    def _history(self, parts: list[Line], turn: Any) -> None:
        """Take the model's own copy of the calls, at times under other ids or none."""
        for number, part in enumerate(parts):
            if call := part.get("functionCall"):
                if not self._session.find(call.get("id")) and _essence(call) not in self._made:
                    self._call(call | {"id": call.get("id") or f"{turn}:{number}"}, turn)
            elif answer := part.get("functionResponse"):
                if self._session.find(answer.get("id")):
                    failed = "error" in (answer.get("response") or {})
                    self._session.result(answer["id"], _result({"result": part}), failed=failed)
                else:
                    self._source.pass_over(left_out.STRAY_RESULTS)
            elif "executableCode" in part:
                raise ValueError("it has code that the model ran, in a shape that Visto does not read")
            else:
                refuse_calls(part, where=f"content[{number}]")

    def _hear(self, message: Line, parts: list[Line]) -> None:
        if any("functionResponse" in part for part in parts):
            return
        text = text_of(_parts(message.get("displayContent")) or parts).strip()
        if not self._session.folder:
            named = (
                each
                for each in _FOLDER.findall(canonical.escape(text))
                if canonical.sha256(each) == self._project
            )
            self._session.folder = next(named, "")
        is_injected = is_tagged(text) or text.startswith(_INJECTED) or text == "Please continue."
        if self._head.is_sub_agent or is_injected or "<state_snapshot>" in text:
            self._source.pass_over(left_out.INJECTED)
        else:
            self._session.user_said(message["id"], _ATTACHED.split(text, maxsplit=1)[0].strip())


def _parts(content: Any) -> list[Line]:
    parts = content if isinstance(content, list) else [content]
    return [{"text": part} if isinstance(part, str) else part for part in parts if part]


def _essence(call: Line) -> int:
    return hash((call.get("name"), json.dumps(call.get("args") or {}, sort_keys=True)))


def _result(call: Line) -> Any:
    parts = _parts(call.get("result"))
    answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
    if not answers:
        return text_of(parts) or call.get("resultDisplay")
    # A patched message gives each of its calls the answers to all of them.
    own = next((each for each in answers if each.get("id") == call.get("id")), answers[0])
    response = own.get("response") or {}
    return response.get("error") or response.get("output", response)
