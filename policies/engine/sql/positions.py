"""What tokens alone say of a statement. sqlglot's tree is believed only where it agrees."""

from collections.abc import Iterator
from dataclasses import dataclass

from policies.engine.sql.tokens import Token

_ENDS_THE_TABLES = {
    *("where", "group", "having", "window", "order", "limit", "union", "intersect", "except"),
    *("select", "values", "set", "returning", "update", "with"),
}
# FROM is also a word of these functions.
_TAKES_FROM = {"extract", "substring", "substr", "trim", "overlay"}
# These come before a bracket, and call nothing.
_SYNTAX = {
    *("all", "and", "any", "array", "as", "between", "case", "check", "default", "distinct", "else"),
    *("except", "exists", "from", "group", "having", "ilike", "in", "intersect", "join", "lateral", "like"),
    *("limit", "not", "offset", "on", "or", "returning", "row", "select", "some", "then", "union"),
    *("unique", "using", "values", "when", "where"),
}
# These could name a function anywhere but after the token that is given.
_SYNTAX_AFTER = {
    "against": {")"},
    "bernoulli": {"tablesample"},
    "by": {"order", "group", "partition"},
    "conflict": {"on"},
    "filter": {")"},
    "key": {"primary", "foreign", "unique"},
    "materialized": {"as", "not"},
    "over": {")"},
    "set": {"update"},
    "sets": {"grouping"},
    "system": {"tablesample"},
    "varying": {"character", "bit"},
    "zone": {"time"},
}


@dataclass
class _Level:
    lists_tables: bool = False
    takes_from: bool = False


def keys_of(tokens: list[Token]) -> list[str]:
    """Return the tokens' keys, with empty ones after them so that any neighbour can be looked up."""
    return [*(token.key for token in tokens), "", "", ""]


def of_tables(tokens: list[Token], dialect: str) -> Iterator[int]:
    """Yield where the name of a table, or a function in its place, must start."""
    keys = keys_of(tokens)
    levels = [_Level()]
    is_due = False
    for index, key in enumerate(keys[: len(tokens)]):
        level = levels[-1]
        was_due, is_due = is_due, False
        if key in ("(", "["):
            levels.append(_Level(lists_tables=was_due, takes_from=keys[index - 1] in _TAKES_FROM))
            is_due = was_due
        elif key in (")", "]"):
            levels.pop()
        elif was_due and key in ("lateral", "only") and dialect != "sqlite":
            is_due = True
        elif was_due and key not in ("select", "values", "with", "table"):
            yield index
        elif key == "from":
            is_comparison = keys[index - 1] == "distinct" and keys[index - 2] in ("is", "not")
            if not is_comparison and not level.takes_from:
                is_due = level.lists_tables = True
        elif key in _ENDS_THE_TABLES and keys[index + 1] not in (",", "ordinality"):
            level.lists_tables = level.takes_from = False
        elif key == "in":
            is_due = dialect == "sqlite" and keys[index + 1] != "("
        else:
            is_due = key == "join" or (key == "," and level.lists_tables)


def of_calls(tokens: list[Token]) -> Iterator[int]:
    """Yield where a name that is no keyword comes before a bracket."""
    keys = keys_of(tokens)
    for index, token in enumerate(tokens):
        is_syntax = token.key in _SYNTAX or keys[index - 1] in _SYNTAX_AFTER.get(token.key, ())
        if token.is_name and keys[index + 1] == "(" and not is_syntax:
            yield index


def has_a_word_that_writes(tokens: list[Token]) -> bool:
    keys = keys_of(tokens)
    for index, key in enumerate(keys[: len(tokens)]):
        if key in ("insert", "update", "delete", "into"):
            return True
        if (key, keys[index + 1]) in (("for", "share"), ("key", "share"), ("lock", "in")):
            return True
    return False
