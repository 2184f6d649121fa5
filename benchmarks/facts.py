"""What a decision with one fetched fact costs, beside the look-up and one `after` rule, in ms."""

import os
import tempfile
from functools import partial
from importlib import import_module
from typing import Any

import django

from benchmarks.production.site import Caller, Site, interleaved, milliseconds
from benchmarks.search import on_both_databases, say
from tests.shop import CAP, ORDER, Shop

ROUNDS = 100
AFTER = {"name": "first", "tool": "credit", "after": {"tool": "look", "same": ["order_id"]}, "effect": "deny"}


def decide(agent: Caller, run: str, tool: str) -> float:
    """Time only the ask. The report ends its turn on the order."""
    calls = []
    took = milliseconds(lambda: calls.append(agent.ask(run, tool, order_id="A7", amount=1)))
    agent.send(f"calls/{calls[0]['id']}/result", {"result": "ok"})
    return took


def toolbox_of(shop: Any) -> Any:
    """Reach the shop as Visto does. Its modules can be imported only once Django is set up."""
    finding = import_module("agents.toolboxes.finding")
    accepted = {"get_order": finding.catalogue.pinned(shop.tools["get_order"])}
    return finding.of_an_upstream(finding.Upstream(url=shop.url), accepted)


def measure(url: str | None) -> None:
    shop = Shop().start()
    try:
        with tempfile.TemporaryDirectory() as folder, Site(folder, redis=False) as site:
            site.env |= {"DATABASE_URL": url} if url else {}
            site.start()
            policy = {"facts": {"order": {**ORDER, "tool": "shop__get_order"}}, "rules": [CAP, AFTER]}
            agent = site.add_agent("refunds", "refunds", allowed_tools=["*"], max_iterations=10_000, **policy)
            site.cli("upstream", "add", "shop", "--url", shop.url)
            site.cli("agent", "connect", "refunds", "shop")
            run = agent.start()
            decide(agent, run, "look")
            toolbox = toolbox_of(shop)
            times = interleaved(
                ROUNDS,
                fact=partial(decide, agent, run, "refund"),
                after=partial(decide, agent, run, "credit"),
                look_up=lambda: milliseconds(lambda: toolbox.call("get_order", {"order_id": "A7"})),
            )
    finally:
        shop.stop()
    ratio = (times["fact"] - times["look_up"]) / times["after"]
    say(f"{'PostgreSQL' if url else 'SQLite'}: {times}. Less the look-up, {ratio:.2f} times `after`")


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tests.settings")
    django.setup()
    on_both_databases(measure)
