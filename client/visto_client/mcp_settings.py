"""Reads the local servers out of an MCP client's settings file."""

import json
import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

_KEYS = ("mcpServers", "servers", "mcp_servers")
_ADDRESSES = ("url", "httpUrl", "serverUrl")
_FILTERS = ("includeTools", "excludeTools", "disabledTools", "enabled_tools", "disabled_tools")
_TEXT = r'("(?:[^"\\\n]|\\.)*"?)'
_COMMENT = re.compile(_TEXT + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.S)
_LAST_COMMA = re.compile(_TEXT + r"|,(?=\s*[\]}])")
_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]*?)(?::-([^{}]*))?\}")


class Unusable(Exception):
    pass


@dataclass(frozen=True)
class LocalServer:
    # Empty for a server that is served alone.
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    folder: str | None = None


def inherited() -> dict[str, str]:
    """Give the environment less Visto's own settings, since a server has no business with the agent's key."""
    return {name: value for name, value in os.environ.items() if not name.startswith("VISTO_")}


def read(path: Path) -> tuple[list[LocalServer], list[str]]:
    """Give the local servers, and the names of the remote ones. Raises Unusable."""
    servers: dict[str, LocalServer] = {}
    remote = []
    for name, entry in _entries(_parse(path)).items():
        if not isinstance(entry, dict):
            raise Unusable(f"The server {name!r} must be an object with a `command`.")
        try:
            if _flag(entry, "disabled", False) or not _flag(entry, "enabled", True):
                continue
            if "command" not in entry and any(key in entry for key in _ADDRESSES):
                remote.append(name)
                continue
            server = _server(name, entry, expands=path.suffix != ".toml")
        except Unusable as error:
            raise Unusable(f"The server {name!r}: {error}") from None
        if server.name in servers:
            raise Unusable(f"Two servers' tools would both start with {server.name}__. Rename one.")
        servers[server.name] = server
    if not servers:
        raise Unusable("It has no local server that is switched on.")
    return list(servers.values()), remote


def _parse(path: Path) -> Any:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix == ".toml":
            return tomllib.loads(text)
        # Editors allow comments and a last comma. Blanks in their place keep an error's line and column.
        text = _LAST_COMMA.sub(_blank, _COMMENT.sub(_blank, text))
        return json.loads(text, object_pairs_hook=_without_repeats)
    except OSError as error:
        raise Unusable(f"{error.strerror}.") from None
    except UnicodeDecodeError:
        raise Unusable("It is not UTF-8. Save it as that.") from None
    except (ValueError, RecursionError) as error:
        raise Unusable(f"It is not valid {'TOML' if path.suffix == '.toml' else 'JSON'}: {error}.") from None


def _blank(found: re.Match[str]) -> str:
    return found[1] or re.sub(r"[^\n]", " ", found[0])


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise Unusable(f"It has the key {key!r} twice.")
        found[key] = value
    return found


def _entries(settings: Any) -> dict[str, Any]:
    if not isinstance(settings, dict):
        raise Unusable("It must be an object with `mcpServers`.")
    found = [settings[key] for key in _KEYS if key in settings]
    if isinstance(settings.get("mcp"), dict) and "servers" in settings["mcp"]:
        found.append(settings["mcp"]["servers"])
    if len(found) != 1 or not isinstance(found[0], dict):
        raise Unusable(f"It must have its servers by name, under exactly one of: {', '.join(_KEYS)}.")
    return found[0]


def _flag(entry: dict[str, Any], key: str, default: bool) -> bool:
    value = entry.get(key, default)
    if not isinstance(value, bool):
        raise Unusable(f"`{key}` must be true or false.")
    return value


def _server(name: str, entry: dict[str, Any], *, expands: bool) -> LocalServer:
    for key in _FILTERS:
        if entry.get(key):
            raise Unusable(f"visto-mcp does not apply `{key}`. Say that in the policy, and remove it here.")
    if entry.get("envFile"):
        raise Unusable("visto-mcp does not read `envFile`. Put its values in `env`.")
    program, arguments, variables = entry.get("command"), entry.get("args") or [], entry.get("env") or {}
    if not isinstance(program, str) or not program.strip():
        raise Unusable("`command` must name a program.")
    if not isinstance(arguments, list):
        raise Unusable("`args` must be a list.")
    if not isinstance(variables, dict):
        raise Unusable("`env` must be an object.")
    if any(PureWindowsPath(str(word)).stem == "visto-mcp" for word in [program, *arguments]):
        raise Unusable(
            "It starts visto-mcp itself. Keep the servers' own commands in a file that the client does not "
            "read, or it would also start them with no gate."
        )

    def text(value: Any, key: str) -> str:
        if isinstance(value, bool | int):
            return json.dumps(value)
        if not isinstance(value, str):
            raise Unusable(f"Put each value of `{key}` in quotes.")
        if not expands:
            return value
        # Gemini CLI's way to pass a variable on. Anywhere else, a bare $ may be meant for a shell.
        if key == "env" and re.fullmatch(r"\$[A-Z_][A-Z0-9_]*", value):
            value = f"${{{value[1:]}}}"
        return _VARIABLE.sub(_value, value)

    return LocalServer(
        name=re.sub(r"[^A-Za-z0-9_-]", "_", name) or "_",
        command=[text(program, "command"), *(text(each, "args") for each in arguments)],
        environment={variable: text(value, "env") for variable, value in variables.items()},
        folder=str(Path(text(entry["cwd"], "cwd")).expanduser()) if entry.get("cwd") else None,
    )


def _value(found: re.Match[str]) -> str:
    name, default = found.groups()
    known = {"userHome": str(Path.home()), **inherited()}
    if default is not None:
        return known.get(name) or default
    if name not in known:
        raise Unusable(f"{found[0]} has no value. Write it out, or set it in visto-mcp's own `env`.")
    return known[name]
