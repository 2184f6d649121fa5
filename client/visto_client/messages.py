"""What the user has said in a run. An `unsourced` rule trusts it, so a model's words must never get in."""

import hashlib
import logging
import re
import threading
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from typing import Any

from visto_client import protocol, values
from visto_client.errors import Unavailable, VistoError
from visto_client.protocol import Steps

# Of a history, the latest. Each is a request, and the run needs room for the turns to come.
_MOST_OF_A_HISTORY = 200
_MOST_CHARACTERS_OF_A_HISTORY = 1_000_000
# A user may well write a shorter answer of the model's as part of a sentence.
_SHORTEST_QUOTATION = 40
_ANSWERS_KEPT = 100
# Seconds for which a parallel call waits for the one that is sending a message, before it sends it too.
_TURN = 1.0
_LAST_BREAKS = [re.compile(f"(?s).*{each}") for each in (r"\n", r"\s", r'[,;"()\[\]{}<>\u3001\u3002\uff0c]')]
_NEXT_BREAK = re.compile(r'[\s,;"()\[\]{}<>\u3001\u3002\uff0c]|\Z')

# The outermost comes first.
_delegations: ContextVar[tuple["Delegation", ...]] = ContextVar("visto_delegations", default=())

logger = logging.getLogger("visto_client")


@dataclass
class Delegation:
    # If so, what the tool returns may be that model's words.
    asked_a_model: bool = False


@contextmanager
def delegated() -> Iterator[Delegation]:
    """An agent that starts in here has its prompt from a model, whatever role the prompt is given."""
    delegation = Delegation()
    token = _delegations.set((*_delegations.get(), delegation))
    try:
        yield delegation
    finally:
        _delegations.reset(token)


def is_delegated() -> bool:
    return bool(_delegations.get())


def note_a_model() -> None:
    """Mark each tool that is running here as one that asked a model."""
    for delegation in _delegations.get():
        delegation.asked_a_model = True


def digest(text: str) -> str:
    return hashlib.sha256(values.plain(text).encode()).hexdigest()[:32]


def pieces(text: str) -> Iterator[str]:
    """Half of a word would be a source that nobody wrote, so a word too long for one piece is left out."""
    start = 0
    while len(text) - start > values.LONGEST_TEXT:
        end = start + values.LONGEST_TEXT
        if found := next(filter(None, (each.match(text, start, end) for each in _LAST_BREAKS)), None):
            yield found[0]
        else:
            found = next(_NEXT_BREAK.finditer(text, end))
        start = found.end()
    yield text[start:]


@dataclass
class _Unsent:
    id: str
    text: str
    taken_until: float = 0


class Messages:
    def __init__(self, *, listens: bool) -> None:
        self._listens = listens
        self._lock = threading.RLock()
        # The ids that need no request: stored, waiting, refused or not the user's.
        self._known: set[str] = set()
        self._added: Counter[str] = Counter()
        self._unsent: deque[_Unsent] = deque()
        self._not_the_users: deque[str] = deque(maxlen=_ANSWERS_KEPT)
        self.input = ""
        # The longest message that the server may still take.
        self._room = values.LONGEST_TEXT

    def begin(self, run: dict[str, Any], given_input: str) -> None:
        """With the run as the server has it, perhaps from another process."""
        self.input = run.get("input") or ""
        self._known.update(each["id"] for each in run.get("messages") or ())
        # A run keeps its first input, so a new one is the user's next turn.
        if given_input.strip() != self.input.strip():
            self.add(given_input, f"{digest(given_input)}-1")

    def add(self, text: str, id: str | None = None) -> None:
        with self._lock:
            if not id:
                # Not by chance, so that a program which runs again from the top adds nothing.
                self._added[stem := digest(text)] += 1
                id = f"{stem}-{self._added[stem]}"
            for number, piece in zip(count(1), pieces(values.plain(text))):
                its_id = protocol.fitted(id if number == 1 else f"{id}#{number}")
                if its_id not in self._known and piece.strip():
                    self._unsent.append(_Unsent(its_id, piece))
                self._known.add(its_id)

    def hear(self, history: Iterable[str]) -> None:
        """From an adapter. Each turn repeats the history, or its end, so an id comes from the text."""
        if not self._listens or is_delegated():
            return
        times: Counter[str] = Counter()
        numbered = []
        for text in history:
            times[text] += 1
            if text.strip() and (text != self.input or times[text] > 1):
                numbered.append((text, times[text]))
        with self._lock:
            for text, number in _latest(numbered):
                if (id := f"{digest(text)}-{number}") not in self._known and not self._quotes(text):
                    self.add(text, id)
                self._known.add(id)

    def disown(self, text: str) -> None:
        """A model wrote this. A program may hand it to the next agent in the user's place."""
        note_a_model()
        with self._lock:
            if (text := text.strip()) and text not in self._not_the_users:
                self._not_the_users.append(text)

    def sending(self, run_id: str | None, patience: float) -> Steps[None]:
        """Raises only if the server is away. Without a message, a policy is only stricter."""
        while True:
            with self._lock:
                if not self._unsent:
                    return
                message, now = self._unsent[0], time.monotonic()
                if is_ours := message.taken_until <= now:
                    message.taken_until = now + _TURN
            if not is_ours:
                yield 0.005
                continue
            try:
                if len(message.text) <= self._room:
                    yield from self._offering(f"runs/{run_id}", message, patience)
            except BaseException:
                message.taken_until = 0
                raise
            with self._lock:
                if self._unsent and self._unsent[0] is message:
                    self._unsent.popleft()

    def _offering(self, run: str, message: _Unsent, patience: float) -> Steps[None]:
        path, body = f"{run}/messages", {"id": message.id, "text": message.text}
        problem = yield from _trying(path, body, patience)
        if isinstance(problem, Unavailable) and problem.http_status is None:
            # If the server is away, so that no call could be judged either, the message waits for it.
            if isinstance((yield from _trying(run, None, 0)), Unavailable):
                raise problem
            problem = yield from _trying(path, body, 0)
        if problem is None:
            return
        logger.warning("A user's message was not recorded, so it is no source for a rule: %s", problem)
        if problem.http_status in (409, 413):
            self._room = min(self._room, len(message.text) // 2)
        elif problem.http_status is None:
            # Each of the others would take as long to fail.
            with self._lock:
                self._unsent.clear()

    def _quotes(self, text: str) -> bool:
        text = text.strip()
        return any(
            each in text if len(each) >= _SHORTEST_QUOTATION else each == text for each in self._not_the_users
        )


def _latest(numbered: list[tuple[str, int]]) -> list[tuple[str, int]]:
    kept, room = [], _MOST_CHARACTERS_OF_A_HISTORY
    for text, number in reversed(numbered[-_MOST_OF_A_HISTORY:]):
        if len(text) <= room:
            kept.append((text, number))
            room -= len(text)
    return kept[::-1]


def _trying(path: str, body: dict[str, Any] | None, patience: float) -> Steps[VistoError | None]:
    try:
        yield from protocol.send(path, body, patience)
    except VistoError as problem:
        return problem
    return None
