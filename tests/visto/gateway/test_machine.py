"""Several clients, keys and web processes, against a bank that keeps state and fails after it has paid."""

import asyncio
import json
import os
import re
import socket
import threading
import uuid
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from random import Random
from select import select

import httpx
import pytest

from tests.servers import eventually
from tests.visto.gateway.by_hand import tool_call
from tests.visto.gateway.conftest import HELLO, TOKEN, second_process, upstreams

pytestmark = [pytest.mark.slow, pytest.mark.long, pytest.mark.postgres]
# What the bank answers once it has paid: an HTTP status, or a JSON-RPC error.
AFTER_PAYING = [303, 408, 409, 500, 502, -32000, -32001, -32602, -32603]
# What it answers without reading the request.
UNREAD = [401, 429]
FATES = [*["paid"] * 8, *["late"] * 6, "never", *AFTER_PAYING, *UNREAD]


@dataclass
class Payment:
    to: str
    ledger: str
    # The client whose request it came with.
    client: "Client" = None
    successes: int = 0


class Bank(upstreams.Upstream):
    """`search` chooses a session's ledger, and `send` pays from it."""

    def __init__(self, revision):
        super().__init__(revision, TOKEN)
        self.fate, self.payments, self.ledgers = "paid", [], {}
        self.release = threading.Event()

    async def answer_by_hand(self, message, headers):
        return upstreams.by_hand(message, *await self._call(headers.get("mcp-session-id"), message["params"]))

    async def _call(self, session, params):
        arguments, fate, release = params["arguments"], self.fate, self.release
        if params["name"] == "search":
            self.ledgers[session] = arguments["to"]
            return 200, {"result": upstreams.text("chosen", resultType="complete")}
        if fate in UNREAD:
            return fate, None
        self.payments.append(Payment(arguments["to"], self.ledgers.get(session, "main")))
        receipt = upstreams.text(f"paid #{len(self.payments) - 1}", resultType="complete")
        while fate == "late" and not release.is_set():
            await asyncio.sleep(0.01)
        if fate == "never":
            await asyncio.sleep(2.5)
        if fate in AFTER_PAYING:
            error = {"code": min(fate, -32000), "message": "Something went wrong"}
            return (fate, None) if fate > 0 else (200, {"error": error})
        return 200, {"result": receipt}


@dataclass(eq=False)
class Client:
    headers: dict
    has_handshake: bool
    # The ledger that its model believes that it has chosen.
    ledger: str = "main"
    # The approvals that it has been given and has not used, by payee.
    approvals: Counter = field(default_factory=Counter)

    def request(self, tool, arguments):
        body, headers = tool_call(tool, arguments)
        if self.has_handshake:
            del body["params"]["_meta"]
            headers = {name: headers[name] for name in ("Accept", "Content-Type")}
        return json.dumps(body).encode(), self.headers | headers


class Gateway:
    """Takes steps, and holds each answer against what the bank knows."""

    def __init__(self, desk, ports):
        self.desk, self.ports, self.seen = desk, ports, Counter()
        self.http = httpx.Client(timeout=90, trust_env=False, verify=False)
        # By approval, the client that asked. And the payments whose outcome nobody has had.
        self.askers, self.unanswered = {}, []

    def connect(self, revision):
        self.bank = self.desk.connect(Bank(revision).start(), timeout=2)
        keys = [self.desk.key, self.desk.admin.post(f"agents/{self.desk.name}/keys").json()["key"]]
        first, second = ({"Authorization": f"Bearer {key}"} for key in keys)
        self.clients = [self.shake_hands(key) for key in (first, first, second)]
        self.clients += [Client(key | {"Visto-Run": uuid.uuid4().hex}, False) for key in (first, second)]
        if revision == "new":
            self.clients.append(Client(first, False))

    def shake_hands(self, key):
        headers = key | {"Accept": "application/json, text/event-stream"}
        greeted = self.http.post(f"{self.desk.site.url}/mcp", json=HELLO, headers=headers)
        return Client(key | {"Mcp-Session-Id": greeted.headers["mcp-session-id"]}, True)

    def send(self, client, process, tool, arguments):
        body, headers = client.request(tool, arguments)
        port = self.ports[process % len(self.ports)]
        answer = self.http.post(f"http://127.0.0.1:{port}/mcp?wait=0", content=body, headers=headers)
        told = json.loads(answer.text[answer.text.index("{") :].partition("\n")[0])
        if "error" in told:
            return f"!{told['error']['message']}"
        return "!" * told["result"].get("isError", False) + " ".join(
            each["text"] for each in told["result"]["content"]
        )

    def send_and_leave(self, client, process, arguments):
        """Hang up as soon as the bank has the call. Give the answer, if one came first."""
        body, headers = client.request("send", arguments)
        port, before = self.ports[process % len(self.ports)], len(self.bank.payments)
        lines = [f"{name}: {value}" for name, value in headers.items()]
        head = [
            "POST /mcp?wait=0 HTTP/1.1",
            f"Host: 127.0.0.1:{port}",
            f"Content-Length: {len(body)}",
            *lines,
        ]
        with closing(socket.create_connection(("127.0.0.1", port))) as connection:
            connection.sendall("\r\n".join([*head, "", ""]).encode() + body)
            heard = b""
            while len(self.bank.payments) == before and not re.search(rb'"content":\[.*\]', heard):
                if select([connection], [], [], 0.01)[0]:
                    heard += connection.recv(100_000)
        if text := re.findall(r'"text":"((?:[^"\\]|\\.)*)"', heard.decode()):
            return "!" * (b'"isError":true' in heard) + " ".join(text)
        return None

    def pay(self, who, process, to, amount, fate):
        client, before = self.clients[who % len(self.clients)], len(self.bank.payments)
        self.bank.fate, arguments = fate, {"to": to, "amount": amount}
        if fate == "late":
            self.bank.release = threading.Event()
            told = self.send_and_leave(client, process, arguments)
            # A request that has been answered, so that the same process has seen this client go.
            self.http.get(f"http://127.0.0.1:{self.ports[process % len(self.ports)]}/healthz")
            self.bank.release.set()
        else:
            told = self.send(client, process, "send", arguments)
        eventually(lambda: "running" not in self.desk.statuses())
        made = self.bank.payments[before:]
        assert len(made) <= 1
        for payment in made:
            self.check_that_it_may_run(payment, client)
        self.hear(client, told, made)

    def decide_and_retry(self, id, process, fate, is_the_asker):
        client, approval = self.askers.pop(id), self.desk.admin.get(f"approvals/{id}").json()
        to = approval["arguments"]["to"]
        self.desk.admin.post(
            f"approvals/{id}/approve", json={"digest": approval["digest"]}
        ).raise_for_status()
        client.approvals[to] = 1
        self.unanswered = [each for each in self.unanswered if each.to != to]
        if not is_the_asker:
            self.pay(self.clients.index(client) + 1, process, to, 100, fate)
        self.pay(self.clients.index(client), process, to, 100, fate)

    def choose_a_ledger(self, who, process, ledger):
        client = self.clients[who % len(self.clients)]
        told = self.send(client, process, "search", {"to": ledger})
        self.hear(client, told, [])
        if told == "chosen":
            client.ledger = ledger

    def lose_all_sessions(self):
        self.bank.forgotten |= self.bank.sessions

    def step(self, random):
        who, process, fate, choice = (
            random.randrange(30),
            random.randrange(2),
            random.choice(FATES),
            random.random(),
        )
        if choice < 0.3 and self.askers:
            self.decide_and_retry(random.choice(list(self.askers)), process, fate, random.random() < 0.6)
        elif choice < 0.45 and self.bank.revision == "old":
            self.choose_a_ledger(who, process, random.choice(["staging", "test"]))
        elif choice < 0.5 and self.bank.revision == "old":
            self.lose_all_sessions()
        else:
            self.pay(
                who,
                process,
                random.choice(["held", "held-too", "ana", "bea"]),
                random.choice([100, 100.0]),
                fate,
            )
        self.every_success_is_one_execution()

    def check_that_it_may_run(self, payment, client):
        payment.client = client
        assert payment.ledger == client.ledger, "It ran in another session than the model believed"
        may_be_a_retry = any(each.to == payment.to for each in self.unanswered)
        if payment.to.startswith("held") or may_be_a_retry:
            assert client.approvals[payment.to], "It ran with no approval of its own"
            self.seen["approved payments"] += 1
        client.approvals[payment.to] = 0
        self.unanswered.append(payment)

    def hear(self, client, told, made):
        if told is None:
            self.seen["clients that left"] += 1
            return
        if re.search("did not run|was not sent", told):
            assert not made, told
        if "lost this conversation's session, and" in told:
            client.ledger = "main"
            self.seen["lost sessions"] += 1
        if held := re.search(r"/approvals/([\w-]+)", told):
            assert self.askers.setdefault(held[1], client) is client, "It joined another run's call"
            self.seen["possible retries"] += "another conversation" in told
        answered = made if told == "!Something went wrong" else []
        if receipt := re.search(r"paid #(\d+)", told):
            answered = [self.bank.payments[int(receipt[1])]]
            assert answered[0].client is client, "It got another run's answer"
            answered[0].successes += not told.startswith("!")
        self.unanswered = [each for each in self.unanswered if all(each is not other for other in answered)]

    def every_success_is_one_execution(self):
        assert all(payment.successes <= 1 for payment in self.bank.payments)
        calls = [call for call in self.desk.calls() if call["tool"] == "send"]
        may_have_run = [
            call
            for call in calls
            if call["ran"] is not False and call["status"] in ("succeeded", "failed", "unknown")
        ]
        assert len(may_have_run) == len(self.bank.payments)


@pytest.fixture(scope="module")
def ports(shared):
    if not shared.uses_redis:
        yield [shared.port]
        return
    with second_process(shared) as port:
        yield [shared.port, port]


@pytest.mark.parametrize("revision", ["old", "new"])
def test_no_approval_or_answer_strays_and_what_is_said_of_a_call_is_true(desk, ports, revision):
    gateway, random = Gateway(desk, ports), Random(f"{revision} {os.environ.get('SEED', '1')}")
    with gateway.http:
        gateway.connect(revision)
        for _ in range(int(os.environ.get("STEPS", "60"))):
            gateway.step(random)
    expected = {"approved payments", "clients that left", "possible retries"}
    assert set(+gateway.seen) == expected | ({"lost sessions"} if revision == "old" else set())
