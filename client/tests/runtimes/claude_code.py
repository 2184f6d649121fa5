"""The events that Claude Code sends to its hook. `tests/live` has Claude Code itself."""

import json
import uuid

from tests.runtimes import deliver, retrying
from visto_client import hook

IN_THIS_PROCESS = True
CANNOT = {"a_tool_that_says_it_did_nothing_is_recorded_so": "Its tools are not the client's."}
CANNOT["a_question_waits_for_the_users_later_answer"] = "Its prompt stays open until it is answered."


def play(scene):
    options = hook.Options(timeout=5 if scene.wait else 0.01, on_behalf_of=scene.user)

    def answer(kind, **fields):
        return hook.answer(
            {"session_id": scene.run, "cwd": "/project", "hook_event_name": kind, **fields}, options
        )

    def call(
        arguments, tool="mcp__mail__send", function=lambda **given: deliver(scene.folder, **given), **more
    ):
        use = {"tool_name": tool, "tool_use_id": uuid.uuid4().hex, **more}
        before = answer("PreToolUse", tool_input=arguments, permission_mode="default", **use)
        if before.status:
            return None if "pending" in before.text else before.text
        output = json.loads(before.text)["hookSpecificOutput"] if before.text else {}
        if output.get("permissionDecisionReason", "").startswith("Please confirm") and not scene.answer:
            # Claude Code tells its hooks nothing of this.
            return "The user declined."
        use["tool_input"] = output.get("updatedInput", arguments)
        try:
            result = function(**use["tool_input"])
        except RuntimeError as error:
            answer("PostToolUseFailure", error=str(error), **use)
            return str(error)
        answer("PostToolUse", tool_response=result, **use)
        return f"{result}\n{output.get('additionalContext', '')}"

    for text in () if (scene.folder / "told").exists() else scene.chat[::2]:
        answer("UserPromptSubmit", prompt=text)
    if scene.delegated:
        # A sub-agent works on in the background, in the same session.
        call({"prompt": scene.brief}, "Agent", lambda prompt: {"prompt": prompt, "status": "Started"})
        answer("UserPromptSubmit", prompt=scene.brief, agent_id="a1")
        answer("UserPromptSubmit", prompt=f"<task-notification>{scene.brief}</task-notification>")
    more = {"agent_id": "a1"} if scene.delegated else {}
    told = retrying(scene, lambda arguments: call(arguments, **more))
    if told is not None:
        answer("SessionEnd")
    return told
