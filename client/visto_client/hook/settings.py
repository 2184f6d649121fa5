"""Adds the hook to a settings file of Claude Code."""

import copy
import json
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any, NoReturn

from visto_client.hook.session import SESSION_EVENTS, TOOL_EVENTS, Options

# The start of a command that runs the hook, up to its flags.
_OURS = re.compile(
    r"""\s*(
        (?:\w+=\S*\s+ | env\s+ | uv\s+run\s+)*
        (?:(?:'[^']*' | "[^"]*")* (?:'[^']* | "[^"]* | [^\s'"]*) / | ["'])?  # Its folder, perhaps in quotes
        visto-hook (?:\.exe)? ["']?
    )(?:\s|$)""",
    re.VERBOSE,
)
_OR_BLOCK = " || exit 2"
# The hook must answer before Claude Code stops waiting for it.
_MARGIN = 10


class Unusable(Exception):
    pass


def users_file() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"


def install(path: Path, program: Path, options: dict[str, Any], user: str | None = None) -> bool:
    """Say whether the file changed. With no `options`, a hook that is there keeps its own.

    Runs are on behalf of `user`, unless the options name somebody.
    """
    path = path.resolve()
    before = _read(path)
    if before.get("disableAllHooks"):
        raise Unusable("It has disableAllHooks, so no tool would be gated. Remove that first.")
    settings = copy.deepcopy(before)
    hooks = _of_type(settings.setdefault("hooks", {}), dict, "hooks")
    present = {event: _ours(hooks, event) for event in (*TOOL_EVENTS, *SESSION_EVENTS)}
    # The tools that report must be the tools that ask.
    matchers = [group.get("matcher", "*") for group, _hook in present["PreToolUse"]] or ["*"]
    first = next((hook for found in present.values() for _group, hook in found), None)
    command, timeout = _command(first, program, options, user)
    for event, found in present.items():
        ours = {"command": command + _OR_BLOCK * (event == "PreToolUse"), "timeout": timeout}
        for _group, hook in found:
            hook.update(ours if options else ours | hook)
        if not found:
            groups = [{"matcher": each} for each in matchers] if event in TOOL_EVENTS else [{}]
            hooks.setdefault(event, []).extend(
                each | {"hooks": [{"type": "command", **ours}]} for each in groups
            )
    for _group, hook in _ours(hooks, "PreToolUse"):
        if hook.get("async") or hook.get("asyncRewake"):
            raise Unusable(
                "Its visto-hook for PreToolUse is async, so no tool would wait. Remove that first."
            )
        # Otherwise Claude Code runs the tool when the hook crashes or runs out of time.
        hook["onFailure"] = "block"
    # A skill's !`command` is no tool call, so no hook would see it.
    settings["disableSkillShellExecution"] = True
    if settings != before:
        _write(path, settings)
    return settings != before


def _command(
    present: dict[str, Any] | None, program: Path, options: dict[str, Any], user: str | None
) -> tuple[str, float]:
    timeout = int(Options(**options).timeout) + _MARGIN
    if present and not options:
        return present["command"].partition("||")[0].strip(), present.get("timeout", timeout)
    start = (
        found[1]
        if present and (found := _OURS.match(present["command"]))
        else shlex.quote(program.as_posix())
    )
    if user:
        options = {"on_behalf_of": user, **options}
    flags = [
        f"--{name.replace('_', '-')}={shlex.quote(str(value))}" for name, value in sorted(options.items())
    ]
    return " ".join([start, *flags]), timeout


def _ours(hooks: dict[str, Any], event: str) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """Each with its group."""
    where = f"hooks.{event}"
    return [
        (group, hook)
        for group in _of_type(hooks.get(event, []), list, where)
        for hook in _of_type(
            _of_type(group, dict, f"An item of {where}").get("hooks", []), list, f"{where}.hooks"
        )
        if isinstance(hook, dict) and _OURS.match(str(hook.get("command")))
    ]


def _of_type(value: Any, kind: type, where: str) -> Any:
    if not isinstance(value, kind):
        raise Unusable(f"{where} must be a JSON {'object' if kind is dict else 'array'}.")
    return value


def _read(path: Path) -> dict[str, Any]:
    if not path.exists() or not (stored := path.read_bytes()).strip():
        return {}
    try:
        settings = json.loads(stored, object_pairs_hook=_without_repeats, parse_constant=_not_a_number)
    except (ValueError, RecursionError) as error:
        raise Unusable(f"It is not valid JSON: {error}.") from None
    return _of_type(settings, dict, "It")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _value in pairs]
    if len(set(keys)) < len(keys):
        raise Unusable(f"It has the key {max(keys, key=keys.count)!r} twice, and one would be lost.")
    return dict(pairs)


def _not_a_number(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a number")


def _write(path: Path, settings: dict[str, Any]) -> None:
    """All at once: a running Claude Code reads the file again as it changes."""
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
