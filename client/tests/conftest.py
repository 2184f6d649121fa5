"""A real `visto serve`, from the server's own environment, and an operator who acts on what a call says."""

import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from visto_client import Visto

ROOT = Path(__file__).parents[2]
WITHOUT_A_SERVER = (
    "test_values",
    "test_results",
    "test_adapting",
    "test_connections",
    "test_hook_install",
    "test_mcp_settings",
)
POLICY = """
name: test
allowed_tools: [search, delegate, "*send", Bash, Agent, exec_command, apply_patch,
  AskUserQuestion, ExitPlanMode, CronCreate]
max_iterations: 50
rules:
  - {name: no-strangers, tool: ["*send", Bash], when: "args.?to.orValue('') == 'deny'", effect: deny}
  - {name: ask, tool: ["*send", Bash], when: "!(args.?to.orValue('') in ['free', 'mine'])", effect: ask}
  - name: sure
    tool: "*send"
    when: "args.?to.orValue('') == 'mine'"
    effect: ask
    approval: {by: requester}
  - name: no-invented-ids
    tool: "*send"
    when: "args.?note.orValue('').startsWith('ID-')"
    unsourced: {args: [note]}
    effect: deny
"""


def eventually(check):
    deadline = time.monotonic() + 90
    while not (value := check()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def free_url():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"http://127.0.0.1:{probe.getsockname()[1]}"


README = ROOT / "README.md"


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/guides/connecting" / page).read_text(), re.S)


def example(page, language="python"):
    return examples(page, language)[0]


class Server:
    def __init__(self, folder):
        self.url = free_url()
        self.env = {**os.environ, "VISTO_DATA_DIR": str(folder), "DATABASE_URL": "", "REDIS_URL": ""}
        self.env["OTEL_TRACES_EXPORTER"] = "none"
        subprocess.run([ROOT / ".venv/bin/python", "-m", "tests.databases", folder], cwd=ROOT, check=True)
        (folder / "policy.yaml").write_text(POLICY)
        self.cli("policy", "apply", folder / "policy.yaml")
        self.key = self.cli("agent", "add", "bot", "--policy", "test")
        self.cli("user", "add", "olga", "--role", "admin")
        headers = {"Authorization": f"Bearer {self.cli('user', 'token', 'olga')}"}
        self.operator = httpx.Client(base_url=f"{self.url}/api/v1/", headers=headers, timeout=60)

    def cli(self, *arguments):
        return subprocess.check_output(
            [ROOT / ".venv/bin/visto", *arguments], env=self.env, text=True
        ).strip()

    def start(self):
        command = [ROOT / ".venv/bin/visto", "serve", "--port", self.url.rpartition(":")[2]]
        self.process = subprocess.Popen(command, env=self.env, stdout=subprocess.DEVNULL)
        eventually(lambda: self.pending() is not None)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def pending(self, **filters):
        with suppress(httpx.TransportError):
            return self.operator.get("approvals", params={"status": "pending", **filters}).json()["results"]

    def pending_to(self, to):
        return [each for each in self.pending() if each["arguments"].get("to") == to]

    def approve(self, approval, **body):
        return self.operator.post(
            f"approvals/{approval['id']}/approve", json={"digest": approval["digest"], **body}
        )

    def run(self, run_id):
        return self.operator.get(f"runs/{run_id}").json()

    def entries(self, action, run_id):
        return self.operator.get("audit", params={"action": action, "run": run_id}).json()["results"]

    def decide_until(self, stop):
        """A call `to` approve, edit or reject gets that. Any other waits for the test."""
        while not stop.wait(0.1):
            for approval in self.pending() or []:
                to = approval["arguments"].get("to")
                with suppress(httpx.TransportError):
                    if to in ("approve", "ana@example.com"):
                        self.approve(approval)
                    elif to == "edit":
                        self.approve(approval, arguments={**approval["arguments"], "to": "edited"})
                    elif to == "reject":
                        self.operator.post(
                            f"approvals/{approval['id']}/reject", json={"comment": "Not today"}
                        )


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server, stop = Server(tmp_path_factory.mktemp("visto")), threading.Event()
    server.start()
    operator = threading.Thread(target=server.decide_until, args=[stop])
    operator.start()
    yield server
    stop.set()
    operator.join()
    server.kill()


@pytest.fixture(autouse=True)
def environment(request, monkeypatch, tmp_path):
    if not request.node.get_closest_marker("slow"):
        return
    server = request.getfixturevalue("server")
    monkeypatch.setenv("VISTO_URL", server.url)
    monkeypatch.setenv("VISTO_API_KEY", server.key)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")


@pytest.fixture
def visto():
    client = Visto()
    yield client
    client.close()


@pytest.fixture
def dead(monkeypatch):
    monkeypatch.setenv("VISTO_URL", free_url())
    monkeypatch.setenv("VISTO_PATIENCE", "0.1")


def command(name):
    return str(Path(sys.executable).with_name(name))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem not in WITHOUT_A_SERVER:
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(sent):
    def send(to: str) -> str:
        """Send it."""
        sent.append(to)
        return "Sent"

    return send
