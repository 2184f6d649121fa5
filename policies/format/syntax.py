"""YAML or JSON text as plain values, with the line of each. It refuses whatever could be misread."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from visto_core import canonical

MAX_CHARACTERS = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000

_TAGGED = re.compile(r"(&\S+\s+)?!")
_NO_TAGS = "YAML tags are not read. Put text that starts with ! in quotes."

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    message: str
    line: int = 1
    path: Path = ()

    def __str__(self) -> str:
        parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)
        place = "".join(parts).lstrip(".")
        return f"line {self.line}{', ' if place else ''}{place}: {self.message}"


class InvalidFile(ValueError):
    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = sorted(problems, key=lambda problem: problem.line)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Document:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise InvalidFile(Problem(f"The file is longer than {MAX_CHARACTERS:,} characters."))
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.max_depth = MAX_DEPTH
        self._source = text
        self._lines: dict[Path, int] = {(): 1}
        try:
            root = self._yaml.compose(text)
            self.value = None if root is None else self._read(root, ())
        except YAMLError as error:
            raise InvalidFile(_syntax_problem(error, text)) from None

    def problem(self, path: Path, message: str) -> Problem:
        nearest = next(path[:end] for end in range(len(path), -1, -1) if path[:end] in self._lines)
        return Problem(message, self._lines[nearest], path)

    def _read(self, node: Node, path: Path) -> Any:
        self._lines.setdefault(path, node.start_mark.line + 1)
        # Aliases can make a small file expand without end.
        if len(path) > MAX_DEPTH or len(self._lines) > MAX_VALUES:
            message = f"The file is more than {MAX_DEPTH} deep, or has more than {MAX_VALUES:,} values."
            raise InvalidFile(self.problem(path[:1], message))
        # YAML reads the ! of `when: ! args.ok` as a tag, and would drop the negation.
        if _TAGGED.match(self._source, node.start_mark.index):
            raise InvalidFile(self.problem(path, _NO_TAGS))
        if isinstance(node, ScalarNode):
            return self._scalar(node, path)
        if not isinstance(node, MappingNode):
            return [self._read(item, (*path, index)) for index, item in enumerate(node.value)]
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, ScalarNode):
                raise InvalidFile(
                    Problem("A key must be plain text. Put text with braces in quotes.", line, path)
                )
            key = self._text(key_node, path)
            if key in mapping:
                first = self._lines[(*path, key)]
                raise InvalidFile(
                    Problem(f"This key is repeated. Merge it with line {first}.", line, (*path, key))
                )
            self._lines[(*path, key)] = line
            mapping[key] = self._read(value_node, (*path, key))
        return mapping

    def _scalar(self, node: ScalarNode, path: Path) -> Any:
        kind = str(node.tag).removeprefix("tag:yaml.org,2002:")
        if kind in ("str", "timestamp", "value"):
            return self._text(node, path)
        if kind not in ("null", "bool", "int", "float"):
            raise InvalidFile(self.problem(path, _NO_TAGS))
        try:
            value = self._yaml.constructor.construct_object(node)
            canonical.check(value, "It")
        except (ValueError, KeyError, IndexError):
            raise InvalidFile(
                self.problem(path, f"{node.value!r:.40} is not a value that JSON can hold.")
            ) from None
        return value

    def _text(self, node: ScalarNode, path: Path) -> str:
        try:
            # JSON writes an emoji as two escapes, which YAML leaves unjoined.
            text = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
            canonical.check(text, "It")
        except ValueError:
            raise InvalidFile(self.problem(path, "Text cannot hold NUL or a lone surrogate.")) from None
        return unicodedata.normalize("NFC", text)


def _syntax_problem(error: YAMLError, text: str) -> Problem:
    mark = getattr(error, "problem_mark", None)
    line = mark.line + 1 if mark else text.count("\n", 0, getattr(error, "position", 0)) + 1
    what = " ".join(filter(None, (getattr(error, part, "") for part in ("context", "problem", "reason"))))
    hint = ""
    if "alias" in what:
        hint = ' Put a pattern that starts with * in quotes: "*".'
    elif "\\t" in what:
        hint = " Indent with spaces, not tabs."
    elif "`" in what:
        hint = " Remove the ``` lines around the policy."
    elif "\xa0" in text:
        hint = " The file has no-break spaces, as in text copied from a page. Use plain ones."
    elif text.lstrip().startswith("{") and re.search(r"^\s*//", text, re.MULTILINE):
        hint = " Remove the // comments."
    elif "mapping values" in what:
        hint = " Check the indentation, and put text that has a colon in quotes."
    elif "depth" in what:
        what = f"it is more than {MAX_DEPTH} deep"
    return Problem(f"This is not valid YAML or JSON: {what}.{hint}", line)
