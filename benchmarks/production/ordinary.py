"""Everyday calls beside their peers: a booking under a whole policy, the gateway, and a plain allow."""

import json
import re
import socket
import statistics
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import certifi
from visto_client import Visto

from benchmarks.production import peers
from benchmarks.production.gateway import upstream_of
from benchmarks.production.latency import CONNECTIONS, rate
from benchmarks.production.site import Caller, Site, interleaved, milliseconds
from tests.servers import eventually, free_port
from tests.visto.gateway.by_hand import said_in, tool_call

RUNS = 3
_CTRLRUN_POLICY = "schema: ctrlrun.policy/v2\nactions:\n  mcp.post.search:\n    rules: [{decision: allow}]\n"

Figures = dict[str, float]


def ordinary_calls(site: Site, url: str) -> list[Figures]:
    """Measure every row in each of three runs."""
    with ExitStack() as stack:
        parts = [_booking(site), _gateway(site, stack), _plain(site, url, stack)]
        runs = []
        for _ in range(RUNS):
            runs.append({name: figure for part in parts for name, figure in part().items()})
        return runs


def booking_agent(site: Site, name: str) -> str:
    """Add one, and give its key. The example is as it was, but for its limit of 120 calls a minute."""
    text = (Path(__file__).parents[1] / "reparto-0.2.0.yaml").read_text()
    (site.root / "reparto.yaml").write_text(text.replace("per_minute: 120", "per_minute: 12000"))
    site.cli("policy", "apply", "reparto.yaml")
    return site.cli("agent", "add", name, "--policy", "reparto")


def quoted(agent: Caller) -> Callable[[], object]:
    """Get a quote in a new run, and give the job that books it."""
    run, route = agent.start(), uuid.uuid4().hex[:12]
    quote = agent.ask(run, "calcular_coste", ruta_id=route)
    agent.send(f"calls/{quote['id']}/result", {"result": {"importe": 420}})
    return partial(agent.ask, run, "reservar_vehiculo", ruta_id=route, fecha="2027-01-15", importe=420)


def _booking(site: Site) -> Callable[[], Figures]:
    agent, plain = Caller(site.port, booking_agent(site, "reparto")), Caller(site.port, site.key)

    def measure() -> Figures:
        allow = partial(plain.ask, plain.start())
        return interleaved(
            100, booking=lambda: milliseconds(quoted(agent)), plain_allow=partial(milliseconds, allow)
        )

    return measure


def _plain(site: Site, url: str, stack: ExitStack) -> Callable[[], Figures]:
    agent, visto = Caller(site.port, site.key), Visto(site.url, site.key)
    search = visto.guard(lambda key: "found", name="search")
    step = peers.langgraph_step(url, stack)

    def guarded_call() -> float:
        return milliseconds(lambda: search(uuid.uuid4().hex))

    def measure() -> Figures:
        decision = partial(milliseconds, partial(agent.ask, agent.start()))
        with visto.run():
            return interleaved(
                100,
                decision=decision,
                decision_in_a_row=partial(_as_a_step_is_timed, decision),
                # So that each of the two finds the server as idle as the other did.
                between=step,
                guarded_call=guarded_call,
                guarded_call_in_a_row=partial(_as_a_step_is_timed, guarded_call),
                langgraph_step=step,
            )

    return measure


def _as_a_step_is_timed(job: Callable[[], float]) -> float:
    """Give the mean of nine. The job before this one is their first, which meets the cold caches."""
    return statistics.mean(job() for _ in range(peers.STEPS - 1))


class McpCaller:
    """One connection of an MCP client, in the revision without sessions."""

    def __init__(self, port: int, headers: dict[str, str] | None = None, *, quick_acks: bool = False) -> None:
        self._connection = HTTPConnection("127.0.0.1", port)
        self._headers = headers or {}
        self._quick_acks = quick_acks

    def call(self) -> None:
        body, headers = tool_call("search", {"key": uuid.uuid4().hex})
        self._connection.request("POST", "/mcp", json.dumps(body).encode(), headers | self._headers)
        if self._quick_acks:
            # Linux forgets this at each exchange.
            self._connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        assert said_in(self._connection.getresponse().read().decode()) == "Found one"

    def close(self) -> None:
        self._connection.close()


def _gateway(site: Site, stack: ExitStack) -> Callable[[], Figures]:
    upstream, key = stack.enter_context(upstream_of(site, "talker"))
    bundle = site.root / "one-certificate.pem"
    first = re.search("(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", certifi.contents())
    bundle.write_text(first[0])
    shipped = stack.enter_context(_ctrlrun(site, "shipped", upstream, certifi.where()))
    tuned = stack.enter_context(_ctrlrun(site, "tuned", upstream, str(bundle)))
    bearer = {"Authorization": f"Bearer {key}"}
    ways: dict[str, Callable[[], McpCaller]] = {
        "direct": lambda: McpCaller(upstream),
        "gateway": lambda: McpCaller(site.port, {**bearer, "Visto-Run": uuid.uuid4().hex}),
        "gateway_unnamed": lambda: McpCaller(site.port, bearer),
        "ctrlrun_tuned": lambda: McpCaller(tuned, quick_acks=True),
        "ctrlrun_shipped": lambda: McpCaller(shipped),
    }

    def measure() -> Figures:
        with ExitStack() as opened:

            def connect(way: str) -> Callable[[], None]:
                caller = ways[way]()
                opened.callback(caller.close)
                # One at a time, since CTRLRun has room for only five connections that it has not accepted.
                caller.call()
                return caller.call

            times = interleaved(80, **{way: partial(_alone, connect(way)) for way in ways})
            crowds = {way: [connect(way) for _ in range(CONNECTIONS)] for way in ways if way != "direct"}
            rates = interleaved(3, **{way: partial(rate, calls, 1.5) for way, calls in crowds.items()})
        added = {f"{way}_adds": times[way] - times["direct"] for way in crowds}
        return {"direct": times["direct"], **added, **{f"{way}_rate": rates[way] for way in crowds}}

    return measure


def _alone(call: Callable[[], None]) -> float:
    """Time a call, and let what its server does after answering end before another is timed."""
    taken = milliseconds(call)
    time.sleep(0.01)
    return taken


@contextmanager
def _ctrlrun(site: Site, name: str, upstream: int, certificates: str) -> Iterator[int]:
    """Start a CTRLRun gateway with a store of its own, and give its port."""
    policy, port = site.root / f"ctrlrun-{name}" / "ctrlrun.yaml", free_port()
    policy.parent.mkdir()
    policy.write_text(_CTRLRUN_POLICY)
    command = [Path(sys.executable).with_name("ctrlrun"), "gateway", "--listen", f"127.0.0.1:{port}"]
    command += ["--upstream", f"http://127.0.0.1:{upstream}/mcp", "--alias", "post", "--principal", "bench"]
    server = site.spawn(f"ctrlrun-{name}", *command, CTRLRUN_CONFIG=str(policy), SSL_CERT_FILE=certificates)
    try:
        eventually(partial(_listens, port))
        yield port
    finally:
        server.kill()
        server.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
