"""One run from a log that has a record for each request, in which each repeats the turns before it.

Two records are of one conversation if one begins with the whole of the other, or if they share a call
with a unique id. Records wait in a temporary database, since they may come in any order and any file.
"""

import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import groupby
from operator import itemgetter

from agents.evaluation import store
from agents.evaluation.records import CallRecord, MessageRecord, RunRecord
from agents.planning import MAX_CALLS
from agents.recorded.conversation import MAX_TOKENS, Conversation, is_unique
from agents.recorded.source import session_id
from visto_core import canonical

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE records (id INTEGER PRIMARY KEY, whole BLOB, turn BLOB);
    CREATE TABLE beginnings (mark BLOB, record INTEGER, PRIMARY KEY (mark, record)) WITHOUT ROWID;
    CREATE TABLE calls (mark BLOB PRIMARY KEY, record INTEGER) WITHOUT ROWID;
    CREATE TABLE places (first INTEGER, record INTEGER, is_repeated INTEGER);
"""
# Conversations may begin alike, so a record goes with the nearest that continues it, and with no other.
_CONTINUED = """
    SELECT id, coalesce(
        (SELECT min(record) FROM beginnings WHERE mark = whole AND record > id),
        (SELECT max(record) FROM beginnings WHERE mark = whole)
    ) FROM records
"""


@dataclass
class Turn:
    run: RunRecord
    # Of its tokens, those that its history's messages report, which later records report again.
    history_tokens: int
    file: int


class Turns:
    def __init__(self) -> None:
        # With no name, SQLite keeps it in a private file that it deletes itself.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_SCHEMA)
        # For a record that has been joined, an earlier one of its conversation.
        self._earlier: dict[int, int] = {}

    def close(self) -> None:
        self._db.close()

    def add(self, conversation: Conversation, file: int) -> None:
        run, marks = conversation.finish(), _beginnings(conversation)
        turn = pickled(Turn(run, conversation.history_tokens, file), [run])
        whole = marks.pop() if marks else None
        record = self._db.execute("INSERT INTO records VALUES (NULL, ?, ?)", (whole, turn)).lastrowid
        assert record
        self._db.executemany("INSERT INTO beginnings VALUES (?, ?)", [(mark, record) for mark in marks])
        for mark in _unique_calls(run):
            if row := self._db.execute("SELECT record FROM calls WHERE mark = ?", [mark]).fetchone():
                self._join(record, row[0])
            else:
                self._db.execute("INSERT INTO calls VALUES (?, ?)", (mark, record))

    def conversations(self) -> Iterator["Merged"]:
        for record, later in self._db.execute(_CONTINUED):
            self._db.execute("INSERT INTO places VALUES (NULL, ?, ?)", (record, bool(later)))
            if later:
                self._join(record, later)
        self._db.create_function("first_of", 1, self._first)
        self._db.execute("UPDATE places SET first = first_of(record)")
        rows = self._db.execute("SELECT first, record, is_repeated FROM places ORDER BY first, record")
        for _, group in groupby(rows, itemgetter(0)):
            merged = Merged()
            for _, record, is_repeated in group:
                (turn,) = self._db.execute("SELECT turn FROM records WHERE id = ?", [record]).fetchone()
                merged.add(pickle.loads(turn), is_repeated=is_repeated)
            yield merged

    def _join(self, one: int, other: int) -> None:
        first, second = sorted([self._first(one), self._first(other)])
        if first != second:
            self._earlier[second] = first

    def _first(self, record: int) -> int:
        passed = []
        while record in self._earlier:
            passed.append(record)
            record = self._earlier[record]
        self._earlier.update(dict.fromkeys(passed, record))
        return record


class Merged:
    """The records of one conversation, added up."""

    def __init__(self) -> None:
        self.file = self.records = 0
        self._run = RunRecord()
        self._said: list[MessageRecord] = []
        self._heard: Counter[str] = Counter()
        self._places: dict[tuple[str, str, int], int] = {}
        # Each record's id, and whether it has a unique call, by which no other conversation can have it.
        self._ids: dict[str, bool] = {}
        self._history_tokens = self._tokens = 0

    def add(self, turn: Turn, *, is_repeated: bool) -> None:
        """Add one request's record. `is_repeated` is for a record that another begins with."""
        run, record = self._run, turn.run
        self.file, self.records = turn.file, self.records + 1
        if record.external_id in self._ids:
            return
        self._ids[record.external_id] = bool(_unique_calls(record))
        self._history_tokens = max(self._history_tokens, turn.history_tokens)
        self._tokens += record.tokens - turn.history_tokens
        self._add_words(record, self._add_calls(record.calls))
        is_older = bool(run.finished_at and record.finished_at and record.finished_at < run.finished_at)
        if not is_repeated and not (is_older and run.external_id):
            run = replace(run, external_id=record.external_id, status=record.status, error=record.error)
            self._run = run
            run.final_output = record.final_output or run.final_output
        run.labels = record.labels | run.labels
        run.started_at = min(filter(None, [run.started_at, record.started_at]), default=None)
        run.finished_at = max(filter(None, [run.finished_at, record.finished_at]), default=None)

    def finish(self) -> RunRecord:
        run = self._run
        if len(run.calls) > MAX_CALLS:
            raise ValueError(f"The requests of one conversation have more than {MAX_CALLS:,} calls")
        run.messages, run.tokens = self._said, min(self._history_tokens + self._tokens, MAX_TOKENS)
        if marks := _unique_calls(run):
            # As a session, so that a log that has grown adds to it.
            run.external_id = session_id("messages", marks[0].hex())
            run.record_ids = [each for each, is_its_own in self._ids.items() if is_its_own]
        return run

    def _add_calls(self, calls: list[CallRecord]) -> list[int]:
        """Returns how many calls of the run come before a message that follows 0, 1, 2... of these."""
        known, before = self._run.calls, [len(self._run.calls)]
        # Equal calls in one record are so many calls.
        counts: Counter[tuple[str, str]] = Counter()
        for call in calls:
            key = call.tool_call_id, store.digest_of(call)
            counts[key] += 1
            place = self._places.setdefault((*key, counts[key]), len(known))
            if place == len(known):
                known.append(call)
            elif known[place].status == "unknown":
                ending = {name: getattr(call, name) for name in ("status", "result", "error", "finished_at")}
                known[place] = replace(known[place], **ending)
            before.append(len(known))
        return before

    def _add_words(self, record: RunRecord, before: list[int]) -> None:
        counts: Counter[str] = Counter()
        for message in [MessageRecord(record.input, 0, record.started_at), *(record.messages or [])]:
            counts[message.text] += 1
            if not message.text or counts[message.text] <= self._heard[message.text]:
                continue
            if self._run.input:
                self._said.append(MessageRecord(message.text, before[message.calls_before], message.at))
            else:
                self._run.input = message.text
        self._heard |= counts


def pickled(value: object, runs: list[RunRecord]) -> bytes:
    """Pickle a value. `runs` are those that it holds."""
    try:
        return pickle.dumps(value)
    except RecursionError:
        # JSON inside a text can be of any depth. Storing would cut it too.
        for run in runs:
            for call in run.calls:
                call.arguments, call.result = map(canonical.storable, (call.arguments, call.result))
        return pickle.dumps(value)


def _beginnings(conversation: Conversation) -> list[bytes]:
    """Return a mark for the conversation as it stood after each thing that happened in it."""
    so_far, marks = blake2b(ascii(conversation.name).encode(), digest_size=16), []
    for event in conversation.events:
        if isinstance(event, CallRecord):
            so_far.update(_mark(event))
        else:
            so_far.update(ascii(event).encode())
        marks.append(so_far.digest())
    return marks


def _unique_calls(run: RunRecord) -> list[bytes]:
    return [_mark(call) for call in run.calls if _has_unique_id(call)]


def _has_unique_id(call: CallRecord) -> bool:
    """Say whether a call's id can be no other's.

    A format with no ids gives the tool's name for one, and a written example often ends in it.
    """
    return is_unique(call.tool_call_id) and not call.tool_call_id.lower().endswith(call.tool.lower())


def _mark(call: CallRecord) -> bytes:
    return blake2b(ascii((call.tool_call_id, store.digest_of(call))).encode(), digest_size=16).digest()
