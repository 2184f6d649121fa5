"""The names of tables, and how a rule's names match them in each dialect."""

import re
from dataclasses import dataclass

from policies.engine.patterns import matches
from policies.engine.sql.tokens import Kind, Token, Unclear, lower

_POSTGRES_NAME_BYTES = 63
_PART = r'[\w$*-]{1,128}|"[^"*]{1,128}"'
PATTERN = re.compile(rf"(?:({_PART})\.)?({_PART})")


@dataclass(frozen=True, slots=True)
class Name:
    """A table or a function. Its schema is empty if the statement gives none."""

    schema: str
    name: str

    def __str__(self) -> str:
        parts = [part for part in (self.schema, self.name) if part]
        return ".".join(part if re.fullmatch(r"[\w$]+", part) else f'"{part}"' for part in parts)


def of(token: Token, dialect: str) -> str:
    """Return the name that the database takes a token for."""
    name = token.text
    if token.kind is Kind.QUOTED:
        quote = name[-1]
        name = name[1:-1].replace(quote * 2, quote)
    elif token.kind is not Kind.WORD:
        raise Unclear
    if not name:
        raise Unclear
    return _folded(name, dialect, is_quoted=token.kind is Kind.QUOTED)


def _folded(name: str, dialect: str, *, is_quoted: bool) -> str:
    if dialect == "sqlite" or (dialect == "postgres" and not is_quoted):
        name = lower(name)
    if dialect == "postgres":
        name = name.encode()[:_POSTGRES_NAME_BYTES].decode(errors="ignore")
    return name


def written(part: str, dialect: str) -> str:
    """Return the name that one part of a rule's name stands for."""
    return _folded(part.strip('"'), dialect, is_quoted=part.startswith('"'))


def split(pattern: str) -> tuple[str, str]:
    found = PATTERN.fullmatch(pattern)
    if not found:
        raise ValueError(
            f'{pattern!r:.80} is not a name in SQL. Write a list, like [orders, hr.salaries, "hr.*"].'
        )
    return found[1] or "", found[2]


def may_be(table: Name, pattern: str, dialect: str, default: str | None) -> bool:
    """Say whether the table could be one that the pattern names, on any server."""
    schema, name = split(pattern)
    if not _may_match(name, table.name, dialect):
        return False
    homes = _homes(table, dialect, default)
    return not schema or not homes or any(_may_match(schema, home, dialect) for home in homes)


def surely_is(table: Name, pattern: str, dialect: str, default: str | None) -> bool:
    """Say whether the table is one that the pattern names, on every server."""
    schema, name = (written(part, dialect) for part in split(pattern))
    if not matches(name, table.name):
        return False
    usual = written(default or {"postgres": "public", "sqlite": "main"}.get(dialect, ""), dialect)
    homes = _homes(table, dialect, default)
    if homes:
        return matches(schema or usual, homes[0])
    # A table that is named in full is known to be in `main`, where SQLite looks before attached files.
    return schema in ("", "*") or (schema == usual and "*" not in name)


def _homes(table: Name, dialect: str, default: str | None) -> list[str]:
    """Return the schemas in which a table is looked for, in order. With none, it could be in any."""
    if table.schema:
        return [table.schema]
    if dialect != "postgres":
        return [written(default, dialect)] if default else []
    home = written(default or "public", dialect)
    return ["pg_catalog", home] if table.name.startswith("pg_") else [home]


def _may_match(part: str, name: str, dialect: str) -> bool:
    if dialect == "mysql":
        # Whether case matters depends on the server's disk.
        return matches(part.strip('"').casefold(), name.casefold())
    # YAML takes the quotes off "Users", so a name also stands for itself as it is spelt.
    return matches(written(part, dialect), name) or matches(part, name)
