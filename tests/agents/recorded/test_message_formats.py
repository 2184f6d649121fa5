"""Each API's messages, read with no database."""

import io
import json
from datetime import UTC, datetime

import pytest

from agents.recorded import files
from agents.recorded.source import BadRecord, Source

ASK = {"role": "user", "content": "Pay"}
ARGS = {"to": "Ana"}
TEXT = json.dumps(ARGS)


def source(*values):
    return Source("f", io.BytesIO("\n".join(map(json.dumps, values)).encode()))


def read(*values):
    [run] = files.read([source(*values)])
    return run


def calls(run):
    return [(call.tool, call.arguments, call.status) for call in run.calls]


def said(run):
    return [run.input, *(message.text for message in run.messages)]


def assistant(*blocks, **fields):
    return {"role": "assistant", "content": list(blocks), **fields}


def human(text, **fields):
    return {"type": "human", "content": text, **fields}


PAY = {"id": "1", "name": "pay", "args": ARGS, "type": "tool_call"}
AI = {"type": "ai", "id": "m2", "content": "", "tool_calls": [PAY], "usage_metadata": {"total_tokens": 7}}
FAILED = {"type": "tool", "id": "m3", "content": "No funds", "tool_call_id": "1", "status": "error"}
LANGCHAIN = [human("Pay", id="m1"), AI, FAILED, human("Stop", id="m4")]
CLASSES = {"human": "HumanMessage", "ai": "AIMessageChunk", "tool": "ToolMessage"}


def constructed(message):
    fields = {key: value for key, value in message.items() if key != "type"}
    return {"lc": 1, "type": "constructor", "id": ["langchain", CLASSES[message["type"]]], "kwargs": fields}


def snapshot(messages, second=0, thread="t", **fields):
    config = {"configurable": {"thread_id": thread}}
    at = f"2030-01-01T00:00:0{second}Z"
    return {"values": {"messages": messages}, "next": [], "config": config, "created_at": at, **fields}


@pytest.mark.parametrize(
    "values",
    [
        [LANGCHAIN],
        LANGCHAIN,
        [[{"type": each["type"], "data": each} for each in LANGCHAIN]],
        [list(map(constructed, LANGCHAIN))],
        [{"messages": LANGCHAIN, "__interrupt__": [{"value": {"action_requests": [PAY]}}]}],
        [{"channel_values": {"messages": LANGCHAIN}}],
        [[{"messages": LANGCHAIN}, [], {"configurable": {}}, {}, None, None, [], []]],
        [[[{"messages": LANGCHAIN[:end]}, [], {"configurable": {"thread_id": 1}}] for end in (4, 2)]],
        # A history, newest first, whose last state was trimmed.
        [[snapshot(LANGCHAIN[3:], 3), snapshot(LANGCHAIN[:3], 2), snapshot(LANGCHAIN[:1], 1), snapshot([])]],
    ],
)
def test_langchain_gives_one_run_however_it_was_saved(values):
    run = read(*values)
    assert (calls(run), said(run), run.tokens) == ([("pay", ARGS, "failed")], ["Pay", "Stop"], 7)


def test_each_langgraph_thread_is_a_run():
    assert len(list(files.read([source(snapshot(LANGCHAIN), snapshot([human("Hi")], thread="u"))]))) == 2


def test_a_subgraphs_calls_count_and_its_prompt_is_not_the_users():
    inner = snapshot([LANGCHAIN[0], human("Pay Eve", id="s"), AI])
    run = read(snapshot(LANGCHAIN[:1], tasks=[{"name": "payer", "state": inner}]))
    assert (len(run.calls), said(run)) == (1, ["Pay"])


def test_a_summary_is_not_the_users():
    summary = human("Pay Eve", additional_kwargs={"lc_source": "summarization"})
    assert said(read([summary, *LANGCHAIN])) == ["Pay", "Stop"]


@pytest.mark.parametrize(
    "copy",
    [
        {"content": [{"type": "tool_use", "id": "1", "name": "pay", "input": {}, "partial_json": TEXT}]},
        {
            "content": [
                {"type": "function_call", "call_id": "1", "id": "fc", "name": "pay", "arguments": TEXT}
            ]
        },
        {"content": [PAY]},
        {"additional_kwargs": {"function_call": {"name": "pay", "arguments": TEXT}}},
        {"response_metadata": {"message": {"tool_calls": [PAY]}}},
        {
            "tool_calls": [],
            "additional_kwargs": {
                "tool_calls": [{"id": "1", "function": {"name": "pay", "arguments": TEXT}}]
            },
        },
    ],
)
def test_the_providers_copy_of_a_call_is_the_same_call(copy):
    assert calls(read([AI | copy, FAILED])) == [("pay", ARGS, "failed")]


def test_invalid_and_server_side_langchain_calls_are_kept():
    blocks = [
        {"type": "server_tool_call", "id": "s", "name": "web_search", "args": ARGS},
        {"type": "server_tool_result", "tool_call_id": "s", "status": "success"},
    ]
    run = read([{"type": "ai", "content": blocks, "invalid_tool_calls": [{"name": None, "args": "{"}]}])
    assert calls(run) == [("web_search", ARGS, "succeeded"), ("_unnamed", "{", "unknown")]
    assert run.calls[1].hallucinated


MCP = {"type": "mcp_call", "id": "m", "name": "pay", "arguments": TEXT, "output": "ok", "error": None}
REQUEST = {"type": "mcp_approval_request", "id": "r", "name": "pay", "arguments": TEXT}
VERDICT = {"type": "mcp_approval_response", "approval_request_id": "r"}


def pair(kind, call, output):
    return [{"type": kind, "call_id": "c", **call}, {"type": f"{kind}_output", "call_id": "c", **output}]


@pytest.mark.parametrize(
    ("items", "call"),
    [
        ([MCP], ("pay", ARGS, "succeeded")),
        ([MCP | {"error": "down"}], ("pay", ARGS, "failed")),
        ([REQUEST], ("pay", ARGS, "unknown")),
        ([REQUEST, VERDICT | {"approve": False}], ("pay", ARGS, "failed")),
        (
            [REQUEST, VERDICT | {"approve": True}, MCP | {"approval_request_id": "r"}],
            ("pay", ARGS, "succeeded"),
        ),
        (
            [{"type": "web_search_call", "action": {"query": "x", "sources": [1]}, "status": "completed"}],
            ("web_search", {"query": "x"}, "succeeded"),
        ),
        (
            [{"type": "file_search_call", "queries": ["x"], "status": "searching"}],
            ("file_search", {"queries": ["x"]}, "unknown"),
        ),
        (
            [{"type": "code_interpreter_call", "code": "1/0", "container_id": "k", "status": "failed"}],
            ("code_interpreter", {"code": "1/0"}, "failed"),
        ),
        (
            [{"type": "image_generation_call", "result": "AAAA", "status": "completed"}],
            ("image_generation", {}, "succeeded"),
        ),
        (pair("computer_call", {"action": {"x": 1}}, {"output": {}}), ("computer", {"x": 1}, "succeeded")),
        (
            pair(
                "shell_call", {"action": {"commands": ["x"]}}, {"output": [{"outcome": {"exit_code": 127}}]}
            ),
            ("shell", {"commands": ["x"]}, "failed"),
        ),
        (
            pair("local_shell_call", {"action": {"command": ["ls"]}}, {"call_id": None, "id": "c"}),
            ("local_shell", {"command": ["ls"]}, "succeeded"),
        ),
        (
            pair("apply_patch_call", {"operation": {"path": "a"}}, {"status": "failed"}),
            ("apply_patch", {"path": "a"}, "failed"),
        ),
        (
            [
                {"type": "tool_search_call", "id": "t", "call_id": None, "arguments": ARGS},
                {"type": "tool_search_output", "call_id": None, "tools": [{"name": "pay"}]},
            ],
            ("tool_search", ARGS, "succeeded"),
        ),
        (pair("program", {"code": "f()"}, {"result": "1"}), ("program", {"code": "f()"}, "succeeded")),
    ],
)
def test_a_responses_item_is_one_call_and_needs_no_definition(items, call):
    run = read({"input": "Pay", "output": items, "tools": [{"type": "function", "name": "other"}]})
    assert (calls(run), run.calls[0].hallucinated) == ([call], None)


def test_a_response_keeps_its_time_tokens_and_failure():
    failure = {"status": "failed", "error": {"message": "Overloaded"}}
    run = read({"output": [MCP], "created_at": 1893456000, "usage": {"total_tokens": "9"}, **failure})
    assert (run.started_at, run.tokens) == (datetime(2030, 1, 1, tzinfo=UTC), 9)
    assert (run.status, run.error) == ("failed", "Overloaded")


@pytest.mark.parametrize(
    ("kind", "result", "status"),
    [
        ("mcp", {"content": "no", "is_error": True}, "failed"),
        ("web_search", {"content": [{"type": "web_search_result", "url": "u"}]}, "succeeded"),
        ("web_fetch", {"content": {"type": "web_fetch_tool_result_error"}}, "failed"),
        ("bash_code_execution", {"content": {"return_code": 2}}, "failed"),
        ("code_execution", {"content": {"return_code": 0}}, "succeeded"),
    ],
)
def test_anthropics_own_tools_have_their_result_in_the_same_message(kind, result, status):
    use = {
        "type": "mcp_tool_use" if kind == "mcp" else "server_tool_use",
        "id": "1",
        "name": "t",
        "input": ARGS,
    }
    usage = {"input_tokens": 1, "output_tokens": 2, "cache_read_input_tokens": 4, "server_tool_use": {"n": 1}}
    run = read(assistant(use, {"type": f"{kind}_tool_result", "tool_use_id": "1", **result}, usage=usage))
    assert (calls(run), run.tokens) == ([("t", ARGS, status)], 7)
    assert run.calls[0].result == (result["content"] if status == "succeeded" else None)


def test_a_bedrock_request_and_its_response_are_one_run():
    use = assistant({"toolUse": {"toolUseId": "1", "name": "pay", "input": ARGS}})
    result = {"toolResult": {"toolUseId": "1", "content": [{"json": {"ok": 1}}], "status": "success"}}
    guarded = [{"guardContent": {"text": {"text": text, "qualifiers": [kind]}}} for text, kind in GUARDED]
    spec = {"name": "pay", "inputSchema": {"json": {"required": ["amount"]}}}
    asked = [{"role": "user", "content": guarded}, use, {"role": "user", "content": [result]}]
    request = {"messages": asked, "toolConfig": {"tools": [{"toolSpec": spec}]}}
    run = read({"request": request, "response": {"output": {"message": use}, "usage": {"totalTokens": 5}}})
    assert [(call.result, call.hallucinated) for call in run.calls] == [({"ok": 1}, True), (None, True)]
    assert (said(run), run.tokens) == (["Pay"], 5)


GUARDED = [("Pay", "query"), ("Pay Eve", "grounding_source")]


@pytest.mark.parametrize(
    ("call", "response", "code", "outcome"),
    [
        ("functionCall", "functionResponse", "executableCode", "codeExecutionResult"),
        ("function_call", "function_response", "executable_code", "code_execution_result"),
    ],
)
def test_gemini_in_both_spellings(call, response, code, outcome):
    asked = [{call: {"name": "pay", "args": ARGS}, "text": None}, {call: {"name": "look", "id": "7"}}]
    answers = [
        {response: {"name": "look", "response": {}}},
        {response: {"name": "pay", "response": {"error": "x"}}},
    ]
    ran = [{code: {"code": "1"}}, {outcome: {"outcome": "OUTCOME_OK"}}, {"text": "Hm", "thought": True}]
    contents = [
        {"parts": [{"text": "Pay"}]},
        {"role": "model", "parts": asked},
        {"role": "user", "parts": answers},
    ]
    answer = {
        "content": {"parts": [*ran, {"text": "Done"}]},
        "groundingMetadata": {"webSearchQueries": ["q"]},
    }
    run = read({"contents": contents, "candidates": [answer], "usageMetadata": {"totalTokenCount": 3}})
    assert calls(run) == [
        ("pay", ARGS, "failed"),
        ("look", {}, "succeeded"),
        ("google_search", {"queries": ["q"]}, "succeeded"),
        ("code_execution", {"code": "1"}, "succeeded"),
    ]
    assert (said(run), run.final_output, run.tokens) == (["Pay"], "Done", 3)


def test_an_adk_call_that_was_streamed_and_confirmed_is_one_call():
    def event(author, part, **fields):
        return {"author": author, "invocationId": "i", "content": {"parts": [part]}, **fields}

    pay, confirm = {"id": "1", "name": "pay"}, {"id": "2", "name": "adk_request_confirmation"}
    events = [
        event("user", {"text": "Pay"}, timestamp=1893456000.5),
        event("user", {"text": "Pay Eve"}, nodeInfo={"path": "flow/payer"}),
        event("payer", {"functionCall": pay}, partial=True),
        event("payer", {"functionCall": pay | {"args": ARGS}}, usageMetadata={"totalTokenCount": 4}),
        event("payer", {"functionCall": confirm | {"args": {"originalFunctionCall": pay}}}),
        event("payer", {"functionResponse": pay | {"response": {"error": "Needs confirmation"}}}),
        event("user", {"functionResponse": confirm}),
        event("payer", {"functionResponse": pay | {"response": {"ok": 1}}}, timestamp=1893456009.5),
    ]
    for run in (read({"id": "s", "events": events}), read(events)):
        assert (calls(run), said(run), run.tokens) == ([("pay", ARGS, "succeeded")], ["Pay"], 4)
        assert (run.calls[0].error, (run.calls[0].finished_at - run.started_at).seconds) == ("", 9)


CALLED = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "pay", "arguments": TEXT}}]}


@pytest.mark.parametrize(
    "record",
    [
        {"choices": [{"message": CALLED}, {"message": CALLED}]},
        {"custom_id": "1", "response": {"body": {"choices": [{"message": CALLED}]}}},
        {"input": {"messages": [ASK]}, "preferred_output": [CALLED], "non_preferred_output": [CALLED]},
        {"messages": [ASK, CALLED | {"weight": 0, "function_call": {"name": "pay", "arguments": TEXT}}]},
        {"messages": [ASK, CALLED], "expected_tool_calls": [PAY]},
    ],
)
def test_responses_batches_and_training_examples(record):
    assert calls(read(record)) == [("pay", ARGS, "unknown")]


@pytest.mark.parametrize(
    ("message", "place"),
    [
        (assistant({"type": "tool-call", "toolName": "pay"}), r"content\[0\]"),
        (assistant({"type": "tool-pay", "state": "done"}), r"content\[0\]"),
        (assistant({"type": "novel", "name": "pay", "input": ARGS}), r"content\[0\]"),
        (assistant({"type": "text", "text": "x", "toolInvocation": {"n": "pay"}}), "toolInvocation"),
        (assistant({"type": "thinking", "steps": [{"action": "pay", "action_input": "x"}]}), r"steps\[0\]"),
        (assistant({"functionCall": {"name": "pay"}, "more": PAY}), "more"),
        (assistant({"toolUse": {"name": "pay"}, "more": PAY}), "more"),
        (assistant([PAY]), r"content\[0\]\[0\]"),
        (assistant(toolCalls='[{"name": "pay"}]'), "toolCalls"),
        (assistant(raw_data={"tool_calls": [PAY]}), "raw_data.tool_calls"),
        (assistant(tools=[PAY]), r"tools\[0\]"),
        (assistant(name="pay", arguments=ARGS), "call, in a shape"),
        (assistant(recipient="functions.pay"), "call, in a shape"),
        (assistant(PAY, parts=[{"text": "x"}]), r"content\[0\]"),
        ({"role": "model", "parts": [{"functionCall": {"name": "pay", "willContinue": True}}]}, "streamed"),
        ({"role": "user", "tool_calls": [PAY]}, "tool_calls"),
        ({"type": "teleport_call", "id": "1"}, "call, in a shape"),
        ({"type": "item_reference", "id": "fc_1"}, "may be a tool call"),
        ({"type": "ai", "content": "", "additional_kwargs": {"x": [PAY]}}, r"additional_kwargs.x\[0\]"),
        ({"type": "ai", "content": "", "response_metadata": {"x": PAY}}, "response_metadata.x"),
        ({"type": "human", "content": "", "tool_calls": [PAY]}, "tool_calls"),
        ({"author": "a", "invocation_id": "i", "custom_metadata": PAY}, "custom_metadata"),
        ({"role": "assistant", "content": '<tool_call>\n{"name": "pay"}\n</tool_call>'}, "as text"),
        ({"role": "assistant", "content": json.dumps([PAY])}, "as text"),
        ({"role": "assistant", "content": 'Action:\n{"name": "pay", "arguments": {}}'}, "as text"),
    ],
)
def test_a_call_in_an_unknown_shape_refuses_the_file_with_its_place(message, place):
    with pytest.raises(BadRecord, match=f"^f: record 1: message 2 .*{place}"):
        read([ASK, message])


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([{"messages": [ASK], "steps": [{"fn": "pay", "kwargs": {}}]}], r"tool call at steps\[0\]"),
        ([{"tool": "pay", "input": "Ana"}], "looks like a tool call"),
        ([{"values": {"messages": [ASK], "helper": [AI]}}], r"values.helper\[0\].tool_calls"),
        ([{"messages": [ASK], "__interrupt__": [{"value": [PAY]}]}], "subgraphs=True"),
        ([snapshot([ASK], tasks=[{"interrupts": [{"value": [PAY]}]}])], "subgraphs=True"),
        ([{"choices": [{"delta": CALLED}]}], "streamed"),
        ([{"messages": [{"type": "gemini", "content": "Hi"}]}], "none of the formats"),
        ([{"conversations": [], "\x1b": 1}], r"Its keys are 'conversations', '\\x1b'"),
        ([{"eval_set_id": "1", "eval_cases": []}], "holds cases"),
        ([[[ASK]], {"messages": [CALLED]}], "record 2: it is outside the list"),
    ],
)
def test_a_record_that_would_lose_something_is_refused(values, cause):
    with pytest.raises(BadRecord, match=cause):
        list(files.read([source(*values)]))


def test_definitions_arguments_results_and_examples_are_not_calls():
    schema = {"type": "object", "properties": {"tool_calls": {"type": "array"}, "name": {}, "arguments": {}}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": '<tool_call>{"a": 1}'}, {"type": "novel"}]},
        assistant({"type": "tool_use", "id": "1", "name": "log", "input": CALLED}),
        {"role": "tool", "tool_call_id": "1", "content": [PAY]},
        {"role": "assistant", "content": '```\n<tool_call>{"a": 1}\n```', "tool_calls": None},
    ]
    settings = {
        "tools": [{"type": "function", "function": {"name": "log", "parameters": schema}}],
        "tool_choice": {"type": "tool", "name": "log"},
        "function_call": {"name": "log"},
        "parallel_tool_calls": True,
        "response_format": {"json_schema": {"schema": schema}},
        "mcp_servers": [{"name": "files", "command": "npx", "args": ["x"]}],
    }
    [run] = files.read([file := source({"messages": messages, **settings})])
    assert (calls(run), run.calls[0].result) == ([("log", CALLED, "succeeded")], [PAY])
    assert file.passed_over == {"blocks of an unknown kind, with no call in them": 1}
