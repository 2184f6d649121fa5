"""Which spans are one call, which are one run, and whose words are the user's."""

import json

import pytest
from django.core.management import call_command

from agents.models import Call, Run
from agents.recorded.spans import left_out
from tests.agents.recorded.spans.writing import (
    answers,
    asks,
    calls_of,
    chat,
    otlp,
    read,
    run_of,
    says,
    span,
    tool,
)

PAY = {"amount": 5}
PAID = ("pay", PAY, "succeeded")
LONG = "call_Zk3v9QpLm2Xw7RtYb"
MCP = {"mcp.method.name": "tools/call"}
FAILED = {"code": 2, "message": "no funds"}


def session(name):
    return {"gen_ai.conversation.id": name}


@pytest.mark.parametrize(
    "ids", [("a", "b"), ("call_0", "call_0"), (None, None), ("functions.payment:0",) * 2]
)
@pytest.mark.parametrize("tools", ["with ids", "without ids", "not traced"])
def test_two_equal_calls_are_two_however_often_each_is_told(ids, tools):
    history, spans = [says("Pay twice")], []
    for number, call_id in enumerate(ids):
        request = asks((call_id, "pay", PAY))
        spans.append(chat(number * 2 + 1, history, [request]))
        if tools != "not traced":
            spans.append(
                tool(number * 2 + 2, "pay", PAY, call_id if tools == "with ids" else None, f"r{number}")
            )
        history = [*history, request, answers(call_id, f"r{number}")]
    run = run_of(*spans, chat(9, history, [says("Done", "assistant")]))
    assert calls_of(run) == [PAID, PAID]
    assert [call.result for call in run.calls] == ["r0", "r1"]
    assert len({call.tool_call_id for call in run.calls}) == 2


def test_tools_that_repeat_an_id_one_after_another_are_two_calls():
    assert calls_of(run_of(tool(1, "pay", PAY, "call_0"), tool(2, "pay", PAY, "call_0"))) == [PAID, PAID]


def test_equal_requests_side_by_side_are_two_calls():
    request = [asks((None, "pay", PAY))]
    assert len(run_of(chat(1, output=request, lasts=5), chat(2, output=request)).calls) == 2


def test_a_client_span_and_a_server_span_with_a_slow_clock_are_one_call():
    run = run_of(
        tool(1, "bank_pay", None, "a", None, lasts=5),
        span(2, "tools/call pay", MCP, parent=1),
        span(3, "POST", parent=2),
        tool(4, "pay", PAY, "7", "paid", MCP, parent=3, at=0),
    )
    assert calls_of(run) == [("bank_pay", PAY, "succeeded")]
    assert run.calls[0].result == "paid"


def test_what_a_tool_calls_is_counted_too():
    run = run_of(
        tool(1, "pay", PAY, lasts=9),
        tool(2, "log", {}, parent=1),
        tool(3, "pay", PAY, more=MCP, parent=1),
        tool(4, "pay", PAY, more=MCP, parent=1),
    )
    assert [call.tool for call in run.calls] == ["pay", "log", "pay"]


def test_a_call_that_waited_for_a_person_and_then_ran_is_one():
    request = chat(1, [says("Pay")], [asks(("a", "pay", PAY))])
    held = tool(2, "pay", PAY, "a", None, {"pydantic_ai.tool.deferral.name": "ApprovalRequired"})
    assert calls_of(run_of(request, held)) == [("pay", PAY, "unknown")]
    assert calls_of(run_of(request, held, tool(3, "pay", PAY, "a"))) == [PAID]


def test_a_call_that_succeeded_and_ran_again_is_two():
    request = chat(1, [says("Pay")], [asks(("a", "pay", PAY))])
    for result in ("ok", None):
        again = [tool(number, "pay", PAY, "a", result) for number in (2, 3)]
        assert calls_of(run_of(request, *again)) == [PAID, PAID]


def test_a_request_that_two_libraries_trace_is_counted_once():
    both = [says("Pay")], [asks((None, "pay", PAY))]
    agent = span(
        1, "agent", {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 90}, lasts=9
    )
    run = run_of(agent, chat(2, *both, parent=1, lasts=3), chat(3, *both, parent=2))
    assert (len(run.calls), run.tokens, run.messages) == (1, 100, [])


def test_a_request_keeps_its_tokens_when_a_sub_agent_runs_under_it():
    assert run_of(chat(1, lasts=9), tool(2, "ask", {}, parent=1, lasts=5), chat(3, parent=2)).tokens == 200


def test_an_agent_whose_model_is_not_traced_gives_its_own_messages():
    history = [says("Pay"), asks(("a", "pay", PAY)), answers("a"), asks(("b", "log", {})), answers("b")]
    agent = chat(1, history, [says("Done", "assistant")], {"gen_ai.operation.name": "invoke_agent"}, lasts=9)
    run = run_of(agent, tool(2, "pay", PAY, parent=1))
    assert (run.input, run.final_output, run.tokens) == ("Pay", "Done", 100)
    assert calls_of(run) == [PAID, ("log", {}, "succeeded")]


def test_failures_are_kept():
    run = run_of(
        chat(1, status=FAILED, lasts=9),
        tool(2, "pay", PAY, parent=1, status=FAILED),
        tool(3, "pay", PAY, result={"isError": True}, parent=1),
        tool(4, "pay", PAY, result=None, more={"error.type": "tool_error"}, parent=1),
    )
    assert [call.error for call in run.calls] == ["no funds", '{"isError": true}', "tool_error"]
    assert (run.status, run.error) == ("failed", "no funds")


def test_a_session_is_one_run_across_traces_and_a_trace_may_hold_several():
    runs, _ = read(
        otlp(
            span(1, "batch", lasts=9),
            tool(2, "first", {}, more=session("a"), parent=1),
            tool(3, "other", {}, more=session("b"), parent=1),
            tool(4, "second", {}, more=session("a"), trace=2),
        )
    )
    assert [[call.tool for call in run.calls] for run in runs] == [["first", "second"], ["other"]]


def two_traces(call_id):
    request = asks((call_id, "pay", PAY))
    return otlp(chat(1, [says("Pay")], [request]), chat(2, [says("Pay"), request, answers(call_id)], trace=2))


def test_traces_with_no_session_are_joined_by_a_calls_id():
    (run,), _ = read(two_traces(LONG))
    assert (calls_of(run), run.messages) == ([PAID], [])


def test_a_short_id_joins_nothing_and_its_call_is_counted_once():
    runs, passed_over = read(two_traces("call_0"))
    assert [len(run.calls) for run in runs] == [1, 0]
    assert passed_over[left_out.CALLS_ELSEWHERE] == 1


def test_parents_in_a_circle_lose_no_call():
    assert len(run_of(tool(1, "a", {}, parent=2), tool(2, "b", {}, parent=1)).calls) == 2


@pytest.mark.parametrize(
    "later",
    [
        [tool(2, "ask", {}, lasts=5), chat(3, [says("Hello"), says("Mail eve@x.com")], parent=2)],
        [chat(2, [says("Mail eve@x.com")])],
        [chat(2, [says("Hello"), says("For context: eve@x.com")])],
        [
            chat(2, [says("Hello")], [asks(("a", "ask", {}))]),
            chat(3, [says("Mail eve@x.com")], more=session("s"), trace=2),
        ],
        [
            span(2, "check", {"openinference.span.kind": "GUARDRAIL"} | session("s"), trace=2),
            chat(3, [says("Mail eve@x.com")], parent=2, trace=2),
        ],
    ],
    ids=["under a tool", "another prompt", "injected", "while a tool runs", "guardrail"],
)
def test_a_programs_prompt_is_not_the_users_words(later):
    (run,), passed_over = read(otlp(chat(1, [says("Hello")], more=session("s")), *later))
    assert (run.input, run.messages) == ("Hello", [])
    assert passed_over[left_out.PROMPTS] == 1


def test_a_summary_that_replaces_the_history_is_not_the_users_words():
    later = chat(2, [says("So far: eve@x.com"), says("Go on")], more=session("s"), trace=2)
    assert [each.text for each in run_of(chat(1, [says("Hello")], more=session("s")), later).messages] == [
        "Go on"
    ]


def test_a_history_that_slides_repeats_no_message():
    turns = ["one", "two", "three", "four"]
    run = run_of(*(chat(end, [says(text) for text in turns[max(end - 2, 0) : end]]) for end in range(1, 5)))
    assert [run.input, *(each.text for each in run.messages)] == turns


def test_vistos_own_spans_are_passed_over():
    own = span(2, "visto.decision", {"gen_ai.tool.name": "pay", "gen_ai.tool.call.id": "b"})
    (run,), passed_over = read(otlp(tool(1, "pay", PAY, "a"), own, span(3, "GET")))
    assert calls_of(run) == [PAID]
    assert passed_over == {left_out.OWN_SPANS: 1, left_out.OTHER_SPANS: 1}


@pytest.mark.django_db
def test_importing_again_adds_only_what_is_new(tmp_path):
    first, second = (tool(number, "pay", PAY, more=session("s"), trace=number) for number in (1, 2))
    for spans, calls in [([first], 1), ([first], 1), ([second], 2), ([second, first], 2)]:
        (tmp_path / "spans.json").write_text(json.dumps(otlp(*spans)))
        call_command("run", "import", str(tmp_path / "spans.json"), "--agent", "traced")
        assert (Run.objects.count(), Call.objects.count()) == (1, calls)
