"""Every door of a real installation. With Redis, it has two web workers and Celery's forked ones."""

import json
import subprocess
import sys

import pytest

from tests.approvals.telemetry.collector import caller
from tests.system.conftest import EMAIL, approve, reaches, run_commands
from tests.visto.gateway.conftest import POLICY, SET_UP, Desk

pytestmark = pytest.mark.slow


def test_every_door_has_its_spans_sent_by_a_clean_stop(installation, collector):
    site, policy = installation, {**POLICY, "human_approval_required": ["send_email"]}
    (site.root / "policy.yaml").write_text(json.dumps(policy))
    agents = ["agent add bot --policy main", "agent add hosted --policy main --program simple"]
    site.admin, bot, hosted = map(site.api, run_commands(site, [*SET_UP, *agents])[-3:])
    # By name, which needs a thread to look up. And so seldom that only the stop sends anything.
    site.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url.replace("127.0.0.1", "localhost")
    site.env["OTEL_BSP_SCHEDULE_DELAY"] = "600000"
    site.start("serve", "--workers", 2 if site.uses_redis else 1)

    run = bot.post("runs", json={}).json()["id"]
    twice = [("traceparent", caller(9)), ("traceparent", caller(3))]
    for number, headers in enumerate(
        [{"traceparent": caller(1)}, {"traceparent": caller(2)}, twice, {"traceparent": b"\xff"}]
    ):
        ask = {"tool_call_id": str(number), "tool": "search", "arguments": {}}
        assert bot.post(f"runs/{run}/calls", json=ask, headers=headers).json()["decision"] == "allow"
    fast = 3 if site.database else 0
    assert f"visto_fast_answers_total {fast}.0" in site.admin.get(f"{site.url}/metrics").text

    run = hosted.post("runs", json={"input": EMAIL}, headers={"traceparent": caller(4)}).json()["id"]
    reaches(hosted, run, "waiting")
    approve({"operator": site.admin}, site.admin.get("approvals?status=pending").json()["results"][0])
    reaches(hosted, run, "completed")

    async def conversation(client):
        await client.call_tool("send", {"to": "deny"})
        await client.call_tool("send", {"to": "free"}, meta={"traceparent": caller(6)})
        await client.call_tool("send", {"to": "held"}, meta={"traceparent": "malformed"})

    (desk := Desk(site)).add()
    try:
        desk.talk(conversation, headers={"traceparent": caller(5), "Visto-Run": "one"})
        desk.approve()
    finally:
        desk.close()

    assert collector.requests == []
    site.stop()
    said = [(span.parent, span.says.get("decision") or span.says["outcome"]) for span in collector.spans()]
    assert said == [
        *[(1, "allow"), (2, "allow"), (3, "allow"), (0, "allow")],
        *[(4, "wait"), (4, "approved"), (4, "allow")],
        *[(5, "deny"), (6, "allow"), (5, "wait"), (5, "approved")],
    ]
    assert "ERROR" not in site.output


def test_with_tracing_off_nothing_of_opentelemetry_is_imported():
    code = (
        "import sys, visto.asgi, visto.urls, approvals.tasks, approvals.telemetry.spans as spans;"
        "spans.start(); spans.flush(); print([name for name in sys.modules if 'opentelemetry' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
