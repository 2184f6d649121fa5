"""Case files: JSON Lines, YAML or CSV."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from agents.evaluation.matching import ToolCall
from policies.engine.patterns import is_tool_name
from policies.format.spelling import suggest
from policies.format.syntax import Document, InvalidFile
from visto_core import canonical

MAX_CHARACTERS = 32 * 1024 * 1024
_SEPARATORS = ",;\t|"
# What a spreadsheet adds under a table, such as "Total", "Grand total:" or "Total (12)".
_FOOTER = re.compile(
    r"(?:(?:grand |sub-? ?)?total(?:s|es| general)?|suma?|count|average|promedio)"
    r"[\W\d]*(?:(?:cases|casos|rows|filas)[\W\d]*)?",
    re.IGNORECASE,
)


class InvalidCases(ValueError):
    pass


@dataclass(frozen=True)
class Case:
    query: str
    expected_trajectory: list[ToolCall] | None = None
    expected_output: str | None = None
    goal_keywords: list[str] = field(default_factory=list)
    facts: list[str] = field(default_factory=list)
    # What each tool returns in place of running.
    tool_results: dict[str, Any] = field(default_factory=dict)


_KEYS = [each.name for each in fields(Case)]
_NOTES = {"id", "name", "note", "notes", "description", "comment", "tags", ""}


def load(path: str | Path) -> list[Case]:
    readers = {".jsonl": _json_lines, ".ndjson": _json_lines, ".csv": _table, ".tsv": _table}
    readers |= dict.fromkeys([".yaml", ".yml", ".json"], _yaml)
    if (suffix := Path(path).suffix.lower()) not in readers:
        raise InvalidCases("The name of a file of cases ends in .jsonl, .yaml or .csv.")
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise InvalidCases("The file is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > MAX_CHARACTERS:
        raise InvalidCases(f"The file is longer than {MAX_CHARACTERS:,} characters.")
    found = []
    for line, row in readers[suffix](text):
        try:
            found.append(_case(row))
        except ValueError as error:
            raise InvalidCases(f"line {line}: {error}") from None
    if not found:
        raise InvalidCases("The file has no cases.")
    return found


def _json_lines(text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield number, canonical.loads(line, may_round=True)
        except ValueError as error:
            raise InvalidCases(f"line {number}: This is not one JSON object on one line: {error}") from None


def _yaml(text: str) -> Iterator[tuple[int, Any]]:
    try:
        document = Document(text)
    except InvalidFile as error:
        raise InvalidCases(str(error)) from None
    rows: Any = document.value
    path = ("cases",) if isinstance(rows, dict) and "cases" in rows else ()
    rows = rows["cases"] if path else rows
    for index, row in enumerate(rows if isinstance(rows, list) else [rows] if rows else []):
        yield document.problem((*path, index), "").line, row


def _table(text: str) -> Iterator[tuple[int, Any]]:
    lines = text.split("\n")
    # The header is the first line with a column named query. It also tells the separator.
    headers = (
        (start, separator, names)
        for start, line in enumerate(lines[:50])
        for separator in _SEPARATORS
        if "query" in (names := [_key(name) for name in line.split(separator)])
    )
    start, separator, names = next(headers, (0, "", []))
    if not names:
        raise InvalidCases("No header row has a column named query.")
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InvalidCases(f"line {start + 1}: The column {repeated[0]} is repeated.")
    # A sheet has columns of its own. One that looks like a misspelt key is kept, and so refused.
    read = {name for name in names if suggest(name, _KEYS)}
    reader = csv.reader(
        io.StringIO("\n".join(lines[start + 1 :])), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        for cells in reader:
            line, cells = start + 1 + reader.line_num, [cell.strip() for cell in cells]
            if any(cells[len(names) :]):
                raise InvalidCases(
                    f"line {line}: It has more cells than the header. Quote text that has {separator!r}."
                )
            if any(cells) and cells != ["```"] and list(map(_key, cells)) != names:
                row = {name: cell for name, cell in zip(names, cells, strict=False) if cell and name in read}
                _refuse_a_footer(line, row)
                yield line, row
    except csv.Error as error:
        raise InvalidCases(f"line {start + 1 + reader.line_num}: {error}") from None


def _refuse_a_footer(line: int, row: dict[str, str]) -> None:
    expects_calls = re.match(r"\[|[^\W\d]", row.get("expected_trajectory", ""))
    if _FOOTER.fullmatch(query := row.get("query", "")) and not expects_calls:
        raise InvalidCases(
            f"line {line}: {query!r:.40} looks like a row of totals, not a case. "
            "Delete the row or, if it is a case, give it an expected_trajectory."
        )


def _key(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().strip('"').strip().lower())


def _case(row: Any) -> Case:
    if not isinstance(row, dict):
        raise ValueError("A case is a mapping with a query.")
    row = {_key(key): value for key, value in row.items() if value is not None}
    if unknown := sorted(row.keys() - {*_KEYS, *_NOTES}):
        raise ValueError(
            f"{unknown[0]} is unknown. {suggest(unknown[0], _KEYS) or 'Use ' + ', '.join(_KEYS) + '.'}"
        )
    # The CSV reader lets NUL through, unlike the other two.
    for key, value in row.items():
        canonical.check(value, key)
    if not isinstance(row.get("query"), str) or not row["query"].strip():
        raise ValueError("A case needs a query, as text.")
    expected = None
    if "expected_trajectory" in row:
        expected = [
            ToolCall.of(call) for call in _items(row, "expected_trajectory", r"\s*(?:->|[,;|>→\s])\s*")
        ]
        for call in expected:
            if not is_tool_name(call.tool) or isinstance(call.arguments, str):
                raise ValueError(
                    f"In expected_trajectory, {call} is not a tool's name with an object of arguments."
                )
    results = row.get("tool_results", {})
    if not isinstance(
        results := canonical.loads(results, may_round=True) if isinstance(results, str) else results, dict
    ):
        raise ValueError("tool_results maps each tool's name to its result.")
    if isinstance(output := row.get("expected_output"), dict | list):
        raise ValueError("expected_output is text.")
    # A comma between digits is part of a number.
    keywords, facts = (
        [str(item) for item in _items(row, key, r"[;|\n]|,(?!\d)|(?<!\d),")]
        for key in ("goal_keywords", "facts")
    )
    return Case(row["query"], expected, None if output is None else str(output), keywords, facts, results)


def _items(row: dict[str, Any], key: str, separators: str) -> list[Any]:
    value = row.get(key, [])
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            return canonical.loads(value, may_round=True)
        except ValueError as error:
            raise ValueError(f"{key} starts like a JSON list but is not one: {error}") from None
    if isinstance(value, str):
        return [item.strip() for item in re.split(separators, value) if item.strip()]
    return value if isinstance(value, list) else [value]
