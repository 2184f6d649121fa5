"""Claude Code's transcripts: a line for each content block, among lines of many other kinds."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

from django.utils.translation import gettext_noop

from agents.evaluation.records import RunRecord
from agents.recorded.dropped_calls import refuse_calls
from agents.recorded.injected import own_words
from agents.recorded.sessions import grouping, left_out, lines
from agents.recorded.sessions.grouping import Head
from agents.recorded.sessions.lines import Line
from agents.recorded.sessions.session import SECOND_SESSION, Session, is_tagged
from agents.recorded.source import Source

_NAME = gettext_noop("Claude Code session")
# As in visto-hook, so that a policy drafted from a transcript meets the same arguments live.
_READ_THE_FOLDER = ("Bash", "PowerShell", "Monitor", "Glob", "Grep")
_TAKE_A_PATH = ("Read", "Write", "Edit", "MultiEdit")
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_ANSWERED_BY_SUB_AGENTS = ("Agent", "Task", "TaskOutput")
_OF_SUB_AGENTS = ("agent_progress", "skill_progress")
_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
# These hold files, settings and copies of requests, which can look like calls and are none.
_QUOTING = (
    *("api-request", "api-request-blob", "api-request-shape", "attachment", "content-replacement"),
    *("file-history-snapshot", "system", "tool_use_summary", "tools-used"),
)
_OF_A_MESSAGE = ("content", "usage", "container", "context_management", "diagnostics", "stop_details")
_NOT_TYPED = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "sourceToolUseID", "planContent")
_INJECTED = (
    "[Request interrupted by user",
    "Caveat: The messages below were generated",
    "Stop hook feedback:",
)
_COMMAND = re.compile(
    r"<command-message>[^<]*</command-message>\s*<command-name>(/[^<]*)</command-name>"
    r"(?:\s*<command-args>(.*)</command-args>)?",
    re.DOTALL,
)


def recognises(source: Source) -> str:
    keys = lines.first(source).keys()
    is_ours = keys & {"sessionId", "leafUuid", "parentUuid"} or {"messageId", "snapshot"} <= keys
    return _NAME if is_ours and "type" in keys and "traceId" not in keys else ""


def runs(sources: Sequence[Source]) -> Iterator[RunRecord]:
    heads = list(filter(None, map(_head, sources)))
    return grouping.runs("claude-code", heads, lambda head, session: _File(head, session).read())


def _head(source: Source) -> Head | None:
    for place, line in lines.read(source, peeking=True):
        if line.get("type") in ("user", "assistant", "call-started"):
            with source.reading(place):
                head = Head(source, line["sessionId"], bool(line.get("isSidechain")))
            if line["type"] != "call-started":
                head.family = str(line.get("uuid") or "")
                return head
    for place, line in lines.read(source):
        with source.reading(place):
            if line.get("type") == "call-started":
                return Head(source, line["sessionId"])
            _pass_over(source, line)
    source.pass_over(left_out.EMPTY_SESSIONS)
    return None


def _pass_over(source: Source, line: Line) -> None:
    is_progress = line.get("type") == "progress" and not isinstance(line["data"].get("message"), dict)
    if not is_progress and line.get("type") not in _QUOTING:
        refuse_calls(line)
        if isinstance(line.get("message"), dict) and line["message"].get("role") in ("user", "assistant"):
            raise ValueError(f"it is a message of the unknown type {line.get('type')!r:.40}")
    source.pass_over(left_out.OTHER_LINES)


class _File:
    def __init__(self, head: Head, session: Session) -> None:
        self._head, self._session, self._source = head, session, head.source
        self._last_tool = ""

    def read(self) -> None:
        notes = []
        for place, line in lines.read(self._source):
            if "toolUseId" in line and line.get("type") not in ("user", "assistant", "progress", *_QUOTING):
                notes.append((place, line))
                continue
            with self._source.reading(place):
                self._take(line, is_sub_agent=self._head.is_sub_agent or bool(line.get("isSidechain")))
        # These are written ahead of the call's own line, so after a crash they are all that is left of it.
        for place, line in notes:
            with self._source.reading(place):
                if self._session.find(line["toolUseId"]):
                    self._source.pass_over(left_out.OTHER_LINES)
                elif line["type"] == "call-started":
                    self._session.at(line.get("timestamp"))
                    self._call(line | {"id": line["toolUseId"]}, {"cwd": self._session.folder}, None)
                else:
                    raise ValueError("it is about a tool call that is not in the session")

    def _take(self, line: Line, *, is_sub_agent: bool) -> None:
        session, kind = self._session, line.get("type")
        if kind in ("user", "assistant"):
            is_root = line.get("parentUuid", "") is None and not is_sub_agent
            if is_root and session.calls and line.get("sessionId", self._head.id) != self._head.id:
                raise ValueError(SECOND_SESSION)
            session.at(line.get("timestamp"))
            session.folder = session.folder or str(line.get("cwd") or "")
            if is_sub_agent:
                session.heard.add(line.get("agentId", ""))
            self._message(line, is_sub_agent)
        elif kind == "progress" and (data := line["data"]).get("type") in _OF_SUB_AGENTS:
            # A sub-agent's line, inside one of its parent's.
            around = {key: line[key] for key in ("cwd", "timestamp", "forkedFrom") if key in line}
            self._take(around | {"agentId": data.get("agentId", "")} | data["message"], is_sub_agent=True)
        elif kind == "attachment" and (queued := line["attachment"]).get("type") == "queued_command":
            # Typed while the agent was at work.
            session.at(line.get("timestamp"))
            is_typed = not is_sub_agent and queued.get("commandMode", "prompt") == "prompt"
            self._hear(line | queued, _blocks(queued.get("prompt")), is_typed)
        else:
            _pass_over(self._source, line)

    def _message(self, line: Line, is_sub_agent: bool) -> None:
        message = line["message"]
        refuse_calls(message, read=_OF_A_MESSAGE, where="message")
        blocks = _blocks(message["content"])
        results = [block for block in blocks if str(block.get("type")).endswith("tool_result")]
        for number, block in enumerate(blocks):
            kind = str(block.get("type"))
            if kind in _CALLS:
                self._call(block, line, message.get("id") or line.get("uuid"))
            elif kind.endswith("tool_result"):
                self._result(block, line.get("toolUseResult") if len(results) == 1 else None)
            elif kind != "text":
                refuse_calls(block, where=f"message.content[{number}]")
                self._source.pass_over(left_out.THOUGHTS)
        if line["type"] == "user":
            self._hear(line, blocks, not is_sub_agent and not results)
            return
        if not _is_copy(line):
            usage = message.get("usage") or {}
            self._session.used(message.get("id") or self._session.now, *map(usage.get, _TOKENS))
        if (texts := _texts(blocks)) and not is_sub_agent and message.get("model") != "<synthetic>":
            self._session.agent_said("\n".join(texts))
            self._last_tool = ""

    def _call(self, block: Line, line: Line, turn: Any) -> None:
        tool, arguments, folder = block.get("name"), block["input"], line.get("cwd")
        if block["type"] == "mcp_tool_use" and tool:
            tool = f"mcp__{block['server_name']}__{tool}"
        if isinstance(arguments, dict) and folder:
            path = arguments.get("file_path")
            if tool in _READ_THE_FOLDER:
                arguments = arguments | {"cwd": folder}
            elif tool in _TAKE_A_PATH and isinstance(path, str) and folder[0] == "/" and path[:1] not in "~":
                arguments = arguments | {"file_path": posixpath.normpath(posixpath.join(folder, path))}
        call = self._session.call(block.get("id"), tool, arguments, turn=turn, is_copy=_is_copy(line))
        self._last_tool = call.tool

    def _result(self, block: Line, whole: Any) -> None:
        """Take a call's result.

        `whole` is what the hook is given. The block has what the model was shown of it.
        """
        content = block.get("content")
        is_error = isinstance(content, dict) and str(content.get("type")).endswith("_error")
        failed = is_error or bool(block.get("is_error"))
        result = whole if isinstance(whole, dict) and not failed else content
        self._session.result(block["tool_use_id"], result, failed=failed)
        call = self._session.find(block["tool_use_id"])
        if call and call.tool in _ANSWERED_BY_SUB_AGENTS:
            call.by_model = True
        is_own_agent = call and call.tool in ("Agent", "Task") and not call.is_copy
        if is_own_agent and isinstance(whole, dict) and whole.get("agentId"):
            self._session.started.add(whole["agentId"])

    def _hear(self, line: Line, blocks: list[Line], is_typed: bool) -> None:
        origin = (line.get("origin") or {}).get("kind", "human")
        is_typed = is_typed and origin == "human" and line.get("promptSource") != "system"
        is_typed = is_typed and not any(map(line.get, _NOT_TYPED))
        texts = _texts(blocks)
        words = []
        if is_typed:
            words = list(filter(None, map(self._own_words, texts)))
        self._session.user_said(line.get("uuid"), "\n".join(words))
        self._source.pass_over(left_out.INJECTED, len(texts) - len(words))

    def _own_words(self, text: str) -> str:
        # The model can run a command too, and its line is the same.
        if (command := _COMMAND.match(text)) and self._last_tool not in ("Skill", "SlashCommand"):
            return " ".join(filter(None, command.groups()))
        if is_tagged(text) or text.startswith(_INJECTED):
            return ""
        return own_words(text).strip()


def _is_copy(line: Line) -> bool:
    made_in = line.get("requestSessionId")
    return bool(line.get("forkedFrom") or (made_in and made_in != line.get("sessionId")))


def _blocks(content: Any) -> list[Line]:
    if isinstance(content, dict):
        return [content]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())


def _texts(blocks: list[Line]) -> list[str]:
    return [block["text"] for block in blocks if block.get("type") == "text"]
