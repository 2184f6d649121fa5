"""A client's `tools/call`: ask the gate, wait a little, send what may go, and record the delivery."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any, TypeVar

from mcp.shared.exceptions import MCPError

from visto_relay import answers, confirmations, tasks
from visto_relay.exchanges import Json, NotSent
from visto_relay.gates import AskAgain, Gate, Held, Over, Send, Stuck, ToolCall, UnderWay, Verdict
from visto_relay.links import Link
from visto_relay.sending import Sending
from visto_relay.sessions import Peer

T = TypeVar("T")
# For each agent and upstream, so that one which hangs cannot take all of a process's sockets.
MOST_AT_ONCE = 200
_PROGRESS_SECONDS = 2
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.25


class Calls:
    """The requests and the sendings that are under way in this process."""

    def __init__(self) -> None:
        self.sendings: dict[str, Sending] = {}
        self._under_way: Counter[tuple[str, str]] = Counter()
        self._requests: set[asyncio.Task[None]] = set()

    async def answer(self, gate: Gate, peer: Peer, link: Link | None, params: Json) -> Json:
        request = _Request(self, gate, peer, link, params)
        # In a task of its own, so that a cancellation never comes between a step and its record.
        following = tasks.start(request.follow())
        self._requests.add(following)
        following.add_done_callback(self._requests.discard)
        try:
            answer = await asyncio.shield(request.answer)
        except asyncio.CancelledError:
            peer.receipt.settle(delivered=False)
            raise
        peer.receipt.expect()
        return answer

    async def finish(self, seconds: float) -> None:
        """Let the calls that are under way report. Those that take longer are lost."""
        until = time.monotonic() + seconds
        if self._requests:
            await asyncio.wait(self._requests, timeout=seconds)
        if sending := [each.task for each in self.sendings.values()]:
            _done, late = await asyncio.wait(sending, timeout=max(until - time.monotonic(), 0))
            for task in late:
                task.cancel()
            await asyncio.wait([*sending, *self._requests], timeout=2)

    def is_full(self, link: Link) -> bool:
        return self._under_way[link.user, link.name] >= MOST_AT_ONCE

    def begin(self, call_id: str, sending: Sending) -> None:
        def end(_done: object) -> None:
            self._under_way[sending.link.user, sending.link.name] -= 1
            if self.sendings.get(call_id) is sending:
                del self.sendings[call_id]

        self.sendings[call_id] = sending
        self._under_way[sending.link.user, sending.link.name] += 1
        sending.task.add_done_callback(end)


class _ClientLeft(Exception):
    pass


class _Request:
    def __init__(self, calls: Calls, gate: Gate, peer: Peer, link: Link | None, params: Json) -> None:
        self._calls, self._gate, self._peer, self._params = calls, gate, peer, params
        self._call = ToolCall(
            params["name"],
            params.get("arguments") or {},
            link,
            meta=params.get("_meta") or {},
            can_elicit=confirmations.can_be_put_to(peer.session.capabilities),
        )
        # The state of the tool's question that this request answers.
        self._answered: str | None = params.get("requestState")
        self._until = time.monotonic() + gate.patience
        self._pause = _FIRST_PAUSE
        self._stop_staying: Callable[[], object] | None = None
        self.answer: asyncio.Future[Json] = tasks.future()

    async def follow(self) -> None:
        try:
            answer, is_last_word = await self._find_the_answer()
        except _ClientLeft:
            answer, is_last_word = answers.failure("This request was cancelled."), False
        except Exception as error:
            await self._end(delivered=False)
            self.answer.set_exception(error)
            return
        if is_last_word:
            self.answer.set_result(answer)
            await self._end(delivered=await self._peer.receipt.delivered)
        else:
            # In this order, so that the client's next request finds the call free.
            await self._end(delivered=False)
            self.answer.set_result(answer)

    async def _end(self, *, delivered: bool) -> None:
        if self._stop_staying:
            self._stop_staying()
        if delivered:
            await self._gate.delivered()
        else:
            await self._gate.leave()

    async def _find_the_answer(self) -> tuple[Json, bool]:
        """Give the answer, and whether it is the call's last word."""
        if self._answered and not confirmations.is_ours(self._answered):
            await self._peer.session.mailbox.post(self._answered, self._params.get("inputResponses") or {})
        while True:
            verdict = await self._ask()
            if isinstance(verdict, Send | UnderWay | Over):
                self._stop_staying = self._stop_staying or self._gate.stay()
            if isinstance(verdict, Send | UnderWay) and verdict.call_id in self._calls.sendings:
                return await self._outcome_of(self._calls.sendings[verdict.call_id])
            match verdict:
                case Over(answer):
                    return answer, True
                case Stuck(message, standing):
                    return answers.failure(message, standing), False
                case Held(_, confirmations.Question() as asked, standing):
                    if self._peer.session.is_modern and self._answered != asked.state:
                        return asked.as_an_answer, False
                    if not await self._confirm(asked):
                        return answers.failure(confirmations.UNANSWERED, standing), False
                case Held(message, _, standing):
                    if not await self._wait_for_a_person():
                        return answers.failure(message, standing), False
                case UnderWay(_, dict(question)) if question["result"]["requestState"] != self._answered:
                    return question, False
                case UnderWay() if time.monotonic() >= self._until:
                    return answers.failure(answers.UNREPORTED), False
                case UnderWay() | AskAgain():
                    await self._while_the_client_stays(asyncio.sleep(self._pause))
                    self._pause = min(self._pause * 2, _LONGEST_PAUSE)

    async def _confirm(self, question: confirmations.Question) -> bool:
        """Get the user's answer and pass it on. Say whether it is worth asking again."""
        if self._peer.session.is_modern:
            reply = confirmations.reply_in(self._params)
            self._answered = None
        else:
            asking = self._peer.request(confirmations.METHOD, question.params)
            try:
                reply = await self._while_the_client_stays(asking)
            except MCPError:
                return False
        confirms = confirmations.read(reply)
        if confirms is None:
            return False
        # The time that the user took is not taken from the wait for an operator.
        self._until = time.monotonic() + self._gate.patience
        return await self._gate.relay(confirms)

    async def _ask(self) -> Verdict:
        call = await self._prepared()
        if self._peer.receipt.delivered.done():
            raise _ClientLeft
        verdict = await self._gate.ask(call)
        if isinstance(verdict, Send):
            self._calls.begin(verdict.call_id, Sending(self._gate, self._peer, call, verdict))
        return verdict

    async def _prepared(self) -> ToolCall:
        """Reach the upstream before the gate is asked, so that one which is down uses up no approval."""
        link = self._call.link
        if link is None:
            return self._call
        try:
            await link.make_sure_of_the_session()
            definition = (await link.tools()).get(self._call.tool.removeprefix(link.prefix))
            session_id = await link.session_id()
            if self._calls.is_full(link):
                raise NotSent(f"it has {MOST_AT_ONCE} calls of this agent unanswered")
        except NotSent as error:
            upstream = f"The server {link.name}".strip()
            return replace(self._call, obstacle=f"{upstream} is unavailable: {error}.")
        return replace(self._call, definition=definition, upstream_session=session_id)

    async def _outcome_of(self, sending: Sending) -> tuple[Json, bool]:
        answer = await sending.answer_for(self._peer, self._answered)
        if answer is None:
            raise _ClientLeft
        if await self._gate.is_replaced():
            return answers.failure(answers.REPLACED), False
        return answer, sending.is_settled and not answers.is_a_question(answer)

    async def _wait_for_a_person(self) -> bool:
        """Say whether it is worth asking again."""

        async def keep_saying() -> None:
            while self._peer.takes_progress:
                await self._peer.say_it_waits("Waiting for a person's approval")
                await asyncio.sleep(_PROGRESS_SECONDS)

        left = self._until - time.monotonic()
        if left <= 0:
            return False
        saying = tasks.start(keep_saying())
        try:
            return await self._while_the_client_stays(self._gate.wait_for_a_decision(left))
        finally:
            saying.cancel()

    async def _while_the_client_stays(self, work: Coroutine[Any, Any, T]) -> T:
        task, left = tasks.start(work), self._peer.receipt.delivered
        either: list[asyncio.Future[Any]] = [task, left]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if left.done():
            task.cancel()
            raise _ClientLeft
        return task.result()
