"""One session as its files tell it: out of order, and many things more than once."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from agents.evaluation.records import CallRecord, RunRecord
from agents.planning import MAX_CALLS
from agents.recorded.conversation import Conversation
from agents.recorded.sessions import left_out
from agents.recorded.sessions.hook_names import Translation
from agents.recorded.source import Source, session_id
from agents.recorded.times import timestamp
from visto_core import canonical

SECOND_SESSION = "it starts a second session. Import each session's file as its program wrote it"
# How all three programs mark what they put in the user's mouth: <task-notification>, <hook_context>.
_TAGGED = re.compile(r"\s*<[a-z]+(?:[-_][a-z]+)+[\s>]")
_NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Stamp:
    """Where something comes: by the clock between files, and by its line within one."""

    clock: datetime
    line: int
    at: datetime | None


@dataclass(slots=True)
class Call:
    id: str
    tool: str
    arguments: Any
    asked: Stamp
    # Made in the session that this one was forked from.
    is_copy: bool = False
    answered: Stamp | None = None
    result: Any = None
    failed: bool = False
    # Its result is a sub-agent's answer.
    by_model: bool = False
    folder: str = ""


class Session:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.now = Stamp(_NEVER, 0, None)
        self.folder = ""
        # The folder of the calls that follow.
        self.working_in = ""
        # The sub-agents that it started, and those whose lines were read.
        self.started: set[str] = set()
        self.heard: set[str] = set()
        self.calls: dict[tuple[str, Hashable], Call] = {}
        self.tokens: dict[Hashable, int] = {}
        # Its first and last times, if it has any.
        self.span: list[datetime] = []
        self._own_calls = 0
        self._by_id: dict[str, list[Call]] = defaultdict(list)
        self._latest: dict[str, Call] = {}
        self._words: dict[Hashable, tuple[Stamp, str]] = {}
        self._answer: tuple[Stamp, str] | None = None

    def open(self, source: Source) -> None:
        self.source, self.now = source, Stamp(_NEVER, self.now.line, None)

    def at(self, written: Any) -> None:
        """Set the time of what follows."""
        at = timestamp(written)
        self.now = Stamp(max(self.now.clock, at or _NEVER), self.now.line + 1, at or self.now.at)
        if at:
            self.span = [min([at, *self.span]), max([at, *self.span])]

    def user_said(self, key: Hashable, text: str) -> None:
        if text.strip():
            self._words.setdefault(key or self.now, (self.now, text))

    def agent_said(self, text: str) -> None:
        if text.strip() and (self._answer is None or self._answer[0].clock <= self.now.clock):
            self._answer = self.now, text

    def call(self, call_id: Any, tool: Any, arguments: Any, *, turn: Hashable, is_copy: bool = False) -> Call:
        """Add a call once for each id and `turn`.

        The id alone will not do, since some models reuse theirs.
        """
        if not isinstance(tool, str) or not tool:
            raise ValueError("it has a tool call with no name")
        if not isinstance(call_id, str) or not call_id:
            raise ValueError("it has a tool call with no id")
        if (call := self.calls.get((call_id, turn))) is None:
            self._own_calls += not is_copy
            if self._own_calls > MAX_CALLS:
                raise ValueError(f"it takes its session past {MAX_CALLS:,} calls, the most that a run has")
            namesakes = self._by_id[call_id]
            # Short enough to be stored whole, since a later import knows the call by it.
            short = (
                call_id if len(call_id) <= 200 and call_id.isprintable() else canonical.sha256(ascii(call_id))
            )
            unique = f"{len(namesakes) + 1}#{short}" if namesakes else short
            call = self.calls[call_id, turn] = Call(
                unique, tool, arguments, self.now, is_copy, folder=self.working_in
            )
            namesakes.append(call)
        self._latest[call_id] = call
        return call

    def find(self, call_id: Any) -> Call | None:
        return self._latest.get(call_id)

    def result(self, call_id: Any, result: Any, *, failed: bool) -> None:
        """Add a call's result.

        The first stands: a later one is a copy, and may have been shortened to save room.
        """
        if (call := self.find(call_id)) is None:
            raise ValueError(f"it is the result of a call that is not in the session ({call_id!s:.60})")
        if call.answered is None:
            call.answered, call.result, call.failed = self.now, result, failed

    def used(self, key: Hashable, *counts: Any) -> None:
        """Note the tokens of one answer, which grow as it is written again."""
        self.tokens[key] = max(sum(map(_count, counts)), self.tokens.get(key, 0))

    def run(self, runtime: str, name: str, translation: Translation | None = None) -> RunRecord | None:
        calls = [call for call in self.calls.values() if not call.is_copy]
        self.source.pass_over(left_out.COPIED_CALLS, len(self.calls) - len(calls))
        self.source.pass_over(left_out.MISSING_SUB_AGENTS, len(self.started - self.heard))
        if not calls and not self._words:
            self.source.pass_over(left_out.EMPTY_SESSIONS)
            return None
        conversation = Conversation()
        steps: list[tuple[Stamp, str | Call]] = [*self._words.values(), *((c.asked, c) for c in calls)]
        for at in self.span:
            conversation.at(at)
        for stamp, step in sorted(steps, key=lambda step: (step[0].clock, step[0].line)):
            conversation.at(stamp.at)
            if isinstance(step, str):
                conversation.user_said(step)
                continue
            record = conversation.call(step.id, step.tool, step.arguments)
            record.by_model = step.by_model
            if translation:
                _translate(record, translation, step.folder or self.folder)
            if step.answered:
                conversation.at(step.answered.at)
                conversation.result(step.id, step.result, step.failed and "It failed.")
        conversation.agent_said(self._answer[1] if self._answer else "")
        conversation.used(*self.tokens.values())
        run = conversation.finish()
        run.external_id = session_id(runtime, name)
        run.labels = {"runtime": runtime} | ({"cwd": self.folder} if self.folder else {})
        return run


def _translate(call: CallRecord, translation: Translation, folder: str) -> None:
    if isinstance(call.arguments, Mapping):
        written = call.tool, call.arguments
        if (live := translation(*written, folder)) != written:
            call.as_written, (call.tool, call.arguments) = written, live


def is_tagged(text: str) -> bool:
    return bool(_TAGGED.match(text))


def _count(written: Any) -> int:
    try:
        return max(int(float(written or 0)), 0)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"it has the count of tokens {written!r:.40}, which is not a number") from None
