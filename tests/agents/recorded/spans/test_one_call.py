"""A call that is told under two ids, or in a span for each event, is one call. Two equal calls are two."""

import pytest

from agents.recorded.source import BadRecord
from tests.agents.recorded.spans.writing import (
    answers,
    asks,
    calls_of,
    chat,
    observation,
    read,
    run_of,
    says,
    span,
    tool,
)

PAY = {"amount": 5}
PAID = ("pay", PAY, "succeeded")


@pytest.mark.parametrize("times", [1, 2, 3])
@pytest.mark.parametrize("kept", [2, 99], ids=["trimmed", "whole"])
@pytest.mark.parametrize("result_id", ["call", "fc"])
@pytest.mark.parametrize("tool_id", [None, "call", "own", "not traced"])
def test_a_history_that_renames_calls_adds_none(times, kept, result_id, tool_id):
    history, spans = [], []
    for n in range(times):
        spans.append(chat(2 * n + 1, [says("Pay"), *history[-kept:]], [asks((f"call_{n}", "pay", PAY))]))
        if tool_id != "not traced":
            spans.append(tool(2 * n + 2, "pay", PAY, tool_id and f"{tool_id}_{n}", f"r{n}"))
        history += [asks((f"fc_{n}", "pay", PAY)), answers(f"{result_id}_{n}", f"r{n}")]
    run = run_of(*spans, chat(9, [says("Pay"), *history[-kept:]], [says("Done", "assistant")]))
    assert calls_of(run) == [PAID] * times
    assert [call.result for call in run.calls] == [f"r{n}" for n in range(times)]


def test_an_equal_call_that_only_a_history_tells_of_is_another():
    first, second = ([asks((each, "pay", PAY)), answers(each)] for each in "ab")
    asking = chat(1, [says("Pay")], first[:1])
    assert calls_of(run_of(asking, chat(2, second + first))) == [PAID, PAID]
    assert calls_of(run_of(asking, chat(2, first), chat(3, second))) == [PAID, PAID]


def test_two_libraries_that_give_a_call_their_own_ids_tell_of_one():
    outer, inner = ([asks((each, "pay", PAY))] for each in "ab")
    assert len(run_of(chat(1, output=outer, lasts=3), chat(2, output=inner, parent=1)).calls) == 1
    assert calls_of(run_of(tool(1, "pay", PAY, "a", lasts=3), tool(2, "pay", PAY, "b", parent=1))) == [PAID]


def test_equal_requests_side_by_side_under_one_span_are_two_calls():
    inner = [chat(n, output=[asks((f"id{n}", "pay", PAY))], parent=1, lasts=5) for n in (2, 3)]
    assert len(run_of(chat(1, lasts=9), *inner).calls) == 2


def events(*moments):
    spans = []
    for number, (target, more) in enumerate(moments, 1):
        attributes = {"openinference.span.kind": "TOOL", "target": target, **more}
        spans.append(span(number, f"{target}-{number}", attributes, lasts=20))
    return run_of(*spans)


def start(arguments=PAY):
    return "tool.bank.pay.start", {"tool.parameters": arguments}


def success(result="ok", arguments=None):
    return "tool.bank.pay.success", {"output.value": result, "tool.parameters": arguments}


FINISH = "tool.bank.pay.finish", {}


@pytest.mark.parametrize("times", [1, 2])
def test_a_span_for_each_event_is_one_call(times):
    by_tool = [start(), success(), FINISH]
    assert calls_of(events(*by_tool * times)) == [("bank.pay", PAY, "succeeded")] * times
    named = {"tool.name": "Pay", "tool.parameters": PAY}
    by_both = [("agent.react.toolStart", named), *by_tool, ("agent.react.toolSuccess", named)]
    run = events(*by_both * times)
    assert calls_of(run) == [("Pay", PAY, "succeeded")] * times
    assert run.calls[0].result == "ok"


def test_events_of_calls_that_overlap_go_to_their_own():
    run = events(start(), start({"amount": 6}), success("six", {"amount": 6}), FINISH)
    assert [(call.status, call.result) for call in run.calls] == [("unknown", None), ("succeeded", "six")]


def test_an_error_event_fails_its_call_and_a_retry_is_another():
    error = "tool.bank.pay.error", {"exception.message": "no funds"}
    run = events(start(), error, ("tool.bank.pay.retry", {}), start(), success(), FINISH)
    assert [(call.status, call.error) for call in run.calls] == [("failed", "no funds"), ("succeeded", "")]


def langfuse(request, result):
    user = {"role": "user", "content": "Pay"}
    first = observation(1, "GENERATION", input=[user], output=request)
    (run,), _ = read([first, observation(2, "GENERATION", input=[user, request, result], output="Done")])
    return run


LISTED = {"tool_calls": [{"id": "a", "type": "function", "function": {"name": "pay", "arguments": PAY}}]}


@pytest.mark.parametrize(
    "calls", [LISTED, {"additional_kwargs": LISTED}, {**LISTED, "additional_kwargs": LISTED}]
)
@pytest.mark.parametrize("result", [{"role": "tool", "tool_call_id": "a"}, {"role": "pay"}])
def test_langfuse_messages_from_langchain_have_one_call(calls, result):
    run = langfuse({"role": "assistant", "content": "", **calls}, {**result, "content": "paid"})
    assert (calls_of(run), run.calls[0].result) == ([PAID], "paid")


def test_a_role_that_is_no_tools_name_is_refused():
    with pytest.raises(BadRecord, match="unknown role 'refund'"):
        langfuse({"role": "assistant", **LISTED}, {"role": "refund", "content": "paid"})
