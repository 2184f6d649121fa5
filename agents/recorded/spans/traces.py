"""From files of spans to runs."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from agents.evaluation.records import RunRecord
from agents.recorded.source import Source
from agents.recorded.spans import conventions, dumps, jaeger, langfuse, langsmith, left_out, otlp
from agents.recorded.spans.spool import Spool
from agents.recorded.spans.timeline import Timeline

_FORMATS = (otlp, jaeger, langsmith, langfuse, dumps)


def recognises(source: Source) -> str:
    return next(filter(None, (each.recognises(source) for each in _FORMATS)), "")


def runs(sources: Sequence[Source]) -> Iterator[RunRecord]:
    with closing(Spool()) as spool:
        for file, source in enumerate(sources):
            reader = next(each for each in _FORMATS if each.recognises(source))
            for span in reader.spans(source):
                with source.reading(span.place):
                    spool.add(file, span, conventions.read(span, source.pass_over))
        for file in sorted(set(range(len(sources))) - spool.sort()):
            raise sources[file].bad(
                "",
                "The file has no span of a model or a tool, so it holds no run. Check that the agent is "
                "instrumented and, for Langfuse, export the observations as well as the traces",
            )
        has_calls = False
        for run, steps in spool.runs():
            timeline = Timeline(run, spool.run_of)
            for step in steps:
                with sources[step.file].reading(step.place):
                    timeline.add(step, sources[step.file].pass_over)
            with sources[step.file].reading(step.place):
                record = timeline.finish(sources[step.file].pass_over)
            has_calls = has_calls or bool(record.calls)
            yield record
    for source in sources:
        if source.passed_over[left_out.UNNAMED_CALLS] and not has_calls:
            raise source.bad(
                "",
                "The model asked for tools, but no span says which. Turn on the recording of "
                "message content in spans, or instrument the tools",
            )
