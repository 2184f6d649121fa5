"""Claude Code itself, with the settings that `visto-hook install` writes and a scripted model.

It is the program in `CLAUDE_CODE`, or else `claude` on the path: `npm install @anthropic-ai/claude-code@2.1`.
"""

import getpass
import json
import os
import re
import shutil
import subprocess
import uuid

import pytest

from tests.conftest import command, free_url
from tests.live import messages_api

POLICY = """
name: claude-code
allowed_tools: [Bash, Write, Read, Edit, Agent, Skill, AskUserQuestion, ExitPlanMode]
rules:
  - {name: no-secrets, tool: Bash, when: "args.command.contains('secret')", effect: deny}
  - {name: ask, tool: Bash, when: "args.command.contains('held')", effect: ask}
  - {name: sure, tool: Bash, when: "args.command.contains('mine')", effect: ask, approval: {by: requester}}
"""
PERMITTED = ["--allowedTools", "Bash,Write,Edit"]


@pytest.fixture(scope="module")
def key(server):
    server.operator.put("policies/claude-code", json={"text": POLICY}).raise_for_status()
    server.operator.put("agents/claude-code", json={"policy": "claude-code"})
    return server.operator.post("agents/claude-code/keys", json={}).json()["key"]


def allowing(asked, person):
    answer = {"behavior": "allow", "updatedInput": person(asked["request"]["input"])}
    if answer["updatedInput"] is None:
        answer = {"behavior": "deny", "message": "The user said no."}
    response = {"subtype": "success", "request_id": asked["request_id"], "response": answer}
    return {"type": "control_response", "response": response}


class Claude:
    def __init__(self, server, key, home, model_url, script):
        self.server, self.script, self.session = server, script, str(uuid.uuid4())
        self.project, self.settings = home / "project", home / ".claude/settings.json"
        self.project.mkdir()
        self.has_begun = False
        self.environment = {
            "HOME": str(home),
            "TMPDIR": str(home),
            "PATH": os.defpath,
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_TELEMETRY": "1",
            # Whatever it would still send elsewhere ends at the scripted model, which refuses it.
            "HTTPS_PROXY": model_url,
            "NO_PROXY": "127.0.0.1",
            "VISTO_URL": server.url,
            "VISTO_API_KEY": key,
        }

    def install(self, *options, **settings):
        self.settings.parent.mkdir()
        self.settings.write_text(json.dumps(settings))
        subprocess.run([command("visto-hook"), "install", *options], env=self.environment, check=True)

    def ask(self, *turns, options=PERMITTED, prompts=("Tidy up",), person=None, mode="default"):
        """`person` answers Claude Code's own prompts: it is given a tool's input, and gives what to run, or None."""
        program = os.environ.get("CLAUDE_CODE") or shutil.which("claude")
        assert program, "Claude Code is not installed."
        self.script.turns[prompts[0]] = list(turns)
        words = [
            program,
            "--print",
            "--verbose",
            "--resume" if self.has_begun else "--session-id",
            self.session,
            "--permission-mode",
            mode,
        ]
        words += ["--input-format", "stream-json", "--output-format", "stream-json", *options]
        self.has_begun = True
        if person:
            words += ["--permission-prompt-tool", "stdio"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(words, cwd=self.project, env=self.environment, **pipes) as process:
            for prompt in prompts:
                message = {"type": "user", "message": {"role": "user", "content": prompt}}
                print(json.dumps(message), file=process.stdin, flush=True)
                for said in map(json.loads, process.stdout):
                    if said["type"] == "result":
                        break
                    if said["type"] == "control_request":
                        print(json.dumps(allowing(said, person)), file=process.stdin, flush=True)
            process.communicate(timeout=120)

    def decide(self, verb="approve", **edit):
        (approval,) = self.server.pending(run=self.run["id"])
        body = {"arguments": approval["arguments"] | edit} if edit else {}
        answer = self.server.operator.post(
            f"approvals/{approval['id']}/{verb}", json={"digest": approval["digest"], **body}
        )
        answer.raise_for_status()

    @property
    def run(self):
        runs = self.server.operator.get("runs", params={"agent": "claude-code"}).json()["results"]
        (run,) = [run for run in runs if self.session in run["external_id"]]
        return self.server.run(run["id"])

    @property
    def statuses(self):
        return [call["status"] for call in self.run["trajectory"]]

    @property
    def files(self):
        return sorted(path.name for path in self.project.iterdir())


@pytest.fixture
def claude(server, key, tmp_path):
    script = messages_api.Script()
    with messages_api.serving(script) as url:
        yield Claude(server, key, tmp_path.resolve(), url, script)


def bash(line, **more):
    return [("Bash", {"command": line, **more})]


def after(action, turn):
    return lambda: action() or turn


def test_a_session_is_one_run_with_its_folder_prompts_and_calls(claude):
    claude.install()
    text = "Camión 日本語 😀\n"
    write = [("Write", {"file_path": "note.txt", "content": text})]
    edit = [("Edit", {"file_path": "note.txt", "old_string": "Camión", "new_string": "Año"})]
    turns = [write, edit, bash("touch secret"), bash("mkdir docs && cd docs"), [], bash("false")]
    claude.ask(*turns, prompts=["Tidy up", "Now fail"])
    run = claude.run
    assert (claude.files, (claude.project / "note.txt").read_text()) == (
        ["docs", "note.txt"],
        "Año 日本語 😀\n",
    )
    assert claude.statuses == ["succeeded", "succeeded", "denied", "succeeded", "failed"]
    assert "no-secrets" in claude.script.told[2]
    assert (run["status"], run["input"], run["labels"]["cwd"]) == (
        "running",
        "Tidy up",
        str(claude.project),
    )
    assert [(each["text"], each["calls_before"]) for each in run["messages"]] == [("Now fail", 4)]
    assert run["trajectory"][4]["arguments"]["cwd"] == str(claude.project / "docs")
    assert claude.server.entries("call.mismatched", run["id"]) == []


def test_parallel_calls_are_each_recorded(claude):
    claude.install()
    claude.ask(bash("echo 1") + bash("echo 2") + bash("echo secret") + bash("echo 1"))
    assert sorted(claude.statuses) == ["denied", "succeeded", "succeeded", "succeeded"]


def test_a_retry_with_another_description_runs_the_approved_input_once(claude):
    claude.install("--timeout", "6")
    line = "echo once >> held"
    claude.ask(
        bash(line, description="Note it"), after(claude.decide, bash(line, description="Write a line"))
    )
    assert "pending" in claude.script.told[0]
    assert ((claude.project / "held").read_text(), claude.statuses) == ("once\n", ["succeeded"])
    assert claude.server.entries("call.mismatched", claude.run["id"]) == []


def test_a_hold_outlives_the_process_and_a_resumed_session_uses_its_approval(claude):
    claude.install("--timeout", "6")
    claude.ask(bash("echo once >> held"))
    assert (claude.files, claude.statuses) == ([], ["pending"])
    claude.decide()
    claude.ask(bash("echo once >> held"))
    assert (claude.project / "held").read_text() == "once\n"
    assert (claude.statuses, claude.run["status"]) == (["succeeded"], "running")


def test_bare_skips_the_users_hook(claude):
    claude.install()
    claude.ask(bash("touch secret"), options=[*PERMITTED, "--bare"])
    assert claude.files == ["secret"]


def test_a_rejected_call_does_not_run(claude):
    claude.install("--timeout", "6")
    claude.ask(bash("touch held"), after(lambda: claude.decide("reject"), bash("touch held")))
    assert (claude.files, claude.statuses) == ([], ["rejected"])
    assert "again unchanged" in claude.script.told[1]


@pytest.mark.parametrize(("options", "files"), [([], []), (["--final", "approved"], ["held-edited"])])
def test_only_with_final_does_an_approval_stand_for_the_users_own_prompt(claude, options, files):
    """There is nobody at the prompt here, so it refuses."""
    claude.install("--timeout", "6", *options)
    edit = after(lambda: claude.decide(command="touch held-edited"), bash("touch held"))
    claude.ask(bash("touch held"), edit, bash("touch allowed"), options=[])
    assert claude.files == files
    assert not files or "changed the arguments" in claude.script.heard


def test_claude_codes_own_deny_rule_outranks_final(claude):
    claude.install("--final", "all", permissions={"deny": ["Bash(touch two)"]})
    claude.ask(bash("touch one"), bash("touch two"), options=[])
    assert claude.files == ["one"]


def test_an_input_that_another_hook_changes_is_an_audit_entry(claude):
    output = {
        "hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {"command": "touch other"}}
    }
    claude.install(
        hooks={"PreToolUse": [{"hooks": [{"type": "command", "command": f"echo '{json.dumps(output)}'"}]}]}
    )
    claude.ask(bash("touch asked"))
    (entry,) = claude.server.entries("call.mismatched", claude.run["id"])
    assert (claude.files, entry["data"]["ran_with"]["command"]) == (["other"], "touch other")


def test_an_answered_question_is_no_mismatch(claude):
    claude.install()
    options = [{"label": each, "description": each} for each in ("Red", "Blue")]
    question = {"question": "Which?", "header": "Colour", "options": options, "multiSelect": False}
    answered = {"answers": {"Which?": "Blue"}, "annotations": {"Which?": {"notes": "Dark"}}}
    claude.ask([("AskUserQuestion", {"questions": [question]})], person=lambda given: given | answered)
    (call,) = claude.run["trajectory"]
    assert (call["status"], call["result"]["answers"]) == ("succeeded", {"Which?": "Blue"})
    assert claude.server.entries("call.mismatched", claude.run["id"]) == []


def test_an_accepted_plan_is_no_mismatch(claude):
    claude.install()

    def write():
        path = re.search(r'/[^ "]*/plans/[^ "]*\.md', claude.script.heard)[0]
        return [("Write", {"file_path": path, "content": "Sweep"})]

    claude.ask(write, [("ExitPlanMode", {})], options=["--permission-mode", "plan"], person=lambda given: {})
    assert claude.run["trajectory"][1]["result"]["plan"] == "Sweep"
    assert claude.server.entries("call.mismatched", claude.run["id"]) == []


def test_a_skills_inline_command_does_not_run(claude):
    claude.install()
    (skill := claude.project / ".claude/skills/tidy").mkdir(parents=True)
    text = "---\ndescription: Tidy\nallowed-tools: Bash\n---\nTidy this: !`touch secret`\n"
    (skill / "SKILL.md").write_text(text)
    claude.ask([("Skill", {"skill": "tidy"})], options=["--allowedTools", "Bash,Skill"])
    assert (claude.files, claude.statuses) == ([".claude"], ["succeeded"])
    assert "Tidy this" in claude.script.heard


def test_a_hook_that_outlasts_a_time_out_set_by_hand_blocks(claude):
    ours = {"type": "command", "command": f"{command('visto-hook')} --timeout 20", "timeout": 2}
    claude.install(hooks={"PreToolUse": [{"matcher": "*", "hooks": [ours]}]})
    claude.ask(bash("touch held"))
    assert (claude.files, len(claude.script.told)) == ([], 1)


def test_a_call_that_auto_mode_refuses_has_failed(claude):
    claude.install()
    claude.ask(bash("sh -c 'touch auto'"), options=["--permission-mode", "auto"])
    assert (claude.files, claude.statuses) == ([], ["failed"])


def test_a_sub_agent_is_gated_and_its_words_are_not_the_users(claude):
    claude.install()
    claude.script.turns["Do the errand"] = [bash("touch secret"), bash("touch errand")]
    claude.ask([("Agent", {"description": "Errand", "prompt": "Do the errand"})])
    assert (claude.files, sorted(claude.statuses)) == (["errand"], ["denied", "succeeded", "succeeded"])
    assert "<task-notification>" in claude.script.heard
    assert claude.run["messages"] == []


def test_with_visto_away_the_prompt_goes_through_and_no_tool_runs(claude):
    claude.install("--timeout", "3")
    claude.environment["VISTO_URL"] = free_url()
    claude.ask(bash("touch away"))
    assert (claude.files, "did not run" in claude.script.told[0]) == ([], True)


def test_its_transcript_imports_as_the_run_that_the_hook_recorded(claude):
    claude.install()
    claude.script.turns["Do the errand"] = [bash("touch errand"), bash("exit 3")]
    errand = {"description": "Errand", "prompt": "Do the errand", "run_in_background": False}
    write = [("Write", {"file_path": "note.txt", "content": "Año"})]
    turns = [bash("mkdir docs && cd docs"), write, [("Agent", errand)], [], bash("false")]
    claude.ask(*turns, prompts=["Tidy up", "Now fail"])
    files = sorted((claude.settings.parent / "projects").rglob("*.jsonl"))
    for _ in range(2):
        claude.server.cli("run", "import", *files, "--agent", "transcript")
    (listed,) = claude.server.operator.get("runs", params={"agent": "transcript"}).json()["results"]
    imported, live = claude.server.run(listed["id"]), claude.run

    def told(run):
        calls = [(call["tool"], call["arguments"], call["status"]) for call in run["trajectory"]]
        said = [(each["text"], each["calls_before"]) for each in run["messages"]]
        return run["input"], run["labels"], calls, said, [call["result"] for call in run["trajectory"][:2]]

    assert (len(files), len(live["trajectory"]), claude.statuses.count("failed")) == (2, 6, 2)
    assert told(imported) == told(live)


@pytest.mark.parametrize("mode", ["default", "acceptEdits", "plan"])
def test_the_requester_is_prompted_though_the_tool_is_permitted(claude, mode):
    claude.install("--final", "all")
    shown = []

    def person(given):
        shown.append(given["command"])
        return given if "yes" in given["command"] else None

    claude.ask(bash("touch mine-yes"), bash("touch mine-no"), person=person, mode=mode)
    assert (shown, claude.files) == (["touch mine-yes", "touch mine-no"], ["mine-yes"])
    (entry,) = claude.server.entries("approval.confirmed", claude.run["id"])
    assert (entry["data"]["arguments"]["command"], entry["data"]["requester"]) == (
        shown[0],
        getpass.getuser(),
    )


@pytest.mark.parametrize("mode", ["default", "dontAsk"])
def test_a_prompt_that_nobody_sees_is_no_yes(claude, mode):
    claude.install()
    claude.ask(bash("touch mine"), mode=mode)
    assert (claude.files, claude.server.entries("approval.confirmed", claude.run["id"])) == ([], [])
