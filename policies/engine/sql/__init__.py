"""What some SQL would do. Nothing here runs it.

`tokens` cuts the text as the database does, and `statements` tells its statements apart. sqlglot parses an
outline of each (`parsing`), and `tree` reads the result, which must agree with `positions`.
"""

from functools import lru_cache

from policies.engine.sql.effects import Effects


# Several rules usually ask about one statement.
@lru_cache(maxsize=16)
def read(text: str, dialect: str) -> Effects:
    """Return effects that the caller must not change. Raises OverBudget if the text is too large."""
    # sqlglot is slow to import, and most policies have no use for it.
    from policies.engine.sql import statements  # noqa: PLC0415

    return statements.read(text, dialect)
