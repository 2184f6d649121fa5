"""A real MCP server with orders, which refunds whatever it is asked to."""

import asyncio
import json

from tests.visto.gateway.conftest import TOKEN, upstreams

ORDER = {"tool": "get_order", "with": {"order_id": "args.order_id"}, "show": ["paid", "refunded"]}
OVER = "args.amount + facts.order.refunded > facts.order.paid"
CAP = {"name": "cap", "tool": "refund", "when": OVER, "effect": "deny"}


class Shop(upstreams.Upstream):
    def __init__(self):
        super().__init__("both", TOKEN)
        schema = {"inputSchema": {"type": "object"}}
        self.tools = {"get_order": {**schema, "annotations": {"readOnlyHint": True}}, "refund": schema}
        self.order = {"paid": 60, "refunded": 0, "card": "4111-secret"}
        self.look_ups, self.is_down, self.seconds = 0, False, {"get_order": 0, "refund": 0}

    async def call(self, context, name, arguments, params):
        seen = json.dumps(self.order)
        self.look_ups += name == "get_order"
        await asyncio.sleep(self.seconds[name])
        if name == "refund":
            self.order["refunded"] += arguments["amount"]
            return upstreams.text("Refunded")
        return upstreams.text(seen, isError=self.is_down)
