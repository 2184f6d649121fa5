"""Spans come in any order, so they wait in a temporary database until each can be given its run."""

import pickle
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b
from itertools import groupby
from operator import itemgetter

from agents.recorded.spans.parts import Call
from agents.recorded.spans.span import Kind, Span, Step
from policies.engine.money import ZERO

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE steps (step BLOB);
    CREATE TABLE nodes (trace BLOB, id BLOB, start REAL, size INTEGER, node BLOB, PRIMARY KEY (trace, id))
        WITHOUT ROWID;
    CREATE TABLE places (run BLOB, start REAL, step INTEGER, node BLOB);
    CREATE TABLE calls (mark BLOB PRIMARY KEY, run BLOB, joins INTEGER) WITHOUT ROWID;
"""
_KEPT = (Kind.MODEL, Kind.TOOL, Kind.AGENT)


@dataclass
class _Node:
    """As much of a span as places it in its trace. Only one trace's nodes are in memory at a time."""

    id: str
    parent: str
    kind: Kind
    start: float
    end: float
    session: str
    # A tool's name and the call's id, to tell a span that was exported twice from two that share an id.
    about: tuple[str, str] | None
    files: set[int]
    has_tokens: bool
    has_cost: bool
    has_messages: bool
    # The marks of the calls that it makes and that its history has, with whether each has a unique id.
    makes: dict[bytes, bool]
    recalls: dict[bytes, bool]
    row: int | None = None
    inside: str = ""
    is_delegated: bool = False
    is_outermost: bool = True
    is_wrapped: bool = False


class Spool:
    def __init__(self) -> None:
        # With no name, SQLite keeps it in a private file that it deletes itself.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def add(self, file: int, span: Span, step: Step) -> None:
        node, key = _node(file, span, step), (_digest(span.trace), _digest(span.id))
        step.file, step.trace = file, span.trace
        kept = pickle.dumps(step) if step.kind in _KEPT else b""
        size = len(kept) - len(step.place) if kept else len(step.session)
        if row := self._db.execute("SELECT size, node FROM nodes WHERE trace = ? AND id = ?", key).fetchone():
            earlier = pickle.loads(row[1])
            if _differ(earlier.about, node.about):
                raise ValueError(f"it has the id of another span of its trace, {span.id:.40}")
            # Of two copies, the fuller is kept.
            node.files = earlier.files = earlier.files | node.files
            if size <= row[0]:
                node, size, kept = earlier, row[0], b""
        if kept:
            node.row = self._db.execute("INSERT INTO steps VALUES (?)", [kept]).lastrowid
        self._db.execute(
            "REPLACE INTO nodes VALUES (?, ?, ?, ?, ?)", (*key, node.start, size, pickle.dumps(node))
        )

    def sort(self) -> set[int]:
        """Give every step its run. Say which files have a span in a trace that has one."""
        files: set[int] = set()
        for (trace,) in self._db.execute("SELECT trace FROM nodes GROUP BY trace ORDER BY min(start), trace"):
            rows = self._db.execute("SELECT node FROM nodes WHERE trace = ?", [trace])
            nodes = _arranged([pickle.loads(node) for (node,) in rows])
            if any(node.kind in (Kind.MODEL, Kind.TOOL) or node.has_messages for node in nodes):
                files.update(*(node.files for node in nodes))
                self._place(trace, [node for node in nodes if node.row])
        return files

    def runs(self) -> Iterator[tuple[bytes, Iterator[Step]]]:
        rows = self._db.execute("SELECT run, step, node FROM places ORDER BY run, start, rowid")
        for run, group in groupby(rows, itemgetter(0)):
            yield run, (self._step(*row[1:]) for row in group)

    def run_of(self, call: Call) -> bytes | None:
        """Return the run that has this call, of those whose histories mention it."""
        row = self._db.execute("SELECT run FROM calls WHERE mark = ?", [_mark(call)]).fetchone()
        return row and row[0]

    def _place(self, trace: bytes, nodes: list[_Node]) -> None:
        sessions = defaultdict(list)
        for node in nodes:
            sessions[node.session].append(node)
        for session, members in sessions.items():
            if not any(node.kind != Kind.AGENT or node.has_messages for node in members):
                continue
            makes = {mark: is_unique for node in members for mark, is_unique in node.makes.items()}
            recalls = {mark: None for node in members for mark in node.recalls if mark not in makes}
            run = _digest(f"session {session}") if session else self._continued(recalls) or trace
            self._db.executemany(
                "REPLACE INTO calls VALUES (?, ?, ?)", [(mark, run, joins) for mark, joins in makes.items()]
            )
            self._db.executemany("INSERT OR IGNORE INTO calls VALUES (?, ?, 0)", [(m, run) for m in recalls])
            self._db.executemany(
                "INSERT INTO places VALUES (?, ?, ?, ?)",
                [(run, node.start, node.row, pickle.dumps(_facts(node))) for node in members],
            )

    def _continued(self, marks: dict[bytes, None]) -> bytes | None:
        """Find the run that a trace carries on.

        A trace with no session carries on the run that made a call in its history.
        """
        for mark in reversed(marks):
            if row := self._db.execute("SELECT run FROM calls WHERE mark = ? AND joins", [mark]).fetchone():
                return bytes(row[0])
        return None

    def _step(self, row: int, facts: bytes) -> Step:
        step: Step = pickle.loads(
            self._db.execute("SELECT step FROM steps WHERE rowid = ?", [row]).fetchone()[0]
        )
        step.session, step.inside, step.is_delegated, step.is_outermost, step.is_wrapped, *counts = (
            pickle.loads(facts)
        )
        has_tokens, has_cost, has_messages = counts
        if not has_tokens:
            step.tokens = 0
        if not has_cost:
            step.cost = ZERO
        if not has_messages:
            step.history, step.output = [], []
        return step


def _facts(node: _Node) -> tuple[object, ...]:
    place = node.session, node.inside, node.is_delegated, node.is_outermost, node.is_wrapped
    return *place, node.has_tokens, node.has_cost, node.has_messages


def _node(file: int, span: Span, step: Step) -> _Node:
    return _Node(
        span.id,
        span.parent,
        step.kind,
        span.start.timestamp(),
        (span.end or span.start).timestamp(),
        step.session,
        about=step.call and (step.call.name, step.call.id),
        files={file},
        has_tokens=bool(step.tokens),
        has_cost=bool(step.cost),
        has_messages=bool(step.history or step.output),
        makes=_marks([step.call, *step.output]),
        recalls=_marks(list(step.history)),
    )


def _differ(one: tuple[str, str] | None, other: tuple[str, str] | None) -> bool:
    return bool(one and other and any(a and b and a != b for a, b in zip(one, other, strict=True)))


def _marks(parts: list[object]) -> dict[bytes, bool]:
    return {_mark(part): part.has_unique_id for part in parts if isinstance(part, Call)}


def _mark(call: Call) -> bytes:
    return _digest(f"{call.id}\n{call.name}\n{call.key}")


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def _arranged(nodes: list[_Node]) -> list[_Node]:
    """Put parents before their children, and tell each what it is under."""
    nodes.sort(key=lambda node: (node.start, node.end, node.id))
    by_id, children = {node.id: node for node in nodes}, defaultdict(list)
    for node in nodes:
        children[node.parent].append(node)
    ordered: dict[str, tuple[_Node, _Node | None]] = {}
    # After the roots, any that are left: spans whose parents go round in a circle.
    for root in sorted(nodes, key=lambda node: node.parent in by_id):
        stack: list[tuple[_Node, _Node | None]] = [(root, None)]
        while stack:
            node, parent = stack.pop()
            if node.id not in ordered:
                ordered[node.id] = node, parent
                if parent:
                    _inherit(node, parent)
                stack += [(child, node) for child in reversed(children[node.id])]
    _count_once(list(ordered.values()))
    sessions = {node.session for node in nodes} - {""}
    if len(sessions) == 1:
        for node in nodes:
            node.session = min(sessions)
    return [node for node, _ in ordered.values()]


def _inherit(node: _Node, parent: _Node) -> None:
    # Another machine's clock may put a child before its parent.
    node.start = max(node.start, parent.start)
    node.is_delegated = parent.is_delegated or parent.kind in (Kind.TOOL, Kind.ASIDE)
    node.is_outermost = parent.is_outermost and parent.kind == Kind.OTHER
    node.is_wrapped = parent.kind == Kind.MODEL or (parent.is_wrapped and parent.kind == Kind.OTHER)
    node.inside = {Kind.TOOL: parent.id, Kind.OTHER: parent.inside}.get(parent.kind, "")
    # A sub-agent often has a conversation id of its own.
    node.session = parent.session if parent.session or node.is_delegated else node.session


def _count_once(pairs: list[tuple[_Node, _Node | None]]) -> None:
    """Keep tokens, costs and messages from being counted twice.

    An agent's span sums up those under it, and a model's may wrap another of the same request.
    """
    for fact in ("has_tokens", "has_cost", "has_messages"):
        anywhere: set[str] = set()
        directly: set[str] = set()
        for node, parent in reversed(pairs):
            has = getattr(node, fact)
            if parent and (has or node.id in anywhere):
                anywhere.add(parent.id)
            if parent and node.kind != Kind.TOOL and (has or node.id in directly):
                directly.add(parent.id)
            if fact == "has_messages":
                is_repeated = node.kind == Kind.AGENT and node.id in directly
            else:
                is_repeated = node.id in (anywhere if node.kind == Kind.AGENT else directly)
            setattr(node, fact, has and not is_repeated)
