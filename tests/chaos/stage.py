"""The processes, and what can be done to them."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import redis
from celery import Celery

from tests.postgres import Postgres
from tests.servers import Installation, answers, eventually, free_port

POLICY = "{name: chaos, human_approval_required: [pay], max_cost_usd: 1.00}"
PASSWORD = "correct horse"


class Stage:
    def __init__(self, root, stack, *, embedded, without):
        self.postgres = None if embedded else stack.enter_context(Postgres())
        self.site = site = stack.enter_context(Installation(root, redis=not embedded))
        self.ledger = root / "ledger"
        self.ledger.touch()
        site.env |= {
            "DJANGO_SETTINGS_MODULE": "tests.chaos.settings",
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "CHAOS_LEDGER": str(self.ledger),
            "CHAOS_WITHOUT": without or "",
            "VISTO_LEASE_SECONDS": "4",
            "VISTO_REPORT_SECONDS": "10",
            "DATABASE_URL": self.postgres.url if self.postgres else "",
        }
        (root / "policy.yaml").write_text(POLICY)
        site.cli("policy", "apply", "policy.yaml")
        self.keys = {
            "hosted": site.cli("agent", "add", "hosted", "--policy", "chaos", "--program", "chaos"),
            "external": site.cli("agent", "add", "external", "--policy", "chaos"),
        }
        for name in ("ana", "bea"):
            site.cli("user", "add", name, "--role", "admin", "--password-stdin", stdin=PASSWORD)
            self.keys[name] = site.cli("user", "token", name)
        ports = [free_port() for _ in range(1 if embedded else 2)]
        self.urls = [f"http://127.0.0.1:{port}" for port in ports]
        self.commands = {
            f"web{n}": ["visto", "serve", "--no-migrate", "--port", port] for n, port in enumerate(ports)
        }
        if not embedded:
            worker = ["celery", "-A", "visto", "worker", "--concurrency", 2]
            self.commands |= {f"worker{n}": [*worker, "--hostname", f"w{n}"] for n in range(2)}
        self.processes, self._died = {}, []
        stack.callback(lambda: [self._kill(name) for name in self.processes])
        for name in self.commands:
            self._start(name)
        for url in self.urls:
            eventually(lambda url=url: answers(url))

    @property
    def faults(self):
        if self.postgres is None:
            return [self.kill_web]
        return [
            self.kill_web,
            self.kill_worker,
            self.flush_redis,
            self.stop_redis,
            self.freeze_redis,
            self.restart_postgres,
            self.repeat_messages,
        ]

    @property
    def died(self):
        """How each process ended that was not killed. A restart must not hide it."""
        return [*self._died, *filter(None, map(self._last_words, self.processes))]

    def _last_words(self, name):
        if self.processes[name].poll() is not None:
            return f"{name} died by itself:\n{(self.site.root / f'{name}.log').read_text()[-6000:]}"

    def kill_web(self, random, actors):
        number = random.randrange(len(self.urls))
        self._kill(f"web{number}")
        self._start(f"web{number}")
        eventually(lambda: answers(self.urls[number]))

    def kill_worker(self, random, actors):
        name = f"worker{random.randrange(2)}"
        self._kill(name)
        self._start(name)

    def flush_redis(self, random, actors):
        with redis.from_url(self.site.env["REDIS_URL"]) as broker:
            broker.flushall()

    def stop_redis(self, random, actors):
        self.site.stop_redis()
        # So that, whatever the timing, a message is lost and only the sweeper can find its run.
        actors.start_run(f"outage-{len(actors.runs)}", "hosted", 1)
        time.sleep(random.uniform(1, 2))
        self.site.start_redis()

    def freeze_redis(self, random, actors):
        self.site.redis.send_signal(signal.SIGSTOP)
        time.sleep(random.uniform(2, 4))
        self.site.redis.send_signal(signal.SIGCONT)

    def restart_postgres(self, random, actors):
        self.postgres.crash()
        self.postgres.start()

    def repeat_messages(self, random, actors):
        with Celery(broker=self.site.env["REDIS_URL"], set_as_current=False) as app:
            for run in actors.hosted[-10:] * 3:
                app.send_task("approvals.advance", [run])

    def _start(self, name):
        program, *arguments = self.commands[name]
        self.processes[name] = self.site.spawn(name, self.site.bin_dir / program, *arguments)

    def _kill(self, name):
        if words := self._last_words(name):
            self._died.append(words)
        with suppress(ProcessLookupError):
            os.killpg(self.processes[name].pid, signal.SIGKILL)
        self.processes[name].wait()
