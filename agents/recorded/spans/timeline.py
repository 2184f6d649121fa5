"""One run, from its steps in the order in which they started."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime

from agents.evaluation.records import NO_ARGUMENTS, RunRecord
from agents.recorded import calls_in_text
from agents.recorded.conversation import Conversation, PassOver
from agents.recorded.injected import own_words
from agents.recorded.source import TRACE, session_id
from agents.recorded.spans import left_out
from agents.recorded.spans.calls import Calls, Seen
from agents.recorded.spans.events import Events
from agents.recorded.spans.parts import Call, Words
from agents.recorded.spans.span import Kind, Step
from policies.engine.money import ZERO, usd

# What frameworks themselves say to a model in the user's name.
_INJECTED = re.compile(
    r"For context:|Validation feedback:|\d+ validation errors?\b|Here is a summary of the conversation"
    r"|Observation:|<CONVERSATION HISTORY>|For context, here is the conversation"
)


class Timeline:
    def __init__(self, run: bytes, run_of: Callable[[Call], bytes | None]) -> None:
        self._run = run
        self._calls = Calls(lambda call: run_of(call) not in (run, None))
        self._events = Events(self._calls)
        self._conversation = Conversation()
        # What the user said, with how many calls came before it.
        self._said: list[tuple[int, str, datetime]] = []
        # The user's turns in the latest request of the conversation, and the traces that it has reached.
        self._turns: list[str] = []
        self._heard_in: set[str] = set()
        self._prompts: set[str] = set()
        self._latest: list[Seen] = []
        self._agents: list[Step] = []
        self._ids: Counter[str] = Counter()
        self._times: list[datetime] = []
        self._cost, self._wants_tools = ZERO, False
        self._labels: dict[str, str] = {}
        # What models said. Each history repeats it.
        self._answers: set[str] = set()

    def add(self, step: Step, pass_over: PassOver) -> None:
        self._close_agents(step.start, pass_over)
        self._times = [min([step.start, *self._times]), max([step.end or step.start, *self._times])]
        self._conversation.used(step.tokens)
        self._cost += step.cost
        if step.session:
            self._labels["session"] = step.session[:200]
        if step.kind == Kind.TOOL:
            self._wants_tools = False
            if step.event:
                self._events.add(step)
            else:
                self._calls.ran(step)
            return
        for part in step.history + step.output:
            if isinstance(part, Words) and not part.by_user:
                self._answers.add(part.text)
        if step.is_outermost:
            self._conversation.ended_with(None if step.error is None else step.error or "failed")
        if step.model and not step.is_delegated:
            self._labels.setdefault("model", step.model[:200])
        if step.kind == Kind.AGENT:
            self._add_agent(step, pass_over)
        else:
            self._add_request(step, pass_over)

    def finish(self, pass_over: PassOver) -> RunRecord:
        self._close_agents(None, pass_over)
        self._refuse_calls_in_text()
        if self._wants_tools:
            pass_over(left_out.UNNAMED_CALLS)
        conversation, said = self._conversation, self._said[::-1]
        conversation.at(self._times[0])
        for number in range(len(self._calls.seen) + 1):
            while said and said[-1][0] <= number:
                _, text, at = said.pop()
                conversation.at(at)
                conversation.user_said(text)
            if number < len(self._calls.seen):
                self._write(number, self._calls.seen[number], pass_over)
        conversation.at(self._times[1])
        run = conversation.finish()
        run.labels, run.cost_usd = dict(self._labels), usd(self._cost)
        # As a session, so that a later export adds to it.
        run.external_id = session_id(TRACE, self._run.hex())
        return run

    def _refuse_calls_in_text(self) -> None:
        """An agent that runs what its model writes as text has a span for each tool that it runs."""
        by_tool: dict[str | None, list[object]] = defaultdict(list)
        for seen in self._calls.seen:
            # A span that no request asked for may spell the arguments in its own way.
            is_unasked = seen.ran_until and not seen.asked_until
            by_tool[calls_in_text.letters(seen.call.name)].append(None if is_unasked else seen.call.arguments)
        for text in self._answers:
            for written in calls_in_text.find(text):
                if not any(map(written.may_have, by_tool[written.tool])):
                    raise ValueError(f"its run {calls_in_text.REFUSAL}, and no span of that tool")

    def _add_request(self, step: Step, pass_over: PassOver) -> None:
        count, new = len(self._calls.seen), self._new_turns(step, pass_over)
        for part in self._calls.recall(step.history, step.start, step.trace, pass_over):
            if isinstance(part, Words) and id(part) in new:
                self._said.append((len(self._calls.seen), part.text, step.start))
        asked = self._calls.asked(step)
        # Where the request is wrapped, the tool's span may still be to come.
        if self._wants_tools and not step.is_wrapped and len(self._calls.seen) - len(asked) <= count:
            pass_over(left_out.UNNAMED_CALLS)
        self._wants_tools = step.wants_tools and not asked and not (step.is_wrapped and self._latest)
        if not step.is_delegated:
            self._latest = asked or (self._latest if step.is_wrapped else [])
            self._answer(step)

    def _add_agent(self, step: Step, pass_over: PassOver) -> None:
        """Add an agent's span.

        Its messages are read only when no model's span under it has any. They were written as it ended.
        """
        new = self._new_turns(step, pass_over)
        turns = [part for part in step.history if isinstance(part, Words) and id(part) in new]
        self._said += [(len(self._calls.seen), part.text, step.start) for part in turns]
        if step.history or step.output:
            self._agents.append(step)

    def _close_agents(self, now: datetime | None, pass_over: PassOver) -> None:
        while self._agents and (now is None or (self._agents[-1].end or now) < now):
            step = self._agents.pop()
            for _ in self._calls.recall(
                step.history + step.output, step.end or step.start, step.trace, pass_over
            ):
                pass
            if not step.is_delegated:
                step.output = step.output or step.history[-1:]
                self._answer(step)

    def _answer(self, step: Step) -> None:
        words = (part.text for part in step.output if isinstance(part, Words) and not part.by_user)
        self._conversation.agent_said("\n".join(words))

    def _new_turns(self, step: Step, pass_over: PassOver) -> set[int]:
        """Say which words of a history a person has newly said, by the ids of their parts.

        The first request of a trace opens or resumes the conversation. A later one that does not carry it on
        was written by a program, and so was one made while a tool's result is awaited.
        """
        turns = [part for part in step.history if isinstance(part, Words) and part.by_user]
        prompts = [part for part in turns if _is_injected(part.text)]
        turns = [part for part in turns if not _is_injected(part.text)]
        texts = [part.text for part in turns]
        known = _overlap(self._turns, texts)
        is_awaited = any(seen.result is None and seen.ran_until is None for seen in self._latest)
        is_first = step.trace not in self._heard_in and not is_awaited
        new: list[Words] = []
        if (
            step.is_delegated
            or not (known or is_first)
            or (texts and texts[0] in self._prompts and not known)
        ):
            prompts += [part for part in turns if part.text not in self._turns]
        elif texts:
            # After a break in the history, what comes before the last turn may be a summary.
            new = turns[known:] if known or not self._turns else turns[-1:]
            self._turns = texts
            self._heard_in.add(step.trace)
        for part in prompts:
            if part.text not in self._prompts:
                self._prompts.add(part.text)
                pass_over(left_out.PROMPTS)
        return {id(part) for part in new}

    def _write(self, number: int, seen: Seen, pass_over: PassOver) -> None:
        conversation = self._conversation
        if seen.call.arguments is None:
            pass_over(left_out.ARGUMENTS)
            self._labels |= NO_ARGUMENTS
        conversation.at(seen.at)
        # Ids may repeat or be missing, and the pairing is done.
        record = conversation.call(number, seen.call.name, seen.call.arguments)
        if seen.result:
            conversation.at(max(seen.finished_at or seen.at, seen.at))
            conversation.result(number, seen.result.content, seen.result.failed)
        record.tool_call_id = self._id(seen)

    def _id(self, seen: Seen) -> str:
        """Give a call an id that no other in the run has, and that it has again in a later export."""
        call = seen.call
        name = call.id[:200] if call.has_unique_id else f"{call.id or call.name:.150}@{seen.trace:.40}"
        self._ids[name] += 1
        return name if self._ids[name] == 1 else f"{name}#{self._ids[name]}"


def _is_injected(text: str) -> bool:
    return bool(_INJECTED.match(text.lstrip())) or not own_words(text)


def _overlap(earlier: list[str], later: list[str]) -> int:
    """Count how many of the last of `earlier` begin `later`."""
    for start, text in enumerate(earlier):
        if later and text == later[0] and earlier[start:] == later[: len(earlier) - start]:
            return len(earlier) - start
    return 0
