"""What SQL is found to write, touch and call, and which of a rule's names stand for its tables."""

import pytest

from policies.engine.sql import names, parsing, statements
from policies.engine.sql.effects import Effects
from policies.engine.sql.names import Name


def name(text):
    schema, _, last = text.rpartition(".")
    return Name(schema, last)


def named(text):
    return {name(each) for each in text.split()}


def rows(by_dialect):
    return [(dialect, *row) for dialect in by_dialect for row in by_dialect[dialect].items()]


# Each statement has its tables.
READS = {
    "postgres": {
        "TABLE pg_class": "pg_class",
        f"TABLE {'é' * 32}": "é" * 31,
        "SELECT a.update FROM a LIMIT ALL": "a",
        "SELECT * FROM (a JOIN b ON true), LATERAL (SELECT 1) c": "a b",
        "WITH A AS (SELECT 1) TABLE a": "",
        "WITH RECURSIVE a AS (SELECT 1 UNION SELECT 2 FROM a) TABLE a": "",
        "SELECT ARRAY(TABLE a), EXISTS (TABLE b), 1 IN (TABLE c) UNION TABLE d": "a b c d",
        "COPY S.A TO STDOUT": "s.a",
        "EXPLAIN DELETE FROM a": "a",
        "SELECT pg_catalog.lower('a'), s.a.n FROM s.a": "s.a",
        "SELECT g.key, g.value, g.ordinality, g.*, a.n, m FROM json_each('{}') g, a": "a",
        "SELECT g.n, g.i FROM unnest(x) WITH ORDINALITY g(n, i)": "",
    },
    "mysql": {
        "SELECT LOWER('a') FROM `A`, user": "A user",
        "SELECT d + INTERVAL n DAY_HOUR FROM a": "a",
        f"SELECT 1 FROM {'a' * 64}": "a" * 64,
    },
    "sqlite": {
        "SELECT 1 IN a": "a",
        "SELECT * FROM sqlite_master, json_each('[]')": "sqlite_master",
        "PRAGMA table_info(A)": "a",
        "PRAGMA table_info('A')": "a",
    },
}
WRITES = {
    "postgres": {
        "DELETE FROM a; SHOW timezone": "a",
        "DELETE FROM a; TABLE b": "a b",
        "DELETE FROM a; EXPLAIN TABLE b": "a b",
        "DELETE FROM a; COPY b TO STDOUT": "a b",
        "DELETE FROM a; COPY (TABLE b) TO STDOUT": "a b",
        "COPY (DELETE FROM a RETURNING *) TO STDOUT": "a",
        "SELECT * INTO outfile FROM a": "a outfile",
        "SELECT * FROM a x FOR SHARE OF x": "a",
        "WITH a AS (SELECT 1), b AS (SELECT 2) DELETE FROM a USING b": "a",
        "ALTER TABLE a DROP COLUMN n": "a",
        "CREATE TABLE a (n int REFERENCES b ON DELETE CASCADE)": "a b",
    },
    "mysql": {
        "SELECT * FROM a INTO OUTFILE 'f'": "a",
        "SELECT * INTO DUMPFILE 'f' FROM a": "a",
    },
    "sqlite": {"UPDATE OR IGNORE a SET n = 1": "a"},
}
# Each statement has the functions that it may call, and that are not known to be harmless.
CALLS = {
    "postgres": {
        'SELECT hr.lower(1), "LOWER"(2)': "hr.lower LOWER",
        "SELECT * FROM s.f(1)": "s.f",
        "SELECT 'a'::mine, 'b'::s.yours": "mine s.yours",
        "SELECT (x).F.g.h": "f g h",
        "SELECT G.F FROM lower('a') g": "f",
        "SELECT lower.f FROM lower('a')": "f",
        "SELECT g.f FROM unnest(x) g": "f",
        "DELETE FROM a USING unnest(x) g WHERE g.f": "f",
        "SELECT g.n FROM lower('a') g(m) UNION SELECT g.m FROM lower('b') g(n)": "m n",
    },
    "mysql": {"SELECT pg_catalog.lower(1)": "pg_catalog.lower"},
}
UNCLEAR = {
    "postgres": [
        *(f"TABLE {table}" for table in ("pg_stats", "pg_statistic", "pg_toast.pg_toast_1", "user")),
        "UPDATE pg_settings SET setting = 'hr'",
        "CALL wipe(); COPY a TO STDOUT",
        "EXPLAIN",
        "CREATE SCHEMA s",
        "DROP INDEX i",
        "TRUNCATE DATABASE a",
        "TRUNCATE DATABASE (a)",
        "SELECT 1 IN a",
        "SELECT * FROM commit(a)",
        "SELECT * FROM unnest(x) AS (n)",
    ],
    "mysql": [
        "SELECT * FROM information_schema.COLUMN_STATISTICS",
        "SELECT * FROM mysql.column_stats",
        "SELECT * FROM information_schema.INNODB_FT_INDEX_CACHE",
        "SELECT * FROM information_schema.INNODB_FT_INDEX_TABLE",
        "COPY a TO STDOUT",
        "SELECT 1 INTO OUTFILE",
        "SELECT 1 INTO OUTFILE f",
    ],
    "sqlite": [
        *(f"SELECT * FROM sqlite_{table}" for table in ("stat4", "dbpage", "dbdata")),
        "SELECT * FROM pragma_optimize",
        "DELETE FROM sqlite_master",
        "PRAGMA table_info(x'61')",
    ],
}


@pytest.mark.parametrize(("dialect", "text", "tables"), rows(READS))
def test_what_only_reads(dialect, text, tables):
    assert statements.read(text, dialect) == Effects(tables=named(tables))


@pytest.mark.parametrize(("dialect", "text", "tables"), rows(WRITES))
def test_what_writes(dialect, text, tables):
    assert statements.read(text, dialect) == Effects(writes=True, tables=named(tables))


@pytest.mark.parametrize(("dialect", "text", "functions"), rows(CALLS))
def test_what_may_call_an_unknown_function(dialect, text, functions):
    effects = statements.read(text, dialect)
    assert (effects.is_unclear, effects.functions) == (False, named(functions))


@pytest.mark.parametrize(("dialect", "text"), [(key, text) for key in UNCLEAR for text in UNCLEAR[key]])
def test_what_the_text_does_not_tell(dialect, text):
    assert statements.read(text, dialect).is_unclear


def test_the_tokens_tell_what_the_parser_passes_over(monkeypatch):
    parse = parsing.parse
    monkeypatch.setattr(parsing, "parse", lambda cut, *more: parse(cut[:4], *more))
    assert statements.read("SELECT 1 FROM a FOR UPDATE", "postgres").writes
    assert statements.read("SELECT 1 FROM a WHERE 1 IN b", "sqlite").is_unclear


@pytest.mark.parametrize(
    ("dialect", "default", "pattern", "table", "may_be", "surely_is"),
    [
        ("postgres", "HR", "a", "hr.a", True, True),
        ("postgres", "HR", "hr.a", "a", True, True),
        ("postgres", None, "pg_catalog.*", "pg_class", True, True),
        ("sqlite", "HR", "hr.a", "a", True, True),
        ("mysql", None, "*.a", "a", True, True),
        ("mysql", None, "a", "XXXX.a", True, False),
        ("mysql", None, '"TAX"', "TAX", True, True),
        ("mysql", None, '"TAX"', "tax", True, False),
    ],
)
def test_whether_a_name_stands_for_a_table(dialect, default, pattern, table, may_be, surely_is):
    assert names.may_be(name(table), pattern, dialect, default) == may_be
    assert names.surely_is(name(table), pattern, dialect, default) == surely_is
