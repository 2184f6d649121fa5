"""Many waiting clients, many paused runs, and a long log."""

import os
import select
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import Any

import psycopg

from audit import chain
from benchmarks.production.site import Caller, Site, interleaved, milliseconds, usage
from tests.servers import eventually
from visto_core import canonical

Database = psycopg.Connection[Any]
PAGES = ("approvals/", "runs/", "audit/?agent=bot1&tool=tool2", "audit/?kind=refusals")
COMMANDS = ("verify", "export --format jsonl", "export --format csv")


def waiting_clients(site: Site, database: Database, clients: int = 5000) -> dict[str, Any]:
    agent = Caller(site.port, site.key)
    held_in = agent.start()
    calls = [agent.ask(held_in, "pay", "wait")["id"] for _ in range(100)]

    def state() -> dict[str, Any]:
        query = "SELECT count(*) FROM pg_stat_activity WHERE client_port > 0 AND pid <> pg_backend_pid()"
        return {**usage(site.server.pid), "connections": database.execute(query).fetchall()[0][0]}

    def decision(port: int) -> Callable[[], float]:
        caller = Caller(port, site.key)
        run = caller.start()
        return lambda: milliseconds(lambda: caller.ask(run))

    before = state()
    with ExitStack() as stack:
        for number in range(clients):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", site.port)))
            path = f"/api/v1/calls/{calls[number % len(calls)]}/wait?timeout=60"
            client.sendall(
                f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {site.key}\r\n\r\n".encode()
            )
            if number == 0:
                first = client
            if number % 50 == 49:
                # A new connection is accepted after those before it, so they are all waiting by then.
                Caller(site.port, site.key).send(f"calls/{calls[0]}/wait?timeout=0")
        during = state()
        # A second web process has no waiters, so that the two can be timed in turns.
        with site.second_server() as (port, _server):
            times = interleaved(300, busy=decision(site.port), calm=decision(port))
        assert not select.select([first], [], [], 0)[0], "the first client is no longer waiting"
    return {"before": before, "during": during, **times}


def paused_runs(site: Site, database: Database, runs: int = 100_000) -> dict[str, Any]:
    hosted = Caller(site.port, site.hosted_key)
    run = hosted.send("runs", {"input": "Send an email to ana@example.com saying hello"})["id"]
    eventually(lambda: hosted.send(f"runs/{run}")["status"] == "waiting")

    def idle(seconds: int = 8) -> dict[str, float]:
        began = usage(site.worker.pid)
        time.sleep(seconds)
        ended = usage(site.worker.pid)
        return {
            "MB": ended["MB"],
            "cpu_percent": round(100 * (ended["cpu_seconds"] - began["cpu_seconds"]) / seconds, 1),
        }

    before = idle()
    new_id = "md5(n::text)::uuid"
    _copy_row(
        database,
        runs,
        "agents_run",
        f"id = '{run}'",
        id=new_id,
        created_at="created_at - n * interval '1 ms'",
    )
    _copy_row(database, runs, "agents_call", f"run_id = '{run}'", id=new_id, run_id=new_id)
    held = f"call_id IN (SELECT id FROM agents_call WHERE run_id = '{run}')"
    _copy_row(
        database,
        runs,
        "approvals_approval",
        held,
        id=new_id,
        call_id=new_id,
        expires_at="expires_at + n * interval '1 ms'",
    )
    database.execute("VACUUM ANALYZE")
    return {"before": before, "after": idle()}


def _copy_row(database: Database, times: int, table: str, where: str, **changes: str) -> None:
    columns = [column.name for column in database.execute(f"SELECT * FROM {table} LIMIT 0").description or ()]
    values = ", ".join(changes.get(column, f'"{column}"') for column in columns)
    database.execute(
        f"INSERT INTO {table} SELECT {values} FROM {table}, generate_series(1, {times}) n WHERE {where}"
    )


def long_log(site: Site, database: Database) -> dict[int, Any]:
    found: dict[int, Any] = {}
    agent = Caller(site.port, site.key)
    run = agent.start()
    agent.send(f"runs/{run}/finish", {})
    with site.browser() as browser:
        jobs = {
            page: lambda page=page: milliseconds(lambda: browser.get(page).raise_for_status())
            for page in PAGES
        }
        for entries in (100_000, 1_000_000):
            # A finished run for every five entries.
            ids = f"md5('{entries} ' || n)::uuid"
            began = "created_at - n * interval '1 s'"
            _copy_row(database, entries // 5, "agents_run", f"id = '{run}'", id=ids, created_at=began)
            _fill(database, entries)
            found[entries] = {
                "pages": interleaved(10, **jobs),
                "commands": {command: _command(site, entries, *command.split()) for command in COMMANDS},
            }
    return found


def _fill(database: Database, last: int) -> None:
    """Holds and their approvals, with a refusal in every thousand entries."""
    ((known, previous),) = database.execute("SELECT sequence, hash FROM audit_head").fetchall()
    payload, salt = canonical.dumps({"arguments": {"to": "ana@example.com", "body": "señal " * 20}}), "0" * 32
    digest, began = chain.payload_digest(salt, payload), datetime.now(UTC) - timedelta(days=400)
    with database.cursor().copy(f"COPY audit_entry ({', '.join(chain.Link._fields)}) FROM STDIN") as copy:
        for n in range(known + 1, last + 1):
            code = "approval_required" if n % 2 == 0 else "rule" if n % 1000 == 1 else ""
            action, at = (
                "policy.violation" if code else "approval.approved",
                chain.timestamp(began + timedelta(seconds=n)),
            )
            about = (f"bot{n // 10 % 5}", f"{n // 10:032}", f"{n // 2:032}", f"tool{n // 2 % 7}", code)
            link = chain.Link(n, at, action, "agent:bot", *about, digest, previous, "", salt, payload)
            previous = link.own_hash()
            copy.write_row(link._replace(hash=previous))
    database.execute("UPDATE audit_head SET sequence = %s, hash = %s", [last, previous])
    database.execute("VACUUM ANALYZE")


def _command(site: Site, entries: int, *arguments: str) -> dict[str, int]:
    began = time.perf_counter()
    child = subprocess.Popen(
        [site.bin_dir / "visto", "audit", *arguments], env=site.env, stdout=subprocess.DEVNULL
    )
    _, status, used = os.wait4(child.pid, 0)
    assert status == 0
    return {"per_second": round(entries / (time.perf_counter() - began)), "MB": used.ru_maxrss // 1024}
