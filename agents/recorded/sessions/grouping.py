"""From files to runs: a sub-agent's file joins its session, and a fork leaves out what it copied."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

from agents.evaluation.records import RunRecord
from agents.recorded.sessions.hook_names import Translation
from agents.recorded.sessions.session import Session
from agents.recorded.source import Source

_ID = re.compile(r"[!-~]{1,200}")


@dataclass(slots=True)
class Head:
    """What the first lines of a file say."""

    source: Source
    id: str
    is_sub_agent: bool = False
    # The session or sub-agent that started it.
    parent: str = ""
    # The same for a session and its forks.
    family: str = ""

    def __post_init__(self) -> None:
        if not all(isinstance(each, str) and _ID.fullmatch(each) for each in (self.id, self.parent or "-")):
            raise ValueError("it has no proper session id")


def runs(
    runtime: str,
    heads: Iterable[Head],
    read: Callable[[Head, Session], None],
    translation: Translation | None = None,
) -> Iterator[RunRecord]:
    """Yield a run for each session. Only one session is in memory at a time, with its forks."""
    for family in _families(sorted(heads, key=lambda head: (head.is_sub_agent, head.id))):
        sessions = {}
        for session_id, its_heads in family.items():
            session = sessions[session_id] = Session(its_heads[0].source)
            for head in its_heads:
                session.open(head.source)
                read(head, session)
        calls: set[tuple[str, Hashable]] = set()
        answers: set[Hashable] = set()
        # Some versions do not mark what a fork copied. It belongs to the session that came first.
        for session_id, session in sorted(sessions.items(), key=lambda each: each[1].span):
            for key in calls & session.calls.keys():
                session.calls[key].is_copy = True
            for answer in answers & session.tokens.keys():
                del session.tokens[answer]
            calls.update(key for key, call in session.calls.items() if not call.is_copy)
            answers.update(session.tokens)
            if run := session.run(runtime, session_id, translation):
                yield run


def _families(heads: list[Head]) -> Iterable[dict[str, list[Head]]]:
    parents = {head.id: head.parent for head in heads if head.parent}
    sessions = defaultdict(list)
    for head in heads:
        root, passed = head.id, set()
        while root in parents and root not in passed:
            passed.add(root)
            root = parents[root]
        sessions[root].append(head)
    families: dict[str, dict[str, list[Head]]] = defaultdict(dict)
    for root, its_heads in sessions.items():
        families[its_heads[0].family or root][root] = its_heads
    return families.values()
