"""How SQL is cut, what its tokens alone say, and what sqlglot is given of them."""

import pytest

from policies.engine.budgets import OverBudget, SchemaTime
from policies.engine.sql import parsing, positions, tokens
from policies.engine.sql.tokens import Kind, Unclear


def code(text, dialect="postgres"):
    return [token for token in tokens.cut(text, dialect) if token.kind not in (Kind.SPACE, Kind.COMMENT)]


def parse(text, dialect="postgres"):
    return parsing.parse(code(text, dialect), dialect, SchemaTime({}))


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("a /* b */ c /* d /* e */ f */ g /**/", "a c g"),
        ("a@>b", "a @> b"),
        ("a#-b", "a #- b"),
        ("a<-+b", "a < - + b"),
        ("a[(1)];b", "a [ ( 1 ) ] ; b"),
    ],
)
def test_postgres_cuts(text, pieces):
    assert [token.text for token in code(text)] == pieces.split()


@pytest.mark.parametrize("text", ["a) (b", "(a; b)", "a[1", "a]", "a /* /* */", "a @- b"])
def test_what_is_unbalanced_or_unknown_is_not_cut(text):
    with pytest.raises(Unclear):
        code(text)


def test_every_dialect_gets_spaces_numbers_and_patterns_that_span_lines():
    found = tokens._lexer(comment=r"/\*.*?\*/").finditer("1.5e3\r\n/*\n*/")
    assert [(each.lastgroup, each[0]) for each in found] == [
        ("number", "1.5e3"),
        ("space", "\r\n"),
        ("comment", "/*\n*/"),
    ]


@pytest.mark.parametrize(
    ("most", "more"), [("a" * 100_000, "a{}"), ("(" * 20 + ")" * 20, "({})")], ids=["characters", "levels"]
)
def test_a_limit_may_be_reached_and_not_passed(most, more):
    assert "".join(token.text for token in code(most)) == most
    with pytest.raises(OverBudget):
        code(more.format(most))


def test_the_limit_on_words_may_be_reached_and_not_passed(monkeypatch):
    monkeypatch.setattr(parsing, "MOST_TOKENS", 4)
    assert parse("SELECT a FROM b")[0].sql() == "SELECT a FROM b"
    with pytest.raises(OverBudget):
        parse("SELECT a FROM b c")


@pytest.mark.parametrize(
    ("dialect", "text", "starts"),
    [
        ("postgres", "SELECT x, y FROM a, s.b JOIN c ON x = ARRAY[y, z], d ORDER BY x, y", "a s c d"),
        ("mysql", "SELECT 1 FROM ((a, b), c)", "a b c"),
        ("postgres", "SELECT extract(year FROM x), trim(FROM y) FROM a", "a"),
        ("postgres", "SELECT substring(SELECT x FROM a)", "a"),
        ("postgres", "SELECT 1 FROM ONLY a, LATERAL f(x, y) WITH ORDINALITY, b", "a f b"),
        ("sqlite", "SELECT 1 FROM only, lateral", "only lateral"),
        ("sqlite", "SELECT 1 FROM a window, b", "a b"),
        ("postgres", "SELECT 1 FROM (VALUES (x), (y)) v, (SELECT x, y FROM a) w", "a"),
        ("postgres", "SELECT 1 FROM (WITH w AS (SELECT 1) SELECT 2) v, (TABLE w) u", ""),
        ("postgres", "SELECT x IS DISTINCT FROM y, x IS NOT DISTINCT FROM z FROM a", "a"),
        ("postgres", "SELECT DISTINCT FROM a", "a"),
        ("postgres", "SELECT x IS NULL FROM a", "a"),
        ("sqlite", "SELECT x IN a, x IN (y)", "a"),
        ("postgres", "SELECT position(x IN y)", ""),
    ],
)
def test_where_tables_must_start(dialect, text, starts):
    cut = code(text, dialect)
    assert [cut[index].text for index in positions.of_tables(cut, dialect)] == starts.split()


def test_the_words_that_write():
    writing = ["INSERT", "UPDATE", "DELETE", "INTO", "FOR SHARE", "FOR KEY SHARE", "LOCK IN SHARE MODE"]
    others = ["share", "key", "lock", "'delete'", '"update"', "a.insert"]
    found = [text for text in writing + others if positions.has_a_word_that_writes(code(f"SELECT 1 {text}"))]
    assert found == writing


@pytest.mark.parametrize(
    ("dialect", "text", "kept"),
    [
        ("postgres", "SELECT a, 1, 'b', 3, c, 4 + 5 + 6, 7", "SELECT a , 1 , c , 4 + 5 + 6 , 7"),
        ("mysql", "SELECT a INTO OUTFILE 'f' FROM b", "SELECT a FROM b"),
        ("mysql", "SELECT a FROM b INTO DUMPFILE 'f'", "SELECT a FROM b"),
    ],
)
def test_what_the_outline_leaves_out(dialect, text, kept):
    cut = code(text, dialect)
    assert [cut[index].text for index in parse(text, dialect)[1].values()] == kept.split()


@pytest.mark.parametrize(("dialect", "name"), [("postgres", '"q"'), ("mysql", "`q`"), ("sqlite", '"q"')])
def test_sqlglot_sees_stand_ins_for_texts_and_unusual_names(dialect, name):
    root, _ = parse("""SELECT a, é, a$b, "c", 'd'""", dialect)
    assert root.sql(dialect) == f"SELECT a, {name}, {name}, {name}, 's'"


def test_table_is_spelt_out_only_where_it_begins_a_query():
    words = parsing._outline(code("CREATE TABLE a AS TABLE b"), "postgres")
    assert " ".join(words.values()) == "create table a as select * from b"
