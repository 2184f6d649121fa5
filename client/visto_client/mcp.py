"""`visto-mcp`: an MCP server on standard input and output that gates the tools of another."""

import argparse
import asyncio
import os
import sys
import uuid
from contextlib import suppress
from typing import Any

from visto_client import ApprovalPending, InDoubt, Run, Unavailable, Visto, VistoError, adapting, values
from visto_client.errors import for_model

try:
    from fastmcp.client.transports import StdioTransport, StreamableHttpTransport
    from fastmcp.exceptions import NotFoundError
    from fastmcp.server import create_proxy
    from fastmcp.server.middleware import Middleware
    from fastmcp.tools import ToolResult
    from mcp.types import TextContent
except ImportError:
    sys.exit("visto-mcp needs the `mcp` extra of visto-client.")


class Gate(Middleware):
    def __init__(self, run: Run, prefix: str) -> None:
        self._run, self._prefix = run, prefix
        # By tool and arguments: calls under way, and those whose client left before the answer.
        self._unanswered: dict[str, asyncio.Task[ToolResult]] = {}
        # The id of each call that is not settled. A retry must be that call, and not another that runs too.
        self._unsettled: dict[str, str] = {}

    async def on_call_tool(self, context: Any, call_next: Any) -> ToolResult:
        key = values.spelled([context.message.name, context.message.arguments or {}])
        if key not in self._unanswered:
            self._unanswered[key] = asyncio.create_task(self._gated(key, context, call_next))
        task = self._unanswered[key]
        # A client that times out cancels this wait but not the call, and its retry gets the outcome.
        await asyncio.wait([task])
        if self._unanswered.get(key) is task:
            del self._unanswered[key]
        return task.result()

    async def _gated(self, key: str, context: Any, call_next: Any) -> ToolResult:
        run, message = self._run, context.message
        call_id = self._unsettled.setdefault(key, uuid.uuid4().hex)
        try:
            permit = await run.ado(
                run.asking(self._prefix + message.name, message.arguments or {}, call_id=call_id)
            )
        except (VistoError, ValueError) as error:
            if isinstance(error, ApprovalPending | Unavailable | InDoubt):
                # This answer may be out of date by the time of a retry.
                del self._unanswered[key]
            else:
                del self._unsettled[key]
            return ToolResult(
                for_model(VistoError(error) if isinstance(error, ValueError) else error), is_error=True
            )
        if permit.done:
            del self._unsettled[key]
            return ToolResult(adapting.as_text(permit.result))
        try:
            result = await call_next(
                context.copy(message=message.model_copy(update={"arguments": permit.arguments}))
            )
        except NotFoundError as error:
            del self._unsettled[key]
            await run.ado(run.reporting(permit, error=error))
            raise
        # Any other exception means that the upstream did not answer: the call is left to become unknown.
        del self._unsettled[key]
        text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
        outcome = adapting.parsed(text) if text else result.structured_content
        await run.ado(run.reporting(permit, outcome, error=text if result.is_error else None))
        if permit.edited:
            result.content.append(TextContent(type="text", text=adapting.edit_note(permit)))
        return result


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Gate the tools of an MCP server: visto-mcp -- COMMAND, or visto-mcp URL"
    )
    parser.add_argument(
        "--wait", type=float, default=3, help="seconds to wait for a decision before answering pending"
    )
    parser.add_argument("--prefix", default="", help="put before each tool's name, as the policy sees it")
    parser.add_argument("--on-behalf-of")
    parser.add_argument("upstream", nargs="+", metavar="COMMAND|URL")
    options = parser.parse_args()
    try:
        # Patience is short, because clients time out quickly.
        visto = Visto(patience=float(os.environ.get("VISTO_PATIENCE") or 3))
    except VistoError as error:
        sys.exit(str(error))
    run = visto.run(
        "MCP session", wait=options.wait, on_behalf_of=options.on_behalf_of, labels={"runtime": "mcp"}
    )
    proxy = create_proxy(_upstream(*options.upstream), name="visto-mcp")
    proxy.add_middleware(Gate(run, options.prefix))
    try:
        proxy.run(show_banner=False, log_level="WARNING")
    finally:
        if run.id:
            with suppress(VistoError):
                run.do(run.finishing())


def _upstream(command: str, *arguments: str) -> Any:
    if command.startswith(("http://", "https://")):
        return StreamableHttpTransport(command, auth=os.environ.get("VISTO_UPSTREAM_TOKEN") or None)
    # The upstream server has no business with the agent's key.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("VISTO_")}
    return StdioTransport(command, list(arguments), env=environment)
