"""Adds the hook to a settings file of a coding agent."""

import copy
import json
import re
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any, NoReturn

from visto_client.hook.coding_agents import BY_NAME, CodingAgent, Moment
from visto_client.hook.session import Options

# The start of a command that runs the hook, up to its flags.
_OURS = re.compile(
    r"""\s*(
        (?:\w+=\S*\s+ | env\s+ | uv\s+run\s+)*
        (?:(?:'[^']*' | "[^"]*")* (?:'[^']* | "[^"]* | [^\s'"]*) / | ["'])?  # Its folder, perhaps in quotes
        visto-hook (?:\.exe)? ["']?
    )(?:\s|$)""",
    re.VERBOSE,
)
_DEFAULT = BY_NAME[Options.coding_agent]
# The hook must answer before the coding agent stops waiting for it.
_MARGIN = 10


class Unusable(Exception):
    pass


def install(
    path: Path, program: Path, options: dict[str, Any], user: str | None = None, agent: CodingAgent = _DEFAULT
) -> bool:
    """Say whether the file changed. With no `options`, a hook that is there keeps its own.

    Runs are on behalf of `user`, unless the options name somebody.
    """
    path = path.resolve()
    before = _read(path)
    if switch := agent.switched_off_by(before):
        raise Unusable(f"It has {switch}, so no tool would be gated. Remove that first.")
    settings = copy.deepcopy(before)
    hooks = _of_type(settings.setdefault("hooks", {}), dict, "hooks")
    present = {event: _ours(hooks, event) for event in agent.events}
    gate = next(event for event, moment in agent.events.items() if moment is Moment.BEFORE)
    # The tools that report must be the tools that ask.
    matchers = [group.get("matcher", "*") for group, _hook in present[gate]] or ["*"]
    first = next((hook for found in present.values() for _group, hook in found), None)
    if first and agent is not _DEFAULT and agent.name not in first["command"].partition("--for")[2]:
        raise Unusable(f"Its visto-hook lacks --for={agent.name}. Remove that hook first.")
    command, timeout = _command(first, program, options, user, agent)
    for event, found in present.items():
        ours = {"command": command + agent.or_block * (event == gate), "timeout": timeout}
        for _group, hook in found:
            hook.update(ours if options else ours | hook)
        if not found:
            is_of_a_tool = agent.events[event] not in (Moment.PROMPT, Moment.START, Moment.END)
            groups = [{"matcher": each} for each in matchers] if is_of_a_tool else [{}]
            hooks.setdefault(event, []).extend(
                each | {"hooks": [{"type": "command", **ours}]} for each in groups
            )
    gates = [hook for _group, hook in _ours(hooks, gate)]
    if any(hook.get("async") or hook.get("asyncRewake") for hook in gates):
        raise Unusable(f"Its visto-hook for {gate} is async, so no tool would wait. Remove that first.")
    agent.harden(settings, gates)
    if settings != before:
        _write(path, settings)
    return settings != before


def _command(
    present: dict[str, Any] | None,
    program: Path,
    options: dict[str, Any],
    user: str | None,
    agent: CodingAgent,
) -> tuple[str, float]:
    timeout = (int(Options(**options).timeout) + _MARGIN) * agent.ticks
    if present and not options:
        return present["command"].partition("||")[0].strip(), present.get("timeout", timeout)
    start = (
        found[1]
        if present and (found := _OURS.match(present["command"]))
        else shlex.quote(program.as_posix())
    )
    if user:
        options = {"on_behalf_of": user, **options}
    if agent is not _DEFAULT:
        options = {"for": agent.name, **options}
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
    """All at once: a running coding agent may read the file again as it changes."""
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
