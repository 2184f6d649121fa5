from visto_core import sql


def test_every_statement_that_has_rows_gives_them(db):
    assert sql.rows("WITH one AS (SELECT 1 AS n) SELECT n FROM one") == [(1,)]
    assert sql.rows("\n select 2") == [(2,)]
    assert sql.rows("DELETE FROM audit_head WHERE id = 0") == []
