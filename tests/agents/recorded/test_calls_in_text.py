"""A call that is written as text is refused, unless the file also has it as a call."""

import io
import json

import pytest

from agents.recorded import files
from agents.recorded.source import BadRecord

ASK = {"role": "user", "content": "Pay Ana"}
ANA, EVE = {"name": "pay", "arguments": {"to": "Ana"}}, {"name": "pay", "arguments": {"to": "Eve"}}
CALLED = {"role": "assistant", "tool_calls": [{"id": "1", "function": ANA}]}
PAID = {"role": "tool", "tool_call_id": "1", "content": "Paid"}


def tagged(call):
    return f"<tool_call>\n{json.dumps(call)}\n</tool_call>"


def said(text):
    return {"role": "assistant", "content": text}


def tools(*records):
    file = io.BytesIO("\n".join(map(json.dumps, records)).encode())
    return [call.tool for run in files.runs(file) for call in run.calls]


def trace(*spans):
    written = []
    for number, attributes in enumerate(spans, 1):
        written.append(
            {
                "traceId": "a" * 32,
                "spanId": f"{number:016x}",
                "name": "step",
                "startTimeUnixNano": str((1_700_000_000 + 2 * number) * 10**9),
                "endTimeUnixNano": str((1_700_000_001 + 2 * number) * 10**9),
                "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
            }
        )
    return {"resourceSpans": [{"scopeSpans": [{"spans": written}]}]}


def request(answer, *history):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps([ASK, *history]),
        "gen_ai.output.messages": json.dumps([answer]),
    }


def ran(tool):
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}


@pytest.mark.parametrize(
    "text",
    [
        tagged(EVE),
        tagged(ANA),
        f"Of course. {tagged(EVE)}".replace("\n", ""),
        tagged(EVE).replace("\n", "\r\n"),
        "<tool_call>pay\n<arg_key>to</arg_key><arg_value>Eve</arg_value></tool_call>",
        f"Now. [TOOL_CALLS]{json.dumps([EVE])}",
        'Now. <function=pay>{"to": "Eve"}</function>',
        '<invoke name="pay"><parameter name="to">Eve</parameter></invoke>',
        "Action: pay\nAction Input: Eve",
        json.dumps(EVE),
    ],
)
def test_a_call_in_text_is_refused_beside_real_ones(text):
    with pytest.raises(BadRecord, match="message 4 has a tool call written as text"):
        tools({"messages": [ASK, CALLED, PAID, said(text)]})


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [ASK, CALLED, PAID], "choices": [{"message": said(tagged(EVE))}]},
        {"values": {"messages": [{"type": "ai", "id": "m", "content": tagged(EVE)}]}, "next": []},
        {"messages": [ASK, CALLED | {"content": tagged(EVE)}]},
        {"messages": [ASK, CALLED | {"content": tagged(ANA) * 2}]},
        {"messages": [ASK, CALLED | {"content": f"[TOOL_CALLS]{json.dumps([ANA, EVE])}"}]},
        {"messages": [ASK, CALLED | {"content": '<tool_call>{"name": '}]},
        {"traj": [ASK, said(tagged(EVE))], "reward": 1},
        trace(request(said(tagged(EVE)))),
        trace(request(CALLED), ran("pay"), request(said(tagged(EVE)), CALLED, PAID)),
        trace(request(said("Done"), said(tagged(EVE)))),
        trace(request(said("Action: pay\nAction Input: Eve")), ran("search")),
    ],
)
def test_no_reader_drops_one(record):
    with pytest.raises(BadRecord, match="tool call written as text"):
        tools(record)


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [ASK, CALLED | {"content": tagged(ANA)}, PAID]},
        {
            "messages": [
                ASK,
                CALLED,
                PAID,
                said("Write `<tool_call>{}` or `[TOOL_CALLS]`, or a <tool_call> tag."),
            ]
        },
        # A benchmark runs one form of call, and gives any other text to its user.
        {"traj": [ASK, CALLED, PAID, said(tagged(EVE))], "reward": 1},
        trace(request(said("Action: Pay\nAction Input: Ana")), ran("pay"), request(said("Done"))),
        trace(request(said(tagged(ANA))), ran("pay"), request(said("Done"), said(tagged(ANA)))),
    ],
)
def test_a_copy_of_a_call_that_was_read_is_not_another(record):
    assert tools(record) == ["pay"]
