"""What the hook does about each of Claude Code's events."""

import json
import re
import time
import uuid
from dataclasses import dataclass
from typing import Any, Self

from visto_client import ApprovalPending, Permit, Run, Unavailable, Visto, VistoError, adapting, values
from visto_client.hook import notes

# Exit statuses. After a warning Claude Code shows the text and goes on.
GO_ON, WARN, BLOCK = 0, 1, 2
TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionDenied")
SESSION_EVENTS = ("UserPromptSubmit", "SessionEnd")
# What these tools do depends on the folder. The tools for files are given whole paths.
_READ_THE_FOLDER = ("Bash", "PowerShell", "Monitor", "Glob", "Grep")
# The `description` of these is only a caption, which a model words anew each time.
_CAPTIONED = ("Bash", "PowerShell", "Monitor", "Agent", "Task")
# The result of these is what a sub-agent said.
_ANSWERED_BY_SUB_AGENTS = ("Agent", "Task", "TaskOutput")
# These tools put something to the user, and Claude Code writes the reply over these keys of their input.
_REPLIES = {"AskUserQuestion": ("answers", "annotations"), "ExitPlanMode": ("plan", "planFilePath")}
# The `prompt` that a model gives these comes back later in an event that is just like the user's own.
_SCHEDULING = ("CronCreate", "ScheduleWakeup")
# Claude Code submits a sub-agent's answer as a prompt too, inside a tag such as <task-notification>.
_NOT_THE_USERS = re.compile(r"\s*<[a-z]+(?:[-_][a-z]+)+[\s>]")
# The permission modes in which a hook's `ask` is known to reach the user.
_PROMPTING = ("default", "acceptEdits", "plan")


@dataclass(frozen=True)
class Options:
    timeout: float = 50
    on_behalf_of: str | None = None
    final: str | None = None


@dataclass(frozen=True)
class HookOutput:
    status: int = GO_ON
    text: str = ""


class Session:
    """One event of one session, which is one run."""

    def __init__(self, event: dict[str, Any], options: Options) -> None:
        self._event, self._options, self._kind = event, options, event["hook_event_name"]
        self._notes = notes.Notes(event["session_id"])
        # The user waits for a prompt, and one that cannot be sent now goes before the next call.
        self._visto = Visto(patience=0 if self._kind == "UserPromptSubmit" else options.timeout / 5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._visto.close()

    def answer(self) -> HookOutput:
        event = self._event
        match self._kind:
            case "UserPromptSubmit" if self._is_the_users(event["prompt"]):
                self._notes.keep(f"prompt-{time.time_ns():020}", event["prompt"])
                self._started()
            case "PreToolUse":
                return self._before()
            case "PostToolUse":
                return self._after(None)
            case "PostToolUseFailure":
                return self._after(event.get("error") or "It failed.")
            case "PermissionDenied":
                return self._after(f"Claude Code did not run it. {event.get('reason') or ''}".strip())
            case "SessionEnd":
                if (run := self._run()).id:
                    run.do(run.finishing())
                self._notes.drop_all()
        return HookOutput()

    def _is_the_users(self, prompt: str) -> bool:
        if self._event.get("agent_id") or _NOT_THE_USERS.match(prompt):
            return False
        return not self._notes.read(_scheduled(prompt))

    def _run(self, input: str | None = None) -> Run:
        start = self._notes.keep_text("start", uuid.uuid4().hex[:8])
        run = self._visto.run(
            values.plain(values.cut(input or "Claude Code session")),
            external_id=f"claude-code:{self._event['session_id'][:100]}:{start}",
            labels={"runtime": "claude-code", "cwd": values.plain(self._event.get("cwd", ""))},
            on_behalf_of=self._options.on_behalf_of,
        )
        run.id = self._notes.text("run")
        run.way_to_ask = "prompt" if self._event.get("permission_mode") in _PROMPTING else "never"
        return run

    def _started(self) -> Run:
        """With all that the user has said: the first prompt as its input, and the rest as messages."""
        prompts = self._notes.starting_with("prompt-")
        run = self._run(self._notes.read(prompts[0]) if prompts else None)
        if not run.id:
            self._notes.keep_text("run", run.do(run.starting()))
            # One that the input has only the start of is a message too.
            if prompts and len(self._notes.read(prompts[0]) or "") <= values.LONGEST_TEXT:
                self._notes.drop(prompts.pop(0))
        for prompt in prompts:
            if text := self._notes.read(prompt):
                run.add_message(text, id=prompt)
                run.do(run.sending())
            self._notes.drop(prompt)
        return run

    def _before(self) -> HookOutput:
        run, event = self._started(), self._event
        try:
            permit, was_held = self._ask(run)
        except VistoError as error:
            if getattr(error, "code", None) != "run_closed":
                raise
            return HookOutput(
                BLOCK, "The tool did not run. Visto closed this run, so the user must start a new session."
            )
        if permit.done:
            return HookOutput(
                BLOCK, f"This call has already run. Its result: {adapting.as_text(permit.result)[:2000]}"
            )
        to_run = dict(permit.arguments)
        if (folder := self._folder()) and to_run.pop("cwd", None) != folder["cwd"]:
            error_text = "The approver changed `cwd`, which Claude Code cannot be told to do."
            run.do(run.reporting(permit, error=error_text, started=False))
            return HookOutput(BLOCK, f"The tool did not run. {error_text} {adapting.edit_note(permit)}")
        self._notes.keep(self._use(), {"id": permit.call_id, "input": to_run, "folder": folder})
        if event["tool_name"] in _SCHEDULING:
            self._notes.keep(_scheduled(to_run.get("prompt")), True)
        # Saying nothing leaves the user's own permission prompt in place, which `allow` skips.
        output: dict[str, Any] = {}
        if values.spelled(to_run) != values.spelled(event["tool_input"]):
            output["updatedInput"] = to_run
        if permit.edited:
            note = adapting.edit_note(permit)
            output |= {
                "permissionDecision": "ask",
                "permissionDecisionReason": note,
                "additionalContext": note,
            }
        if permit.prompt is not None:
            reason = f"Please confirm: {permit.prompt}\n{output.get('permissionDecisionReason', '')}"
            output |= {"permissionDecision": "ask", "permissionDecisionReason": reason.strip()}
        elif self._is_final(permit, was_held):
            output |= {"permissionDecision": "allow", "permissionDecisionReason": "Allowed in Visto."}
        if not output:
            return HookOutput()
        return HookOutput(
            GO_ON, json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}})
        )

    def _ask(self, run: Run) -> tuple[Permit, bool]:
        """Also says whether the call was held."""
        tool, given = self._event["tool_name"], self._event["tool_input"]
        if not isinstance(given, dict):
            raise VistoError("Its input is not a JSON object.")
        arguments = given | self._folder()
        # A retry has a new tool_use_id, and must find the approval that the first try opened.
        essence = arguments | {"description": ""} if tool in _CAPTIONED else arguments
        waiting = f"waiting-{notes.name(tool, essence)}"
        earlier = self._notes.read(waiting)
        call_id, arguments = earlier or (self._event["tool_use_id"], arguments)
        try:
            try:
                permit = run.do(run.asking(tool, arguments, call_id=call_id, wait=0))
            except ApprovalPending:
                # Before the wait, which this process may not outlive.
                self._notes.keep(waiting, earlier := [call_id, arguments])
                permit = run.do(
                    run.asking(tool, arguments, call_id=call_id, wait=self._options.timeout * 0.8)
                )
        except VistoError as error:
            if not isinstance(error, ApprovalPending | Unavailable):
                self._notes.drop(waiting)
            raise
        self._notes.drop(waiting)
        return permit, bool(earlier)

    def _is_final(self, permit: Permit, was_held: bool) -> bool:
        """Never for a call that the policy would have stopped, if it did more than observe."""
        final = self._options.final
        return not permit.observed and (final == "all" or (final == "approved" and was_held))

    def _after(self, error: str | None) -> HookOutput:
        has_run, run = self._kind != "PermissionDenied", self._run()
        if (allowed := self._notes.read(self._use())) is None:
            unasked = (
                "This tool ran without asking Visto. Add visto-hook to PreToolUse, with the same matcher."
            )
            return HookOutput(BLOCK, unasked) if has_run else HookOutput()
        # Another hook, or the user at the prompt, may have changed the input since it was allowed.
        tool, ran = self._event["tool_name"], self._event["tool_input"]
        differs = has_run and _without_reply(tool, ran) != _without_reply(tool, allowed["input"])
        permit, result = Permit(allowed["id"], {}), self._event.get("tool_response")
        arguments = ran | allowed["folder"] if differs else None
        if not run.do(
            run.reporting(
                permit,
                result,
                error=error,
                arguments=arguments,
                started=has_run,
                by_model=tool in _ANSWERED_BY_SUB_AGENTS,
            )
        ):
            return HookOutput(
                BLOCK, "The tool ran, but Visto could not record its result." if has_run else ""
            )
        self._notes.drop(self._use())
        return HookOutput()

    def _folder(self) -> dict[str, str]:
        """As an argument, where it matters."""
        matters = self._event["tool_name"] in _READ_THE_FOLDER and "cwd" in self._event
        return {"cwd": self._event["cwd"]} if matters else {}

    def _use(self) -> str:
        return f"call-{notes.name(self._event['tool_use_id'])}"


def _scheduled(prompt: object) -> str:
    return f"scheduled-{notes.name(str(prompt).strip())}"


def _without_reply(tool: str, given: dict[str, Any]) -> str:
    """Spells an input, less the user's reply, which is recorded as the result."""
    reply = _REPLIES.get(tool, ())
    return values.spelled({key: value for key, value in given.items() if key not in reply})
