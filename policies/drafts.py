"""Changing a policy's text and keeping its comments."""

import io
from typing import Any

from ruamel.yaml import YAML

from policies import files
from policies.syntax import MAX_CHARACTERS


def with_rule(source: str, rule: dict[str, Any]) -> str:
    """The policy with `rule` added, or put in place of the one with its name."""
    yaml, text = YAML(), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, MAX_CHARACTERS
    yaml.indent(sequence=4, offset=2)
    # JSON has no comments to keep, and is easier to edit as YAML.
    document = yaml.load(files.to_yaml(files.parse(source)) if source.lstrip().startswith("{") else source)
    rules = document.setdefault("rules", [])
    names = [each["name"] for each in rules]
    if rule["name"] in names:
        rules[names.index(rule["name"])] = rule
    else:
        rules.append(rule)
    yaml.dump(document, text)
    return text.getvalue()
