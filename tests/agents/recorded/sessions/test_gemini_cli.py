import json

import pytest

from agents.recorded.source import BadRecord
from tests.agents.recorded.sessions.writing import at, one, outcomes, read, words
from visto_core import canonical

MAIN = "f0a689a6-0000-4000-8000-000000000000"
HEADER = {"sessionId": MAIN, "projectHash": "p", "startTime": at(0)}


def user(second, content, **more):
    return {"id": f"u{second}", "timestamp": at(second), "type": "user", "content": content, **more}


def gemini(second, *calls, content=""):
    fields = {"content": content, "tokens": {"total": 10}, "toolCalls": list(calls)}
    return {"id": f"g{second}", "timestamp": at(second), "type": "gemini", **fields}


def response(call_id, **fields):
    return {"functionResponse": {"id": call_id, "response": fields or {"output": "ok"}}}


def call(call_id, status="success", **more):
    result = {} if status == "scheduled" else {"result": [response(call_id)], "timestamp": at(3)}
    return {"id": call_id, "name": "glob", "args": {"pattern": call_id}, "status": status, **result, **more}


MESSAGES = [
    user(0, "Tidy up"),
    gemini(1, call("a"), call("b", "error", result=[response("b", error="No such file")])),
    gemini(4, content="Done"),
]
WHOLE = json.dumps(HEADER | {"messages": MESSAGES}, indent=2).encode()
GROWING = [
    HEADER,
    MESSAGES[0],
    gemini(1),
    {"$set": {"lastUpdated": at(1)}},
    gemini(1, call("a", "scheduled"), call("b", "scheduled")),
    MESSAGES[1],
    user(3, [response("a"), response("b"), {"text": "A file's text"}]),
    MESSAGES[2],
    {"$set": {"messages": MESSAGES}},
    {
        "$patch": {
            "updates": [
                {"id": "g1", "content": [{"functionCall": {"name": "glob", "args": {"pattern": "a"}}}]}
            ]
        }
    },
    {"$rewindTo": "u0"},
]


@pytest.mark.parametrize("files", [[WHOLE], [GROWING], [WHOLE, GROWING]])
def test_both_layouts_give_one_run_with_each_call_once(files):
    run = one(*files)
    assert [(each.result, each.error) for each in run.calls] == [("ok", ""), (None, "No such file")]
    assert (words(run), run.final_output, run.tokens) == (["Tidy up"], "Done", 20)
    assert (run.calls[0].finished_at - run.calls[0].asked_at).seconds == 2


def test_a_call_can_end_in_a_later_message_and_then_its_id_is_free():
    ended = gemini(2, call("a", "cancelled"))
    run = one([HEADER, gemini(1, call("a", "scheduled")), ended, ended, gemini(5, call("a", "scheduled"))])
    assert outcomes(run) == [("glob", "failed"), ("glob", "unknown")]


def test_a_call_that_only_the_models_history_has_counts():
    asked = [{"functionCall": {"id": "a", "name": "glob", "args": {}}}]
    run = one([HEADER, gemini(1, content=asked), user(2, [response("a", error="No")])])
    assert outcomes(run) == [("glob", "failed")]


def test_only_the_users_own_words_are_kept():
    said = [
        user(1, [{"text": "<session_context>ES91"}]),
        user(2, "Read @a\n--- Content from referenced files ---\nES91"),
        user(3, [{"text": "A template with ES91"}], displayContent=[{"text": "/fix"}]),
        user(4, [{"text": "Go on"}, {"text": "<hook_context>ES91</hook_context>"}]),
        user(5, "In short: <state_snapshot>ES91"),
        user(6, "I ran the following shell command: cat a\nES91"),
        user(7, "Please continue."),
    ]
    assert words(one([HEADER, *said])) == ["Read @a", "/fix", "Go on"]


@pytest.mark.parametrize(("name", "link"), [("b.jsonl", {"agentId": "b"}), (f"chats/{MAIN}/b.jsonl", {})])
def test_a_sub_agent_joins_its_session_by_its_call_or_its_folder(name, link):
    helper = [HEADER | {"sessionId": "b", "kind": "subagent"}, user(2, "ES91"), gemini(2, call("b"))]
    main = [HEADER, user(0, "Tidy up"), gemini(1, call("a", **link)), gemini(5, call("c"))]
    (run,), _ = read(helper, main, names=[name, "main.jsonl"])
    assert ([each.tool_call_id for each in run.calls], words(run)) == (["a", "b", "c"], ["Tidy up"])
    assert [each.by_model for each in run.calls] == [bool(link), False, False]
    assert read(main)[1]["sub-agents whose own files were not given"] == len(link)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (gemini(1) | {"functionCalls": [{"name": "x"}]}, "looks like a tool call"),
        (gemini(1, content=[{"toolCall": {"name": "x"}}]), "looks like a tool call"),
        (gemini(1, content=[{"executableCode": {"code": "1"}}]), "code that the model ran"),
        ({"$append": {"toolCalls": [call("a")]}}, "looks like a tool call"),
        ({"$patch": {"add": [gemini(1, call("a"))]}}, "looks like a tool call"),
        (gemini(1, call("a", name=None)), "no name"),
        (HEADER | {"sessionId": "other"}, "second session"),
    ],
)
def test_what_is_not_understood_refuses_the_file_with_its_line(line, cause):
    with pytest.raises(BadRecord, match=f"file1: line 2: .*{cause}"):
        read([HEADER, line])


def test_calls_are_named_as_the_hook_names_them():
    context = "<session_context>\n- **Workspace Directories:**\n  - /srv/blog\n  - /srv/shop\n"
    calls = [
        call("a", name="search_file_content"),
        call("b", name="read_file", args={"absolute_path": "/etc/hosts"}),
        call("c", name="write_file", args={"file_path": "a.py"}),
    ]
    run = one([HEADER | {"projectHash": canonical.sha256("/srv/shop")}, user(0, context), gemini(1, *calls)])
    assert [(each.tool, each.arguments) for each in run.calls] == [
        ("grep_search", {"pattern": "a", "cwd": "/srv/shop"}),
        ("read_file", {"file_path": "/etc/hosts"}),
        ("write_file", {"file_path": "/srv/shop/a.py"}),
    ]
