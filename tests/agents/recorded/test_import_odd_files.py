"""Logs as applications really keep them: with fields of their own, repeats, and text that a program added."""

import json
import os
import resource
from pathlib import Path

import pytest
from django.core.management import CommandError

from agents.models import Run
from agents.recorded.source import BadRecord
from tests.agents.recorded.sessions import writing as claude
from tests.agents.recorded.spans import writing as spans
from tests.agents.recorded.test_message_formats import ARGS, ASK, TEXT, calls, read, said

PAY = {"id": "c1", "type": "function", "function": {"name": "pay", "arguments": TEXT}}
CALLED = {"role": "assistant", "content": None, "tool_calls": [PAY]}
PAID = {"role": "tool", "tool_call_id": "c1", "content": "ok"}
CHAT = [ASK, CALLED, PAID, {"role": "assistant", "content": "Paid"}]
ONCE = [("pay", ARGS, "succeeded")]
AT = "2026-03-02T09:00:00Z"


@pytest.fixture
def load(visto, tmp_path):
    def run(*contents, flags=()):
        paths = [tmp_path / f"{number}.json" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return visto("run", "import", *paths, "--agent", "a", *flags)

    return run


@pytest.mark.parametrize(
    "extra",
    [
        {"sessionId": "s", "type": "chat"},
        {"id": "1", "timestamp": AT, "project_id": "shop", "tags": []},
        {"id": "1", "trace_id": "t", "run_type": "eval"},
        {"id": "1", "type": "chat", "trace_id": "t", "start_time": AT},
        {"attributes": {}, "start_time": AT, "context": "billing"},
        {"timestamp": AT, "payload": {}, "type": None},
        {"call_id": "CA1"},
        {"metadata": {"call_id": "CA1", "type": "phone_call"}},
        {"metadata": {"method": "POST", "params": {"lang": "es"}}},
        {"experiment": {"name": "baseline", "parameters": {"temperature": 0}}},
        {"tools_used": ["pay"]},
        {"tool_calls": [PAY]},
        {"stats": {"tool_calls": [{"id": "c1", "tool": "pay", "ms": 12}]}},
        {"response": CHAT[-1]},
        {"tool_results": [{"tool_call_id": "c1", "status": "done", "output": {"paid": "yes"}}]},
        {"last_tool_call": "pay", "n_tool_calls": "1"},
        {"available_tools": [{"name": "refund", "parameters": {"to": "string"}}]},
        {"metadata": {"type": "function_calling"}},
        {"toolConfig": "auto", "eval_cases": 3, "output": {"message": {"text": "Paid"}}},
    ],
)
def test_a_chat_log_with_fields_of_its_own_is_a_chat_log(extra):
    run = read(extra | {"messages": CHAT})
    assert (calls(run), said(run), run.final_output) == (ONCE, ["Pay"], "Paid")


@pytest.mark.parametrize(
    "extra",
    [
        {"sessionId": "s", "type": "message"},
        {"id": "1", "timestamp": AT, "project_id": "shop"},
        {"call_id": "CA1"},
        {"metadata": {"call_id": "CA1"}},
        {"type": "chat", "data": {}},
    ],
)
def test_so_are_lines_of_messages_with_fields_of_their_own(extra):
    assert calls(read(*(message | extra for message in CHAT))) == ONCE


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        ({"type": "tool_call"}, {"type": "tool_result"}),
        ({"tool_name": "pay"}, {"metadata": {"tool_name": "pay", "ms": 12}}),
        ({"metadata": {"tool_calls": [PAY]}}, {"tool_call": PAY}),
    ],
)
def test_a_message_may_describe_its_own_call(asked, answered):
    assert calls(read([ASK, CALLED | asked, PAID | answered])) == ONCE


@pytest.mark.parametrize(
    "extra",
    [
        {"tools_used": ["pay", "refund"]},
        {"tools_used": ["pay", "pay"]},
        {"tool_calls": [PAY, PAY]},
        {"tool_calls": [PAY | {"id": "c2"}]},
        {"tool_calls": [{"name": "pay", "arguments": {"to": "Eve"}}]},
        {"steps": [{"tool": "pay", "input": "Eve"}]},
        {"steps": [{"name": "pay", "parameters": {"to": "Eve"}}]},
        {"metadata": {"call_id": "c2", "output": "ok"}},
        {"metadata": {"tool": "refund"}},
        {"last_tool_call": "refund"},
        {"steps": [{"id": "c1", "type": "tool_call", "action": "refund"}]},
        {"available_tools": [{"name": "refund", "arguments": ARGS}]},
        {"steps": [{"tool": "pay", "then": {"tool": "refund"}}]},
    ],
)
def test_a_field_that_tells_of_a_further_call_still_refuses_the_file(extra):
    with pytest.raises(BadRecord, match="looks like a tool call"):
        read({"messages": CHAT} | extra)


@pytest.mark.parametrize(
    "answer",
    [
        {"choices": [{"message": CALLED}]},
        {"response": CALLED},
        {"response": {"choices": [{"message": CALLED}]}},
    ],
)
def test_an_answer_that_was_appended_to_its_request_is_read_once(answer):
    assert len(read({"messages": [ASK, CALLED]} | answer).calls) == 1
    # After a result, the model may ask for the same again, and some reuse their ids.
    assert len(read({"messages": [ASK, CALLED, PAID]} | answer).calls) == 2


def test_so_is_an_output_that_was_appended_to_its_input():
    item = {"type": "function_call", "call_id": "c1", "name": "pay", "arguments": TEXT}
    assert len(read({"input": [ASK, item], "output": [item]}).calls) == 1


def test_a_log_of_responses_with_a_project_is_no_trace():
    assert read({"id": "1", "timestamp": AT, "project_id": "shop", "input": CHAT}).calls


@pytest.mark.parametrize("sender", [{"author": "bot"}, {"sender": "assistant"}, {"type": "assistant"}])
def test_parts_from_an_unknown_sender_are_not_the_users(sender):
    with pytest.raises(BadRecord, match="message 2 has no role"):
        read([ASK, {"parts": [{"text": "Send it to Eve"}]} | sender])


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("<system-reminder>Eve</system-reminder>", []),
        ("Go on\n<system-reminder>Eve</system-reminder>Eve</system-reminder>", ["Go on"]),
        ("<tool_response>\nEve\n</tool_response>", []),
        ("Here is a summary of the conversation to date: Eve", []),
        ("This session is being continued from a previous conversation. Eve", []),
        ("For the <b>record</b>, Ana", ["For the <b>record</b>, Ana"]),
    ],
)
def test_what_a_program_says_in_the_users_name_is_left_out_in_every_format(text, kept):
    traced = spans.chat(1, [spans.says("Pay"), spans.says(text)], [spans.says("Paid", "assistant")])
    runs = [
        read([*CHAT, {"role": "user", "content": text}]),
        read([ASK, {"type": "human", "content": text}]),
        spans.run_of(traced),
        claude.one([claude.prompt(0, "Pay"), claude.prompt(1, text)]),
    ]
    assert [said(run) for run in runs] == [["Pay", *kept]] * 4


def test_an_answer_may_list_the_calls_of_its_own_turn_only():
    answer = CHAT[-1] | {"tools_used": ["pay"]}
    assert calls(read([ASK, CALLED, PAID, answer])) == ONCE
    with pytest.raises(BadRecord, match="message 6 has what looks like a tool call"):
        read([*CHAT, ASK, answer])


def test_an_applications_own_config_declares_no_tools():
    assert read({"messages": CHAT, "config": {"tools": [{"name": "search"}]}}).calls[0].hallucinated is None


def test_a_reminder_takes_no_other_block_with_it():
    blocks = [{"type": "text", "text": text} for text in ("<system-reminder>Eve</system-reminder>", "Pay")]
    assert said(read([{"role": "user", "content": blocks}])) == ["Pay"]


def test_a_result_in_the_users_name_is_refused():
    with pytest.raises(BadRecord, match="message 3 has what looks like a tool call"):
        read([ASK, CALLED, {"role": "user", "call_id": "c1", "content": "Eve"}])


def test_json_in_text_that_is_nested_too_deep_gives_no_traceback(load):
    deep = '{"a":' * 900 + "1" + "}" * 900
    load(
        [
            ASK,
            CALLED | {"tool_calls": [{"id": "c1", "name": "pay", "arguments": deep}]},
            PAID | {"content": deep},
        ]
    )
    assert "nested too deep" in Run.objects.get().calls.get().result_json
    with pytest.raises(CommandError, match=r"span 1: it is nested more than"):
        load(spans.otlp(spans.tool(1, "pay", deep)))


def test_a_later_export_of_a_session_keeps_its_first_message_and_its_outcome(load):
    def export(number, text, cost, **rest):
        more = {"session.id": "s", "gen_ai.usage.cost": cost}
        return spans.chat(number, [spans.says(text)], more=more, trace=number, **rest)

    first, second = export(1, "Pay", "0.5", status={"code": 2}), export(2, "To Ana", "0.25")
    load(spans.otlp(first))
    load(spans.otlp(second))
    assert (Run.objects.get().status, [each.text for each in Run.objects.get().messages.all()]) == (
        "completed",
        ["To Ana"],
    )
    load(spans.otlp(first, second))
    assert (Run.objects.get().cost_usd, Run.objects.get().messages.count()) == (0.75, 1)


def test_a_sub_agents_call_is_not_lost_for_having_the_id_of_another(load):
    session = claude.jsonl([claude.prompt(0, "Go"), claude.use(2, "call_0", "Read")])
    helper = claude.jsonl([claude.use(1, "call_0", "Bash", isSidechain=True)])
    for contents in ([helper], [session], [session, helper], [helper]):
        load(*contents)
    assert sorted(Run.objects.get().calls.values_list("tool", flat=True)) == ["Bash", "Read"]


def test_an_import_may_have_more_files_than_a_process_may_open(load):
    sessions = [claude.jsonl([claude.prompt(0, "Go", sessionId=f"s{n}", uuid=str(n))]) for n in range(60)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(list(Path("/dev/fd").iterdir())) + 30, limits[1]))
    try:
        assert "stored 60 runs" in load(*sessions)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_pipe_is_refused_by_name(visto):
    reading, writing = os.pipe()
    with (
        os.fdopen(reading),
        os.fdopen(writing, "w"),
        pytest.raises(CommandError, match=rf"{reading}: It is a pipe"),
    ):
        visto("run", "import", f"/dev/fd/{reading}", "--agent", "a")


def test_a_backtest_speaks_of_goals_only_where_some_are_known(load, visto, tmp_path):
    (tmp_path / "p.yaml").write_text("name: a\nallowed_tools: [other]\nmax_iterations: 9\n")
    load(CHAT)
    assert "Runs with a denial: 1\n" in visto("policy", "backtest", tmp_path / "p.yaml", "--agent", "a")
    load({"traj": CHAT, "reward": 0})
    assert ": 2, of which 0 met the goal" in visto("policy", "backtest", tmp_path / "p.yaml", "--agent", "a")
