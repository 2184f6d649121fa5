"""Gives sqlglot the outline of a statement. All use of its private parts is here.

The outline has no comments, and stand-ins for texts and unusual names, so sqlglot cannot cut it differently.
"""

from typing import Any

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect

from policies.engine.budgets import OverBudget, SchemaTime
from policies.engine.sql.positions import keys_of
from policies.engine.sql.tokens import Kind, Token, Unclear

MOST_TOKENS = 5_000
_VALUES = {Kind.STRING: "'s'", Kind.NUMBER: "1", Kind.PARAMETER: "1"}
# After these, TABLE does not begin a query.
_BEFORE_A_TABLE = {"create", "drop", "alter", "truncate", "temp", "temporary", "unlogged", "into"}


class _Watched:
    """Stops a parser whose backtracking takes too long, or which would pass over what it does not know."""

    time: SchemaTime

    def _advance(self, times: int = 1) -> None:
        self.time.spend()
        super()._advance(times)  # type: ignore[misc]

    def _warn_unsupported(self) -> None:
        raise Unclear


_DIALECTS = {name: Dialect.get_or_raise(name) for name in ("postgres", "mysql", "sqlite")}
_PARSERS: dict[str, Any] = {
    name: type("Parser", (_Watched, dialect.parser_class), {}) for name, dialect in _DIALECTS.items()
}


def parse(tokens: list[Token], dialect: str, time: SchemaTime) -> tuple[exp.Expr, dict[int, int]]:
    """Return the tree, and the index of the token that starts at each place in the outline."""
    words = _outline(tokens, dialect)
    if len(words) > MOST_TOKENS:
        raise OverBudget(f"a statement has more than {MOST_TOKENS:,} words and signs. Send a shorter one")
    indexes = {}
    place = 0
    for index, word in words.items():
        indexes[place] = index
        place += len(word) + 1
    outline = " ".join(words.values())
    parser = _PARSERS[dialect](dialect=_DIALECTS[dialect])
    parser.time = time
    try:
        (root,) = parser.parse(_DIALECTS[dialect].tokenize(outline), outline)
    except OverBudget:
        raise
    except Exception as error:
        if isinstance(error.__cause__, RecursionError):
            raise OverBudget("the SQL is nested too deeply. Nest it less") from None
        # On odd input sqlglot raises more than its own errors.
        raise Unclear from error
    if root is None:
        raise Unclear
    return root, indexes


def _outline(tokens: list[Token], dialect: str) -> dict[int, str]:
    keys = keys_of(tokens)
    quoted = "`q`" if dialect == "mysql" else '"q"'
    words: dict[int, str] = {}
    skipped = set()
    for index, token in enumerate(tokens):
        before, key, after = keys[index - 1], token.key, keys[index + 1]
        if index in skipped:
            continue
        if token.kind in _VALUES and before == after == "," and tokens[index - 2].kind in _VALUES:
            # A long list of values reads as a short one does.
            skipped.add(index + 1)
        elif token.kind in _VALUES:
            words[index] = _VALUES[token.kind]
        elif not key or not key.isascii() or "$" in key:
            words[index] = quoted
        elif key == "table" and before not in _BEFORE_A_TABLE:
            words[index] = "select * from"
        elif key == "replace" and after == "into" and not index:
            words[index] = "insert"
        elif dialect == "mysql" and key == "into" and after in ("outfile", "dumpfile"):
            if index + 2 >= len(tokens) or tokens[index + 2].kind is not Kind.STRING:
                raise Unclear
            skipped.update((index + 1, index + 2))
        else:
            words[index] = key
    return words
