"""Facts through real web processes, and a real shop."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import httpx
import pytest
from django.db import connection

from tests.servers import Installation, eventually
from tests.shop import CAP, ORDER, Shop
from tests.visto.gateway.by_hand import said_in, tool_call
from tests.visto.gateway.conftest import Desk, second_process, set_up

pytestmark = pytest.mark.slow

FORTY = {"order_id": "A7", "amount": 40}
POLICY = {
    "name": "main",
    "allowed_tools": ["refund", "search"],
    "facts": {"order": ORDER},
    "rules": [CAP, {"name": "eu", "tool": "refund", "when": "'region' in run.labels", "effect": "ask"}],
}


@pytest.fixture(scope="module")
def shared(migrated, tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("facts"), template=migrated) as site:
        yield set_up(site, POLICY)


@pytest.fixture
def desk(shared):
    desk = Desk(shared)
    desk.shop = desk.connect(Shop().start())
    yield desk
    desk.close()


def refund(desk, run, *, url=None, headers=()):
    body, more = tool_call("refund", FORTY)
    more |= {"Authorization": f"Bearer {desk.key}", "Visto-Run": run, **dict(headers)}
    address = f"{url or desk.site.url}/mcp?wait=0"
    response = httpx.post(address, json=body, headers=more, timeout=60, verify=False, trust_env=False)
    return said_in(response.text) if response.is_success else response.status_code


def test_twenty_racing_refunds_of_40_on_an_order_of_60_pay_one(desk):
    desk.shop.seconds |= {"get_order": 0.1, "refund": 0.3}
    # SQLite takes only one server.
    second = nullcontext(desk.site.port) if connection.vendor == "sqlite" else second_process(desk.site)
    with second as port, ThreadPoolExecutor(20) as pool:
        urls = [desk.site.url, f"http://127.0.0.1:{port}"]
        said = list(pool.map(lambda n: refund(desk, f"run-{n}", url=urls[n % 2]), range(20)))
    assert (desk.shop.order["refunded"], said.count("Refunded")) == (40, 1), said
    assert any("Rule cap" in each for each in said)


def test_an_approved_refund_outlasts_a_dead_look_up_and_meets_one_made_outside(desk):
    labels = {"Visto-Labels": json.dumps({"region": "eu"})}
    assert "pending" in refund(desk, "one", headers=labels)
    desk.approve()
    desk.shop.is_down = True
    assert "still approved" in refund(desk, "one", headers=labels)
    desk.shop.is_down, desk.shop.order["refunded"] = False, 60
    assert "Rule cap" in refund(desk, "one", headers=labels)
    assert (desk.statuses(), desk.shop.order["refunded"]) == (["denied"], 60)
    assert "other labels" in refund(desk, "one", headers={"Visto-Labels": '{"region": "us"}'})
    assert refund(desk, "two", headers={"Visto-Labels": "[1]"}) == 400


def test_slow_look_ups_keep_no_thread_from_the_agents_other_calls(desk):
    document = {**POLICY, "name": "rest", "rules": [], "facts": {"order": {**ORDER, "for": "credit"}}}
    (desk.site.root / "rest.yaml").write_text(json.dumps({**document, "allowed_tools": ["credit", "search"]}))
    assert refund(desk, "lists the tools") == "Refunded"
    desk.site.cli("policy", "apply", "rest.yaml")
    desk.put(f"agents/{desk.name}", policy="rest")
    agent, desk.shop.seconds["get_order"], began = desk.site.api(desk.key), 3, desk.shop.look_ups
    run = agent.post("runs", json={}).json()["id"]

    def ask(tool, number):
        body = {"tool_call_id": str(number), "tool": tool, "arguments": {"order_id": number}}
        return agent.post(f"runs/{run}/calls", json=body).json()

    with ThreadPoolExecutor(11) as pool:
        slow = [pool.submit(ask, "credit", number) for number in range(11)]
        eventually(lambda: desk.shop.look_ups == began + 11)
        quick = ask("search", 99)
    # It was judged before any of those that were asked for first.
    assert (quick["number"], {each.result()["decision"] for each in slow}) == (1, {"allow"})
