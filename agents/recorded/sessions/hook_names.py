"""A session's calls as `visto-hook` would have sent them, so that a policy means the same live."""

import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

Asked = tuple[str, Mapping[str, Any]]
# It takes a call as the model wrote it, and the session's folder, which may be unknown.
Translation = Callable[[str, Mapping[str, Any], str], Asked]

_CODEX_SHELLS = ("exec_command", "shell_command", "shell", "local_shell", "container.exec")
_PATCHED = re.compile(r"\*\*\* (?:Add File|Update File|Delete File|Move to): (.*)")
_GEMINI_READS_THE_FOLDER = ("run_shell_command", "glob", "grep_search", "list_directory", "read_many_files")
_GEMINI_TAKES_A_PATH = ("read_file", "write_file", "replace")


def of_codex(tool: str, given: Mapping[str, Any], folder: str) -> Asked:
    if tool in _CODEX_SHELLS and (line := shell_line(given.get("cmd", given.get("command")))):
        moved = given.get("workdir") or given.get("working_directory")
        cwd = _whole(folder, moved) if isinstance(moved, str) else folder
        return "Bash", {"command": line} | ({"cwd": cwd} if cwd else {})
    if tool == "apply_patch" and isinstance(patch := given.get("input"), str):
        lines = (_PATCHED.match(line.strip()) for line in patch.split("\n"))
        return tool, {"command": patch, "paths": [_whole(folder, found[1]) for found in lines if found]}
    if tool == "apply_patch" and isinstance(changes := given.get("changes"), dict):
        moves = (change.get("move_path") for change in changes.values() if isinstance(change, dict))
        paths = [_whole(folder, path) for path in (*changes, *moves) if isinstance(path, str)]
        return tool, {**given, "paths": paths}
    return tool, given


def of_gemini(tool: str, given: Mapping[str, Any], folder: str) -> Asked:
    # Earlier versions had other names for these.
    if tool == "search_file_content":
        tool = "grep_search"
    if tool == "read_file" and "file_path" not in given:
        given = {"file_path" if name == "absolute_path" else name: value for name, value in given.items()}
    if tool in _GEMINI_READS_THE_FOLDER and folder:
        return tool, {**given, "cwd": folder}
    if tool in _GEMINI_TAKES_A_PATH and isinstance(path := given.get("file_path"), str):
        return tool, {**given, "file_path": _whole(folder, path)}
    return tool, given


def shell_line(command: Any) -> str | None:
    """Return the line that a command runs, whether it is text or a list of words."""
    if isinstance(command, str):
        return command
    if not isinstance(command, list) or not all(isinstance(word, str) for word in command):
        return None
    is_wrapped = len(command) == 3 and command[1] in ("-c", "-lc")
    if is_wrapped and PurePosixPath(command[0]).name in ("sh", "bash", "zsh"):
        return str(command[2])
    return shlex.join(command)


def _whole(folder: str, path: str) -> str:
    if not folder:
        return path
    return str((PurePosixPath if folder.startswith("/") else PureWindowsPath)(folder, path))
