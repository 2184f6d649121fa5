"""Connections for the event loop, to the database that Django uses."""

import logging
from typing import Any

from django.conf import settings
from django.db import connection
from psycopg import sql
from psycopg_pool import AsyncConnectionPool

from visto_core.postgres.deadlines import AsyncConnection, Deadlines

SIZE = 4

# It warns of each connection that it replaces, and of each attempt while the database is away.
logging.getLogger("psycopg.pool").setLevel(logging.ERROR)


class Pool:
    """Each statement is a transaction of its own."""

    def __init__(self) -> None:
        given = connection.get_connection_params()
        options = {name: value for name, value in given.items() if name not in ("context", "cursor_factory")}
        self._pool = AsyncConnectionPool(
            connection_class=AsyncConnection,
            kwargs={**options, "autocommit": True, "prepare_threshold": None},
            configure=_configure,
            min_size=1,
            max_size=SIZE,
            # Callers have another way to the database, so they wait little.
            timeout=0.25,
            # Or its pauses between attempts would grow to minutes.
            reconnect_timeout=5,
            open=False,
        )

    async def open(self) -> None:
        await self._pool.open()

    async def close(self) -> None:
        await self._pool.close(timeout=1)

    async def first_row(self, statement: str, values: dict[str, Any]) -> Any:
        """Or None. The statement is one of a fixed few."""
        borrowed = await self._pool.getconn()
        try:
            # A cursor that is given the same statement again still knows how to convert its values.
            if (cursor := borrowed.cursors.get(statement)) is None:
                cursor = borrowed.cursors[statement] = borrowed.cursor()
            await cursor.execute(statement, values)
            return await cursor.fetchone()
        finally:
            await self._pool.putconn(borrowed)


async def _configure(opened: AsyncConnection) -> None:
    deadlines = Deadlines.for_requests()
    opened.answer_within, opened.cursors = deadlines.lock, {}
    if role := settings.DATABASES["default"]["OPTIONS"].get("assume_role"):
        await opened.execute(sql.SQL("SET ROLE {}").format(role))
    found = await (await opened.execute("SELECT pg_backend_pid()")).fetchall()
    # Behind a pooler, nothing may be left in the session.
    if found[0][0] == opened.info.backend_pid:
        # A plan is kept, so one made while a table is small must not go on reading all of it.
        await opened.execute(f"{deadlines.as_sql('SESSION')}; SET enable_seqscan = off; SET jit = off")
        opened.prepare_threshold = 0 if settings.PREPARED_STATEMENTS else None
