"""The `sql` clause, statement by statement. test_sql_in_databases.py puts it to real databases."""

import json
import subprocess
import sys

import pytest

from policies.engine import budgets, sql
from policies.engine.sql import layout, parsing, tokens
from policies.format.syntax import InvalidFile
from tests.policies.clauses.sql_queries import ORDINARY
from tests.policies.clauses.test_sql_in_databases import Writer
from tests.policies.judging import ROOT, outcome, rule, violation

SAMPLES = ROOT.parent / "shared/samples/sql.json"
needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="../shared is absent")


def policy(keys, dialect="postgres"):
    return rule(f"sql: {{arg: q, dialect: {dialect}, {keys}}}")


def fires(keys, text, dialect="postgres"):
    return {"allow": False, "rule": True}[outcome(policy(keys, dialect), "book", {"q": text})]


@needs_samples
def test_the_samples_get_their_answers():
    for sample in json.loads(SAMPLES.read_text()):
        text, dialect, tables = sample["sql"], sample["dialect"], sample["tables"]
        assert fires("writes: true", text, dialect) == bool(sample["writes"]), text
        is_unsure = tables == "unsure" or "search_path" in text
        assert fires("tables: [absent]", text, dialect) == is_unsure, text
        if not is_unsure:
            assert sorted(map(str, sql.read(text, dialect).tables)) == tables, text


@pytest.mark.parametrize(
    ("dialect", "text", "writes", "tables"),
    [
        ("postgres", " -- nothing\r\n;", False, ""),
        ("postgres", "WITH a AS (SELECT * FROM a) SELECT * FROM a", False, "a"),
        ("postgres", "WITH a AS (TABLE b), b AS (SELECT 1) TABLE a", False, "b"),
        ("postgres", "WITH a AS (SELECT 1) SELECT * FROM s.a", False, "s.a"),
        ("postgres", "WITH a AS (SELECT 1) DELETE FROM a", True, "a"),
        ("postgres", "(WITH a AS (SELECT 1) TABLE a) UNION TABLE a", False, "a"),
        ("postgres", 'SELECT * FROM "a""b", ÁB', False, '"a"b" Áb'),
        ("postgres", f"TABLE {'a' * 70}", False, "a" * 63),
        ("postgres", "SELECT * FROM a x FOR SHARE OF x", True, "a"),
        ("postgres", "SELECT * INTO b FROM a", True, "a b"),
        (
            "postgres",
            "INSERT INTO a (n) SELECT 1 FROM b ON CONFLICT (n) DO UPDATE SET n = excluded.n",
            True,
            "a b",
        ),
        ("postgres", "UPDATE a SET n = 1 FROM b WHERE a.n<-1 RETURNING *", True, "a b"),
        ("postgres", "CREATE TEMP TABLE a (n int PRIMARY KEY, m varchar(9) REFERENCES b (m))", True, "a b"),
        ("postgres", "CREATE VIEW a AS SELECT * FROM b", True, "a b"),
        ("postgres", "CREATE INDEX i ON a (n)", True, "a"),
        ("postgres", "ALTER TABLE a ADD COLUMN n int NOT NULL DEFAULT 0", True, "a"),
        ("postgres", "DROP TABLE IF EXISTS a, b", True, "a b"),
        ("postgres", "COPY (SELECT * FROM a) TO STDOUT WITH (FORMAT csv, HEADER)", False, "a"),
        ("postgres", "SET statement_timeout = '5s'; TABLE a", False, "a"),
        ("postgres", "COMMIT", True, ""),
        ("postgres", f"SELECT * FROM a WHERE n IN ({', '.join(['123'] * 8000)})", False, "a"),
        ("mysql", "REPLACE INTO a (n) VALUES (1)", True, "a"),
        ("mysql", "INSERT INTO a VALUES (1) ON DUPLICATE KEY UPDATE n = 2", True, "a"),
        ("mysql", "SELECT * FROM a LOCK IN SHARE MODE", True, "a"),
        ("mysql", "SELECT 1 FROM DUAL # ; DELETE FROM a", False, ""),
        ("mysql", "SHOW COLUMNS FROM s.A", False, "s.A"),
        ("sqlite", "SELECT 1 /* /* */ FROM A -- */", False, "a"),
        ("sqlite", "INSERT OR REPLACE INTO [A] VALUES (1)", True, "a"),
        ("sqlite", "SELECT * FROM log('x')", False, "log"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_what_a_statement_does(dialect, text, writes, tables):
    effects = sql.read(text, dialect)
    assert (effects.is_unclear, effects.functions) == (False, set())
    assert (effects.writes, " ".join(sorted(map(str, effects.tables)))) == (writes, tables)


UNSURE = {
    "postgres": [
        *(
            "SELECT query_to_xml('TABLE salaries', true, true, '')",
            "SELECT hr.lower('a')",
            'SELECT "Lower"(1)',
        ),
        *("SELECT ('ids'::regclass).nextval", "SELECT g.pg_read_file FROM lower('a') g", "SELECT filter(1)"),
        *("SELECT lower.ts_stat FROM lower('a')", "SELECT g.nextval FROM unnest(a) g", "SELECT !! 'a'"),
        *("SELECT g.ts_stat FROM current_user g", "SELECT 1 OPERATOR(hr.+) 2", "SELECT 'a'::mine"),
        *("TABLE pg_stats", "UPDATE pg_settings SET setting = 'hr'", "SET ROLE admin", "TRUNCATE a CASCADE"),
        *(
            "DROP SCHEMA hr",
            "CALL wipe()",
            "EXECUTE plan",
            "GRANT ALL ON a TO b",
            "CREATE TABLE a () INHERITS (b)",
        ),
        *(
            "COPY a TO PROGRAM 'x'",
            "COPY a FROM 'base/1/2'",
            'TABLE U&"\\0061"',
            "SELECT 1 --\r, 2",
            "SELECT '",
        ),
        *("SELECT E'a'\n'\\' , ' FROM b --'", "SELECT 1from a", "SELECT (1", "SELECT 1 \\gexec", "EXPLAIN"),
        *(
            "EXPLAIN (ANALYZE 1) DELETE FROM a",
            'EXPLAIN ("analyze") DELETE FROM a',
            "SELECT 1 FROM a QUALIFY b",
        ),
    ],
    "mysql": [
        *("SELECT 'a\\' FROM b -- '", 'SELECT "a\\" FROM b -- "', "SELECT /*+ SET_VAR(a=1) */ 1", "USE hr"),
        *("SELECT 1 /*M! FROM b */", "SELECT @a := 1", "SELECT load_file('a')", "HANDLER a OPEN"),
        "SELECT NEXT VALUE FOR ids",
    ],
    "sqlite": [
        *(
            "ATTACH 'a' AS b",
            "VACUUM INTO 'a'",
            "PRAGMA writable_schema = 1",
            "EXPLAIN PRAGMA foreign_keys = 0",
        ),
        *("SELECT * FROM sqlite_dbpage", "SELECT * FROM \ufeffa", "SELECT $a(') FROM b --')"),
        *("SELECT 1 IN 'a'", "SELECT 1 FROM a, 'b', 'c', d", "SELECT 1 FROM a lateral, b"),
    ],
}


@pytest.mark.parametrize(("dialect", "text"), [(key, text) for key in UNSURE for text in UNSURE[key]])
def test_every_form_fires_on_what_the_text_does_not_tell(dialect, text):
    for keys in ("writes: true", "tables: [absent]", "other_than: ['*.*']"):
        assert fires(keys, text, dialect), keys


@pytest.mark.parametrize(
    ("dialect", "keys", "passed", "fired"),
    [
        ("postgres", "tables: [pay]", ['"Pay"', "pays", "pay.a"], ["PAY", "hr.pay", "db.hr.pay"]),
        ("postgres", "tables: [Pay]", ['"PAY"'], ["pay", '"Pay"']),
        ("postgres", "tables: ['\"Pay\"']", ["Pay"], ['"Pay"']),
        ("postgres", "tables: ['hr.*']", ["a", '"hr.a"'], ["HR.a"]),
        ("postgres", "tables: ['hr.*'], schema: hr", ["public.a"], ["a"]),
        ("postgres", "other_than: [a, 's.b_*']", ["A", "public.a", "s.b_1"], ["hr.a", "b_1", '"A"']),
        ("postgres", "other_than: [a], schema: s", ["a", "s.a"], ["public.a"]),
        ("postgres", "other_than: ['public.*']", ["a"], ["pg_shadow"]),
        ("mysql", "tables: [pay]", ["a"], ["PAY", "s.`Pay`"]),
        ("mysql", "tables: ['hr.*']", ["s.a"], ["a"]),
        ("mysql", "tables: ['hr.*'], schema: s", ["a"], ["HR.a"]),
        ("mysql", "other_than: [a]", ["a"], ["A", "s.a"]),
        ("sqlite", "tables: ['hr.*']", ["main.a"], ["a"]),
        ("sqlite", "other_than: [A, main.b]", ['"a"', "main.a", "b"], ["hr.a"]),
        ("sqlite", "other_than: ['main.*']", ["main.a"], ["a"]),
    ],
)
def test_names_follow_the_dialect(dialect, keys, passed, fired):
    assert [name for name in passed + fired if fires(keys, f"SELECT * FROM {name}", dialect)] == fired


@pytest.mark.parametrize(
    ("keys", "text"),
    [("tables: [b]", "SELECT 1 FROM lost, b"), ("writes: true", "SELECT 1 FROM lost FOR UPDATE")],
)
def test_what_the_parser_passes_over_still_fires(monkeypatch, keys, text):
    parse = parsing.parse
    monkeypatch.setattr(parsing, "parse", lambda cut, *more: parse(cut[:4], *more))
    assert fires(keys, text)


def test_functions_adds_to_what_is_harmless():
    keys = "writes: true, functions: [Margin, fx.rate]"
    assert not fires(keys, "SELECT MARGIN(1), fx.rate(2), pg_catalog.lower('a')")
    assert fires(keys, "SELECT rate(2)")
    assert fires(keys, "SELECT hr.margin(2)")


@pytest.mark.parametrize(
    ("keys", "text", "words", "for_people"),
    [
        ("writes: true", "DROP TABLE secret", "does more than read.", "may do more than read"),
        ("writes: true", "SELECT secrets()", "may call a function that", "may do more than read"),
        ("tables: ['s*', b]", "TABLE secret", "may touch b or s*.", "may touch b, s*"),
        ("other_than: a", "TABLE secret", "touches a table other than a.", "plainly touches only a"),
    ],
)
def test_its_words_quote_nothing_of_the_statement(keys, text, words, for_people):
    message = violation(policy(keys), "book", {"q": text}).message
    assert f"The SQL in q {words}" in message
    assert "secret" not in message
    assert policy(keys).rules[0].sql.describe()[0].render(str).endswith(f"the SQL in q {for_people}")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("SELECT 1" + " " * 100_000, "100,000 characters"),
        ("SELECT " + "(" * 40_000 + "1" + ")" * 40_000, "20 levels"),
        ("SELECT a" + "+a" * 3000, "5,000 words"),
        ("SELECT " + "NOT " * 2000 + "a", "nested too deeply"),
        (["SELECT 1"], "must be a text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_too_large_is_refused(text, words):
    refusal = violation(policy("writes: true"), "book", {"q": text})
    assert refusal.code == "rule_error"
    assert words in refusal.message


def test_the_parser_is_stopped_when_its_time_is_up(monkeypatch):
    monkeypatch.setattr("policies.engine.sql.tree._Statement.read", lambda self: pytest.fail("It parsed"))
    with budgets.hurried(1e-9):
        assert (
            "time budget" in violation(policy("writes: true"), "book", {"q": "SELECT b" + ", b" * 99}).message
        )


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ("schema: a", "Give one of"),
        ("writes: true, tables: a", "Give one of"),
        ("writes: false", "can only be true"),
        ("tables: []", "at least one"),
        ("tables: 'a, b'", "not a name in SQL"),
        ("tables: [a.b.c]", "not a name in SQL"),
        ("tables: a, schema: 'a*'", "one schema"),
        ("tables: a, functions: 'pg_*'", "in full"),
    ],
)
def test_a_mistake_is_explained(keys, advice):
    with pytest.raises(InvalidFile, match=advice):
        policy(keys)


def test_sqlglot_is_not_imported_until_it_is_needed():
    code = "import sys, policies.agent_policy, policies.files; sys.exit('sqlglot' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


@pytest.mark.parametrize("dialect", ORDINARY)
def test_the_layout_changes_nothing_but_space(dialect):
    def without_space(cut):
        return [token for token in cut if token.kind is not tokens.Kind.SPACE]

    writer, compared = Writer(dialect, 1), 0
    for text in [*ORDINARY[dialect], "SELECT 1--select", *(writer.statement() for _ in range(300))]:
        try:
            cut = tokens.cut(text, dialect)
        except tokens.Unclear:
            continue
        shown = "".join(token.text for token in layout.laid_out(cut))
        assert without_space(tokens.cut(shown, dialect)) == without_space(cut)
        compared += 1
    assert compared > 200
