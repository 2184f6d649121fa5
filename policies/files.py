"""Policy files: reading them, with each mistake placed and explained, and writing them."""

import dataclasses
import difflib
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML

from policies.definition import AgentPolicy, ApprovalTerms
from policies.syntax import MAX_CHARACTERS, Document, InvalidFile, Problem

_adapter = TypeAdapter(AgentPolicy)
_SECTIONS: dict[str | int, Any] = {"approval": ApprovalTerms}


def read(path: str | Path) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            return file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise InvalidFile(Problem("The file is not UTF-8 text. Save it as UTF-8.")) from None


def load(path: str | Path) -> AgentPolicy:
    return parse(read(path))


def parse(text: str) -> AgentPolicy:
    """Raises InvalidFile, with every problem that could be found."""
    document = Document(text)
    if not isinstance(document.value, dict):
        raise InvalidFile(Problem("A policy is a mapping of keys, such as `name: my-policy`."))
    problems = (
        [] if "name" in document.value else [Problem("The policy needs a name. Add `name: my-policy`.")]
    )
    try:
        policy = from_document(document.value)
    except ValidationError as error:
        problems += [document.problem(detail["loc"], _explain(detail)) for detail in error.errors()[:50]]
    if problems:
        raise InvalidFile(*problems)
    return policy


def from_document(document: dict[str, Any]) -> AgentPolicy:
    return _adapter.validate_python(document)


def to_document(policy: AgentPolicy) -> dict[str, Any]:
    """Plain JSON that is equal for policies that mean the same."""
    return {"name": policy.name, **_adapter.dump_python(policy, mode="json", exclude_none=True)}


def to_yaml(policy: AgentPolicy) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.indent(sequence=4, offset=2)
    yaml.width = MAX_CHARACTERS
    yaml.dump(to_document(policy), text)
    return text.getvalue()


def suggest(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f"Did you mean {close[0]}?" if close else ""


def _explain(detail: ErrorDetails) -> str:
    kind, path = detail["type"], detail["loc"]
    if kind == "unexpected_keyword_argument":
        section = next((_SECTIONS[part] for part in reversed(path[:-1]) if part in _SECTIONS), AgentPolicy)
        keys = [field.name for field in dataclasses.fields(section)]
        return f"This key is unknown. {suggest(str(path[-1]), keys) or 'Use ' + ', '.join(keys) + '.'}"
    if kind == "missing":
        return "This key is missing. Add it."
    if detail["input"] is None:
        return "This key has no value. Give it one, check the indentation below it, or remove it."
    if kind in ("dataclass_type", "dict_type"):
        return "Write keys and values here, like {key: value}."
    if kind == "tuple_type":
        return "Write a list here: start each item with a dash."
    return detail["msg"].removeprefix("Value error, ")
