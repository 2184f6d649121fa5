import json

import pytest

from agents.recorded.source import BadRecord
from tests.agents.recorded.sessions.writing import at, one, outcomes, read, words

MAIN, LATER = "019b0000-1000-7000-8000-000000000000", "019b0000-5000-7000-8000-000000000000"


def line(kind, payload, second=1):
    return {"timestamp": at(second), "type": kind, "payload": payload}


def meta(thread=MAIN, second=0, **more):
    return line("session_meta", {"id": thread, "cwd": "/srv/shop", **more}, second)


def item(kind, **fields):
    return line("response_item", {"type": kind, **fields})


def event(kind, **fields):
    return line("event_msg", {"type": kind, **fields})


def sent(*texts):
    return item("message", role="user", content=[{"type": "input_text", "text": text} for text in texts])


def call(call_id, name="exec_command", **more):
    return item("function_call", call_id=call_id, name=name, arguments='{"cmd": "ls"}', **more)


def output(call_id, text="ok"):
    return item("function_call_output", call_id=call_id, output=text)


def tokens(total, last):
    return event(
        "token_count",
        info={"total_token_usage": {"total_tokens": total}, "last_token_usage": {"total_tokens": last}},
    )


def ran(call_id, code, **more):
    fields = {"id": call_id, "command": ["bash", "-lc", "rm x"], "exit_code": code, **more}
    return event("item_completed", item={"type": "CommandExecution", **fields})


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("Exit code: 0\nWall time: 1 seconds\nOutput:\nExit code: 1", "succeeded"),
        ("Exit code: 2\nWall time: 1 seconds\nOutput:\n", "failed"),
        ("Chunk ID: 1\nWall time: 1 seconds\nProcess exited with code -1\nOutput:\n", "failed"),
        ("Wall time: 1 seconds\nProcess running with session ID 4\nOutput:\nExit code: 1", "succeeded"),
        ('{"output": "no", "metadata": {"exit_code": 1}}', "failed"),
        ('{"output": "Error", "metadata": {"exit_code": 0}}', "succeeded"),
        ({"content": "no", "success": False}, "failed"),
        ("exec command rejected by user", "failed"),
        ("aborted by user after 2s", "failed"),
        ([{"type": "input_text", "text": "Script failed\n"}], "failed"),
    ],
)
def test_a_failure_is_read_from_the_output(text, status):
    assert outcomes(one([meta(), call("a"), output("a", text)])) == [("Bash", status)]


def test_each_kind_of_call_has_its_name_and_arguments():
    run = one(
        [
            meta(),
            item("custom_tool_call", call_id="a", name="apply_patch", input="*** Begin Patch"),
            item("local_shell_call", call_id="b", action={"type": "exec", "command": ["ls"], "env": None}),
            call("c", "search", namespace="mcp__docs__"),
            item("web_search_call", status="completed", action={"query": "x"}),
            item("web_search_call", status="failed", action={"query": "x"}),
            item("tool_search_call", call_id="d", arguments={"query": "y"}),
            item("tool_search_output", call_id="d", tools=[]),
        ]
    )
    assert [(each.tool, each.arguments, each.status) for each in run.calls] == [
        ("apply_patch", {"command": "*** Begin Patch", "paths": []}, "unknown"),
        ("Bash", {"command": "ls", "cwd": "/srv/shop"}, "unknown"),
        ("mcp__docs__search", {"cmd": "ls"}, "unknown"),
        ("web_search", {"query": "x"}, "succeeded"),
        ("web_search", {"query": "x"}, "failed"),
        ("tool_search", {"query": "y"}, "succeeded"),
    ]


def test_an_event_that_repeats_an_item_is_no_second_call_but_can_tell_of_its_failure():
    asked = {"server": "docs", "tool": "search"}
    run = one(
        [
            meta(),
            *(call("a"), ran("a", 0), output("a"), event("exec_command_begin", call_id="a")),
            call("b", "mcp__docs__search"),
            event("mcp_tool_call_end", call_id="b", invocation=asked, result={"Ok": {"isError": True}}),
            output("b"),
            event("web_search_end", call_id="ws", query="x"),
            item("web_search_call", status="completed"),
            line("compacted", {"replacement_history": [call("a")["payload"]]}),
        ]
    )
    assert [each.status for each in run.calls] == ["succeeded", "failed", "succeeded"]


def test_a_call_that_a_script_made_counts_and_one_that_the_user_made_does_not():
    script = item("custom_tool_call", call_id="a", name="exec", input="tools.exec_command()")
    (run,), passed_over = read([meta(), script, ran("b", 1), ran("c", 0, source="user_shell"), call("d")])
    assert outcomes(run) == [("exec", "unknown"), ("Bash", "failed"), ("Bash", "unknown")]
    assert (run.calls[1].arguments, passed_over["commands that the user ran"]) == (
        {"command": "rm x", "cwd": "/srv/shop"},
        1,
    )


CONTEXT = sent("# AGENTS.md instructions for /srv\nES91", "<environment_context>ES91</environment_context>")
FROM_THE_EDITOR = "# Context from my IDE setup:\nES91\n## My request for Codex:\nTidy up"


@pytest.mark.parametrize(
    "said",
    [
        [sent("Tidy up")],
        [sent("Anything that Codex adds"), sent("Tidy up"), event("user_message", message=FROM_THE_EDITOR)],
        [
            sent("ES91"),
            event("item_completed", item={"type": "UserMessage", "content": [{"text": "Tidy up"}]}),
        ],
    ],
)
def test_only_the_users_own_words_are_kept(said):
    run = one([meta(), CONTEXT, *said, call("a"), *said])
    assert (words(run), run.messages[0].calls_before) == (["Tidy up", "Tidy up"], 1)


def test_a_count_of_tokens_that_is_repeated_counts_once():
    counts = [event("token_count", info=None), tokens(10, 10), tokens(10, 900), tokens(25, 15)]
    assert one([meta(), call("a"), *counts]).tokens == 25


def test_early_layouts_are_read():
    header = {"id": MAIN, "timestamp": at(0), "instructions": None}
    items = [each["payload"] for each in (sent("Tidy up"), call("a", "shell"), output("a"))]
    run = one([header, {"record_type": "state"}, *items])
    assert (words(run), outcomes(run)) == (["Tidy up"], [("Bash", "succeeded")])
    assert one(json.dumps({"session": header, "items": items}, indent=2).encode()) == run


def test_sub_agents_join_the_session_that_started_them():
    def helper(thread, parent):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": parent}}}
        return [
            meta(thread, source=source),
            event("user_message", message="ES91"),
            call(thread),
            tokens(5, 5),
        ]

    main = [meta(), sent("Tidy up"), call("a", "spawn_agent"), output("a", '{"agent_id": "b"}'), tokens(5, 5)]
    (run,), passed_over = read(helper("c", "b"), helper("b", MAIN), main)
    assert (len(run.calls), words(run), run.tokens) == (3, ["Tidy up"], 15)
    missing = "sub-agents whose own files were not given"
    assert (passed_over[missing], read(main)[1][missing]) == (0, 1)


@pytest.mark.parametrize(
    "turns", [(f"019b0000-{n}000-7000" for n in (2, 6)), ("1", "2")], ids=["alone", "both"]
)
def test_a_fork_leaves_out_what_it_copied(turns):
    first, second = (line("turn_context", {"turn_id": turn}) for turn in turns)
    original = [meta(), first, call("a"), output("a"), tokens(5, 5)]
    fork = [
        meta(LATER, 1),
        *(each | {"timestamp": at(1)} for each in original),
        second,
        call("b"),
        tokens(12, 7),
    ]
    runs, passed_over = read(fork, *[original] * (first["payload"]["turn_id"] == "1"))
    assert ([each.tool_call_id for each in runs[-1].calls], runs[-1].tokens) == (["b"], 7)
    assert passed_over["calls that a fork copied from another session"] == 1


@pytest.mark.parametrize(
    ("unknown", "cause"),
    [
        (item("computer_call", call_id="z"), "looks like a tool call"),
        (item("message", role="assistant", content=[{"type": "tool_use"}]), "looks like a tool call"),
        (event("item_completed", item={"type": "NewToolCall", "id": "z"}), "looks like a tool call"),
        (line("later", {"tool": "x", "arguments": {}}), "looks like a tool call"),
        (event("teleport_end", call_id="z"), "not in the session"),
        (output("z"), "not in the session"),
        (meta(LATER), "second session"),
    ],
)
def test_what_is_not_understood_refuses_the_file_with_its_line(unknown, cause):
    with pytest.raises(BadRecord, match=f"file1: line 3: .*{cause}"):
        read([meta(), call("a"), unknown, output("a")])


def test_calls_are_named_as_the_hook_names_them():
    def asks(name, **given):
        return item("function_call", call_id=name, name=name, arguments=json.dumps(given))

    patch = "*** Update File: a.py\n*** Move to: /b.py\n+*** Add File: text"
    run = one(
        [
            meta(),
            asks("exec_command", cmd="ls", workdir="docs", login=False),
            line("turn_context", {"cwd": "/srv/blog"}),
            asks("shell", command=["/bin/bash", "-lc", "ls | wc"]),
            asks("container.exec", command=["python", "-c", "ls"]),
            asks("shell_command", command=7),
            asks("apply_patch", input=patch),
            ran("a", 0, cwd="file:///my%20app"),
            event("patch_apply_end", call_id="b", success=True, changes={"/a": {"move_path": "/b"}}),
        ]
    )
    assert [(each.tool, each.arguments) for each in run.calls] == [
        ("Bash", {"command": "ls", "cwd": "/srv/shop/docs"}),
        ("Bash", {"command": "ls | wc", "cwd": "/srv/blog"}),
        ("Bash", {"command": "python -c ls", "cwd": "/srv/blog"}),
        ("shell_command", {"command": 7}),
        ("apply_patch", {"command": patch, "paths": ["/srv/blog/a.py", "/b.py"]}),
        ("Bash", {"command": "rm x", "cwd": "/my app"}),
        ("apply_patch", {"changes": {"/a": {"move_path": "/b"}}, "paths": ["/a", "/b"]}),
    ]
