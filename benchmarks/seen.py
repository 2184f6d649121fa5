"""What a decision under `seen` costs in a short run and in a long one. Prints milliseconds."""

import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from typing import Any

import psycopg

from benchmarks.production.site import Caller, Site, interleaved, milliseconds
from benchmarks.search import on_both_databases, say

# A run takes at most 10,000 calls, and those that are timed count too.
LENGTHS = (10, 9_900)
ROUNDS = 40
KINDS = {
    "untrusted": [{"tool": "sh", "command": {"arg": "line", "runs": ["curl"]}}],
    "private": ["crm"],
    "outward": ["send"],
}
LEAK = {"name": "leak", "kind": "outward", "seen": ["untrusted", "private"], "effect": "ask"}
# The line that all of a run's earlier calls ran. None of them is private, so every decision is "allow".
LINES = {"none untrusted": "ls", "all untrusted": "curl example.com"}


def lengthen(database: Any, run: str, length: int, is_postgres: bool) -> None:
    """Copy the run's first call, which leaves the copies unmarked, as if the rule were newer than they."""
    run = run.replace("-", "")
    new_id = "gen_random_uuid()" if is_postgres else "lower(hex(randomblob(16)))"
    changes = {"id": new_id, "number": "n", "tool_call_id": "CAST(n AS text)"}
    counter = (
        f"WITH RECURSIVE counter(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM counter WHERE n < {length})"
    )
    columns = [column[0] for column in database.execute("SELECT * FROM agents_call LIMIT 0").description]
    values = ", ".join(changes.get(column, f'"{column}"') for column in columns)
    original = f"(SELECT * FROM agents_call WHERE run_id = '{run}' AND number = 1) original"
    database.execute(f"{counter} INSERT INTO agents_call SELECT {values} FROM counter, {original}")
    database.execute(f"UPDATE agents_run SET iterations = {length}, version = version + 1 WHERE id = '{run}'")


def sending(agent: Caller, run: str) -> float:
    return milliseconds(lambda: agent.ask(run, "send"))


def measure(url: str | None) -> None:
    say("PostgreSQL" if url else "SQLite")
    with tempfile.TemporaryDirectory() as folder, Site(folder, redis=False) as site:
        site.env |= {"DATABASE_URL": url} if url else {}
        site.start()
        policy: dict[str, Any] = {"allowed_tools": ["*"], "max_iterations": 10_000, "kinds": KINDS}
        agent = site.add_agent("reader", "reader", **policy, rules=[LEAK])
        file = site.data_dir / "visto.sqlite3"
        with closing(
            psycopg.connect(url, autocommit=True) if url else sqlite3.connect(file, isolation_level=None)
        ) as database:
            for name, line in LINES.items():
                runs = {f"{length:,} calls": (agent.start(), length) for length in LENGTHS}
                for run, length in runs.values():
                    call = agent.ask(run, "sh", line=line)
                    agent.send(f"calls/{call['id']}/result", {"result": "ok"})
                    lengthen(database, run, length, bool(url))
                jobs = {size: partial(sending, agent, run) for size, (run, _length) in runs.items()}
                first = {size: round(job()) for size, job in jobs.items()}
                say(f"  {name}: {interleaved(ROUNDS, **jobs)}; the first under new kinds: {first}")


if __name__ == "__main__":
    on_both_databases(measure)
