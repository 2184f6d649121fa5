"""The statements with which rules, and the end of a run, read earlier calls."""

from typing import Any
from uuid import UUID

from django.db import connection

from agents.history import argument_index
from agents.history.argument_index import Wanted
from agents.models import Call
from policies.engine import budgets
from policies.engine.condition_reads import Reads
from visto_core import sql

FIRST_BATCH = 10
FOR_RULES = (
    "id",
    "live_agent_id",
    "tool",
    "arguments_json",
    "status",
    "finished_at",
    "created_at",
    "did_not_run",
)
_TEXTS = {"args": "arguments_json", "result": "result_json"}
_OTHERS = "agents_call WHERE run_id = %(run)s AND number <> %(number)s"


def first_candidates(call: Call, wanted: Wanted) -> sql.Query | None:
    """Ask for the columns FOR_RULES of a few calls that may be wanted. None if no value can be looked up."""
    if call.run.agent.has_unindexed_calls:
        # The index alone would miss some.
        return None
    return argument_index.search(call, wanted, FIRST_BATCH, ", ".join(FOR_RULES))


def for_condition(call: Call, reads: Reads) -> sql.Query:
    """Ask for the number, tool, status, arguments and result of the run's other calls, and their texts' size.

    A text is empty if the condition does not read it, or if that size is over the budget.
    """
    tools = {f"tool{at}": tool for at, tool in enumerate(sorted(reads.tools or ()))}
    columns = [column for field, column in _TEXTS.items() if field in reads.fields]
    is_read = "TRUE"
    if reads.tools is not None:
        is_read = f"tool IN ({', '.join(f'%({name})s' for name in tools)})" if tools else "FALSE"
    size = "0"
    if columns:
        size = f"(SELECT coalesce(sum({_bytes(columns)}), 0) FROM {_OTHERS} AND {is_read})"
    fits = f"{is_read} AND (SELECT bytes FROM size) <= {budgets.HISTORY_BYTES}"
    texts = [f"CASE WHEN {fits} THEN {each} END" if each in columns else "NULL" for each in _TEXTS.values()]
    statement = f"""WITH size (bytes) AS (SELECT {size})
        SELECT number, tool, status, {", ".join(texts)}, (SELECT bytes FROM size)
        FROM {_OTHERS} ORDER BY number"""
    return sql.Query(statement, run=call.run_id.hex, number=call.number, **tools)


def sizes_of_outcomes(run_id: UUID) -> list[Any]:
    """Give each call's number, with the size of its result and error."""
    size = _bytes(["result_json", "error"])
    statement = f"SELECT number, {size} FROM agents_call WHERE run_id = %(run)s ORDER BY number"
    return sql.rows(statement, run=run_id.hex)


def outcomes(run_id: UUID, first: int, last: int) -> list[Any]:
    return sql.rows(
        "SELECT id, salt, digest, status, result_json, error FROM agents_call"
        " WHERE run_id = %(run)s AND number BETWEEN %(first)s AND %(last)s ORDER BY number",
        run=run_id.hex,
        first=first,
        last=last,
    )


def _bytes(columns: list[str]) -> str:
    """Do as `batches.Bytes`, for the sum of these columns."""
    length = "octet_length({})" if connection.vendor == "postgresql" else "length(CAST({} AS BLOB))"
    return " + ".join(map(length.format, columns))
