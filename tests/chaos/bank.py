"""The harness's tool, as an MCP server behind the gateway. It keeps sessions, and may fail once it has paid."""

import asyncio
from random import Random

from tests.chaos.program import pay
from tests.visto.gateway.conftest import upstreams

# An HTTP status, a JSON-RPC error, an answer after the client has left, or none in time.
LATE_FAILURES = [303, 408, 409, 502, -32000, -32001, -32603, "late", "never"]


class Bank(upstreams.Upstream):
    def __init__(self, ledger):
        super().__init__("old")
        self.tools, self._ledger = {"pay": {"inputSchema": {"type": "object"}}}, ledger
        self.late_failures = 0

    async def answer_by_hand(self, message, headers):
        arguments = message["params"]["arguments"]
        answer = {"result": upstreams.text(await asyncio.to_thread(pay, self._ledger, **arguments))}
        random = Random(arguments["key"])
        failure = random.choice(LATE_FAILURES) if random.random() < 0.25 else None
        self.late_failures += failure is not None
        if failure in ("late", "never"):
            await asyncio.sleep(4 if failure == "late" else 6)
        elif failure and failure > 0:
            return upstreams.by_hand(message, failure)
        elif failure:
            answer = {"error": {"code": failure, "message": "Request timed out"}}
        return upstreams.by_hand(message, 200, answer)
