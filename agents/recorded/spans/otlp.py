"""OTLP's JSON: one export, a collector's line for each batch, or Tempo's envelope round the same."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any

from agents.recorded.source import Source
from agents.recorded.spans import layout, left_out
from agents.recorded.spans.span import Span, error_of, identifier, start_of, time_of

_RESOURCES = ("resourceSpans", "resource_spans", "batches", "trace.resourceSpans", "result.resourceSpans")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_PATHS = [f"{resource}.item.{scope}.item.spans.item" for resource in _RESOURCES for scope in _SCOPES]
_OTHER_SIGNALS = {"resourceLogs", "resourceMetrics"}


def recognises(source: Source) -> str:
    within = "item." if source.is_list else ""
    if source.keys & {"resourceSpans", "resource_spans", *_OTHER_SIGNALS}:
        return "OpenTelemetry (OTLP)"
    if "batches" in source.keys and layout.first(source, f"{within}batches.item").keys() & set(_SCOPES):
        return "OpenTelemetry (Tempo)"
    for key, name in (("trace", "Tempo"), ("result", "Jaeger")):
        if source.keys - {"metrics", "status", "message"} == {key} and layout.first(
            source, f"{within}{key}.resourceSpans.item"
        ):
            return f"OpenTelemetry ({name})"
    return ""


def spans(source: Source) -> Iterator[Span]:
    for place, found in layout.find(source, [*_PATHS, *_OTHER_SIGNALS]):
        with source.reading(place):
            if isinstance(found, list):
                _pass_over_signal(source, found)
                continue
            span = _span(place, found)
        yield span


def _pass_over_signal(source: Source, resources: list[Any]) -> None:
    """Count what is not a trace as passed over.

    A collector can write logs and metrics to the same file, and the logs may be all that has the calls.
    """
    scopes = (scope for resource in resources for scope in resource.get("scopeLogs") or ())
    if any("tool_call" in str(scope) and "gen_ai." in str(scope) for scope in scopes):
        raise ValueError(
            "it has tool calls in log records, and Visto reads only spans. Record message content in spans"
        )
    source.pass_over(left_out.OTHER_SIGNALS)


def _span(place: str, span: dict[str, Any]) -> Span:
    if "span_id" in span:
        span = {_camel(key): value for key, value in span.items()}
    status = span.get("status") or {}
    return Span(
        place,
        trace=_id(span.get("traceId"), "traceId"),
        id=_id(span.get("spanId"), "spanId"),
        parent=_id(span.get("parentSpanId")),
        name=span.get("name") or "",
        start=start_of(span.get("startTimeUnixNano")),
        end=time_of(span.get("endTimeUnixNano")),
        attributes=_pairs(span.get("attributes")),
        error=error_of(status.get("code"), [status.get("message")]),
        events=[
            (each.get("name") or "", _pairs(each.get("attributes"))) for each in span.get("events") or ()
        ],
    )


def _id(value: Any, what: str = "") -> str:
    # OTLP says hex, but Tempo and protobuf's own JSON write base64.
    if isinstance(value, str) and value.endswith("="):
        value = b64decode(value).hex()
    return identifier(value, what)


def _pairs(pairs: Any) -> dict[str, Any]:
    return {pair["key"]: _value(pair.get("value")) for pair in pairs or ()}


def _value(wrapped: Any) -> Any:
    for kind, value in (wrapped or {}).items():
        if value is None:
            continue
        if kind in ("intValue", "int_value"):
            return int(value)
        if kind in ("arrayValue", "array_value"):
            return [_value(each) for each in value.get("values") or ()]
        if kind in ("kvlistValue", "kvlist_value"):
            return _pairs(value.get("values"))
        return value
    return None


def _camel(key: str) -> str:
    head, *rest = key.split("_")
    return head + "".join(map(str.title, rest))
