"""The guard against dropping a call: what a reader does not read must not look like one."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

# Keys and kinds are compared as bare letters, so that tool_call, toolCall and tool-call are one word.
_ACT = "(?:call|use|usage|invocation|invoke|request|execution|exec|run|result|response|return|output)"
_CALL_KIND = re.compile(rf"(?:tool|function|mcp|action){_ACT}|call(?:output|chunk)?$|^tool|tool$")
_CALL_KEY = re.compile(rf"(?:tool|function|mcp)s?{_ACT}(?:s|ed|d|chunks)?$|^intermediatesteps$")
KIND_KEYS = {"type", "kind", "partkind", "role", "event", "eventtype", "runtype"}
# Text under one of these is enough.
_TELLING_KEYS = {"tool", "toolname", "functionname", "toolcallid", "tooluseid", "callid"}
NAME_KEYS = {"name", "function", "fn", "func", "action", "method", "command", "api", "apiname", "toolid"}
ARGUMENT_KEYS = {"arguments", "args", "kwargs", "toolinput", "toolargs", "toolarguments", "actioninput"}
# Settings have these too, so they count only as an object that is not a schema.
VAGUE_KEYS = {"input", "inputs", "params", "parameters"}
# These describe calls, or choose among tools.
_DEFINITIONS = re.compile(
    r"schema$|^(?:toolconfig|toolchoice|tooldefinitions|functiondeclarations|mcpservers|responseformat)$"
)
_OFFERED = re.compile("(?:available|allowed|enabled)?(?:tools|functions)")


def refuse_calls(value: Any, read: Collection[str] = (), where: str = "") -> None:
    """Raise ValueError if there is anything like a tool call in `value`, apart from under its keys `read`.

    With `read`, the value itself is taken as understood, and only its other keys are searched.
    """
    if (path := _find(value, read)) is not None:
        # The keys are the file's, and a terminal must not obey them.
        place = f" at {ascii((where + path).lstrip('.'))[1:-1]:.120}" if where or path else ""
        raise ValueError(f"has what looks like a tool call{place}, in a shape that Visto does not read")


def refuse_rest(value: dict[str, Any], read: Collection[str], where: str = "") -> None:
    """Do as `refuse_calls` does, where the keys that were not read might together be a call."""
    if rest := {key: item for key, item in value.items() if item and key not in read}:
        refuse_calls(rest, where=where)


def _find(value: Any, read: Collection[str] = ()) -> str | None:
    if isinstance(value, list):
        for index, item in enumerate(value):
            if (path := _find(item)) is not None:
                return f"[{index}]{path}"
    elif isinstance(value, dict):
        if not read and _is_call(value):
            return ""
        for key, item in value.items():
            if key in read or _DEFINITIONS.search(word := bare(key)):
                continue
            if _CALL_KEY.search(word) and _has_text(item):
                return f".{key}"
            if _OFFERED.fullmatch(word) and isinstance(item, list):
                # Definitions, unless one has been given arguments.
                item = [each for each in item if isinstance(each, dict) and ARGUMENT_KEYS & each.keys()]
            if (path := _find(item)) is not None:
                return f".{key}{path}"
    return None


def _is_call(value: dict[str, Any]) -> bool:
    words = {bare(key): item for key, item in value.items() if item is not None}
    texts = {key: item for key, item in words.items() if isinstance(item, str) and item}
    if any(_CALL_KIND.search(bare(texts[key])) for key in KIND_KEYS & texts.keys()):
        return True
    if _TELLING_KEYS & texts.keys() or texts.get("recipient", "").startswith("functions."):
        return True
    vague = (words[key] for key in VAGUE_KEYS & words.keys())
    return bool(NAME_KEYS & texts.keys()) and (
        bool(ARGUMENT_KEYS & words.keys())
        or any(isinstance(each, dict) and each.get("type") not in ("object", "OBJECT") for each in vague)
    )


def _has_text(value: Any) -> bool:
    """Say whether there is any text in a value.

    A call has a name. A count or a setting, such as parallel_tool_calls, has none.
    """
    if isinstance(value, dict | list):
        return any(map(_has_text, value.values() if isinstance(value, dict) else value))
    is_word = isinstance(value, str) and not value.isdecimal()
    return is_word and value.lower() not in ("", "auto", "none", "null", "[]", "true", "false")


def bare(key: str) -> str:
    return _letters(key[:80])


@lru_cache(maxsize=4096)
def _letters(key: str) -> str:
    return re.sub(r"[^a-z]", "", key.lower())
