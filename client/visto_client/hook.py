"""`visto-hook`: a Claude Code command hook. Exit status 2 blocks the tool, so every failure ends in it."""

import argparse
import hashlib
import json
import os
import shutil
import sys
import threading
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from visto_client import ApprovalPending, Permit, Run, Unavailable, Visto, VistoError, adapting, values
from visto_client.errors import for_model


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Gate Claude Code's tools. Reads one hook event on standard input."
    )
    parser.add_argument(
        "--timeout", type=float, default=50, help="answer within this; keep it under the hook's own"
    )
    parser.add_argument("--on-behalf-of")
    options = parser.parse_args()
    # A hook that runs out of time does not block, so it must stop itself first.
    watchdog = threading.Timer(
        options.timeout, _block, ["The tool did not run. Visto did not answer in time."]
    )
    watchdog.daemon = True
    watchdog.start()
    try:
        event = json.loads(sys.stdin.buffer.read())
        visto = Visto(patience=options.timeout / 5)
        _Session(visto, event["session_id"], options.on_behalf_of).handle(event, wait=options.timeout * 0.8)
    except VistoError as error:
        _block(for_model(error))
    except BaseException as error:
        _block(f"visto-hook failed, so it blocks: {type(error).__name__}: {error}")


def _block(reason: str) -> NoReturn:
    try:
        print(reason, file=sys.stderr, flush=True)
    finally:
        os._exit(2)


class _Session:
    """Each event is a new process, so small files join them up. The server trusts none of them."""

    def __init__(self, visto: Visto, session_id: str, on_behalf_of: str | None) -> None:
        root = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "visto-hook"
        self._folder = root / _name(session_id, os.environ.get("VISTO_URL"), os.environ.get("VISTO_API_KEY"))
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._run: Run = visto.run(
            "Claude Code session",
            external_id=f"claude-code:{session_id[:100]}:{self._kept('start', uuid.uuid4().hex[:8])}",
            labels={"runtime": "claude-code"},
            on_behalf_of=on_behalf_of,
        )
        self._run.id = self._read("run")

    def handle(self, event: dict[str, Any], wait: float) -> None:
        kind, run = event["hook_event_name"], self._run
        if kind == "PreToolUse":
            self._before(event, wait)
        elif kind in ("PostToolUse", "PostToolUseFailure"):
            self._after(event, error=event.get("error") or "It failed." if kind.endswith("Failure") else None)
        elif kind == "SessionEnd":
            if run.id:
                run.do(run.finishing())
            shutil.rmtree(self._folder)

    def _before(self, event: dict[str, Any], wait: float) -> None:
        run, tool, arguments, use_id = (
            self._run,
            event["tool_name"],
            event["tool_input"],
            event["tool_use_id"],
        )
        self._kept("run", run.do(run.starting()))
        # A retry has a new tool_use_id, and must find the approval that the first try opened.
        waiting = f"waiting-{_name(tool, arguments)}"
        call_id = self._read(waiting) or use_id
        try:
            try:
                permit = run.do(run.asking(tool, arguments, call_id=call_id, wait=0))
            except ApprovalPending:
                # Before the wait, which this process may not outlive.
                self._kept(waiting, call_id)
                permit = run.do(run.asking(tool, arguments, call_id=call_id, wait=wait))
        except VistoError as error:
            if not isinstance(error, ApprovalPending | Unavailable):
                (self._folder / waiting).unlink(missing_ok=True)
            if getattr(error, "code", None) == "run_closed":
                _block("The tool did not run. Visto closed this run, so the user must start a new session.")
            raise
        (self._folder / waiting).unlink(missing_ok=True)
        if permit.done:
            _block(f"This call has already run. Its result: {adapting.as_text(permit.result)[:2000]}")
        self._kept(f"call-{_name(use_id)}", permit.call_id)
        # Saying nothing leaves the user's own permission prompt in place, which `allow` would skip.
        if permit.edited:
            note = adapting.edit_note(permit)
            decision = {
                "permissionDecision": "ask",
                "permissionDecisionReason": note,
                "updatedInput": permit.arguments,
            }
            print(
                json.dumps(
                    {
                        "hookSpecificOutput": {
                            "hookEventName": "PreToolUse",
                            **decision,
                            "additionalContext": note,
                        }
                    }
                )
            )

    def _after(self, event: dict[str, Any], error: str | None) -> None:
        name = f"call-{_name(event['tool_use_id'])}"
        if (call_id := self._read(name)) is None:
            _block("This tool ran without asking Visto. Add visto-hook to PreToolUse, with the same matcher.")
        if not self._run.do(
            self._run.reporting(Permit(call_id, {}), event.get("tool_response"), error=error)
        ):
            _block("The tool ran, but Visto could not record its result.")
        (self._folder / name).unlink()

    def _read(self, name: str) -> str | None:
        path = self._folder / name
        return path.read_text() if path.exists() else None

    def _kept(self, name: str, text: str) -> str:
        """Keep `text` unless a parallel hook was first, and return what is kept."""
        draft = self._folder / uuid.uuid4().hex
        draft.write_text(text)
        with suppress(FileExistsError):
            (self._folder / name).hardlink_to(draft)
        draft.unlink()
        return (self._folder / name).read_text()


def _name(*parts: Any) -> str:
    return hashlib.sha256(values.spelled(parts).encode()).hexdigest()[:32]
