"""The installation under test, and the leanest client that can speak to it."""

import json
import statistics
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from subprocess import Popen
from typing import Any

import httpx

from tests.servers import Installation, answers, eventually, free_port

PASSWORD = "correct horse"
POLICY = """
name: bench
allowed_tools: [search, quote, book]
human_approval_required: [pay, send_email]
max_iterations: 10000
rules: [{name: order, tool: book, after: {tool: quote, same: [route]}, effect: deny}]
"""


class Site(Installation):
    def populate(self) -> None:
        self.cli("migrate")
        (self.root / "policy.yaml").write_text(POLICY)
        self.cli("migrate")
        self.cli("policy", "apply", "policy.yaml")
        self.key = self.cli("agent", "add", "bot", "--policy", "bench")
        self.hosted_key = self.cli("agent", "add", "hosted", "--policy", "bench", "--program", "simple")
        self.cli("user", "add", "ada", "--role", "admin", "--password-stdin", stdin=PASSWORD)
        self.token = self.cli("user", "token", "ada")

    def apply(self, name: str, **policy: Any) -> None:
        (self.root / f"{name}.json").write_text(json.dumps({"name": name, **policy}))
        self.cli("policy", "apply", f"{name}.json")

    def add_agent(self, name: str, policy_name: str, **policy: Any) -> "Caller":
        self.apply(policy_name, **policy)
        return Caller(self.port, self.cli("agent", "add", name, "--policy", policy_name))

    @contextmanager
    def browser(self) -> Iterator[httpx.Client]:
        """Logged in as an admin."""
        with httpx.Client(base_url=f"{self.url}/admin/", timeout=60) as browser:
            browser.get("login/")
            form = {
                "username": "ada",
                "password": PASSWORD,
                "csrfmiddlewaretoken": browser.cookies["csrftoken"],
            }
            browser.post("login/", data=form)
            yield browser

    @contextmanager
    def second_server(self) -> Iterator[tuple[int, Popen[bytes]]]:
        """Its port and its process."""
        port = free_port()
        server = self.spawn("second", self.bin_dir / "visto", "serve", "--no-beat", "--port", port)
        try:
            eventually(lambda: answers(f"http://127.0.0.1:{port}"))
            yield port, server
        finally:
            server.kill()
            server.wait()


class Caller:
    def __init__(self, port: int, token: str) -> None:
        self.token, self._used_at = token, time.monotonic()
        self._connection = HTTPConnection("127.0.0.1", port)
        self._headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}

    def exchange(self, path: str, content: bytes | None) -> tuple[int, bytes]:
        if time.monotonic() - self._used_at > 60:
            # The server has closed it, or is about to.
            self._connection.close()
        self._used_at = time.monotonic()
        self._connection.request("POST" if content else "GET", f"/api/v1/{path}", content, self._headers)
        response = self._connection.getresponse()
        return response.status, response.read()

    def send(self, path: str, body: Any = None) -> Any:
        status, answer = self.exchange(path, None if body is None else json.dumps(body).encode())
        assert status < 300, answer
        return json.loads(answer)

    def start(self) -> str:
        return self.send("runs", {})["id"]

    def ask(self, run: str, tool: str = "search", expect: str = "allow", **arguments: Any) -> Any:
        call = self.send(
            f"runs/{run}/calls", {"tool_call_id": uuid.uuid4().hex, "tool": tool, "arguments": arguments}
        )
        assert call["decision"] == expect, call
        return call


def milliseconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return 1000 * (time.perf_counter() - began)


def interleaved(rounds: int, **jobs: Callable[[], float]) -> dict[str, float]:
    """The median of each job, taken in turns so that all meet the same noise. The first tenth warms up."""
    samples = [{name: job() for name, job in jobs.items()} for _ in range(rounds)][rounds // 10 :]
    return {name: round(statistics.median(sample[name] for sample in samples), 2) for name in jobs}


def usage(pid: int) -> dict[str, float]:
    """Of a process and its children."""
    found = {"threads": 0.0, "MB": 0.0, "cpu_seconds": 0.0}
    for each in [str(pid), *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]:
        fields = Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()
        found["threads"] += int(fields[17])
        found["MB"] += round(int(fields[21]) / 256)
        found["cpu_seconds"] += (int(fields[11]) + int(fields[12])) / 100
    return found
