"""Changing a policy's text and keeping its comments."""

import io
import json
from collections.abc import Callable
from typing import Any

from ruamel.yaml import YAML

from policies import files
from policies.format.syntax import MAX_CHARACTERS, Document


def with_rule(source: str, rule: dict[str, Any]) -> str:
    """Add a rule to the policy. One that has its name may have been tuned, so it stays."""
    if any(each.name == rule["name"] for each in files.parse(source).rules):
        return source
    return _changed(source, lambda document: document.setdefault("rules", []).append(rule))


def renamed(source: str, name: str) -> str:
    if files.parse(source).name == name:
        return source
    return _changed(source, lambda document: document.update({"name": name}))


def with_baseline(source: str, is_baseline: bool) -> str:
    """Make the text say whether it is the baseline. Raises InvalidFile if it would not be valid so."""
    wanted = files.parse(source, baseline=is_baseline)
    written: Any = Document(source).value
    if written.get("baseline", False) is is_baseline:
        return source
    if source.lstrip().startswith("{"):
        return json.dumps({**written, "baseline": is_baseline}, ensure_ascii=False, default=str)
    marked = _changed(source, lambda document: document.insert(0, "baseline", is_baseline))
    return marked if files.parse(marked) == wanted else files.to_yaml(wanted)


def readable(source: str) -> str:
    """JSON on one line was written by a program, and is easier to read and edit as YAML."""
    is_minified = source.lstrip().startswith("{") and "\n" not in source.strip()
    return files.to_yaml(files.parse(source)) if is_minified else source


def _changed(source: str, change: Callable[[Any], None]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, MAX_CHARACTERS
    yaml.indent(sequence=4, offset=2)
    document = yaml.load(files.to_yaml(files.parse(source)) if source.lstrip().startswith("{") else source)
    change(document)
    yaml.dump(document, text)
    return text.getvalue()
