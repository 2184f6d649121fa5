"""The gateway's gate: the relay's questions, put to approvals.gateway, and the answers for a model."""

import asyncio
import logging
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.db import Error
from django.utils.crypto import salted_hmac
from mcp import MCPError
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from agents import masking
from agents.models import Call, CallStatus
from agents.storage import lookups
from agents.upstreams import catalogue
from agents.upstreams.models import Upstream
from approvals import gate, requester, then_run
from approvals.errors import Conflict, TooMany
from approvals.facts.fetching import ON_A_WEB_THREAD, Fetched, StillFetching
from approvals.gate import Instruction
from approvals.gateway import calls, deliveries, process_messages, upstream_calls, upstream_sessions
from approvals.gateway.runs import Caller
from approvals.models import Approval, Asking
from approvals.telemetry import parents
from policies.engine.patterns import TOOL_NAME
from visto.api import answers as rest
from visto.gateway.database import Database
from visto.gateway.presence import Presence, Waiting
from visto.serving.exchange import Refused
from visto.serving.waiters import Waiters
from visto_core import clock, shutdown
from visto_core.actors import VISTO, Actor
from visto_relay import answers, confirmations, tasks
from visto_relay.exchanges import Json
from visto_relay.gates import AskAgain, Held, Over, Send, Stuck, ToolCall, UnderWay, Verdict
from visto_relay.links import Link, Tools
from visto_relay.sessions import Receipt

# An outcome that is older comes with its time.
_LATE = timedelta(minutes=1)
_SALT = "visto.gateway.confirmations"

logger = logging.getLogger(__name__)


@dataclass
class GatewayGate:
    database: Database
    waiters: Waiters
    presence: Presence
    actor: Actor
    caller: Caller
    upstreams: dict[Link, Upstream]
    receipt: Receipt
    patience: float
    # Of its request, in bytes.
    size: int = 0
    # The address of a letter that would say that this request was cancelled.
    cancellation: str = ""
    # From the request's headers. A call's own `_meta` comes before it.
    parent: parents.Parent | None = None

    _id: str = field(default_factory=lambda: uuid.uuid4().hex)
    _since: datetime | None = None
    _run: UUID | None = None
    _call: UUID | None = None
    # The approval and the digest that the user is being asked about.
    _asked: tuple[UUID, str] | None = None
    # Set if the answer is the news that an upstream has lost the session.
    _lost_session: upstream_calls.Sighting | None = None
    # The call was still this request's when it ended. From then on, a later one waits for this one's word.
    _has_the_outcome: bool = False

    async def offered(self, listings: dict[Link, Tools | None]) -> list[Json]:
        by_name = {link.name: tools for link, tools in listings.items()}
        found = await self._do(
            lambda: catalogue.offered(lookups.agent_as_of_now(self.caller.agent_id), by_name)
        )
        if not found and (silent := [name for name, tools in by_name.items() if tools is None]):
            # An empty list would say that there are none.
            raise MCPError(INTERNAL_ERROR, f"The server {silent[0]} gave no list of its tools.")
        return found

    async def whole_name(self, name: str, link: Link | None) -> str:
        try:
            return await self._do(partial(catalogue.whole_name, self.caller.agent_id, name))
        except (Error, Refused):
            raise MCPError(
                INTERNAL_ERROR, "This request was not sent. Make the same call again later."
            ) from None

    async def ask(self, call: ToolCall) -> Verdict:
        if not TOOL_NAME.fullmatch(call.tool):
            raise MCPError(INVALID_PARAMS, "A tool's name is 1 to 128 of A-Z a-z 0-9 _ . : / -")
        if shutdown.seconds_since() is not None and self._since:
            return Stuck("This request was not sent. Visto is restarting. Make the same call again.")
        try:
            return await self._ask_with_facts(call)
        except deliveries.AskAgain as again:
            self._since = again.since
            return AskAgain()
        except upstream_sessions.NotItsSession:
            assert call.link
            call.link.disconnect()
            return AskAgain()
        except upstream_sessions.SessionLost:
            self._lost_session = self._sighting(call)
            return Over(answers.failure(answers.SESSION_LOST))
        except calls.Replaced:
            return Stuck(answers.REPLACED)
        except calls.CannotBeSent:
            why = call.obstacle or "The server's settings have just changed. Make the same call again."
        except (Conflict, PermissionDenied, TooMany) as error:
            why = str(error)
        except Refused as refusal:
            why = refusal.detail
        except Error as error:
            logger.warning("The gateway lost the database: %s", type(error).__name__)
            why = "Visto cannot reach its database. Make the same call again later."
        return Stuck(f"This request was not sent. {why}")

    async def _ask_with_facts(self, call: ToolCall) -> Verdict:
        fetched = Fetched(ON_A_WEB_THREAD)
        while True:
            try:
                return await self.database.do(str(self.actor), partial(self._ask, call, fetched), self.size)
            except StillFetching:
                assert fetched.under_way
                await asyncio.wrap_future(fetched.under_way)

    def _ask(self, call: ToolCall, fetched: Fetched) -> Verdict:
        if self._since and self._was_cancelled():
            return Stuck("This request was cancelled.")
        asking = Asking.RELAY if call.can_elicit else Asking.PAGE
        sighting = self._sighting(call)
        request = calls.Request(
            self._id,
            call.tool,
            call.arguments,
            _is_read_only(call, sighting),
            call=self._call,
            since=self._since,
            asking=asking,
            fetched=fetched,
        )
        with parents.under(parents.read(call.meta) or self.parent):
            found = upstream_calls.ask(self.caller, request, sighting, self._run, by=self.actor)
        answer, row = found.answer, found.answer.call
        self._since, self._run, self._call = found.since, row.run_id, row.pk
        if answer.decision == Instruction.ALLOW:
            return Send(str(row.pk), row.arguments, _edit_note(row), request.is_read_only)
        if (
            answer.approval
            and answer.approval.asking == asking == Asking.RELAY
            and (summary := answer.question)
        ):
            self._asked = answer.approval.pk, row.public_digest
            return Held(confirmations.UNANSWERED, _question(answer.approval, summary), _standing(answer))
        if answer.approval:
            why = f"{found.doubts} {then_run.NOTE}".strip() if row.then_run else found.doubts
            return Held(answers.pending(answer.approval.url, why), standing=_standing(answer))
        if row.status == CallStatus.RUNNING:
            return UnderWay(str(row.pk), found.kept)
        if row.status == CallStatus.UNKNOWN:
            return Stuck(answers.UNKNOWN)
        if answer.put_off:
            return Stuck(f"This request was not sent. {answer.message}", _standing(answer))
        if answer.decision == Instruction.DENY:
            return Over(answers.not_run(answer.message, _standing(answer)))
        outcome = _outcome(row, found.kept, call)
        return Over(answers.perhaps_delivered(outcome) if found.may_have_been_delivered else outcome)

    def _sighting(self, call: ToolCall) -> upstream_calls.Sighting | None:
        if not call.link or (call.definition is None and not call.obstacle):
            return None
        return upstream_calls.Sighting(self.upstreams[call.link], call.definition, call.upstream_session)

    async def relay(self, confirms: bool) -> bool:
        assert self._asked
        approval, digest = self._asked
        try:
            await self._do(partial(requester.relay, approval, by=VISTO, confirms=confirms, digest=digest))
        except Conflict:
            # The call has changed or ended meanwhile, as asking again will show.
            return True
        except (Error, PermissionDenied, Refused):
            return False
        return True

    async def wait_for_a_decision(self, seconds: float) -> bool:
        assert self._call
        with self.waiters.watch(str(self._call)) as decided:
            waiting = Call.objects.visible_to(self.actor).filter(pk=self._call, status=CallStatus.PENDING)
            try:
                if not await self._do(waiting.exists):
                    return True
            except (Error, Refused):
                return False
            await asyncio.wait([decided], timeout=seconds)
            return decided.done() and shutdown.seconds_since() is None

    def stay(self) -> Callable[[], object]:
        if self._call is None:
            return lambda: None
        return self.presence.stay(Waiting(self._call, self._id, self.cancellation, self.receipt))

    async def is_replaced(self) -> bool:
        assert self._call
        if self._has_the_outcome:
            return False
        try:
            return not await self._finish(partial(deliveries.has, self._call, self._id))
        except (Error, Refused):
            # Then no other request can have taken it over either.
            return False

    async def delivered(self) -> None:
        await self._insist(self._deliver)

    def _deliver(self) -> None:
        was_cancelled = self._was_cancelled()
        if self._lost_session and not was_cancelled:
            lost = self._lost_session
            upstream_sessions.note_that_it_was_told(self.caller.conversation, lost.upstream, lost.session_id)
        if self._call is None or self._run is None:
            return
        if was_cancelled or self._lost_session:
            deliveries.leave(self._call, self._id)
        else:
            upstream_calls.deliver(self.caller, self._run, self._call, self._id)

    async def leave(self) -> None:
        if self._call is None:
            return
        leaving = partial(deliveries.leave, self._call, self._id)
        try:
            await self._finish(leaving)
        except (Error, Refused):
            # The client is not kept waiting for this.
            tasks.start(self._insist(leaving))

    async def put_question(self, question: Json | None) -> None:
        assert self._call
        await self._insist(partial(calls.put_question, self._call, question))

    async def may_go_on(self, call: ToolCall) -> bool:
        assert self._call
        try:
            return await self._finish(partial(upstream_calls.may_go_on, self._call, self._sighting(call)))
        except (Error, Refused):
            return False

    async def report(self, result: Any, error: str | None, answer: Json) -> None:
        await self._insist(partial(self._report, result, error, answer))

    def _report(self, result: Any, error: str | None, answer: Json) -> None:
        assert self._call
        self._has_the_outcome = calls.report(self._call, result, error, answer, self._id)

    async def put_back(self, why: str) -> None:
        assert self._call
        await self._insist(partial(calls.put_back, self._call, why))

    async def lose(self, why: str) -> None:
        assert self._call
        await self._insist(partial(calls.lose, self._call, why))

    def _was_cancelled(self) -> bool:
        return bool(self.cancellation and process_messages.has_come([self.cancellation]))

    async def _do(self, work: Callable[[], Any]) -> Any:
        return await self.database.do(str(self.actor), work)

    async def _finish(self, work: Callable[[], Any]) -> Any:
        return await self.database.finish(str(self.actor), work)

    async def _insist(self, work: Callable[[], object]) -> None:
        """If it fails, the call's deadline makes it `unknown`."""
        for pause in calls.REPORT_PAUSES:
            try:
                await self._finish(work)
                return
            except Conflict:
                # A person has settled it meanwhile.
                return
            except (Error, Refused):
                await asyncio.sleep(pause)
        logger.error("The gateway could not record what became of a call of %s", self.actor.name)


def _is_read_only(call: ToolCall, sighting: upstream_calls.Sighting | None) -> bool:
    """The call is refused unless these settings are current, and this definition is the accepted one."""
    if call.link is None or sighting is None or sighting.definition is None:
        return False
    return catalogue.is_read_only(
        sighting.upstream, call.tool.removeprefix(call.link.prefix), sighting.pinned
    )


def _standing(answer: gate.Answer) -> Json:
    return answers.standing_of(rest.answer(answer))


def _question(approval: Approval, summary: str) -> confirmations.Question:
    call = approval.call
    # Signed, so that any process knows the reply, and only to a question that was put.
    asked = f"{approval.pk} {call.digest} {approval.expires_at.timestamp()}"
    token = salted_hmac(_SALT, asked, algorithm="sha256").hexdigest()
    return confirmations.Question(summary, masking.of(call).value(call.arguments), token)


def _edit_note(row: Call) -> str:
    return answers.edit_note(row.message, row.arguments) if row.was_edited else ""


def _outcome(row: Call, kept: Json | None, call: ToolCall) -> Json:
    answer = kept
    if not answer or answers.is_a_question(answer):
        answer = answers.from_the_record(row.result, row.error, _edit_note(row), call.definition)
    if row.finished_at and clock.now() - row.finished_at > _LATE:
        note = f"This is the outcome of the same call at {row.finished_at:%F %R} UTC."
        return answers.with_note(answer, note, call.definition)
    return answer
