"""The gate of `visto-mcp`. It asks over the REST API, so the server says which call a request is."""

import asyncio
import hashlib
import hmac
import secrets
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from mcp import MCPError
from mcp_types import INTERNAL_ERROR

from visto_client import Permit, Question, Run, VistoError, protocol, tracing
from visto_relay import answers, confirmations, passing, short_names, tasks
from visto_relay.exchanges import Json, NotSent
from visto_relay.gates import (
    PRESENCE_SECONDS,
    AskAgain,
    Held,
    Over,
    Send,
    Stuck,
    ToolCall,
    UnderWay,
    Verdict,
)
from visto_relay.links import Link, Tools

_PATIENCE = 3
_LONGEST_POLL = 25
_NOT_RELAYED = "Its confirmation did not come through this proxy. Make the same call again to ask the user."


@dataclass
class Conversation:
    """What lasts from one of the client's requests to the next, with one server."""

    run: Run
    prefix: str
    # A digest of the server that is behind the proxy.
    destination: str
    # Shared by the conversations of one run.
    starting: asyncio.Lock
    # The id of the server's session in which the model has made calls.
    session: str = ""
    # The answers that have not been delivered, by their calls. Visto has only the results.
    answers: dict[str, Json] = field(default_factory=dict)
    # The calls that the user has confirmed here, each with its digest. Anybody with the key could post a yes.
    confirmed: set[tuple[str, str]] = field(default_factory=set)
    # Of the tools that the server has listed.
    names: set[str] = field(default_factory=set)
    secret: str = field(default_factory=secrets.token_hex)


class RestGate:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation, self._run, self.patience = conversation, conversation.run, conversation.run.wait
        self._id, self._attempt = uuid.uuid4().hex, ""
        # As Visto last showed it.
        self._call: Json = {}
        self._since: str | None = None
        self._tells_of_a_lost_session = False

    async def offered(self, listings: dict[Link, Tools | None]) -> list[Json]:
        if all(tools is None for tools in listings.values()):
            raise MCPError(INTERNAL_ERROR, "No server behind visto-mcp gave a list of its tools.")
        offered = []
        for link, tools in listings.items():
            for name, tool in (tools or {}).items():
                if passing.owner(list(listings), link.prefix + name) is link:
                    offered.append({**tool, "name": link.prefix + name})
        return offered

    async def whole_name(self, name: str, link: Link | None) -> str:
        if link is None:
            return name
        known = self._conversation.names
        # A call to a server that is down may still have an outcome from earlier.
        with suppress(NotSent):
            known.update(link.prefix + each for each in await link.tools())
        return short_names.whole(name, known)

    async def ask(self, call: ToolCall) -> Verdict:
        known = self._conversation.session
        has_lost_its_session = not call.obstacle and known not in ("", call.upstream_session)
        try:
            found = await self._put_to_visto(call, can_be_sent=not (call.obstacle or has_lost_its_session))
        except (VistoError, ValueError) as error:
            # An earlier request may have sent it, so nothing is said of the tool.
            return Stuck(f"This request was not sent. {error}")
        self._since = found.get("since")
        match found.get("standing"):
            case "answered":
                self._call = found["call"]
                if self._rests_on_anothers_yes():
                    permit = Permit(self._call["id"], {})
                    await self._run.ado(self._run.reporting(permit, error=_NOT_RELAYED, started=False))
                    return Over(answers.not_run(_NOT_RELAYED))
                return self._verdict(found, call)
            case "ask_again":
                return AskAgain()
            case "replaced":
                return Stuck(answers.REPLACED)
            case "cannot_be_sent" if has_lost_its_session:
                self._tells_of_a_lost_session = True
                return Over(answers.failure(answers.SESSION_LOST))
            case "cannot_be_sent":
                return Stuck(f"This request was not sent. {call.obstacle}")
        return Stuck("This request was not sent. Visto's answer has nothing that this proxy knows.")

    def _rests_on_anothers_yes(self) -> bool:
        row = self._call
        return (
            bool(row.get("confirmation")) and (row["id"], row["digest"]) not in self._conversation.confirmed
        )

    async def relay(self, confirms: bool) -> bool:
        if confirms:
            self._conversation.confirmed.add((self._call["id"], self._call["digest"]))
        try:
            await self._run.ado(protocol.relay(self._call, confirms, self._run.patience))
        except VistoError:
            return False
        return True

    async def _put_to_visto(self, call: ToolCall, *, can_be_sent: bool) -> Json:
        conversation, self._attempt = self._conversation, uuid.uuid4().hex
        async with conversation.starting:
            run_id = await self._run.ado(self._run.starting())
        body = {
            "request": self._id,
            "tool": conversation.prefix + call.tool,
            "arguments": call.arguments,
            "attempt": self._attempt,
            "read_only": _says_it_only_reads(call),
            "destination": conversation.destination,
            # A server that has been sent no call has nothing to lose, so another process may stand in for it.
            "session": conversation.session and hashlib.sha256(conversation.session.encode()).hexdigest(),
            "can_be_sent": can_be_sent,
            "asking": "relay" if call.can_elicit else "never",
            "call": self._call.get("id"),
            "since": self._since,
        }
        with tracing.under(call.meta.get("traceparent"), call.meta.get("tracestate")):
            return await self._run.ado(protocol.send(f"runs/{run_id}/mcp-requests", body, self._run.patience))

    def _verdict(self, found: Json, call: ToolCall) -> Verdict:
        row = self._call
        note = answers.edit_note(row["message"] or "", row["arguments"]) if row["edited"] else ""
        if row["decision"] == "allow":
            self._conversation.session = call.upstream_session
            return Send(row["id"], row["arguments"], note, _says_it_only_reads(call))
        if (question := Question.of(row)) and call.can_elicit:
            # After a restore the same call is asked about again, and the earlier yes is void.
            self._conversation.confirmed.discard((row["id"], row["digest"]))
            token = hmac.new(self._conversation.secret.encode(), question.id.encode(), "sha256").hexdigest()
            asked = confirmations.Question(question.summary, row["violation"]["arguments"], token)
            return Held(confirmations.UNANSWERED, asked, answers.standing_of(row))
        if row["decision"] == "wait":
            return Held(
                answers.pending(row["approval"]["url"], found["doubts"]), standing=answers.standing_of(row)
            )
        if row["decision"] == "deny" and row["status"] == "approved":
            # It lacks a fact. Nothing is delivered, so the next request joins it.
            return Stuck(f"This request was not sent. {row['message']}", answers.standing_of(row))
        if row["decision"] == "deny":
            return Over(answers.not_run(row["message"] or "", answers.standing_of(row)))
        outcome = self._conversation.answers.get(row["id"])
        if outcome is None and row["status"] == "running":
            return UnderWay(row["id"])
        if outcome is None and row["decision"] != "done":
            return Stuck(answers.UNKNOWN)
        outcome = outcome or answers.from_the_record(row["result"], row["error"], note, call.definition)
        return Over(answers.perhaps_delivered(outcome) if found["may_have_been_delivered"] else outcome)

    async def wait_for_a_decision(self, seconds: float) -> bool:
        seconds = min(seconds, _LONGEST_POLL)
        path = f"calls/{self._call['id']}/wait?timeout={seconds:.3f}"
        try:
            await self._run.ado(protocol.send(path, None, _PATIENCE, takes=seconds))
        except VistoError:
            return False
        return True

    def stay(self) -> Callable[[], object]:
        return tasks.start(self._keep_telling()).cancel

    async def _keep_telling(self) -> None:
        while True:
            await asyncio.sleep(PRESENCE_SECONDS)
            await self._tell("waiting")

    async def is_replaced(self) -> bool:
        return (await self._tell("waiting")).get("is_replaced", False)

    async def delivered(self) -> None:
        if self._tells_of_a_lost_session:
            self._conversation.session = ""
            await self.leave()
        else:
            self._conversation.answers.pop(self._call["id"], None)
            await self._tell("delivered")

    async def leave(self) -> None:
        await self._tell("left")

    async def put_question(self, question: Json | None) -> None:
        """Every request comes to this process, where the sending itself has it."""

    async def may_go_on(self, call: ToolCall) -> bool:
        """Visto repeats its `allow` to the same attempt while the run is open and the agent not paused."""
        row = self._call
        asking = self._run.asking(
            row["tool"], row["arguments"], wait=0, call_id=row["tool_call_id"], attempt=self._attempt
        )
        try:
            return not (await self._run.ado(asking)).done
        except VistoError:
            return False

    async def report(self, result: Any, error: str | None, answer: Json) -> None:
        self._conversation.answers[self._call["id"]] = answer
        await self._run.ado(self._run.reporting(Permit(self._call["id"], {}), result, error=error))

    async def put_back(self, why: str) -> None:
        await self._tell("not_sent", why=why)

    async def lose(self, why: str) -> None:
        await self._tell("lost", why=why[:2000])

    async def _tell(self, state: str, **more: str) -> Json:
        """If Visto does not hear this, it doubts the call, and sends nothing on that doubt."""
        with suppress(VistoError):
            if self._call:
                path, body = (
                    f"calls/{self._call['id']}/delivery",
                    {"request": self._id, "state": state, **more},
                )
                return await self._run.ado(protocol.send(path, body, self._run.patience))
        return {}


def _says_it_only_reads(call: ToolCall) -> bool:
    """No admin has a say in the proxy's servers, so their own word is all that there is."""
    annotations = (call.definition or {}).get("annotations")
    return isinstance(annotations, dict) and annotations.get("readOnlyHint") is True
