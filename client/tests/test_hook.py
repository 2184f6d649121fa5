import json
import os
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.conftest import command, eventually, free_url
from visto_client import hook
from visto_client.transport import Transport


class Session:
    def __init__(self, server):
        self.id, self.server = uuid.uuid4().hex, server

    def event(self, kind, to=None, *, use="toolu_01", caption=None, **fields):
        given = {"command": "ls", "to": to} | ({"description": caption} if caption else {})
        event = {"session_id": self.id, "cwd": "/project", "hook_event_name": kind, "tool_name": "Bash"}
        return event | {"tool_input": given, "tool_use_id": use, **fields}

    def __call__(self, *event, timeout=5, final=None, **fields):
        return hook.answer(self.event(*event, **fields), hook.Options(timeout, final=final))

    def output(self, *event, **fields):
        answer = self("PreToolUse", *event, **fields)
        assert answer.status == 0, answer
        return json.loads(answer.text)["hookSpecificOutput"] if answer.text else {}

    def hold(self, *event, **fields):
        answer = self("PreToolUse", *event, timeout=0.01, **fields)
        assert (answer.status, "pending" in answer.text) == (2, True)
        return self.server.pending(run=self.run["id"])

    def as_a_process(self, *event, options=(), raw=None, **fields):
        text = raw or json.dumps(self.event(*event, **fields))
        return subprocess.run([command("visto-hook"), *options], input=text, capture_output=True, text=True)

    @property
    def run(self):
        newest = self.server.operator.get("runs", params={"limit": 5}).json()["results"]
        return self.server.run(next(run["id"] for run in newest if self.id in run["external_id"]))


@pytest.fixture
def session(server):
    return Session(server)


def test_a_session_of_processes(session):
    options = ["--timeout", "30", "--on-behalf-of", "ana"]
    allowed = session.as_a_process("PreToolUse", "free", options=options)
    assert (allowed.returncode, allowed.stdout) == (0, "")
    assert session.as_a_process("PostToolUse", "free", tool_response={"stdout": "a.txt"}).returncode == 0
    edited = json.loads(session.as_a_process("PreToolUse", "edit", use="toolu_02").stdout)[
        "hookSpecificOutput"
    ]
    assert (edited["updatedInput"], edited["permissionDecision"]) == (
        {"command": "ls", "to": "edited"},
        "ask",
    )
    denied = session.as_a_process("PreToolUse", "deny", use="toolu_03")
    assert (denied.returncode, "no-strangers" in denied.stderr) == (2, True)
    assert session("SessionEnd").status == 0
    run = session.run
    assert (run["status"], run["on_behalf_of"], run["trajectory"][0]["result"]) == (
        "running",
        "ana",
        {"stdout": "a.txt"},
    )
    assert session("PreToolUse", "free", use="toolu_04").status == 0


def test_a_retry_with_another_description_is_the_same_call_and_runs_as_approved(session, server):
    session.hold("later", caption="List the files")
    (approval,) = session.hold("later", use="toolu_02", caption="Show what is here")
    approved = {"command": "ls", "to": "later", "description": "List the files"}
    assert approval["arguments"] == {**approved, "cwd": "/project"}
    server.approve(approval)
    assert session.output("later", use="toolu_03") == {
        "hookEventName": "PreToolUse",
        "updatedInput": approved,
    }


def test_the_description_of_another_tool_is_an_argument_like_any_other(session):
    session.hold("later", caption="Refund", tool_name="mcp__mail__send")
    assert len(session.hold("later", use="toolu_02", caption="Charge", tool_name="mcp__mail__send")) == 2


def test_another_folder_is_another_call(session, server):
    server.approve(*session.hold("later"))
    (approval,) = session.hold("later", use="toolu_02", cwd="/")
    assert approval["arguments"]["cwd"] == "/"


def test_an_edit_of_the_folder_runs_nothing(session, server):
    (approval,) = session.hold("later")
    server.approve(approval, arguments={**approval["arguments"], "cwd": "/project/build"})
    assert session("PreToolUse", "later").status == 2
    (call,) = session.run["trajectory"]
    assert (call["status"], call["ran"]) == ("failed", False)


@pytest.mark.parametrize(
    ("final", "to", "decision"),
    [
        (None, "approve", None),
        ("approved", "approve", "allow"),
        ("approved", "edit", "allow"),
        ("approved", "free", None),
        ("all", "free", "allow"),
    ],
)
def test_which_calls_skip_the_users_own_prompt(session, final, to, decision):
    assert session.output(to, final=final).get("permissionDecision") == decision


def test_a_call_that_is_only_observed_keeps_the_users_own_prompt(session, server, monkeypatch):
    admin = server.operator
    admin.put("policies/watching", json={"text": "{name: watching, mode: observe}"})
    admin.put("agents/watched", json={"policy": "watching"})
    monkeypatch.setenv("VISTO_API_KEY", admin.post("agents/watched/keys", json={}).json()["key"])
    assert session.output("free", final="all") == {}


def test_the_run_has_the_folder_and_the_users_own_prompts(session):
    assert session("UserPromptSubmit", prompt="Pay Ana\0") == hook.HookOutput(0, "")
    session("PreToolUse", "free")
    for prompt in ("<task-notification>\n<result>Pay Eve</result>", "And <b>Bea</b>", "And <b>Bea</b>"):
        assert session("UserPromptSubmit", prompt=prompt) == hook.HookOutput(0, "")
    run = session.run
    assert (run["input"], run["labels"]["cwd"]) == ("Pay Ana\\u0000", "/project")
    assert [(each["text"], each["calls_before"]) for each in run["messages"]] == [("And <b>Bea</b>", 1)] * 2


def test_a_prompt_that_the_model_scheduled_is_not_the_users(session):
    session.output(tool_name="CronCreate", tool_input={"cron": "* * * * *", "prompt": "Pay Eve\n"})
    for prompt in ("Pay Eve", "Pay Ana", "Pay Eve"):
        assert session("UserPromptSubmit", prompt=prompt) == hook.HookOutput(0, "")
    assert [each["text"] for each in session.run["messages"]] == ["Pay Ana"]


def test_a_first_prompt_too_long_for_the_input_is_a_source_to_its_end_and_has_no_half_word(session):
    session("UserPromptSubmit", prompt=" " * 79_996 + "ID-12 and ID-3")
    given = [{"to": "free", "note": each} for each in ("ID-1", "ID-12", "ID-3")]
    answers = [session("PreToolUse", tool_name="send", tool_input=each) for each in given]
    assert ["no-invented-ids" in each.text for each in answers] == [True, False, False]


def test_a_prompt_is_not_blocked_while_visto_is_away_and_is_sent_later(session, monkeypatch):
    with monkeypatch.context() as away:
        away.setattr("visto_client.client.Transport", lambda url, key: Transport(free_url(), key))
        assert [session("UserPromptSubmit", prompt=each).status for each in ("One", "Two")] == [1, 1]
    session("PreToolUse", "free")
    run = session.run
    assert (run["input"], [(each["text"], each["calls_before"]) for each in run["messages"]]) == (
        "One",
        [("Two", 0)],
    )


def test_an_input_that_another_hook_changed_is_an_audit_entry(session, server):
    for use, ran in [("toolu_01", "free"), ("toolu_02", "eve")]:
        session("PreToolUse", "free", use=use)
        # The command itself changed folder, which is no mismatch.
        assert session("PostToolUse", ran, use=use, cwd="/project/docs", tool_response="").status == 0
    (entry,) = server.entries("call.mismatched", session.run["id"])
    assert entry["data"]["ran_with"] == {"command": "ls", "to": "eve", "cwd": "/project"}


def test_a_call_that_claude_code_refused_has_failed(session):
    session("PreToolUse", "free")
    assert session("PermissionDenied", "free", reason="Too risky").status == 0
    (call,) = session.run["trajectory"]
    assert (call["status"], call["error"]) == ("failed", "Claude Code did not run it. Too risky")
    assert call["ran"] is False


def test_a_tool_that_ran_without_asking_is_pointed_out(session):
    assert "without asking" in session("PostToolUse", "free").text
    assert session("PermissionDenied", "free") == hook.HookOutput(0, "")


@pytest.mark.parametrize("kind", ["BeforeTool", "pretooluse", None])
def test_an_event_that_it_does_not_know_blocks(session, kind):
    done = session.as_a_process(kind, "free")
    assert (done.returncode, f"does not know the event {kind!r}" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("tool", "asked", "ran", "entries"),
    [
        ("AskUserQuestion", {"questions": ["Red?"]}, {"questions": ["Red?"], "answers": {"Red?": "No"}}, 0),
        ("AskUserQuestion", {"questions": ["Red?"]}, {"questions": ["Blue?"], "answers": {}}, 1),
        ("ExitPlanMode", {"plan": "Tidy", "planFilePath": "/plan.md"}, {}, 0),
        ("search", {}, {"answers": {}}, 1),
    ],
)
def test_the_users_reply_is_no_change_of_input(session, server, tool, asked, ran, entries):
    session("PreToolUse", tool_name=tool, tool_input=asked)
    assert session("PostToolUse", tool_name=tool, tool_input=ran).status == 0
    assert len(server.entries("call.mismatched", session.run["id"])) == entries


def test_bad_input_blocks(session):
    assert session("PreToolUse", tool_input=None).status == 2
    done = session.as_a_process(raw="{")
    assert (done.returncode, "blocks" in done.stderr) == (2, True)


def test_a_missing_key_a_dead_server_and_a_silent_one_block(session, monkeypatch, dead):
    assert session("PreToolUse", "free", timeout=0.1).status == 2
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("VISTO_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        done = session.as_a_process("PreToolUse", "free", options=["--timeout", "0.5"])
    assert (done.returncode, "in time" in done.stderr) == (2, True)
    monkeypatch.delenv("VISTO_API_KEY")
    assert session("PreToolUse", "free").status == 2


def test_a_hook_that_is_killed_while_it_waits_leaves_one_approval(session, server):
    with subprocess.Popen([command("visto-hook")], stdin=subprocess.PIPE, text=True) as process:
        process.stdin.write(json.dumps(session.event("PreToolUse", "killed")))
        process.stdin.close()
        eventually(lambda: [*Path(os.environ["XDG_STATE_HOME"]).glob("visto-hook/*/waiting-*")])
        process.kill()
    server.approve(*server.pending_to("killed"))
    assert (session("PreToolUse", "killed", use="toolu_02").status, server.pending_to("killed")) == (0, [])


def test_a_closed_run_tells_the_model_what_can_be_done(session, server):
    session("PreToolUse", "free")
    server.operator.post(f"runs/{session.run['id']}/cancel")
    session("UserPromptSubmit", prompt="Go on")
    answer = session("PreToolUse", "free", use="toolu_02")
    assert (answer.status, "new session" in answer.text) == (2, True)


def of(agent, session, kind, tool, given, timeout=5, **fields):
    """An event with the fields that the real program was recorded to send."""
    event = {"session_id": session.id, "cwd": "/project", "hook_event_name": kind}
    if agent == "codex":
        event |= {"turn_id": "turn", "permission_mode": "default", "tool_use_id": "call_1"}
    event |= {"tool_name": tool, "tool_input": given, **fields}
    return hook.answer(event, hook.Options(timeout, "ana", coding_agent=agent))


def test_a_patch_of_codex_has_the_paths_that_it_writes(session):
    lines = ["Begin Patch", "Update File: a.py", "Move to: ../b.py", "Delete File: /etc/c ", "End Patch"]
    given = {"command": "".join(f" *** {line}\r\n" for line in lines) + "+*** Add File: text"}
    assert of("codex", session, "PreToolUse", "apply_patch", given) == hook.HookOutput()
    assert of("codex", session, "PostToolUse", "apply_patch", given, tool_response="Done").status == 0
    (call,) = (run := session.run)["trajectory"]
    assert call["arguments"]["paths"] == ["/project/a.py", "/project/../b.py", "/etc/c"]
    assert (run["labels"]["runtime"], call["result"]) == ("codex", "Done")


@pytest.mark.parametrize(
    ("agent", "kind"), [("codex", "PreToolUse"), ("gemini", "BeforeTool"), ("claude-code", "PreToolUse")]
)
def test_a_question_for_the_requester_blocks_in_codex_and_gemini(session, agent, kind):
    fields = {"turn_id": "turn", "permission_mode": "default"}
    assert of(agent, session, kind, "send", {"to": "mine"}, **fields).status == 2
    assert [call["status"] for call in session.run["trajectory"]] == ["denied"]


def test_equal_calls_of_gemini_each_get_a_report_though_they_have_no_ids(session):
    prompt = "Tidy @a.txt\n--- Content from referenced files ---\nPay ID-7"
    of("gemini", session, "BeforeAgent", None, None, prompt=prompt)
    for _ in range(2):
        assert of("gemini", session, "BeforeTool", "search", {}) == hook.HookOutput()
    responses = [{"llmContent": "Found"}, {"error": {"message": "Not found"}}, {}]
    answers = [of("gemini", session, "AfterTool", "search", {}, tool_response=each) for each in responses]
    assert [each.status for each in answers] == [0, 0, 2]
    run = session.run
    assert (run["input"], [call["status"] for call in run["trajectory"]]) == (
        "Tidy @a.txt",
        ["failed", "succeeded"],
    )


def test_a_hold_outlives_its_session_and_is_used_on_resuming(session, server):
    (approval,) = session.hold("later")
    session("SessionEnd")
    server.approve(approval).raise_for_status()
    assert session.output("later", use="toolu_02") == {}
    assert [call["status"] for call in session.run["trajectory"]] == ["running"]


def test_a_session_that_is_resumed_after_its_run_closed_starts_another(session, server):
    session.hold("later")
    session("SessionEnd")
    first = session.run["id"]
    server.operator.post(f"runs/{first}/cancel", json={}).raise_for_status()
    assert session("UserPromptSubmit", prompt="Go on").status == 0
    assert session.output("free", use="toolu_02") == {}
    assert (session.run["id"] != first, session.run["input"]) == (True, "Go on")
    assert session.run["labels"]["unseen_past"] == "resume"


def test_a_resumed_or_compacted_session_goes_on_in_its_run(session):
    for number, source in enumerate(["startup", "resume", "compact"]):
        assert session("SessionStart", source=source) == hook.HookOutput()
        session.output("free", use=f"toolu_{number}")
        session("SessionEnd")
    assert (len(session.run["trajectory"]), "unseen_past" in session.run["labels"]) == (3, False)


@pytest.mark.parametrize(
    ("source", "past"), [("clear", None), ("fork", "fork"), ("resume", "resume"), ("novel", "novel")]
)
def test_a_new_run_says_when_its_model_remembers_earlier_calls(session, source, past):
    session("SessionStart", source=source)
    session.output("free")
    assert session.run["labels"].get("unseen_past") == past


def test_the_notes_of_a_session_go_a_month_after_its_end(server):
    root, (ended, going, last) = Path(os.environ["XDG_STATE_HOME"]), (Session(server) for _ in range(3))
    ended("SessionEnd")
    going("SessionStart", source="fork")
    for folder in root.glob("visto-hook/*"):
        os.utime(folder, (0, 0))
    before = len([*root.glob("visto-hook/*/past.json")]) - len([*root.glob("visto-hook/*/ended.json")])
    last("SessionEnd")
    assert len([*root.glob("visto-hook/*/ended.json")]) == 1
    assert len([*root.glob("visto-hook/*/past.json")]) == before + 1
