"""Langfuse: a trace with its observations, or a list of either from its pages or its API.

An observation becomes a span with the attributes under which Langfuse's own SDK sends one.
"""

from collections.abc import Collection, Iterator
from typing import Any

from agents.recorded.source import Source
from agents.recorded.spans import layout
from agents.recorded.spans.parts import decoded
from agents.recorded.spans.span import Span, identifier, start_of, time_of

_TYPES = (
    *("SPAN", "EVENT", "GENERATION", "AGENT", "TOOL", "CHAIN"),
    *("RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)
_OF_TRACES = {"observations", "htmlPath", "html_path", "bookmarked"}
# Any log may have one of these.
_OF_PROJECTS = {"projectId", "project_id"}


def recognises(source: Source) -> str:
    keys = layout.first(source, "data.item").keys() if _is_page(source) else source.keys
    marks = _OF_TRACES | _OF_PROJECTS if "tags" in keys or "input" not in keys else _OF_TRACES
    is_trace = {"id", "timestamp"} <= keys and not marks.isdisjoint(keys)
    return "Langfuse" if is_trace or _is_observation(keys) or {"trace", "observations"} <= keys else ""


def spans(source: Source) -> Iterator[Span]:
    for place, record in layout.find(source, ["data.item"]) if _is_page(source) else source.placed():
        with source.reading(place):
            if _is_observation(record.keys()):
                observations, trace = [record], None
            else:
                trace = record.get("trace") or record
                # Where both have them, those inside the trace lack their inputs and outputs.
                observations = decoded(record.get("observations") or trace.get("observations")) or []
                yield _trace(place, trace)
        for number, observation in enumerate(observations, 1):
            # A list of traces has only the ids of their observations.
            if not isinstance(observation, str):
                within = f"{place}, observation {number}" if trace else place
                with source.reading(within):
                    span = _observation(within, observation, trace or {})
                yield span


def _is_page(source: Source) -> bool:
    return "data" in source.keys and not source.is_list


def _is_observation(keys: Collection[str]) -> bool:
    names = {key.replace("_", "").lower() for key in keys}
    return {"id", "type", "traceid", "starttime"} <= names


def _plain(record: dict[str, Any]) -> dict[str, Any]:
    """Spell a record's keys in one way.

    The API's names are in camel case, and those of the SDK and of exports to storage in snake case.
    """
    return {key.replace("_", "").lower(): value for key, value in record.items()}


def _trace(place: str, trace: dict[str, Any]) -> Span:
    """Make a span of a trace. It is kept for its session, which its observations may not name."""
    trace = _plain(trace)
    session = {"langfuse.observation.type": "trace", "session.id": trace.get("sessionid")}
    start = start_of(trace.get("timestamp"))
    return Span(place, identifier(trace.get("id"), "id"), "the trace", "", "", start, None, session)


def _observation(place: str, observation: dict[str, Any], trace: dict[str, Any]) -> Span:
    fields = _plain(observation)
    if str(fields["type"]).strip().upper() not in _TYPES:
        raise ValueError(f"it has the unknown type {fields['type']!r:.40}, and may be a tool call")
    metadata = decoded(fields.get("metadata"))
    metadata = metadata if isinstance(metadata, dict) else {}
    # What came by OpenTelemetry keeps its attributes here.
    original = decoded(metadata.get("attributes"))
    usage = decoded(fields.get("usagedetails")) or fields.get("usage") or {"total": fields.get("totalusage")}
    own = {
        "langfuse.observation.type": fields["type"],
        "langfuse.observation.input": fields.get("input"),
        "langfuse.observation.output": fields.get("output"),
        "langfuse.observation.usage_details": usage,
        "langfuse.observation.model.name": fields.get("model") or fields.get("providedmodelname"),
        "gen_ai.usage.cost": fields.get("totalcost") or fields.get("calculatedtotalcost"),
        "session.id": fields.get("sessionid"),
    }
    has_failed = str(fields.get("level")).strip().upper() == "ERROR"
    attributes = {key: value for key, value in own.items() if value is not None}
    if isinstance(original, dict):
        attributes = original | attributes
    return Span(
        place,
        trace=identifier(fields.get("traceid") or trace.get("id"), "traceId"),
        id=identifier(fields.get("id"), "id"),
        parent=identifier(fields.get("parentobservationid")),
        name=fields.get("name") or "",
        start=start_of(fields.get("starttime")),
        end=time_of(fields.get("endtime")),
        attributes=attributes,
        error=str(fields.get("statusmessage") or "") if has_failed else None,
    )
