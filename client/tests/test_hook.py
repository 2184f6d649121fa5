import json
import os
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.conftest import command, eventually, example

SETTINGS = json.loads(example("claude-code.md", "json"))["hooks"]


@pytest.fixture
def hook():
    """Runs the command that the manual configures for the event."""
    session = uuid.uuid4().hex

    def run(event, to=None, *, use="toolu_01", options="", raw=None, killed_when=None, **fields):
        payload = {
            "session_id": session,
            "cwd": "/project",
            "permission_mode": "default",
            "hook_event_name": event,
        }
        payload |= {
            "tool_name": "Bash",
            "tool_input": {"command": "ls", "to": to},
            "tool_use_id": use,
            **fields,
        }
        line = SETTINGS[event][0]["hooks"][0]["command"].replace("visto-hook", f"visto-hook {options}")
        environment = {**os.environ, "PATH": str(Path(command("visto-hook")).parent)}
        # Without the manual's `|| exit 2`, which would hide a wrong status.
        words = line.partition("||")[0].split()
        if killed_when:
            with subprocess.Popen(words, stdin=subprocess.PIPE, env=environment, text=True) as process:
                process.stdin.write(json.dumps(payload))
                process.stdin.close()
                eventually(killed_when)
                return process.kill()
        return subprocess.run(
            words, input=raw or json.dumps(payload), env=environment, capture_output=True, text=True
        )

    return run


def test_a_session(hook, server):
    allowed = hook("PreToolUse", "free")
    assert (allowed.returncode, allowed.stdout) == (0, "")
    assert hook("PostToolUse", "free", tool_response={"stdout": "a.txt"}).returncode == 0

    for use in ("toolu_02", "toolu_03"):
        held = hook("PreToolUse", "slow-hook", use=use, options="--timeout 8")
        assert (held.returncode, "pending" in held.stderr) == (2, True)
    (approval,) = server.pending_to("slow-hook")
    server.approve(approval)
    assert hook("PreToolUse", "slow-hook", use="toolu_04").returncode == 0
    assert hook("PostToolUseFailure", "slow-hook", use="toolu_04", error="Exit code 1").returncode == 0
    assert hook("SessionEnd").returncode == 0

    run = server.run(approval["run"])
    assert [(call["result"], call["error"]) for call in run["trajectory"]] == [
        ({"stdout": "a.txt"}, None),
        (None, "Exit code 1"),
    ]
    assert run["status"] == "completed"
    assert hook("PreToolUse", "free").returncode == 0


def test_an_edit_replaces_the_input_and_keeps_the_users_own_prompt(hook):
    output = json.loads(hook("PreToolUse", "edit").stdout)["hookSpecificOutput"]
    assert (output["updatedInput"], output["permissionDecision"]) == (
        {"command": "ls", "to": "edited"},
        "ask",
    )


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"to": "deny"}, "no-strangers"),
        ({"to": "reject"}, "Not today"),
        ({"raw": "{"}, "blocks"),
        ({"tool_input": None}, "400"),
    ],
)
def test_refusals_and_bad_input_block(hook, fields, said):
    done = hook("PreToolUse", **fields)
    assert (done.returncode, said in done.stderr) == (2, True)


def test_a_missing_key_a_dead_server_and_a_silent_one_block(hook, monkeypatch, dead):
    assert hook("PreToolUse", "free", options="--timeout 2").returncode == 2
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("VISTO_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        done = hook("PreToolUse", "free", options="--timeout 1")
    assert (done.returncode, "in time" in done.stderr) == (2, True)
    monkeypatch.delenv("VISTO_API_KEY")
    assert hook("PreToolUse", "free").returncode == 2


def test_a_hook_that_is_killed_while_it_waits_leaves_one_approval(hook, server):
    def is_noted():
        return [*Path(os.environ["XDG_STATE_HOME"]).glob("visto-hook/*/waiting-*")]

    hook("PreToolUse", "killed", killed_when=is_noted)
    server.approve(*server.pending_to("killed"))
    assert (hook("PreToolUse", "killed", use="toolu_02").returncode, server.pending_to("killed")) == (0, [])


def test_a_closed_run_tells_the_model_what_can_be_done(hook, server):
    hook("PreToolUse", "free")
    (noted,) = Path(os.environ["XDG_STATE_HOME"]).glob("visto-hook/*/run")
    headers = {"Authorization": f"Bearer {server.key}"}
    server.operator.post(f"runs/{noted.read_text()}/finish", json={}, headers=headers)
    done = hook("PreToolUse", "free", use="toolu_02")
    assert (done.returncode, "new session" in done.stderr) == (2, True)
