"""The installation under test, and the leanest client that can speak to it."""

import json
import statistics
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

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
        (self.root / "policy.yaml").write_text(POLICY)
        self.cli("policy", "apply", "policy.yaml")
        self.key = self.cli("agent", "add", "bot", "--policy", "bench")
        self.hosted_key = self.cli("agent", "add", "hosted", "--policy", "bench", "--program", "simple")
        self.cli("user", "add", "ada", "--role", "admin", "--password-stdin", stdin=PASSWORD)
        self.token = self.cli("user", "token", "ada")

    @contextmanager
    def second_server(self) -> Iterator[int]:
        """Its port."""
        port = free_port()
        server = self.spawn("second", self.bin_dir / "visto", "serve", "--no-beat", "--port", port)
        try:
            eventually(lambda: answers(f"http://127.0.0.1:{port}"))
            yield port
        finally:
            server.kill()
            server.wait()


class Caller:
    def __init__(self, port: int, token: str) -> None:
        self._connection = HTTPConnection("127.0.0.1", port)
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def send(self, path: str, body: Any = None, *, refused: bool = False) -> Any:
        content = None if body is None else json.dumps(body).encode()
        self._connection.request("POST" if content else "GET", f"/api/v1/{path}", content, self._headers)
        response = self._connection.getresponse()
        answer = json.loads(response.read())
        assert (response.status == 401) if refused else (response.status < 300), answer
        return answer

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
