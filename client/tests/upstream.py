"""A real MCP server, on standard input and output or, given a port, on HTTP."""

import asyncio
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer

server = MCPServer("post", log_level="ERROR")


@server.tool()
async def send(to: str, die: bool = False, until_exists: str = "") -> str:
    with Path(os.environ["SENT"]).open("a") as file:
        file.write(f"{to}\n")
    if die:
        os._exit(1)
    while until_exists and not Path(until_exists).exists():
        await asyncio.sleep(0.05)
    return f"Sent to {to}" + (" with the key" if "VISTO_API_KEY" in os.environ else "")


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
