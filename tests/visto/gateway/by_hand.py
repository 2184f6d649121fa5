"""A tool call in the revision of MCP that has no sessions, for those who bring their own HTTP client."""

import json
import uuid

from mcp_types import CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY
from mcp_types.version import LATEST_MODERN_VERSION


def tool_call(tool, arguments):
    """Its body and its headers."""
    meta = {PROTOCOL_VERSION_META_KEY: LATEST_MODERN_VERSION, CLIENT_CAPABILITIES_META_KEY: {}}
    params = {"name": tool, "arguments": arguments, "_meta": meta}
    return {"jsonrpc": "2.0", "id": uuid.uuid4().hex, "method": "tools/call", "params": params}, {
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": LATEST_MODERN_VERSION,
        "Mcp-Method": "tools/call",
        "Mcp-Name": tool,
    }


def said_in(answer):
    """Whether it came as JSON or as a stream of events."""
    return json.loads(answer[answer.index("{") :].partition("\n")[0])["result"]["content"][0]["text"]
