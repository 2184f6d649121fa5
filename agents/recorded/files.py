"""Which reader takes each file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import IO, Any

from agents.evaluation.records import RunRecord
from agents.recorded import formats, sessions, spans
from agents.recorded.apis import langgraph, left_out, tau
from agents.recorded.conversation import Conversation
from agents.recorded.messages import is_message
from agents.recorded.source import BadRecord, Reader, Source
from agents.recorded.turns import Turns

__all__ = ["BadRecord", "read", "runs"]


def runs(file: IO[bytes]) -> Iterator[RunRecord]:
    return read([Source("", file)])


def read(sources: Sequence[Source]) -> Iterator[RunRecord]:
    taken: dict[Reader, list[Source]] = defaultdict(list)
    logs = []
    for source in sources:
        for reader in () if _is_a_log(source) else (*spans.READERS, *sessions.READERS):
            with source.reading("record 1"):
                name = reader.recognises(source)
            if name:
                source.formats.add(name)
                taken[reader].append(source)
                break
        else:
            logs.append(source)
    yield from _runs(logs)
    for reader, its_sources in taken.items():
        yield from reader.runs(its_sources)


def _is_a_log(source: Source) -> bool:
    """Recognise an application's log.

    An application gives its messages ids, times and types, as a trace or a session has.
    """
    has_more = source.keys & {"projectHash", "spans", "observations"}
    return bool(source.keys & {"messages", "role", "traj"}) and not has_more


def _runs(sources: Sequence[Source]) -> Iterator[RunRecord]:
    with closing(Turns()) as turns:
        for file, source in enumerate(sources):
            for conversation in _conversations(source):
                if formats.is_trial(conversation):
                    yield conversation.finish()
                else:
                    turns.add(conversation, file)
        for merged in turns.conversations():
            source = sources[merged.file]
            source.pass_over(left_out.EARLIER_REQUESTS, merged.records - 1)
            with source.reading(""):
                run = merged.finish()
            yield run


def _conversations(source: Source) -> Iterator[Conversation]:
    position, tasks = 0, tau.Tasks(source)
    for group in langgraph.threads(enumerate(map(langgraph.named, _records(source)), 1)):
        position, record = next(group)
        if langgraph.values_of(record) is not None:
            conversation = formats.read_thread(chain([(position, record)], group), source)
        else:
            with source.reading(f"record {position}"):
                conversation = formats.read(record, source, tasks)
        source.formats.add(conversation.format)
        yield conversation
    if not position:
        raise source.bad("", "The file has no runs")


def _records(source: Source) -> Iterator[Any]:
    if "simulations" in source.keys and not source.is_list:
        yield from source.values("simulations.item")
        return
    if source.is_list and "messages" in source.keys and _is_a_snapshot(source):
        yield from source.values("")
        return
    values = source.records()
    for first in values:
        if not is_message(first):
            yield from chain([first], values)
        elif source.is_list:
            # Each list in the file is one conversation.
            yield from source.values("")
        else:
            yield [first, *values]
        return


def _is_a_snapshot(source: Source) -> bool:
    """Recognise LangGraph's snapshot. One that was written as a list begins like a list of runs."""
    return langgraph.is_tuple(list(islice(source.values("item"), 3)))
