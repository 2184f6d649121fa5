"""What the spans say, through the real SDK and exporter."""

import json
import ssl
import threading
from contextlib import suppress
from types import SimpleNamespace

import certifi
import pytest
import trustme
from django.db import connection, transaction
from django.test import TestCase
from kombu import Connection

from approvals import gate
from approvals.telemetry import memory, parents, spans
from approvals.upkeep import sweeper
from tests.approvals.hosted.test_hosted import host  # noqa: F401
from tests.approvals.storage.test_fast_path import door, on_postgres  # noqa: F401
from tests.approvals.telemetry.collector import Collector, caller
from tests.conftest import POLICY, set_policy
from tests.servers import free_port
from tests.visto.api.test_query_counts import statements
from visto.installation import tracing

CARD = "4111-1111-1111-1111"
RULES = [
    {"name": "big", "tool": "search", "when": "args.?n.orValue(0) > 9", "effect": "deny"},
    {"name": "paying", "tool": "get_paid", "effect": "ask"},
]


@pytest.fixture
def turn_on(settings, monkeypatch, collector):
    def turn(**variables):
        for name, value in {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, **variables}.items():
            monkeypatch.setenv(name, value)
        settings.TRACES, settings.REDIS_URL = tracing.from_environment(), ""

    monkeypatch.setattr(spans, "_sender", None)
    yield turn
    if spans._sender:
        spans._sender._provider.shutdown()


@pytest.fixture
def sent(turn_on, collector):
    turn_on()

    def flushed(name=None):
        spans.flush()
        return collector.spans(name)

    return flushed


def committed(job, *args, parent=None, state="", **more):
    """As if the job's transactions were committed, and a door had read these headers."""
    given = parents.read({"traceparent": parent, "tracestate": state})
    with parents.under(given), TestCase.captureOnCommitCallbacks(execute=True):
        return job(*args, **more)


def test_a_decision_is_a_span_under_its_caller(sent, runtime, run):
    set_policy(**POLICY, rules=RULES)
    allowed = committed(runtime.ask, run, "search", parent=caller(1), state="a=1,b=2")
    denied = committed(runtime.ask, run, "search", {"n": 10}, parent=caller(2))
    first, second = sent()
    assert (first.name, first.scope, first.resource["service.name"]) == ("visto.decision", "visto", "visto")
    assert [(each.trace, each.parent, each.state) for each in (first, second)] == [
        (1, 1, "a=1,b=2"),
        (2, 2, ""),
    ]
    both = {"agent": "bot", "tool": "search", "run.id": run, "policy": "main", "policy.version": 2}
    assert first.says == both | {"decision": "allow", "call.id": allowed["id"]}
    refusal = {
        "decision": "deny",
        "call.id": denied["id"],
        "code": denied["violation"]["code"],
        "rule": "big",
    }
    assert second.says == both | refusal


def test_a_refusal_that_is_only_observed_is_an_allow_that_names_it(sent, runtime, run):
    set_policy(**POLICY, rules=RULES, mode="observe")
    committed(runtime.ask, run, "search", {"n": 10})
    (span,) = sent()
    assert [span.says[key] for key in ("decision", "allowed_by", "rule")] == ["allow", "observe", "big"]


@pytest.mark.parametrize("outcome", ["approved", "rejected", "expired", "cancelled"])
def test_a_wait_says_how_long_it_was_and_how_it_ended(sent, runtime, run, operator, later, outcome):
    set_policy(**POLICY, rules=RULES, approval={"expires_after": "2h"})
    call = committed(runtime.ask, run, "get_paid", parent=caller(1))
    committed(runtime.ask_again, call, parent=caller(2))
    hours = 3 if outcome == "expired" else 1
    later(hours=hours)
    ending = {
        "approved": lambda: operator.approve(call),
        "rejected": lambda: operator.reject(call),
        "expired": sweeper.sweep,
        "cancelled": lambda: operator.post(f"runs/{run}/cancel"),
    }
    committed(ending[outcome], parent=caller(3))
    hold, wait = sent()
    assert (hold.says["decision"], wait.name, wait.trace, wait.parent) == ("wait", "visto.wait", 1, 1)
    assert (wait.says["outcome"], wait.says["rule"], wait.seconds // 3600) == (outcome, "paying", hours)
    assert wait.says["approval.id"] == hold.says["approval.id"] == call["approval"]["id"]


def test_an_edited_call_waits_once_and_is_judged_again(sent, runtime, run, operator):
    call = committed(runtime.ask, run, "pay", {"amount": 9})
    committed(operator.approve, call, arguments={"amount": 1})
    for _ in range(2):
        committed(runtime.ask_again, call, attempt="one")
    hold, wait, go = sent()
    # With no caller's trace, the wait joins its hold's.
    assert (hold.parent, wait.trace, wait.parent, wait.says["edited"]) == (0, hold.trace, hold.id, True)
    assert (go.says["decision"], go.says["allowed_by"]) == ("allow", "approval")


def test_a_wait_whose_parent_is_lost_is_not_put_under_its_approver(sent, runtime, run, operator):
    call = committed(runtime.ask, run, "pay", parent=caller(1))
    memory._here.clear()
    committed(operator.approve, call, parent=caller(2))
    assert [span.parent for span in sent("visto.wait")] == [0]


def test_a_trace_that_is_not_sampled_has_no_spans(sent, runtime, run, operator):
    committed(operator.approve, committed(runtime.ask, run, "pay", parent=caller(1, "00")))
    committed(runtime.ask, run, "search", parent=caller(2))
    assert [span.trace for span in sent()] == [2]


def test_a_hosted_run_stays_under_what_started_it(sent, host, operator):  # noqa: F811
    with parents.under(parents.Parent(caller(1))):
        host.start(["search"], ["pay"])
    call = host.work().calls.get(tool="pay")
    with parents.under(parents.Parent(caller(2))):
        host.work(
            lambda: operator.approve({"approval": {"id": call.approval.id}, "digest": call.public_digest})
        )
    said = [(span.says.get("decision"), span.trace) for span in sent()]
    assert said == [("allow", 1), ("wait", 1), (None, 1), ("allow", 1)]
    assert (memory.recall(host.id), memory.recall(call.id)) == (None, None)


def test_a_decision_that_is_rolled_back_has_no_span(sent, runtime, run):
    def undone():
        with suppress(KeyError), transaction.atomic():
            gate.ask(run, gate.Request("a", "search", {}), by=runtime.agent.actor)
            raise KeyError

    committed(undone)
    committed(runtime.ask, run, "get_one")
    assert [span.says["tool"] for span in sent()] == ["get_one"]


def test_nothing_that_was_said_leaves_by_default(sent, collector, runtime, operator):
    set_policy(**POLICY, schemas={"search": {"properties": {"n": {"enum": [1]}}}})
    run = runtime.start(input="private", labels={"private": "private"}, on_behalf_of="private")
    committed(runtime.ask, run, "search", {"n": "private"}, id="private", reason="private")
    committed(operator.reject, committed(runtime.ask, run, "pay", {"private": 1}), comment="private")
    assert len(sent()) == 3
    assert [word for word in ("private", "olga", runtime.token) if word.encode() in collector.bodies[0]] == []


def test_arguments_are_masked_and_then_cut(sent, turn_on, runtime, run):
    turn_on(VISTO_TRACE_ARGUMENTS="true")
    set_policy(**POLICY, redact=["card"])
    runtime.use(run, "search", {"card": CARD})
    committed(runtime.ask, run, "search", {"note": f"use {CARD}", "to": "ana"})
    committed(
        runtime.ask, run, "search", {"a": "x" * (spans.MOST_ARGUMENT_CHARACTERS - 16) + CARD + "y" * 99}
    )
    short, long = [span.says["arguments"] for span in sent()]
    assert (json.loads(short)["to"], "4111" in short + long, "[cut from" in long) == ("ana", False, True)


@on_postgres
@pytest.mark.parametrize(("redact", "quick"), [([], 1), (["card"], 0)])
def test_the_fast_path_leaves_what_it_cannot_mask(sent, turn_on, door, runtime, run, redact, quick):  # noqa: F811
    turn_on(VISTO_TRACE_ARGUMENTS="true")
    set_policy(**POLICY, redact=redact)
    runtime.use(run, "search", {"card": CARD})
    door.post(runtime, f"runs/{run}/calls", {"tool_call_id": "b", "tool": "search", "arguments": {"n": CARD}})
    assert (door.taken, [CARD in span.says["arguments"] for span in sent()]) == (quick, [not redact] * 2)


@pytest.mark.parametrize("is_on", [False, True])
def test_tracing_adds_no_statement(turn_on, runtime, run, operator, is_on):
    if is_on:
        turn_on()
    operator.approve(runtime.ask(run, "pay"))
    calls = []
    assert statements(lambda: committed(runtime.ask, run, "search")) == 7
    hold = statements(lambda: calls.append(committed(runtime.ask, run, "pay")))
    assert hold == 11 + (connection.vendor == "sqlite")
    assert statements(lambda: committed(operator.approve, calls[0])) == 16
    assert bool(spans._sender) == is_on


def test_what_is_malformed_is_ignored(sent):
    good = caller(10)
    bad = ["", "x", good.upper(), good[:-1], f"{good}-x", f"{good}\n", f"ff{good[2:]}", caller(0), 7, [good]]
    assert [parents.read({"traceparent": each}) for each in bad] == [None] * len(bad)
    assert parents.read({"traceparent": f"01{good[2:]}-new"})
    for state in ("ñ", "a=" + "b" * 600, 7):
        assert parents.read({"traceparent": good, "tracestate": state}) == (good, "")


def test_a_malformed_tracestate_is_not_logged(sent, runtime, run, caplog):
    committed(runtime.ask, run, "search", parent=caller(1), state="no pairs")
    assert ([(span.trace, span.state) for span in sent()], caplog.text) == ([(1, "")], "")


def test_the_standard_variables_are_followed(sent, turn_on, collector, runtime, run):
    turn_on(
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f" {collector.url}/mine ",
        OTEL_EXPORTER_OTLP_HEADERS="authorization=Basic%20YQ==, x-team=a b",
        OTEL_EXPORTER_OTLP_COMPRESSION="GZIP",
        OTEL_RESOURCE_ATTRIBUTES="service.name=gate,deployment.environment.name=test",
        OTEL_TRACES_SAMPLER=" always_on",
        OTEL_BSP_MAX_QUEUE_SIZE="",
    )
    committed(runtime.ask, run, "search", parent=caller(1, "00"))
    (span,), ((path, headers),) = sent(), collector.requests
    assert (path, headers["authorization"], headers["x-team"]) == ("/mine", "Basic YQ==", "a b")
    assert (span.resource["service.name"], headers["content-encoding"]) == ("gate", "gzip")


def test_a_collector_may_have_its_own_authority_and_ask_for_a_certificate(turn_on, runtime, run, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("visto").private_key_and_cert_chain_pem.write_to_path(tmp_path / "visto.pem")
    with Collector(tls) as collector:
        turn_on(
            OTEL_EXPORTER_OTLP_ENDPOINT=collector.url,
            OTEL_EXPORTER_OTLP_CERTIFICATE=str(tmp_path / "ca.pem"),
            OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE=str(tmp_path / "visto.pem"),
            REQUESTS_CA_BUNDLE=certifi.where(),
        )
        committed(runtime.ask, run, "search")
        spans.flush()
        assert len(collector.spans()) == 1


def test_a_collector_that_never_ends_its_answer_is_left(sent, turn_on, collector, runtime, run):
    turn_on(OTEL_EXPORTER_OTLP_TIMEOUT="300")
    collector.drips = True
    assert committed(runtime.ask, run, "search")["decision"] == "allow"
    assert (sent(), collector.hung_up.wait(5)) == ([], True)
    collector.drips = False
    committed(runtime.ask, run, "get_one")
    assert [span.says["tool"] for span in sent()] == ["get_one"]


def test_a_stop_does_not_wait_for_a_slow_collector(sent, collector, runtime, run, monkeypatch):
    monkeypatch.setattr(spans, "FLUSH_SECONDS", 0.05)
    collector.drips = True
    committed(runtime.ask, run, "search")
    spans.flush()
    assert "spans" in [thread.name for thread in threading.enumerate()]
    collector.drips = False
    collector.closing.set()


def test_a_fault_in_tracing_leaves_the_decision(sent, runtime, run, monkeypatch, caplog):
    monkeypatch.setattr(spans, "_about", lambda call: {}[CARD])
    assert committed(runtime.ask, run, "search")["decision"] == "allow"
    assert caplog.messages == ["A span was lost to KeyError"]


def test_a_redis_that_is_down_costs_only_the_parent(sent, runtime, run, operator, settings, monkeypatch):
    settings.REDIS_URL = f"redis://127.0.0.1:{free_port()}"
    broker = Connection(settings.REDIS_URL, transport_options={"max_retries": 0})
    monkeypatch.setattr(memory, "current_app", SimpleNamespace(connection_or_acquire=broker.clone))
    call = committed(runtime.ask, run, "pay", parent=caller(1))
    assert committed(operator.approve, call).status_code == 200
    assert [span.parent for span in sent()] == [1, 0]
