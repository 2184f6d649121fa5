"""Writing spans in each format, and reading them back."""

import io
import json
from datetime import UTC, datetime

from agents.recorded import files
from agents.recorded.source import Source

EPOCH = 1_750_000_000


def span(number, name, attributes=None, *, parent=0, at=None, lasts=0.5, trace=1, **rest):
    start = EPOCH + (number if at is None else at)
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str(int(start * 1000) * 10**6),
        "endTimeUnixNano": str(int((start + lasts) * 1000) * 10**6),
        "attributes": pairs(attributes or {}),
        **rest,
    }


def pairs(attributes):
    return [{"key": key, "value": _wrapped(value)} for key, value in attributes.items() if value is not None]


def _wrapped(value):
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"stringValue": value if isinstance(value, str) else json.dumps(value)}


def tool(number, name, arguments=None, call_id=None, result="ok", more=None, **rest):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": arguments,
        "gen_ai.tool.call.result": result,
    }
    return span(number, f"execute_tool {name}", attributes | (more or {}), **rest)


def chat(number, history=None, output=None, more=None, **rest):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": history,
        "gen_ai.output.messages": output,
        "gen_ai.usage.input_tokens": 90,
        "gen_ai.usage.output_tokens": 10,
    }
    return span(number, "chat", attributes | (more or {}), **rest)


def says(text, role="user"):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def asks(*calls):
    parts = [{"type": "tool_call", "id": each, "name": name, "arguments": args} for each, name, args in calls]
    return {"role": "assistant", "parts": parts}


def answers(call_id, result="ok"):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": result}]}


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def observation(number, kind, name="", **fields):
    start, end = (datetime.fromtimestamp(EPOCH + number + late, UTC).isoformat() for late in (0, 0.5))
    times = {"startTime": start, "endTime": end}
    return {"id": f"o{number}", "traceId": "t1", "type": kind, "name": name, **times, **fields}


def lines(*records):
    return "\n".join(map(json.dumps, records))


def read(*contents):
    """The runs, oldest first, and what was passed over."""
    texts = [each if isinstance(each, str) else json.dumps(each) for each in contents]
    sources = [Source(f"{number}.json", io.BytesIO(text.encode())) for number, text in enumerate(texts, 1)]
    runs = sorted(files.read(sources), key=lambda run: run.started_at)
    return runs, sum((source.passed_over for source in sources[1:]), sources[0].passed_over)


def run_of(*spans):
    (run,), _ = read(otlp(*spans))
    return run


def calls_of(run):
    return [(call.tool, call.arguments, call.status) for call in run.calls]
