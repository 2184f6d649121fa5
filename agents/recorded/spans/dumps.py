"""Spans as a program writes them itself: the Python SDK's console exporter, and shapes close to it."""

from collections.abc import Iterator
from typing import Any

from agents.recorded.source import Source
from agents.recorded.spans import layout
from agents.recorded.spans.span import Span, error_of, identifier, start_of, time_of


def recognises(source: Source) -> str:
    path = "item.spans.item" if source.is_list else "spans.item"
    keys = layout.first(source, path).keys() if "spans" in source.keys else source.keys
    is_span = {"attributes", "start_time"} <= keys and ("context" in keys or "span_id" in keys)
    return "OpenTelemetry (SDK)" if is_span else ""


def spans(source: Source) -> Iterator[Span]:
    for place, found in layout.find(source, ["spans.item"]) if "spans" in source.keys else source.placed():
        with source.reading(place):
            span = _span(place, found)
        yield span


def _span(place: str, span: dict[str, Any]) -> Span:
    context, status = span.get("context") or span, span.get("status") or {}
    parent = span.get("parent_span_id") or span.get("parent_id") or (span.get("parent") or {}).get("span_id")
    status = status if isinstance(status, dict) else {"code": status}
    return Span(
        place,
        trace=identifier(context.get("trace_id"), "trace_id"),
        id=identifier(context.get("span_id"), "span_id"),
        parent=identifier(parent),
        name=span.get("name") or "",
        start=start_of(span.get("start_time")),
        end=time_of(span.get("end_time")),
        attributes=_flat(span["attributes"] or {}),
        error=error_of(
            status.get("status_code") or status.get("code") or span.get("status_code"),
            [status.get("description"), status.get("message"), span.get("status_message")],
        ),
        events=[(each.get("name") or "", each.get("attributes") or {}) for each in span.get("events") or ()],
    )


def _flat(attributes: dict[str, Any]) -> dict[str, Any]:
    if any(isinstance(attributes.get(key), dict) for key in ("gen_ai", "openinference", "llm", "tool", "ai")):
        raise ValueError('its attributes are nested. Write each under its whole name, such as "tool.name"')
    return attributes
