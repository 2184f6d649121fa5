"""What an operator is shown of a statement."""

import re
from textwrap import dedent

import pytest

from policies.engine.sql.layout import laid_out
from policies.engine.sql.tokens import cut

LAYOUTS = {
    "clauses": """
        SELECT a - b,
          left(c, 1),
          ARRAY[d, e],
          extract(year FROM f)
        FROM t, u
        LEFT OUTER JOIN v ON g AND h
        JOIN w USING (i, j)
        WHERE k BETWEEN 1 AND 2
          AND (l OR m)
          OR n IS DISTINCT FROM o
        GROUP BY p, q
        HAVING r
          AND s
        ORDER BY x, y
        """,
    "nested queries": """
        WITH a AS ( WITH b AS (
                SELECT 1
            ),
              c AS (
                DELETE FROM t
                RETURNING *
            )
            SELECT 2
        ),
          d AS (
            SELECT coalesce((
                SELECT 3
            ), 4)
        )
        SELECT 5
        """,
    "several statements": """
        UPDATE t
        SET a = 1,
          b = 2;
        INSERT INTO t (a, b)
        VALUES (1, 2),
          (3, 4);
        DROP TABLE t, u
        """,
}


def shown(text, dialect="postgres"):
    return "".join(token.text for token in laid_out(cut(text, dialect)))


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("space", [" ", "\r\n" * 9 + "\t"], ids=["one line", "pushed out of sight"])
def test_the_layout_does_not_depend_on_the_space_that_was_sent(name, space):
    assert shown(re.sub(r"\s+", space, LAYOUTS[name])) == dedent(LAYOUTS[name]).strip()


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        ("postgres", "SELECT a -- b\n+ c FROM t", "SELECT a -- b\n+ c\nFROM t"),
        ("postgres", "SELECT a, b -- c\n+ d", "SELECT a,\n  b -- c\n  + d"),
        ("postgres", "SELECT a /* b */ + c /* d */ FROM t", "SELECT a /* b */ + c /* d */\nFROM t"),
        ("postgres", "-- a\n-- b\nSELECT 'c  FROM\n d'", "-- a\n-- b\nSELECT 'c  FROM\n d'"),
        ("postgres", "SELECT 1;DROP TABLE t", "SELECT 1;\nDROP TABLE t"),
        ("mysql", "SELECT 1 # a\n+ 2", "SELECT 1 # a\n+ 2"),
        ("mysql", "SELECT 1--a FROM t", "SELECT 1--a\nFROM t"),
        ("mysql", "SELECT 1--select", "SELECT 1--select"),
    ],
)
def test_no_code_is_shown_as_a_comment_and_no_comment_as_code(dialect, text, expected):
    assert shown(text, dialect) == expected


def test_each_part_has_its_kind():
    kinds = [token.kind for token in laid_out(cut("SELECT 'a'FROM\"t\"--b", "postgres"))]
    assert kinds == ["word", "space", "string", "space", "word", "quoted", "comment"]
