"""Tells statements apart, and reads the simple ones that sqlglot does not."""

import re
from itertools import groupby

from policies.engine.budgets import SchemaTime
from policies.engine.sql import names, tree
from policies.engine.sql.effects import Effects
from policies.engine.sql.names import Name
from policies.engine.sql.tokens import Kind, Token, Unclear, cut

# The patterns below are matched against a statement's shape: its tokens, each followed by a space.
_STAND_INS = {Kind.STRING: "'", Kind.NUMBER: "0", Kind.PARAMETER: "?", Kind.QUOTED: "_", Kind.WORD: "_"}
_NAME = r"[^\W0-9][\w$]* "
_TABLE = rf"(?P<table>{_NAME}(?:\. {_NAME})?)"
_VALUE = r"(?:[\w']+ )"
# It counts as a write, since it can end the read-only transaction that a tool has begun.
_TRANSACTION = r"(?:begin|start transaction|commit|end|rollback) (?:transaction |work )?(?:read only )?"
_READS = {
    "postgres": [
        rf"show {_NAME}",
        rf"set (?:local |session )?(?:statement_timeout |lock_timeout |timezone )(?:= |to ){_VALUE}",
        rf"set (?:local |session )?time zone {_VALUE}",
    ],
    "mysql": [
        r"show (?:databases |schemas |warnings )",
        rf"show (?:full )?tables (?:(?:from|in) {_NAME})?(?:like ' )?",
        rf"show (?:full )?(?:columns|fields|index|indexes|keys) (?:from|in) {_TABLE}",
        rf"(?:show create table|describe|desc|explain) {_TABLE}",
    ],
    "sqlite": [
        rf"pragma (?:table_info|table_xinfo|index_list|foreign_key_list) \( (?P<table>{_NAME}|' )\) ",
        r"pragma (?:table_list|database_list|user_version|schema_version|page_count|page_size|foreign_keys) ",
    ],
}
_WRITES = {
    "postgres": [_TRANSACTION, rf"notify {_NAME}(?:, ' )?"],
    "mysql": [_TRANSACTION],
    "sqlite": [_TRANSACTION, r"pragma (?:user_version|application_id) = 0 "],
}
_OPTION = r"(?:analy[sz]e|verbose|costs|settings|buffers|wal|timing|summary|format) "
_SETTING = r"(?:(?:true|false|on|off|text|json|xml|yaml) )?"
_EXPLAIN = {
    "postgres": rf"explain (?:\( (?:{_OPTION}{_SETTING}(?:, )?)+\) |(?:analy[sz]e )?(?:verbose )?)",
    "mysql": r"explain (?:analyze )?(?:format = \w+ )?",
    "sqlite": r"explain (?:query plan )?",
}
_COPY = re.compile(
    rf"copy (?:(?P<query>\( .* \) )|{_TABLE}(?:\( (?:{_NAME}(?:, )?)+\) )?)"
    r"(?P<end>to stdout|to '|from stdin|from ') (?:with )?"
    r"(?:(?:format|csv|text|binary|header|true|false|delimiter|null|quote|as|'|,|\(|\)) )*"
)


def read(text: str, dialect: str) -> Effects:
    """Raises OverBudget if the text is too large to read."""
    effects = Effects()
    time = SchemaTime({"": text})
    try:
        tokens = [token for token in cut(text, dialect) if token.kind not in (Kind.SPACE, Kind.COMMENT)]
    except Unclear:
        return Effects(is_unclear=True)
    for is_between, statement in groupby(tokens, lambda token: token.key == ";"):
        time.spend(10)
        try:
            if not is_between:
                _read_one(list(statement), dialect, effects, time)
        except Unclear:
            effects.is_unclear = True
    return effects


def _read_one(tokens: list[Token], dialect: str, effects: Effects, time: SchemaTime) -> None:
    shape = "".join(f"{token.key or _STAND_INS[token.kind]} " for token in tokens)

    def part(found: re.Match[str], group: str | int) -> list[Token]:
        return tokens[shape.count(" ", 0, found.start(group)) : shape.count(" ", 0, found.end(group))]

    for pattern in (*_READS[dialect], *_WRITES[dialect]):
        simple = re.fullmatch(pattern, shape)
        if simple:
            effects.writes |= pattern in _WRITES[dialect]
            if "table" in simple.groupdict():
                effects.tables.add(_table(part(simple, "table"), dialect))
            return
    copy = _COPY.fullmatch(shape) if dialect == "postgres" else None
    explain = re.match(_EXPLAIN[dialect], shape)
    if copy:
        effects.writes |= copy["end"] != "to stdout"
        if copy["table"]:
            effects.tables.add(_table(part(copy, "table"), dialect))
        else:
            effects.writes |= tree.read(part(copy, "query")[1:-1], dialect, effects, time)
        # A server's files include those that its tables are kept in.
        effects.is_unclear |= copy["end"] == "from '"
    elif explain:
        would_write = tree.read(tokens[len(part(explain, 0)) :], dialect, effects, time)
        effects.writes |= would_write and "analy" in explain[0]
    else:
        effects.writes |= tree.read(tokens, dialect, effects, time)


def _table(tokens: list[Token], dialect: str) -> Name:
    last = tokens[-1]
    if last.kind is Kind.STRING and last.text.startswith("'"):
        last = Token(Kind.QUOTED, last.text)
    return Name(names.of(tokens[0], dialect) if len(tokens) > 1 else "", names.of(last, dialect))
