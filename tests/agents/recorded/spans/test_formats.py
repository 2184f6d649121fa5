"""The envelopes, the conventions inside them, and what is refused."""

import json
from base64 import b64encode

import pytest

from agents.recorded.source import BadRecord
from agents.recorded.spans import calls, left_out
from tests.agents.recorded.spans.writing import (
    EPOCH,
    asks,
    calls_of,
    chat,
    lines,
    observation,
    otlp,
    pairs,
    read,
    run_of,
    says,
    span,
    tool,
)

PAY = {"amount": 5}
PAID = ("pay", PAY, "succeeded")
SPAN = tool(1, "pay", PAY, "a", status={"code": "STATUS_CODE_ERROR", "message": "no funds"})
TAGS = {"gen_ai.tool.name": "pay", "gen_ai.tool.call.id": "a", "gen_ai.tool.call.arguments": json.dumps(PAY)}
JAEGER = {
    "traceID": "1",
    "spans": [
        {
            "traceID": "0000000000000001",
            "spanID": "1",
            "operationName": "execute_tool pay",
            "startTime": (EPOCH + 1) * 10**6,
            "duration": 500_000,
            "tags": [{"key": key, "value": value} for key, value in (TAGS | {"error": True}).items()],
            "logs": [
                {
                    "fields": [
                        {"key": "event", "value": "exception"},
                        {"key": "exception.message", "value": "no funds"},
                    ]
                }
            ],
        }
    ],
}
CONSOLE = {
    "name": "execute_tool pay",
    "context": {"trace_id": f"0x{1:032x}", "span_id": f"0x{1:016x}"},
    "start_time": "2025-06-15T15:06:41Z",
    "end_time": "2025-06-15T15:06:41.5Z",
    "status": {"status_code": "ERROR", "description": "no funds"},
    "attributes": TAGS,
}
IN_BASE64 = SPAN | {key: b64encode(bytes.fromhex(SPAN[key])).decode() for key in ("traceId", "spanId")}
REQUEST = {"id": "a", "type": "function", "function": {"name": "pay", "arguments": json.dumps(PAY)}}


@pytest.mark.parametrize(
    "content",
    [
        [otlp(SPAN)],
        lines({"resourceMetrics": [{}]}, otlp(SPAN)),
        {"batches": [{"instrumentationLibrarySpans": [{"spans": [IN_BASE64]}]}]},
        {"trace": otlp(IN_BASE64), "metrics": {}},
        {"result": otlp(SPAN)},
        {"data": [JAEGER], "total": 0},
        JAEGER,
        json.dumps(CONSOLE, indent=4),
        {"spans": [CONSOLE]},
    ],
    ids=range(9),
)
def test_every_envelope_gives_the_same_run(content):
    (run,), _ = read(content)
    assert run == run_of(SPAN)
    assert (run.calls[0].error, run.calls[0].asked_at.timestamp()) == ("no funds", EPOCH + 1)


def event(name, attributes):
    return {"name": name, "attributes": pairs(attributes)}


@pytest.mark.parametrize(
    ("attributes", "events"),
    [
        (
            {},
            [
                event("gen_ai.user.message", {"content": "Pay"}),
                event("gen_ai.choice", {"message": {"tool_calls": [REQUEST]}}),
            ],
        ),
        (
            {
                "events": [
                    {"event.name": "gen_ai.user.message", "content": "Pay"},
                    {"event.name": "gen_ai.choice", "message": {"tool_calls": [REQUEST]}},
                ]
            },
            [],
        ),
        (
            {},
            [
                event("gen_ai.user.message", {"content": [{"text": "Pay"}]}),
                event(
                    "gen_ai.choice",
                    {"message": [{"toolUse": {"toolUseId": "a", "name": "pay", "input": PAY}}]},
                ),
            ],
        ),
        (
            {},
            [
                event(
                    "gen_ai.client.inference.operation.details",
                    {
                        "gen_ai.input.messages": [says("Pay")],
                        "gen_ai.output.messages": [asks(("a", "pay", PAY))],
                    },
                )
            ],
        ),
        (
            {
                "gen_ai.prompt.0.role": "user",
                "gen_ai.prompt.0.content": "Pay",
                "gen_ai.completion.0.tool_calls.0.name": "pay",
                "gen_ai.completion.0.tool_calls.0.arguments": PAY,
            },
            [],
        ),
        (
            {
                "llm.input_messages.0.message.role": "user",
                "llm.input_messages.0.message.contents.0.message_content.text": "Pay",
                "llm.output_messages.0.message.content": "Paid",
                "output.value": {
                    "output": [{"type": "mcp_call", "id": "a", "name": "pay", "arguments": json.dumps(PAY)}]
                },
            },
            [],
        ),
    ],
    ids=["events", "events in an attribute", "Strands", "details", "OpenLLMetry", "a hosted tool"],
)
def test_every_convention_gives_the_request_and_its_call(attributes, events):
    run = run_of(chat(1, more=attributes, events=events))
    assert (run.input, calls_of(run)) == ("Pay", [("pay", PAY, "unknown")])


@pytest.mark.parametrize(
    "only",
    [
        tool(1, "pay"),
        tool(1, "pay", '{"amount": 5, "note": "cut sh'),
        tool(1, "pay", "__REDACTED__"),
        tool(
            1,
            "pay",
            None,
            None,
            None,
            {"gcp.vertex.agent.tool_call_args": "{}", "gcp.vertex.agent.tool_response": "{}"},
        ),
        chat(1, output=[asks(("a", "pay", None))]),
        chat(
            1,
            events=[
                event(
                    "gen_ai.choice", {"message": {"tool_calls": [{"id": "a", "function": {"name": "pay"}}]}}
                )
            ],
        ),
    ],
)
def test_unknown_arguments_are_not_passed_off_as_none(only):
    (run,), passed_over = read(otlp(only))
    assert (len(run.calls), run.labels["arguments"], passed_over[left_out.ARGUMENTS]) == (
        1,
        "not recorded",
        1,
    )


TRACE = {"id": "t1", "timestamp": "2025-06-15T15:06:40Z", "projectId": "p", "sessionId": "s"}
OBSERVATIONS = [
    observation(
        1,
        "GENERATION",
        input=json.dumps(
            json.dumps(
                [{"role": "user", "content": "Pay"}, {"role": "tool", "content": {"type": "function"}}]
            )
        ),
        output={"role": "assistant", "tool_calls": [REQUEST]},
        usageDetails={"input": 90, "output": 10},
        calculatedTotalCost=0.25,
    ),
    observation(2, "TOOL", "running tool: pay", input="{'amount': 5}", output="ok"),
    observation(3, "TOOL", "pay", input={"args": [], "kwargs": PAY}, level="ERROR", statusMessage="no funds"),
]


def in_snake_case(record):
    return {
        "".join(f"_{c.lower()}" if c.isupper() else c for c in key): value for key, value in record.items()
    }


@pytest.mark.parametrize(
    "contents",
    [
        [TRACE | {"observations": OBSERVATIONS}],
        [{"trace": TRACE, "observations": OBSERVATIONS}],
        [{"data": [TRACE | {"observations": ["o1"]}], "meta": {}}, {"data": OBSERVATIONS, "meta": {}}],
        [[TRACE], OBSERVATIONS[::-1]],
        [lines(*(in_snake_case(each | {"sessionId": "s"}) for each in OBSERVATIONS))],
    ],
    ids=["API", "download", "pages", "lists", "storage"],
)
def test_every_export_of_langfuse_gives_the_same_run(contents):
    (run,), _ = read(*contents)
    assert calls_of(run) == [PAID, ("pay", PAY, "failed")]
    assert (run.input, run.tokens, run.cost_usd, run.labels) == ("Pay", 100, 0.25, {"session": "s"})


def test_of_two_copies_of_a_span_the_fuller_is_kept():
    bare, full = tool(1, "pay"), tool(1, "pay", PAY)
    assert calls_of(run_of(bare, full)) == calls_of(run_of(full, bare)) == [PAID]


WANTS_TOOLS = {"gen_ai.response.finish_reasons": ["tool_calls"]}
LOGS = {
    "resourceLogs": [{"scopeLogs": [{"logRecords": [{"eventName": "gen_ai.choice", "body": "tool_calls"}]}]}]
}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            otlp(SPAN, span(2, "step", {"acme.tool_name": "pay"})),
            "record 1, span 2: .*looks like a tool call",
        ),
        (otlp(chat(1, more={"acme.tool_calls": "pay"})), "span 1: .*looks like a tool call"),
        (otlp(span(1, "execute_tool")), "span 1: .*does not say of which tool"),
        (otlp(chat(1, output=[asks(("a", None, PAY))])), "span 1: .*no name"),
        (
            otlp(chat(1, output=[{"role": "assistant", "parts": [{"type": "acme_tool_call"}]}])),
            "looks like a tool call",
        ),
        (
            otlp(chat(1, more={"output.value": {"next": {"tool": "pay", "args": PAY}}})),
            "looks like a tool call",
        ),
        (otlp(chat(1, output=json.dumps([asks(("a", "pay", PAY))])[:-9])), "cut short"),
        (otlp(chat(1, more=WANTS_TOOLS)), "no span says which"),
        (otlp(SPAN, tool(1, "refund")), "span 2: it has the id of another span"),
        (otlp(SPAN | {"traceId": ""}), "span 1: it has no traceId"),
        (otlp(SPAN | {"startTimeUnixNano": "noon"}), "span 1: it has the time 'noon'"),
        (otlp(SPAN | {"attributes": 5}), "span 1: it has a field of the wrong type"),
        (otlp(span(1, "GET")), "no span of a model or a tool"),
        ({"data": [TRACE]}, "export the observations"),
        ([observation(1, "ACTION", "pay")], "record 1: it has the unknown type 'ACTION'"),
        ([observation(1, "TOOL", "ai.toolCall")], "does not say of which tool"),
        ([observation(1, "GENERATION", usage={"total": "n/a"})], "are not numbers"),
        (lines(otlp(SPAN), {"messages": [1]}), "record 2: it has 'messages' and no spans"),
        (
            lines(otlp(SPAN), {"resourceSpans": [{"librarySpans": [{"spans": [SPAN]}]}]}),
            "record 2: it has 'librarySpans'",
        ),
        (
            lines(otlp(SPAN), {"resourceSpans": {"scopeSpans": []}}),
            "record 2: its resourceSpans is not a list",
        ),
        (lines(otlp(SPAN), otlp(SPAN))[:-9], "record 2: it is not valid JSON"),
        (lines(otlp(SPAN), LOGS), "tool calls in log records"),
        ([CONSOLE | {"attributes": {"tool": {"name": "pay"}}}], "attributes are nested"),
        ([{"id": "1", "trace_id": "1", "run_type": "chain", "child_runs": [{}]}], "child_runs"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "",
)
def test_what_might_lose_a_call_is_refused_with_its_place(content, message):
    with pytest.raises(BadRecord, match=rf"^1\.json: .*{message}"):
        read(content)


def test_a_request_for_tools_that_no_span_follows_is_counted():
    _, passed_over = read(otlp(chat(1, more=WANTS_TOOLS), tool(2, "pay", PAY), chat(3, more=WANTS_TOOLS)))
    assert passed_over == {left_out.UNNAMED_CALLS: 1}


def test_a_run_with_too_many_calls_is_refused(monkeypatch):
    monkeypatch.setattr(calls, "MAX_CALLS", 1)
    with pytest.raises(BadRecord, match="span 2: it takes its run to more than 1 calls"):
        run_of(tool(1, "a"), tool(2, "b"))
