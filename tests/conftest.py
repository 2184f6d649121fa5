import html
import json
import re
import shutil
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count

import hypothesis
import pytest
from django.conf import settings
from django.db import connection
from django.test import Client
from django.utils import timezone

from agents import configuration, keys
from agents.models import Agent
from agents.upstreams import catalogue
from agents.upstreams import configuration as upstreams
from agents.upstreams.models import Upstream
from audit import triggers
from audit.models import Entry
from policies import versions
from tests import databases
from tests.servers import free_port
from visto.accounts import people, teams
from visto_core.actors import COMMAND_LINE
from visto_core.teams.models import Team

PASSWORD = "correct horse"
POLICY = {"allowed_tools": ["search", "get_*"], "human_approval_required": ["pay", "write", "send_email"]}


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment, migrated):
    """Replaces pytest-django's, which would run every migration again."""
    connection.close()
    if connection.vendor == "sqlite":
        # A file, because races between threads mean nothing on an in-memory database.
        name = shutil.copy(migrated.data_dir / databases.FILE, str(settings.DATA_DIR / "test.sqlite3"))
    else:
        name = databases.create(migrated.database)
    settings.DATABASES["default"]["NAME"] = connection.settings_dict["NAME"] = name
    yield
    connection.close()
    if connection.vendor != "sqlite":
        databases.drop(name)


@pytest.fixture(autouse=True)
def _allow_flush(request):
    """A test that commits is cleaned up by emptying every table. That reinstalls the triggers."""
    marker = request.node.get_closest_marker("django_db")
    commits = {"transactional_db", "live_server"} & {*request.fixturenames} or (
        marker and marker.kwargs.get("transaction")
    )
    if commits:
        request.getfixturevalue("transactional_db")
    yield
    if commits:
        triggers.remove()


class Api:
    """The REST API as one caller sees it."""

    def __init__(self, token):
        self.token = token
        self.client = Client(headers={"Authorization": f"Bearer {token}"})

    def get(self, path, **query):
        return self.client.get(f"/api/v1/{path}", query)

    def post(self, path, **body):
        return self.client.post(f"/api/v1/{path}", json.dumps(body), "application/json")

    def put(self, path, headers=None, /, **body):
        return self.client.put(f"/api/v1/{path}", json.dumps(body), "application/json", headers=headers)


class Runtime(Api):
    """An agent's side of the protocol."""

    def __init__(self, agent):
        super().__init__(keys.issue(agent, by=COMMAND_LINE))
        self.agent = agent
        self.ids = count(1)

    def start(self, **body):
        return self.post("runs", **body).json()["id"]

    def ask(self, run, tool, arguments=None, *, id=None, **more):
        body = {"tool_call_id": id or f"call-{next(self.ids)}", "tool": tool, "arguments": arguments or {}}
        response = self.post(f"runs/{run}/calls", **body, **more)
        assert response.status_code == 200, response.content
        return response.json()

    def ask_again(self, call, **more):
        return self.ask(call["run"], call["tool"], call["arguments"], id=call["tool_call_id"], **more)

    def report(self, call, **body):
        return self.post(f"calls/{call['id']}/result", **body)

    def use(self, run, tool, arguments=None, *, result="ok"):
        """Make a call that must be allowed, and report its result."""
        call = self.ask(run, tool, arguments)
        assert call["decision"] == "allow", call
        return self.report(call, result=result).json()


class Person(Api):
    """Somebody with a token, and with `browser`, a logged-in test client."""

    def __init__(self, name, role, **more):
        self.user = people.add(name, role, by=COMMAND_LINE, password=PASSWORD, **more)
        self.actor = self.user.actor
        super().__init__(people.issue_token(self.user, by=COMMAND_LINE))
        self.browser = Client()
        self.browser.force_login(self.user)

    def approve(self, call, **body):
        return self.post(f"approvals/{call['approval']['id']}/approve", **{"digest": call["digest"], **body})

    def reject(self, call, **body):
        return self.post(f"approvals/{call['approval']['id']}/reject", **body)


def set_policy(name="main", *, team=None, **document):
    return versions.apply(json.dumps({"name": name, **document}), by=COMMAND_LINE, team=team)[0].policy


def set_baseline(**document):
    return set_policy("company", baseline=True, **document)


def add_teams(*names):
    return [teams.add(Team(name=name), by=COMMAND_LINE) for name in names]


def add_agent(name, policy, **fields):
    return configuration.save(Agent(name=name, policy=policy, **fields), by=COMMAND_LINE)


@pytest.fixture
def runtime(db):
    """An external agent under the policy `main`, which `set_policy` replaces."""
    return Runtime(add_agent("bot", set_policy(**POLICY)))


@pytest.fixture
def outsider(db):
    return Runtime(add_agent("other", set_policy("other", **POLICY)))


@pytest.fixture
def run(runtime):
    return runtime.start(input="Pay the invoice")


@pytest.fixture
def operator(db):
    return Person("olga", "operator", email="olga@example.com")


@pytest.fixture
def auditor(db):
    return Person("aitor", "auditor")


@pytest.fixture
def admin(db):
    return Person("ada", "admin")


def quickly(examples):
    """Settings for a seeded property test on a database, where shrinking a failure would take minutes."""
    checks = [*hypothesis.HealthCheck]
    return hypothesis.settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=checks,
        phases=["generate"],
    )


def together(count, job):
    """Run `job(0)`, `job(1)`, ... at the same moment, each on its own connection."""
    barrier = threading.Barrier(count, timeout=30)

    def one(number):
        try:
            connection.ensure_connection()
            barrier.wait()
            return job(number)
        finally:
            connection.close()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(one, range(count)))


def read(response):
    """A page's words, as one line."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def entries(action):
    return list(Entry.objects.filter(action=action).order_by("sequence"))


@pytest.fixture
def later(monkeypatch):
    """Move the clock on: `later(hours=2)`."""

    def move(**span):
        now = timezone.now
        monkeypatch.setattr(timezone, "now", lambda: now() + timedelta(**span))

    return move


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.got.append((body.decode(), dict(self.headers)))
        self.send_response(self.server.status)
        self.send_header("location", "/elsewhere")
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def receiver(monkeypatch):
    """A local server that keeps what it `got` and answers with `status`."""
    warnings.filterwarnings("ignore", "'imghdr' is deprecated", DeprecationWarning)  # Apprise imports it.
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.got, server.status = [], 200
        server.address = f"127.0.0.1:{server.server_port}/hook/s3cr3t"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def add_upstream(name="post", *, agent=None, **fields):
    """With a tool that has changed. Nothing listens at its address."""
    upstream = Upstream(name=name, **{"url": f"http://127.0.0.1:{free_port()}/mcp", **fields})
    upstreams.save(upstream, by=COMMAND_LINE)
    for description in ("Sends", "Sends, and more"):
        catalogue.note(upstream, {f"{name}_send": {"description": description}})
    if agent:
        upstreams.connect(agent, name, by=COMMAND_LINE)
    return upstream
