"""An allowed call, from its sending to its report. It goes on whatever becomes of the client."""

import asyncio
import logging

import mcp_types as types
from mcp.shared import inbound
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError

from visto_relay import answers, handling, tasks
from visto_relay.exchanges import Json, Lost, NotSent
from visto_relay.gates import Gate, Send, ToolCall
from visto_relay.links import Outgoing
from visto_relay.sessions import REPLY_SECONDS, Peer

MOST_ROUNDS, MOST_BLOCKS = 20, 10_000

logger = logging.getLogger(__name__)


class Sending:
    def __init__(self, gate: Gate, peer: Peer, call: ToolCall, permit: Send) -> None:
        assert call.link
        self._gate, self._peer, self._permit, self._call = gate, peer, permit, call
        self.link, self._name = call.link, call.tool.removeprefix(call.link.prefix)
        self._upstream = f"The server {self.link.name}".strip()
        self._question: Json | None = None
        self._one_at_a_time, self._news = asyncio.Lock(), asyncio.Event()
        # Whether the task's answer is the call's last word.
        self.is_settled = False
        self._handling = self.link.handling()
        self.task = tasks.start(self._run())
        self.task.add_done_callback(self._wake)

    async def answer_for(self, peer: Peer, answered: str | None) -> Json | None:
        """Wait for its outcome, or for a question other than the one that has just been `answered`.

        Give None once the client has left.
        """
        self._peer, left = peer, peer.receipt.delivered
        left.add_done_callback(self._wake)
        try:
            while not left.done():
                if self.task.done():
                    return (
                        answers.failure(answers.UNREPORTED) if self.task.cancelled() else self.task.result()
                    )
                if self._question and self._question["result"]["requestState"] != answered:
                    return self._question
                self._news.clear()
                await self._news.wait()
            return None
        finally:
            left.remove_done_callback(self._wake)

    def _wake(self, _done: object) -> None:
        self._news.set()

    async def notify(self, method: str, params: Json) -> None:
        await self._peer.notify(method, params)

    async def request(self, method: str, params: Json) -> Json:
        reply = (await self._inputs({"1": {"method": method, "params": params}})).get("1")
        if not isinstance(reply, dict):
            raise MCPError(types.INVALID_PARAMS, "The client gave no answer.")
        await self._require_leave_to_go_on()
        return reply

    async def _run(self) -> Json:
        with handling.using(self._handling):
            answer = await self._send_and_report()
            if "result" in answer:
                return {"result": await self._handling.set_aside(answer["result"])}
            return answer

    async def _send_and_report(self) -> Json:
        if self._peer.receipt.delivered.done():
            why = "The client left before it could be sent."
            await self._gate.put_back(why)
            return answers.not_run(why)
        try:
            answer = {"result": await self._rounds()}
        except MCPError as error:
            answer = {"error": {"code": error.code, "message": error.message, "data": error.data}}
        except NotSent as error:
            return await self._put_back(error)
        except Lost as error:
            if not self._permit.is_read_only:
                return await self._lose(f"{self._upstream} was sent this call, but {error}. ")
            answer = answers.failure(f"{self._upstream} was sent this call, but {error}.")
            if error.error:
                answer = {"error": error.error}
        except asyncio.CancelledError:
            return await self._lose("")
        except Exception as error:
            logger.error("A call of %s broke off with %s", self._name, type(error).__name__)
            return await self._lose("")
        result, failure = await self._handling.run(answers.recorded, answer)
        if self._permit.note:
            answer = answers.with_note(answer, self._permit.note, self._call.definition)
        await self._gate.report(result, failure, answer)
        self.is_settled = True
        return answer

    async def _put_back(self, error: NotSent) -> Json:
        why = f"{self._upstream} is unavailable: {error}."
        await self._gate.put_back(why)
        return {"error": error.error} if error.error else answers.not_run(why)

    async def _lose(self, why: str) -> Json:
        await self._gate.lose(why.strip())
        return answers.failure(why + answers.UNKNOWN)

    async def _rounds(self) -> Json:
        """A modern upstream asks for input by ending the request, which is then made again with it."""
        result = await self._send({})
        for _round in range(MOST_ROUNDS):
            if result.get("resultType") != "input_required":
                return await self._handling.run(checked, result)
            more = {name: result[name] for name in ("requestState",) if result.get(name) is not None}
            if requests := result.get("inputRequests"):
                more["inputResponses"] = await self._inputs(requests)
            else:
                await asyncio.sleep(0.25)
            await self._require_leave_to_go_on()
            try:
                result = await self._send(more)
            except NotSent as error:
                raise Lost(str(error)) from None
        raise MCPError(types.INTERNAL_ERROR, f"The tool asked for input more than {MOST_ROUNDS} times.")

    async def _send(self, more: Json) -> Json:
        arguments, definition = self._permit.arguments, self._call.definition or {}
        params = {"name": self._name, "arguments": arguments, **more}
        headers = headers_for(definition, arguments)
        return await self.link.call_tool(
            Outgoing(self._permit.call_id, params, definition, headers, self._call.upstream_session, self)
        )

    async def _require_leave_to_go_on(self) -> None:
        if not await self._gate.may_go_on(self._call):
            raise MCPError(types.INTERNAL_ERROR, "Visto stopped this call while it waited for input.")

    async def _inputs(self, requests: Json) -> Json:
        if not self._peer.session.is_modern:
            return await self._peer.inputs(requests)
        # The client is given a state of ours, which works once. So no request of its can send the call again.
        async with self._one_at_a_time:
            state, reply = self._peer.session.mailbox.expect()
            asking = {"resultType": "input_required", "inputRequests": requests, "requestState": state}
            try:
                await self._put({"result": asking})
                return await asyncio.wait_for(reply, REPLY_SECONDS)
            except TimeoutError:
                raise MCPError(types.REQUEST_TIMEOUT, "The tool asked for input, and got none.") from None
            finally:
                reply.cancel()
                await self._put(None)

    async def _put(self, question: Json | None) -> None:
        self._question = None
        await self._gate.put_question(question)
        self._question = question
        self._news.set()


def headers_for(definition: Json, arguments: Json) -> dict[str, str]:
    """Return the arguments that a tool wants repeated as headers."""
    return inbound.mcp_param_headers(inbound.x_mcp_header_map(definition.get("inputSchema")), arguments)


def checked(result: Json) -> Json:
    """Raise Lost unless this is a tool's whole result."""
    result = {"content": [], **{name: value for name, value in result.items() if value is not None}}
    if isinstance(result["content"], list) and len(result["content"]) > MOST_BLOCKS:
        raise Lost("its answer was too large")
    try:
        types.CallToolResult.model_validate(result, by_name=False)
    except ValidationError:
        raise Lost("its answer was not MCP") from None
    if result.pop("resultType", "complete") != "complete" or not all(
        "type" in each for each in result["content"]
    ):
        raise Lost("its answer was not a result")
    return result
