"""Lays SQL out for a person. Only the space between tokens changes, so it still is what would run."""

from policies.engine.sql.positions import keys_of
from policies.engine.sql.tokens import Kind, Token

_CLAUSES = {
    *("select", "from", "where", "group", "having", "window", "order", "limit", "union", "intersect"),
    *("except", "insert", "update", "delete", "set", "values", "returning"),
}
_JOINS = {"join", "left", "right", "full", "inner", "cross", "natural"}
_SAME_LINE_AFTER = {
    *("delete", "distinct", "within", "for", "do", "on", "key", "outer", "default", "=", "as", "character"),
    *_JOINS,
}
_QUERIES = {"select", "with", "insert", "update", "delete"}


def laid_out(tokens: list[Token]) -> list[Token]:
    code = [token for token in tokens if token.kind not in (Kind.SPACE, Kind.COMMENT)]
    breaks = _breaks(code)
    result: list[Token] = []
    index = indent = 0
    has_space = ends_the_line = False
    for token in tokens:
        if token.kind is Kind.SPACE:
            has_space = True
            continue
        is_code = token.kind is not Kind.COMMENT
        starts_a_line = is_code and index in breaks
        if starts_a_line:
            indent = breaks[index]
        if result and (starts_a_line or ends_the_line):
            result.append(Token(Kind.SPACE, "\n" + "  " * indent))
        elif result and has_space:
            result.append(Token(Kind.SPACE, " "))
        result.append(token)
        has_space = False
        ends_the_line = not is_code and not token.text.startswith("/*")
        index += is_code
    return result


def _breaks(code: list[Token]) -> dict[int, int]:
    """Return the tokens that start a line, each with its indent."""
    keys = keys_of(code)
    breaks = {}
    # For each open bracket, the clause that its query has reached, or None if it holds no query.
    clauses: list[str | None] = [""]
    for index, key in enumerate(keys[: len(code)]):
        before, clause = keys[index - 1], clauses[-1]
        indent = 2 * (sum(each is not None for each in clauses) - 1)
        if key in (")", "]"):
            if clauses.pop() is not None:
                breaks[index] = indent - 2
        elif clause is None:
            pass
        elif before == ";" or (key in _CLAUSES and before not in _SAME_LINE_AFTER):
            breaks[index] = indent
            clauses[-1] = key
        elif key in _JOINS and before not in _SAME_LINE_AFTER and keys[index + 1] != "(":
            breaks[index] = indent
        elif _starts_an_item(keys, index, clause):
            breaks[index] = indent + 1
        if key in ("(", "["):
            clauses.append("" if keys[index + 1] in _QUERIES else None)
    # MySQL's `1--select` would become a comment if a space came after the dashes.
    return {index: indent for index, indent in breaks.items() if keys[index - 1] != "-"}


def _starts_an_item(keys: list[str], index: int, clause: str) -> bool:
    if clause in ("where", "having"):
        return keys[index] in ("and", "or") and keys[index - 2] != "between"
    return keys[index - 1] == "," and clause in ("select", "set", "values", "")
