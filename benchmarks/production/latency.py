"""One call at a time, and sixteen."""

import asyncio
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import Any

import psycopg
from visto_client import Visto

from benchmarks.production import peers
from benchmarks.production.site import Caller, Site, interleaved, milliseconds

CONNECTIONS = 16


def beside_peers(site: Site, url: str) -> dict[str, float]:
    agent, operator = Caller(site.port, site.key), Caller(site.port, site.token)
    visto = Visto(site.url, site.key)
    search = visto.guard(lambda key: "found", name="search")

    @visto.guard(name="search")
    async def search_async(key: str) -> str:
        return "found"

    def guarded_call() -> float:
        return milliseconds(lambda: search(uuid.uuid4().hex))

    def async_call() -> float:
        return milliseconds(lambda: loop.run(search_async(uuid.uuid4().hex)))

    def wake() -> float:
        call = agent.ask(agent.start(), "pay", "wait")
        awake = pool.submit(lambda: (agent.send(f"calls/{call['id']}/wait")["status"], time.perf_counter()))
        time.sleep(0.05)
        sent = time.perf_counter()
        operator.send(f"approvals/{call['approval']['id']}/approve", {"digest": call["digest"]})
        assert awake.result()[0] == "approved"
        return 1000 * (awake.result()[1] - sent)

    with ExitStack() as stack, ThreadPoolExecutor(1) as pool, visto.run(), asyncio.Runner() as loop:
        return interleaved(
            150,
            langgraph_step=peers.langgraph_step(url, stack),
            guarded_call=guarded_call,
            async_call=async_call,
            ctrlrun_call=peers.ctrlrun_call(site.root, stack),
            wake=wake,
            dbos_wake=peers.dbos_wake(url, stack),
        )


def throughput(site: Site, url: str) -> dict[str, float]:
    callers = [Caller(site.port, site.key) for _ in range(CONNECTIONS)]
    with ExitStack() as stack:
        connections = [stack.enter_context(psycopg.connect(url, autocommit=True)) for _ in callers]
        return interleaved(
            15,
            visto_per_second=lambda: rate([partial(each.ask, each.start()) for each in callers]),
            psycopg_per_second=lambda: rate([_bare(each, callers[0].start()) for each in connections]),
        )


def rate(jobs: list[Callable[[], Any]], seconds: float = 2) -> float:
    """Count the jobs that end in a second, with a thread for each."""
    began = time.monotonic()
    until = began + seconds

    def repeat(job: Callable[[], Any]) -> int:
        done = 0
        while time.monotonic() < until:
            job()
            done += 1
        return done

    with ThreadPoolExecutor(len(jobs)) as pool:
        return sum(pool.map(repeat, jobs)) / (time.monotonic() - began)


def _bare(connection: psycopg.Connection[Any], run: str) -> Callable[[], None]:
    """The six statements that an allowed call took in release 0.1.0, with no HTTP, ORM or policy."""
    numbers = count(1)

    def decide() -> None:
        number, send = next(numbers), connection.execute
        send(
            "SELECT a.id, a.name FROM agents_agent a JOIN agents_apikey k ON k.agent_id = a.id"
            " WHERE k.digest = %s",
            ["x"],
        ).fetchall()
        with connection.transaction():
            agent = send(
                "SELECT r.agent_id, r.*, a.*, p.* FROM agents_run r JOIN agents_agent a ON a.id = r.agent_id"
                " JOIN policies_policy p ON p.id = a.policy_id WHERE r.id = %s FOR NO KEY UPDATE OF r",
                [run],
            ).fetchall()[0][0]
            send(
                "SELECT number FROM agents_call WHERE run_id = %s AND tool_call_id = %s", [run, str(number)]
            ).fetchall()
            send("UPDATE agents_run SET iterations = %s, active_at = now() WHERE id = %s", [number, run])
            send(
                "SELECT 1 FROM agents_pause WHERE agent_id = %s OR agent_id IS NULL LIMIT 1", [agent]
            ).fetchall()
            send(
                "INSERT INTO agents_call (id, run_id, live_agent_id, number, tool_call_id, tool,"
                " arguments_json, digest, asked_digest, asked_json, reason, status, violation_json, message,"
                " was_held, was_observed, attempt, result_json, error, cost_usd, tokens, deadline,"
                " created_at, started_at) VALUES (%s, %s, %s, %s, %s, 'search', '{}',"
                " '', '', '', '', 'running', '', '',"
                " false, false, 'a', '', '', 0, 0, now() + '1 day', now(), now())",
                [uuid.uuid4(), run, agent, number, str(number)],
            )

    return decide
