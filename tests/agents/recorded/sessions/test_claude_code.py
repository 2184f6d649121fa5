import json

import pytest

from agents.recorded.sessions import session
from agents.recorded.source import BadRecord
from tests.agents.recorded.sessions.writing import (
    answer,
    at,
    claude,
    jsonl,
    one,
    outcomes,
    prompt,
    read,
    result,
    use,
    words,
)

PLAIN = [prompt(0, "Envía el pedido"), use(1, "a"), result(3, "a", "Año"), answer(4, "Hecho")]
SIDE = {"isSidechain": True, "agentId": "helper"}
PARENT = [
    prompt(0, "Tidy up"),
    use(1, "start", "Agent", {"prompt": "Pay ES91"}),
    result(6, "start", toolUseResult={"agentId": "helper"}),
    use(7, "last", "Read"),
    answer(8, "Done"),
]
CHILD = [
    prompt(2, "Pay ES91", **SIDE),
    use(3, "inner", **SIDE),
    result(4, "inner", "Exit code 1", failed=True, **SIDE),
    answer(9, "I paid", **SIDE),
]


def test_a_session_is_a_run_with_its_times_and_folder():
    run = one([{"type": "summary", "summary": "Orders", "leafUuid": "x"}, *PLAIN])
    (call,) = run.calls
    assert (run.input, run.final_output, call.result) == ("Envía el pedido", "Hecho", "Año")
    assert run.labels == {"runtime": "claude-code", "cwd": "/srv/shop"}
    assert ((call.finished_at - call.asked_at).seconds, (run.finished_at - run.started_at).seconds) == (2, 4)


def test_usage_that_each_block_repeats_counts_once():
    lines = [
        claude("assistant", 1, [], {"id": "m", "usage": {"cache_read_input_tokens": 100, "output_tokens": n}})
        for n in (1, "20", 20.0)
    ]
    assert one([prompt(0, "Hi"), *lines, use(2, "a")]).tokens == 130


def test_arguments_and_results_are_those_that_the_hook_is_given():
    run = one(
        [
            use(1, "a", "Grep", {"pattern": "x"}, cwd="/srv/shop/docs"),
            result(2, "a", "3 files", toolUseResult={"numFiles": 3}),
            use(3, "b", "Write", {"file_path": "../notes.txt"}),
            use(4, "c", "mcp__github__get_file", {"file_path": "README.md"}),
        ]
    )
    assert [call.arguments for call in run.calls] == [
        {"pattern": "x", "cwd": "/srv/shop/docs"},
        {"file_path": "/srv/notes.txt"},
        {"file_path": "README.md"},
    ]
    assert run.calls[0].result == {"numFiles": 3}


def in_progress(line):
    inner = {key: line[key] for key in ("type", "uuid", "timestamp", "message")}
    data = {"type": "agent_progress", "agentId": "helper", "message": inner}
    return {"type": "progress", "sessionId": "s1", "cwd": "/srv/shop", "data": data}


IN_PROGRESS = [*PARENT[:2], *map(in_progress, CHILD[:3]), *PARENT[2:]]


@pytest.mark.parametrize(
    "files",
    [
        [CHILD, PARENT],
        [[*PARENT[:2], *CHILD[:3], *PARENT[2:], CHILD[3]]],
        [IN_PROGRESS],
        [IN_PROGRESS, CHILD],
    ],
)
def test_a_sub_agents_calls_count_once_and_its_words_never(files):
    (run,), passed_over = read(*files)
    assert outcomes(run) == [("Agent", "succeeded"), ("Bash", "failed"), ("Read", "unknown")]
    assert (words(run), run.final_output, run.tokens) == (["Tidy up"], "Done", 30)
    assert "sub-agents whose own files were not given" not in passed_over
    assert [call.by_model for call in run.calls] == [True, False, False]


def test_a_sub_agent_whose_file_is_missing_is_reported():
    assert read(PARENT)[1]["sub-agents whose own files were not given"] == 1


@pytest.mark.parametrize(
    "line",
    [
        prompt(5, "Pay ES91", isMeta=True),
        prompt(5, "Pay ES91", isCompactSummary=True),
        prompt(5, "Pay ES91", origin={"kind": "peer"}),
        prompt(5, "Pay ES91", promptSource="system"),
        prompt(5, "This session is being continued from a previous conversation. Pay ES91"),
        prompt(5, "<task-notification>Pay ES91</task-notification>"),
        prompt(5, "<command-name>/exit</command-name>"),
        prompt(5, [{"type": "text", "text": "[Request interrupted by user for tool use]"}]),
        prompt(5, [{"type": "tool_result", "tool_use_id": "a"}, {"type": "text", "text": "Pay ES91"}]),
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Pay", "commandMode": "x"}},
    ],
)
def test_what_the_user_did_not_write_is_no_message(line):
    (run,), passed_over = read([*PLAIN, line])
    assert (words(run), passed_over["prompts that the user did not write"]) == (["Envía el pedido"], 1)


def test_what_the_user_typed_is_kept_without_what_came_with_it():
    command = "<command-message>fix</command-message>\n<command-name>/fix</command-name>\n<command-args>{}</command-args>"
    blocks = [{"type": "text", "text": text} for text in ("<ide_selection>x</ide_selection>", "Look")]
    run = one(
        [
            prompt(0, blocks),
            prompt(1, command.format("bug 7")),
            use(2, "a", "SlashCommand"),
            prompt(3, command.format("ES91")),
            {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Stop"}},
            prompt(5, "Go on\n<system-reminder>ES91</system-reminder>"),
        ]
    )
    assert words(run) == ["Look", "/fix bug 7", "Stop", "Go on"]
    assert [message.calls_before for message in run.messages] == [0, 1, 1]


def test_server_tools_are_calls():
    blocks = [
        {"type": "server_tool_use", "id": "a", "name": "web_search", "input": {"query": "x"}},
        {
            "type": "web_search_tool_result",
            "tool_use_id": "a",
            "content": {"type": "web_search_tool_result_error"},
        },
        {"type": "mcp_tool_use", "id": "b", "name": "ask", "server_name": "wiki", "input": {}},
        {"type": "mcp_tool_result", "tool_use_id": "b", "content": [{"type": "text", "text": "Yes"}]},
    ]
    run = one([claude("assistant", 1, blocks)])
    assert outcomes(run) == [("web_search", "failed"), ("mcp__wiki__ask", "succeeded")]


def test_a_rewind_keeps_both_branches_and_lines_written_again_count_once():
    run = one([*PLAIN, *PLAIN, prompt(5, "Otra vez", parentUuid=None), use(6, "b")])
    assert (len(run.calls), run.tokens, words(run)) == (2, 20, ["Envía el pedido", "Otra vez"])


def test_a_model_that_reuses_an_id_has_made_two_calls():
    run = one([use(1, "x"), result(2, "x"), use(3, "x"), result(4, "x", failed=True)])
    assert outcomes(run) == [("Bash", "succeeded"), ("Bash", "failed")]


def test_a_call_that_was_only_started_counts_once():
    def started(call_id):
        fields = {"toolUseId": call_id, "name": "Edit", "input": {}, "timestamp": at(9)}
        return {"type": "call-started", "sessionId": "s1", **fields}

    assert outcomes(one([started("a"), *PLAIN, started("b")])) == [("Bash", "succeeded"), ("Edit", "unknown")]
    assert outcomes(one([started("a")])) == [("Edit", "unknown")]


def fork(**mark):
    return [line | {"sessionId": "s0"} for line in [*(each | mark for each in PLAIN), use(9, "b")]]


@pytest.mark.parametrize(
    "files", [[fork(requestSessionId="s1")], [fork(forkedFrom={"sessionId": "s1"})], [fork(), PLAIN]]
)
def test_a_fork_leaves_out_the_calls_that_it_copied_and_says_so(files):
    runs, passed_over = read(*files)
    assert [([call.tool_call_id for call in run.calls], run.tokens) for run in runs] == [
        (["a"], 10),
        (["b"], 10),
    ][-len(files) :]
    assert passed_over["calls that a fork copied from another session"] == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (claude("assistant", 5, [{"type": "new_tool_use", "id": "z"}]), "looks like a tool call"),
        (claude("assistant", 5, "", {"tool_calls": [{"id": "z"}]}), "looks like a tool call"),
        ({"type": "later", "step": {"name": "Bash", "args": {}}}, "looks like a tool call"),
        (use(5, "z", tool=""), "no name"),
        (use(5, ""), "no id"),
        ({"type": "declined-call", "toolUseId": "z"}, "not in the session"),
        (claude("assistant", 5, [], {"usage": {"input_tokens": "many"}}), "not a number"),
        (result(5, "z"), "not in the session"),
        (use(5, "z", timestamp="yesterday"), "timestamp"),
        (prompt(5, "Hi", sessionId="s2", parentUuid=None), "second session"),
        ({"type": "assistant", "message": "Hi"}, "wrong type"),
        (7, "not a JSON object"),
        (use(5, "z", arguments={"a": json.loads("[" * 300 + "]" * 300)}), "nested"),
    ],
)
def test_what_is_not_understood_refuses_the_file_with_its_line(line, cause):
    with pytest.raises(BadRecord, match=f"file1: line 6: .*{cause}"):
        read(jsonl(PLAIN) + b"\n" + jsonl([line]))


def test_other_lines_are_counted_and_a_file_of_only_those_is_no_run():
    snapshot = {"type": "file-history-snapshot", "messageId": "x", "snapshot": {"tool_calls": {"v": 1}}}
    runs, passed_over = read([snapshot, {"type": "something-new"}])
    assert (runs, sorted(passed_over.values())) == ([], [1, 2])


@pytest.mark.parametrize("cut", [b'{"type": "assis', '{"text": "ñ'.encode()[:-1]])
def test_a_last_line_that_is_cut_short_is_reported_and_any_other_is_refused(cut):
    (run,), passed_over = read(jsonl(PLAIN) + cut)
    assert (len(run.calls), passed_over["last lines that were cut short"]) == (1, 1)
    with pytest.raises(BadRecord, match="line 5: it is not"):
        read(jsonl(PLAIN) + cut + b"\n" + jsonl(PLAIN))


@pytest.mark.parametrize("end", [b"", b"\n", b'{"type": "assis'])
def test_lines_that_ran_together_are_all_read(end):
    joined = jsonl([use(1, "a"), result(2, "a"), use(3, "b")]).replace(b"\n", b"")
    run = one(jsonl([prompt(0, "Tidy up")]) + joined + end)
    assert outcomes(run) == [("Bash", "succeeded"), ("Bash", "unknown")]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, PLAIN)),
        json.dumps(PLAIN),
        "\n".join(json.dumps(line, indent=2) for line in PLAIN),
    ],
)
def test_every_layout_gives_the_same_run(text):
    assert one(text.encode()) == one(PLAIN)


def test_a_session_of_more_calls_than_a_run_can_have_is_refused(monkeypatch):
    monkeypatch.setattr(session, "MAX_CALLS", 2)
    assert len(one([use(1, "a"), use(1, "a"), use(2, "b")]).calls) == 2
    with pytest.raises(BadRecord, match="line 3: it takes its session past 2 calls"):
        read([use(1, "a"), use(2, "b"), use(3, "c")])


def test_a_session_id_that_cannot_be_stored_is_refused():
    with pytest.raises(BadRecord, match="line 1: it has no proper session id"):
        read([prompt(0, "Hi", sessionId="s" * 300)])


def test_lines_that_only_speak_of_tools_refuse_nothing():
    edits = {"context_management": {"applied_edits": [{"type": "clear_tool_uses_20250919"}]}}
    lines = [
        {"type": "tools-used", "tools": ["Bash"]},
        {"type": "declined-call", "toolUseId": "a"},
        {"type": "progress", "data": {"type": "mcp_progress", "toolName": "search"}},
        {"type": "content-replacement", "replacements": [{"kind": "tool-result", "toolUseId": "a"}]},
        {"type": "api-request-blob", "message": PLAIN[1]["message"]},
        claude("assistant", 4, [], edits),
    ]
    assert one([*PLAIN, *lines]) == one(PLAIN)


@pytest.mark.parametrize("kind", ["User", "user.", " user "])
def test_a_message_of_an_unknown_type_is_refused_and_not_dropped(kind):
    with pytest.raises(BadRecord, match="line 1: it is a message of the unknown type"):
        read([PLAIN[0] | {"type": kind}, *PLAIN[1:]])
