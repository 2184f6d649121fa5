"""LangSmith's runs, which are spans: whole, or as the SDK sends them, a post and then a patch for each."""

from collections.abc import Iterator
from typing import Any

from agents.recorded.source import Source
from agents.recorded.spans.span import Span, identifier, start_of, time_of


def recognises(source: Source) -> str:
    is_run = {"id", "trace_id"} <= source.keys and bool({"run_type", "dotted_order"} & source.keys)
    return "LangSmith" if is_run else ""


def spans(source: Source) -> Iterator[Span]:
    halves: dict[str, tuple[str, dict[str, Any]]] = {}
    for place, record in source.placed():
        with source.reading(place):
            if record.get("child_runs"):
                raise ValueError("it has child_runs inside it. Export each run as a record of its own")
            run = halves.pop(record["id"], ("", {}))[1] | {
                key: value for key, value in record.items() if value is not None
            }
            if not (run.get("run_type") and run.get("end_time")):
                halves[run["id"]] = place, run
                continue
            span = _span(place, run)
        yield span
    for place, run in halves.values():
        with source.reading(place):
            span = _span(place, run)
        yield span


def _span(place: str, run: dict[str, Any]) -> Span:
    metadata = (run.get("extra") or {}).get("metadata") or {}
    kind, outputs = run["run_type"].strip().lower(), run.get("outputs")
    if kind == "tool" and isinstance(outputs, dict) and list(outputs) == ["output"]:
        outputs = outputs["output"]
    usage = ((outputs or {}).get("llm_output") or {}).get("token_usage") or {} if kind == "llm" else {}
    sessions = (metadata.get(key) for key in ("session_id", "thread_id", "conversation_id"))
    attributes = {
        "langsmith.span.kind": kind,
        "input.value": run.get("inputs"),
        "output.value": outputs,
        "session.id": next(filter(None, sessions), None),
        "llm.model_name": metadata.get("ls_model_name"),
        "llm.token_count.total": run.get("total_tokens") or usage.get("total_tokens"),
        "gen_ai.usage.cost": run.get("total_cost"),
    }
    return Span(
        place,
        trace=identifier(run.get("trace_id"), "trace_id"),
        id=identifier(run["id"], "id"),
        parent=identifier(run.get("parent_run_id")),
        name=run.get("name") or "",
        start=start_of(run.get("start_time")),
        end=time_of(run.get("end_time")),
        attributes=attributes,
        error=str(run["error"]) if run.get("error") else None,
    )
