"""Jaeger's JSON, as its page downloads it and its query API returns it."""

from collections.abc import Iterator
from typing import Any

from agents.recorded.source import Source
from agents.recorded.spans import layout
from agents.recorded.spans.span import Span, identifier, start_of, time_of


def recognises(source: Source) -> str:
    is_wrapped = "data" in source.keys and not source.is_list
    keys = layout.first(source, "data.item").keys() if is_wrapped else source.keys
    return "OpenTelemetry (Jaeger)" if {"traceID", "spans"} <= keys else ""


def spans(source: Source) -> Iterator[Span]:
    for place, found in layout.find(source, ["data.item.spans.item", "spans.item"]):
        with source.reading(place):
            span = _span(place, found)
        yield span


def _span(place: str, span: dict[str, Any]) -> Span:
    tags, trace = _pairs(span.get("tags")), identifier(span.get("traceID"), "traceID")
    references = sorted(span.get("references") or (), key=lambda each: each.get("refType") != "CHILD_OF")
    parents = (each["spanID"] for each in references if identifier(each.get("traceID")) in (trace, ""))
    has_failed = tags.get("otel.status_code") == "ERROR" or str(tags.get("error")).lower() == "true"
    logs = [_pairs(log.get("fields")) for log in span.get("logs") or ()]
    return Span(
        place,
        trace=trace,
        id=identifier(span.get("spanID"), "spanID"),
        parent=identifier(next(parents, span.get("parentSpanID"))),
        name=span.get("operationName") or "",
        start=start_of(span.get("startTime")),
        end=time_of(int(span["startTime"]) + int(span.get("duration") or 0)),
        attributes=tags,
        error=str(tags.get("otel.status_description") or "") if has_failed else None,
        events=[(str(log.pop("event", "")), log) for log in logs],
    )


def _pairs(pairs: Any) -> dict[str, Any]:
    return {pair["key"]: pair.get("value") for pair in pairs or ()}
