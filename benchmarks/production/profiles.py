"""Where the time of an everyday call goes. It is processor time, but for the wait for fsync."""

import re
import signal
import sys
import time
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

import psycopg
from visto_client import Visto

from benchmarks.production import ordinary
from benchmarks.production.gateway import upstream_of
from benchmarks.production.site import Caller, Site, interleaved, milliseconds

Job = Callable[[], object]

_SPY_OPTIONS = ("--format", "raw", "--full-filenames", "--nonblocking", "--rate", "300")
_HTTP = "HTTP server, turns and threads"
# A sample counts for the innermost file that one of these finds.
_LAYERS = {
    "database driver": r"/psycopg\w*/|/visto_core/postgres/",
    "ORM": r"/django/db/",
    "Django and DRF": r"/django/|/rest_framework/|/whitenoise/|/visto/api/",
    "MCP SDK and HTTP client": r"/mcp\w*/|/http(x|core)2?/|/h11/|/anyio/|/pydantic\w*/|/visto_core/outbound/",
    "policy engine": r"/policies/",
    _HTTP: r"/uvicorn/|/visto/serving/",
    "gate and history": r"/approvals/|/agents/|/audit/|/visto/gateway/|/visto_relay/",
}


def profiles(site: Site, database: psycopg.Connection[Any]) -> dict[str, dict[str, float]]:
    """Give the milliseconds of each kind of call, by where they go."""
    with ExitStack() as stack:
        port, server = stack.enter_context(site.second_server())
        profile = _Profiler(site.root / "stacks", server, database).profile
        booker, plain = Caller(port, ordinary.booking_agent(site, "profiled")), Caller(port, site.key)
        visto = Visto(f"http://127.0.0.1:{port}", site.key)
        stack.enter_context(visto.run())
        search, run = visto.guard(lambda key: "found", name="search"), plain.start()
        _upstream, key = stack.enter_context(upstream_of(site, "profiled-talker"))
        talker = ordinary.McpCaller(port, {"Authorization": f"Bearer {key}", "Visto-Run": uuid.uuid4().hex})
        return {
            "a booking": profile([ordinary.quoted(booker) for _ in range(700)], commits=1),
            "a plain decision": profile([partial(plain.ask, run)] * 2000, commits=1),
            "a guarded call": profile([lambda: search(uuid.uuid4().hex)] * 1000, commits=2),
            "a gateway call, less its upstream": profile([talker.call] * 500, commits=3),
        }


@dataclass
class _Profiler:
    stacks: Path
    server: Popen[bytes]
    database: psycopg.Connection[Any]

    def profile(self, jobs: list[Job], *, commits: int) -> dict[str, float]:
        """Twenty jobs warm up, and 200 are counted. The rest are sampled, which slows them."""
        warming, counted, sampled = jobs[:20], jobs[20:220], jobs[220:]
        _do(warming)
        postgres, server, client = self._postgres(), _processor_time(self.server.pid), time.thread_time()
        _do(counted)
        client, server = 1000 * (time.thread_time() - client), _processor_time(self.server.pid) - server
        backends = sum(used - postgres.get(pid, 0) for pid, used in self._postgres().items())
        samples = self._sample(sampled)
        used = {layer: server * count / samples.total() for layer, count in samples.most_common()}
        used |= {"PostgreSQL": backends, "client": client}
        each = {part: total / len(counted) for part, total in used.items()}
        return {**each, "waiting for fsync": commits * self._fsync()}

    def _sample(self, jobs: list[Job]) -> Counter[str]:
        """Count the stacks of the server's running threads, by layer."""
        command = [Path(sys.executable).with_name("py-spy"), "record", *_SPY_OPTIONS]
        command += ["--pid", str(self.server.pid), "--output", self.stacks]
        with Popen(command, stdout=PIPE) as spy:
            assert spy.stdout
            # It says when it has begun.
            spy.stdout.readline()
            try:
                _do(jobs)
            finally:
                spy.send_signal(signal.SIGINT)
                spy.communicate()
        samples: Counter[str] = Counter()
        for line in self.stacks.read_text().splitlines():
            stack, _, count = line.rpartition(" ")
            samples[_layer_of(stack)] += int(count)
        return samples

    def _postgres(self) -> dict[int, float]:
        found = self.database.execute("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
        return {pid: _processor_time(pid) for (pid,) in found}

    def _fsync(self) -> float:
        """Give how much longer a commit takes for being synced. This alone is by the clock."""
        self.database.execute("CREATE TABLE IF NOT EXISTS synced (setting text)")

        def commit(setting: str) -> float:
            statement = "INSERT INTO synced SELECT set_config('synchronous_commit', %s, true)"
            return milliseconds(lambda: self.database.execute(statement, [setting]))

        taken = interleaved(200, on=partial(commit, "on"), off=partial(commit, "off"))
        return taken["on"] - taken["off"]


def _do(jobs: list[Job]) -> None:
    for job in jobs:
        job()


def _layer_of(stack: str) -> str:
    for frame in reversed(stack.split(";")):
        for layer, pattern in _LAYERS.items():
            if re.search(pattern, frame):
                return layer
    return _HTTP


def _processor_time(pid: int) -> float:
    """In milliseconds, of all its threads. A process that has just ended has none."""
    nanoseconds = 0
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            nanoseconds += int((thread / "schedstat").read_text().split()[0])
    return nanoseconds / 1e6
