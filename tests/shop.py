"""A real MCP server with orders, which refunds whatever it is asked to."""

import asyncio
import json
from collections import defaultdict

from tests.visto.gateway.conftest import upstreams

ORDER = {"tool": "get_order", "with": {"order_id": "args.order_id"}, "show": ["paid", "refunded"]}
OVER = "args.amount + facts.order.refunded > facts.order.paid"
CAP = {"name": "cap", "tool": "refund", "when": OVER, "effect": "deny"}


class Shop(upstreams.Upstream):
    def __init__(self, *, has_many_orders=False):
        super().__init__("both")
        schema = {"inputSchema": {"type": "object"}}
        self.tools = {"get_order": {**schema, "annotations": {"readOnlyHint": True}}, "refund": schema}
        self.order = {"paid": 60, "refunded": 0, "card": "4111-secret"}
        # With `has_many_orders`, by their ids. Otherwise every id is that one order.
        self.orders = defaultdict(self.order.copy)
        self._has_many = has_many_orders
        self.look_ups, self.is_down, self.seconds = 0, False, {"get_order": 0, "refund": 0}

    async def call(self, context, name, arguments, params):
        order = self.orders[arguments["order_id"]] if self._has_many else self.order
        seen = json.dumps(order)
        self.look_ups += name == "get_order"
        await asyncio.sleep(self.seconds[name])
        if name == "refund":
            order["refunded"] += arguments["amount"]
            return upstreams.text("Refunded")
        return upstreams.text(seen, isError=self.is_down)
