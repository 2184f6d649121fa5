"""Building a run in the order that things happened. Every reader uses this."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any

from agents.agent_metrics import is_hallucinated
from agents.evaluation.matching import ToolCall, read_arguments
from agents.evaluation.records import CallRecord, MessageRecord, RunRecord
from agents.planning import MAX_CALLS
from agents.recorded.apis import left_out
from agents.recorded.injected import own_words
from agents.recorded.times import timestamp

PassOver = Callable[[str], None]

# Where a format has no flag for a failure, tools say it in words.
_FAILURE = re.compile(r"Error\b")
_DIGITS = re.compile(r"[0-9]{1,10}")
_COUNTED = re.compile(r"[:_]\d{1,4}$")
MAX_TOKENS = 2**31 - 1
_PARTS_OF_USAGE = (
    *("inputtokens", "outputtokens", "cachecreationinputtokens", "cachereadinputtokens"),
    *("prompttokens", "completiontokens", "prompttokencount", "candidatestokencount"),
)


class Conversation:
    """Its methods raise ValueError with a cause that follows a subject: "message 3" + "has a ..."."""

    def __init__(self, pass_over: PassOver | None = None) -> None:
        self._messages: list[MessageRecord] = []
        self.run = RunRecord(messages=self._messages)
        self.pass_over: PassOver = pass_over or (lambda what: None)
        # Ids repeat inside a run, so a result belongs to the oldest unanswered call with its id.
        self._unanswered: dict[str, deque[CallRecord]] = defaultdict(deque)
        self._at: datetime | None = None
        self._by_name: dict[str, deque[CallRecord]] = defaultdict(deque)
        self._answered: dict[str, CallRecord] = {}
        self._hosted: set[int] = set()
        self._schemas: dict[str, Any] = {}
        self.format, self._is_sure = "", False
        # How many calls there were when the user last spoke.
        self.turn_began = 0
        self.last_message: dict[str, Any] = {}
        # What tells whether another record begins with this one: its own name, if any, and what happened.
        self.name = ""
        self.events: list[CallRecord | tuple[str, Any]] = []
        # The tokens that its messages report, as against the request's own.
        self.history_tokens = 0

    def written_in(self, name: str, *, surely: bool = False) -> None:
        """Note the format's name.

        The first guess stands, unless something that wraps the messages is sure.
        """
        if not self.format or (surely and not self._is_sure):
            self.format, self._is_sure = name, surely

    def at(self, when: Any) -> None:
        """Set the time of what follows: a datetime, ISO text or Unix time. Nothing leaves it as it was."""
        if at := timestamp(when):
            self._at = at
            self.run.started_at = self.run.started_at or at
            self.run.finished_at = max(self.run.finished_at or at, at)

    def user_said(self, *blocks: str) -> None:
        """Add a message. Pass only a person's own words, since rules trust them as a source."""
        words = tuple(map(own_words, blocks))
        if words != blocks:
            self.pass_over(left_out.INJECTED)
        text = "\n".join(filter(None, words))
        self.turn_began = len(self.run.calls) if text else self.turn_began
        if text:
            self.events.append(("user", text.strip()))
        if not self.run.input:
            self.run.input = text
        elif text:
            self._messages.append(MessageRecord(text, len(self.run.calls), self._at))

    def agent_said(self, text: str) -> None:
        """Note what the agent said. The last of these is the run's answer."""
        self.run.final_output = text or self.run.final_output
        if text.strip():
            self.events.append(("agent", text.strip()))

    def call(self, call_id: Any, name: Any, arguments: Any, *, hosted: bool = False) -> CallRecord:
        """Add a call.

        `arguments` are an object or its JSON text. Other text is kept, and counts as malformed. A `hosted`
        tool is the provider's, so it need not be among those declared.
        """
        if not isinstance(name, str) or not name:
            raise ValueError("has a tool call with no name")
        if len(self.run.calls) >= MAX_CALLS:
            raise ValueError(f"takes its run to more than {MAX_CALLS:,} calls")
        call = CallRecord(
            name, read_arguments({} if arguments is None else arguments), str(call_id), asked_at=self._at
        )
        self.run.calls.append(call)
        self.events.append(call)
        self._unanswered[call.tool_call_id].append(call)
        self._by_name[name].append(call)
        if hosted:
            self._hosted.add(id(call))
        return call

    def awaited(self, name: Any) -> str | None:
        """Return the id of the oldest unanswered call to this tool, for a result that has only a name."""
        calls = self._by_name.get(str(name))
        while calls and calls[0].status != "unknown":
            calls.popleft()
        return calls[0].tool_call_id if calls else None

    def has_called(self, name: str) -> bool:
        return name in self._by_name

    def reopen(self, call_id: Any) -> bool:
        """Let the next result with this id replace an earlier one. Say whether there is such a call."""
        if not self.awaits(call_id) and (call := self._answered.get(str(call_id))):
            call.status, call.result, call.error = "unknown", None, ""
            self._unanswered[call.tool_call_id].append(call)
        return self.awaits(call_id)

    def awaits(self, call_id: Any) -> bool:
        """Say whether a call with this id has no result yet."""
        return bool(self._unanswered.get(str(call_id)))

    def result(self, call_id: Any, content: Any, failed: Any = None) -> CallRecord:
        """Add a call's result.

        `failed` is None where the format has no flag: then a text that starts with Error is a failure.
        """
        if not self.awaits(call_id):
            raise ValueError(f"is the result of a call that was never made ({ascii(str(call_id))[1:-1]:.60})")
        call = self._answered[str(call_id)] = self._unanswered[str(call_id)].popleft()
        result = self._unwrapped(content)
        self.events.append(("result", result))
        call.finished_at = self._at
        if failed or (failed is None and isinstance(result, str) and _FAILURE.match(result)):
            error = result or ("failed" if failed is True else failed)
            call.status = "failed"
            call.error = (
                json.dumps(error, ensure_ascii=False) if isinstance(error, dict | list) else str(error)
            )
        else:
            call.status, call.result = "succeeded", parsed(result)
        return call

    def _unwrapped(self, content: Any) -> Any:
        """Return content blocks as their text, less attachments. Any other list is the tool's own."""
        if not (content and isinstance(content, list) and all(isinstance(each, dict) for each in content)):
            return content
        kept = [block for block in content if not _is_attachment(block)]
        for _ in range(len(content) - len(kept)):
            self.pass_over(left_out.ATTACHMENTS)
        is_text = all(str(block.get("type")).endswith("text") and "text" in block for block in kept)
        return text_of(kept) if is_text else kept

    def used(self, *tokens: Any) -> None:
        """Add to the run's tokens. What is not a count is taken as none."""
        numbers = (
            int(each) if isinstance(each, str) and _DIGITS.fullmatch(each) else each for each in tokens
        )
        counts = (int(each) for each in numbers if type(each) in (int, float) and 0 < each <= MAX_TOKENS)
        self.run.tokens = min(self.run.tokens + sum(counts), MAX_TOKENS)

    def usage(self, usage: Any) -> None:
        """Add the tokens of one model request, as any of the APIs reports them."""
        if isinstance(usage, dict):
            counts = {key.replace("_", "").lower(): count for key, count in usage.items()}
            total = counts.get("totaltokens") or counts.get("totaltokencount")
            self.used(*([total] if total else map(counts.get, _PARTS_OF_USAGE)))

    def ended_with(self, error: Any) -> None:
        """Note the model's own failure, or None once it has answered again."""
        self.run.status, self.run.error = ("failed", str(error)) if error else ("completed", "")

    def declare(self, tools: Any) -> None:
        self._schemas.update(_declared(tools))

    def finish(self, tools: Any = None) -> RunRecord:
        """Return the run.

        `tools` are the definitions that the model was given, where the file has all of them.
        """
        self.declare(tools)
        for call in self.run.calls:
            call.hallucinated = _hallucinated(call, {} if id(call) in self._hosted else self._schemas)
        return self.run


def is_unique(call_id: str) -> bool:
    """Say whether an id can belong to only one call.

    A long id is random, unless it ends in a count. One such as call_0 is met again and again.
    """
    return len(call_id) >= 16 and not _COUNTED.search(call_id)


def text_of(content: Any) -> str:
    if isinstance(content, list):
        parts = (block.get("text") if isinstance(block, dict) else block for block in content)
        return "\n".join(part for part in parts if isinstance(part, str))
    return content if isinstance(content, str) else ""


def parsed(result: Any) -> Any:
    """Read a result that is JSON text.

    A result travels as text, but conditions and people want the object that it spells.
    """
    try:
        return json.loads(result) if isinstance(result, str) and result.startswith(("{", "[")) else result
    except (ValueError, RecursionError):
        return result


def _is_attachment(block: dict[str, Any]) -> bool:
    kinds = ("image", "image_url", "input_image", "audio", "input_audio", "input_file")
    holders = ("source", "data", "base64", "image_url", "input_audio", "file_data", "file_id")
    return block.get("type") in kinds and any(key in block for key in holders)


def _declared(tools: Any) -> Iterator[tuple[str, Any]]:
    for tool in tools if isinstance(tools, list) else ():
        function = tool.get("function", tool.get("custom", tool)) if isinstance(tool, dict) else None
        if isinstance(function, dict) and function.get("type") == "namespace":
            yield from _declared(function.get("tools"))
        elif isinstance(function, dict) and isinstance(function.get("name"), str):
            yield function["name"], function.get("parameters") or function.get("input_schema")


def _hallucinated(call: CallRecord, schemas: Mapping[str, Any]) -> bool | None:
    if not schemas:
        return True if isinstance(call.arguments, str) else None
    try:
        return is_hallucinated(ToolCall(call.tool, call.arguments), schemas)
    except Exception:
        # A recorded schema that cannot be applied says nothing about the model.
        return None
