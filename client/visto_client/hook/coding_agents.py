"""How the coding agents differ: their settings, their events, and what they can be told."""

import os
import re
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar

Json = dict[str, Any]


class Moment(Enum):
    BEFORE = auto()
    AFTER = auto()
    FAILED = auto()
    DENIED = auto()
    PROMPT = auto()
    START = auto()
    END = auto()


@dataclass(frozen=True)
class Verdict:
    """What the coding agent is told about a tool that may run."""

    # The input to run, if it is not the one that was asked about.
    input: Json | None = None
    # What an approver changed.
    note: str = ""
    # What the user must confirm first.
    question: str | None = None
    # Whether the coding agent's own prompt is skipped.
    is_final: bool = False


class CodingAgent:
    name: str
    title: str
    # In a run's labels and id, as an import of its sessions has it.
    runtime: str
    events: ClassVar[dict[str, Moment]]
    # What these tools do depends on the folder.
    read_the_folder: tuple[str, ...] = ()
    # The `description` of these is only a caption, which a model words anew each time.
    captioned: tuple[str, ...] = ()
    # How many of the unit of a hook's `timeout` make a second.
    ticks = 1
    # Ends the command before a tool. A hook that fails without a word would not block.
    or_block = ' || { [ $? = 2 ] || echo "visto-hook failed, so it blocks." >&2; exit 2; }'
    # What `install` tells its user.
    advice: tuple[str, ...] = ()

    def users_file(self) -> Path:
        raise NotImplementedError

    def output(self, verdict: Verdict) -> Json:
        raise NotImplementedError

    def switched_off_by(self, settings: Json) -> str | None:
        """Name the setting under which no hook would run."""
        return None

    def harden(self, settings: Json, gates: list[Json]) -> None:
        """Close the ways round the hooks in `gates` that settings can close."""

    def can_prompt(self, event: Json) -> bool:
        """Say whether the tool is known to wait for the user's yes, if the hook asks for one."""
        return False

    def users_words(self, event: Json) -> str | None:
        return None if event.get("agent_id") else event["prompt"]

    def exact_input(self, event: Json) -> Json:
        """Give the input to judge and to run."""
        return event["tool_input"]

    def added(self, event: Json, given: Json) -> Json:
        """Give the arguments that Visto sees beside the tool's own."""
        if event["tool_name"] in self.read_the_folder and "cwd" in event:
            return {"cwd": event["cwd"]}
        return {}

    def outcome(self, event: Json) -> tuple[Any, str | None]:
        """Give the result and the error of a tool that has run."""
        return event.get("tool_response"), None


class ClaudeCode(CodingAgent):
    name, title, runtime = "claude-code", "Claude Code", "claude-code"
    events: ClassVar = {
        "PreToolUse": Moment.BEFORE,
        "PostToolUse": Moment.AFTER,
        "PostToolUseFailure": Moment.FAILED,
        "PermissionDenied": Moment.DENIED,
        "UserPromptSubmit": Moment.PROMPT,
        "SessionStart": Moment.START,
        "SessionEnd": Moment.END,
    }
    read_the_folder = ("Bash", "PowerShell", "Monitor", "Glob", "Grep")
    captioned = ("Bash", "PowerShell", "Monitor", "Agent", "Task")
    or_block = " || exit 2"
    advice = (
        'It has "onFailure": "block", so a tool does not run if the hook fails or runs out of time.',
        "It has disableSkillShellExecution, since no hook sees a skill's inline shell commands.",
    )
    # It submits a sub-agent's answer as a prompt too, inside a tag such as <task-notification>.
    _NOT_THE_USERS = re.compile(r"\s*<[a-z]+(?:[-_][a-z]+)+[\s>]")

    def users_file(self) -> Path:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"

    def switched_off_by(self, settings: Json) -> str | None:
        return "disableAllHooks" if settings.get("disableAllHooks") else None

    def harden(self, settings: Json, gates: list[Json]) -> None:
        for hook in gates:
            # Otherwise the tool runs when the hook crashes or runs out of time.
            hook["onFailure"] = "block"
        # A skill's !`command` is no tool call, so no hook would see it.
        settings["disableSkillShellExecution"] = True

    def can_prompt(self, event: Json) -> bool:
        # Only Codex sends `turn_id`. Where its hook lacks `--for`, it would take `ask` for a yes.
        return event.get("permission_mode") in ("default", "acceptEdits", "plan") and "turn_id" not in event

    def users_words(self, event: Json) -> str | None:
        return None if self._NOT_THE_USERS.match(event["prompt"]) else super().users_words(event)

    def output(self, verdict: Verdict) -> Json:
        # Saying nothing leaves the user's own permission prompt in place, which `allow` skips.
        output: Json = {}
        if verdict.input is not None:
            output["updatedInput"] = verdict.input
        if verdict.note:
            output["additionalContext"] = verdict.note
        if verdict.question is not None:
            reason = f"Please confirm: {verdict.question}\n{verdict.note}".strip()
            output |= {"permissionDecision": "ask", "permissionDecisionReason": reason}
        elif verdict.is_final:
            output |= {"permissionDecision": "allow", "permissionDecisionReason": "Allowed in Visto."}
        elif verdict.note:
            output |= {"permissionDecision": "ask", "permissionDecisionReason": verdict.note}
        return output


class Codex(CodingAgent):
    name, title, runtime = "codex", "Codex", "codex"
    events: ClassVar = {
        "PreToolUse": Moment.BEFORE,
        "PostToolUse": Moment.AFTER,
        "UserPromptSubmit": Moment.PROMPT,
        "SessionStart": Moment.START,
        "SessionEnd": Moment.END,
    }
    read_the_folder = ("Bash",)
    advice = (
        "Start Codex, open /hooks and trust these hooks. Until then it skips them, and nothing is gated.",
        'No hook sees its web search. Set web_search = "disabled" in its config.toml.',
    )
    _FILE = re.compile(r"\*\*\* (?:Add File|Update File|Delete File|Move to): (.*)")

    def users_file(self) -> Path:
        return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "hooks.json"

    def added(self, event: Json, given: Json) -> Json:
        if event["tool_name"] != "apply_patch":
            return super().added(event, given)
        lines = (self._FILE.match(line.strip()) for line in given["command"].split("\n"))
        return {"paths": [str(Path(event["cwd"], found[1])) for found in lines if found]}

    def output(self, verdict: Verdict) -> Json:
        if verdict.input is None:
            return {}
        # It takes a new input only with `allow`.
        output = {"permissionDecision": "allow", "updatedInput": verdict.input}
        return output | {"additionalContext": verdict.note}


class Gemini(CodingAgent):
    name, title, runtime = "gemini", "Gemini CLI", "gemini-cli"
    events: ClassVar = {
        "BeforeTool": Moment.BEFORE,
        "AfterTool": Moment.AFTER,
        "BeforeAgent": Moment.PROMPT,
        "SessionStart": Moment.START,
        "SessionEnd": Moment.END,
    }
    read_the_folder = ("run_shell_command", "glob", "grep_search", "list_directory", "read_many_files")
    captioned = ("run_shell_command",)
    ticks = 1000
    advice = ("Gemini CLI runs no hook in a folder that it does not trust.",)

    def users_file(self) -> Path:
        return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()) / ".gemini/settings.json"

    def switched_off_by(self, settings: Json) -> str | None:
        config = settings.get("hooksConfig")
        if not isinstance(config, dict):
            return None
        if config.get("enabled") is False:
            return "hooksConfig.enabled set to false"
        return "visto-hook in hooksConfig.disabled" if "visto-hook" in str(config.get("disabled")) else None

    def users_words(self, event: Json) -> str | None:
        # It appends the text of each @file.
        return event["prompt"].partition("\n--- Content from referenced files ---")[0]

    def exact_input(self, event: Json) -> Json:
        # A rule needs the whole path, and given a part of one, `replace` looks for a file that fits.
        given = event["tool_input"]
        if event["tool_name"] in ("read_file", "write_file", "replace"):
            return given | {"file_path": str(Path(event["cwd"], given["file_path"]))}
        return given

    def outcome(self, event: Json) -> tuple[Any, str | None]:
        response = event["tool_response"]
        if error := response.get("error"):
            return None, error.get("message") or "It failed."
        return response.get("llmContent"), None

    def output(self, verdict: Verdict) -> Json:
        return {} if verdict.input is None else {"tool_input": verdict.input}


BY_NAME: dict[str, CodingAgent] = {each.name: each for each in (ClaudeCode(), Codex(), Gemini())}
