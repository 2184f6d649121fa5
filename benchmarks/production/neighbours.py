"""What one agent's misbehaviour costs another, and what many hosted runs leave behind."""

import json
import multiprocessing
import socket
import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from benchmarks.production.site import Caller, Site, milliseconds, usage
from tests.servers import eventually

CONNECTIONS = 16
_TREE = {"oneOf": [{"items": {"$ref": "#/$defs/tree"}}, {"items": {"$ref": "#/$defs/tree"}, "minItems": 1}]}
_SCHEMAS = {"climb": {"$defs": {"tree": _TREE}, "properties": {"tree": {"$ref": "#/$defs/tree"}}}}
# What the noisy agent sends, on each of its connections, as fast as it is answered.
NOISE = {
    "floods": ("search", "allow", {}),
    "sends 800 KB of small objects": ("search", "allow", {"rows": [{"a": 1}] * 80_000}),
    "makes a schema take its whole budget": ("climb", "deny", {"tree": json.loads("[" * 40 + "]" * 40)}),
    "floods with holds for a hung receiver": ("pay", "wait", {}),
}
_CHANNEL = """
from approvals.notifications.models import Channel
events = ["approval.requested"]
Channel.objects.create(name="hung", kind="webhook", target="{}", secret="whsec_AAAA", events=events)
"""
_MODEL = """
from agents.models import Agent, ModelSetup
Agent.objects.filter(name="model").update(program="model")
ModelSetup.objects.create(agent=Agent.objects.get(name="model"), base_url="{}", model="m", key_variable="")
"""


def quiet_agent(site: Site) -> dict[str, tuple[float, float]]:
    """Its p95 beside each noise, and alone just before. It asks 50 times a second, whatever happens."""
    policy = {"allowed_tools": ["*"], "human_approval_required": ["pay"], "max_iterations": 10_000}
    key = site.add_agent("noisy", "noisy", schemas=_SCHEMAS, **policy).token
    quiet, found = Caller(site.port, site.key), {}

    def times(seconds: float) -> list[float]:
        run, until, taken = quiet.start(), time.monotonic() + seconds, []
        while time.monotonic() < until:
            taken.append(milliseconds(lambda: quiet.ask(run)))
            time.sleep(max(0.02 - taken[-1] / 1000, 0))
        return taken

    # It accepts connections, and never reads them.
    with socket.create_server(("127.0.0.1", 0)) as hung:
        site.cli("shell", "-c", _CHANNEL.format(f"http://127.0.0.1:{hung.getsockname()[1]}/"))
        for name, noise in NOISE.items():
            samples = defaultdict(list)
            for _ in range(2):
                samples["alone"] += times(3)
                with _making(noise, site.port, key):
                    times(2)
                    samples["beside"] += times(4)
            beside, alone = (statistics.quantiles(samples[each], n=20)[-1] for each in ("beside", "alone"))
            found[name] = round(beside, 2), round(alone, 2)
    site.cli("shell", "-c", "from approvals.notifications.models import *; Channel.objects.all().delete()")
    return found


@contextmanager
def _making(noise: Any, port: int, key: str) -> Iterator[None]:
    """In a process of its own, so that it does not hold up the client that is timed."""
    context = multiprocessing.get_context("fork")
    stop = context.Event()
    tool, expect, arguments = noise
    rest = json.dumps({"tool": tool, "arguments": arguments})[1:]

    def send(_connection: int) -> None:
        agent = Caller(port, key)
        while not stop.is_set():
            run = agent.start()
            for number in range(1000):
                body = f'{{"tool_call_id": "{number}", {rest}'.encode()
                status, answer = agent.exchange(f"runs/{run}/calls", body)
                assert status == 429 or f'"decision":"{expect}"'.encode() in answer[-400:], answer[-400:]
                if stop.is_set():
                    return

    def main() -> None:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(send, range(CONNECTIONS)))

    process = context.Process(target=main, daemon=True)
    process.start()
    try:
        yield
    finally:
        stop.set()
        process.join()
    assert process.exitcode == 0


class _Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        answer = {"choices": [{"message": {"content": "Done"}}], "usage": {"total_tokens": 9}}
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *args: Any) -> None:
        pass


def hosted_memory(folder: Path) -> dict[int, float]:
    """Of the embedded server, in MB. The model is a local server that answers at once."""
    found = {}
    with Site(folder, redis=False) as site, ThreadingHTTPServer(("127.0.0.1", 0), _Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        site.populate()
        key = site.cli("agent", "add", "model", "--policy", "bench")
        site.cli("shell", "-c", _MODEL.format(f"http://127.0.0.1:{model.server_port}/v1"))
        agent = Caller(site.start().port, key)
        for done in range(20, 2001, 20):
            for run in [agent.send("runs", {"input": "Hello"})["id"] for _ in range(20)]:
                eventually(lambda run=run: agent.send(f"runs/{run}")["status"] == "completed")
            found[done] = usage(site.server.pid)["MB"]
        model.shutdown()
    return found
