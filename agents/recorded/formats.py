"""Recognising a recorded run by its shape: messages, or what an API or a benchmark puts round them."""

import re
from collections.abc import Iterable
from typing import Any

from agents.recorded import application_fields, calls_in_text, dropped_calls, messages
from agents.recorded.apis import adk, bedrock, blocks, gemini, langchain, langgraph, left_out, responses, tau
from agents.recorded.conversation import Conversation
from agents.recorded.source import Source, external_id
from agents.recorded.times import moment
from policies.engine.money import usd

# In a request, function_call chooses a function.
_SETTINGS = gemini.spellings("function_call", "usage", "usage_metadata")
# Records that differ in one of these are of different conversations, however alike they begin.
_NAMES = gemini.spellings("session_id", "conversation_id", "thread_id")
# What a data set says should happen is not what happened.
_EXPECTATION = re.compile(r"expected|reference|ground_?truth|golden|non_preferred|rejected", re.IGNORECASE)


def is_trial(conversation: Conversation) -> bool:
    """Recognise a benchmark's trial. Trials are whole runs, even where two are alike."""
    return conversation.format in ("tau-bench", "tau2-bench")


def read(record: Any, source: Source, tasks: tau.Tasks) -> Conversation:
    """Read one record, or raise ValueError saying what is wrong with it."""
    record = {"messages": record} if isinstance(record, list) else record
    if not isinstance(record, dict):
        raise ValueError("it is not an object or a list of messages")
    conversation = Conversation(source.pass_over)
    run = conversation.run
    if "traj" in record:
        conversation.written_in("tau-bench", surely=True)
        messages.add(conversation, record["traj"], is_trial=True)
        tau.score(run, record, record.get("reward"))
        actions = ((record.get("info") or {}).get("task") or {}).get("actions")
        run.expected = None if actions is None else tau.calls(actions)
        _refuse_rest(conversation, record, {"traj", "info"})
    elif "reward_info" in record and "messages" in record:
        conversation.written_in("tau2-bench", surely=True)
        messages.add(conversation, record["messages"], is_trial=True)
        tau.score(run, record, (record["reward_info"] or {}).get("reward"))
        run.cost_usd, run.expected = usd(record.get("agent_cost") or 0), tasks.expected(record)
        _refuse_rest(conversation, record, {"messages", "reward_info"})
    elif "messages" not in record and record.keys() & {"eval_cases", "evalCases", "expected_tool_use"}:
        raise ValueError(
            "it is a Google ADK eval set. That holds cases, with the calls that are expected, and no run. "
            "Import the agent's sessions, or write these as a file of cases for `visto evaluate --cases`"
        )
    else:
        _body(conversation, record)
    run.external_id = external_id(record)
    return conversation


def read_thread(snapshots: Iterable[tuple[int, Any]], source: Source) -> Conversation:
    """Read a conversation from LangGraph's snapshots of one thread, each with its position in the file."""
    conversation, thread, position = Conversation(source.pass_over), langgraph.Thread(), 0
    conversation.written_in(langgraph.NAME, surely=True)
    for position, snapshot in snapshots:
        with source.reading(f"record {position}"):
            thread.add(snapshot)
    found = list(thread.messages())
    with source.reading(f"record {position}"):
        if not found:
            raise ValueError("it is a LangGraph state with no messages")
        for number, (at, message, of_sub_agent) in enumerate(found, 1):
            with messages.numbered(number):
                conversation.at(moment(at))
                since = len(conversation.events)
                if fields := langchain.plain(message):
                    langchain.take(conversation, fields, of_sub_agent=of_sub_agent)
                elif of_sub_agent and message.get("role") == "user":
                    blocks.take(conversation, message.get("content"))
                else:
                    messages.take(conversation, message)
                if messages.has_call_in_text(conversation, since):
                    raise ValueError(calls_in_text.REFUSAL)
        langgraph.refuse_other_interrupts(thread.interrupts, conversation.run.calls)
    conversation.run.external_id = external_id([message for _, message, _ in found])
    conversation.name = conversation.run.external_id
    return conversation


def _body(conversation: Conversation, body: dict[str, Any]) -> None:
    """Take a request, a response, or both in one object."""
    conversation.at(
        moment(gemini.field(body, "created_at") or body.get("created") or gemini.field(body, "create_time"))
    )
    read = _request(conversation, body)
    if read:
        conversation.history_tokens = conversation.run.tokens
    read |= _response(conversation, body)
    conversation.name += "".join(str(body[key]) for key in _NAMES if body.get(key))
    # As logs and batch files wrap them.
    for key in ("request", "body", "params", "response", "result", "message"):
        inner: Any = body.get(key)
        if _is_body(inner) and (not read or (key == "response" and "messages" not in inner)):
            if messages.is_message(inner):
                messages.add_answer(conversation, inner)
            else:
                _body(conversation, inner)
            read.add(key)
    if not read:
        raise ValueError(
            "it has no messages, contents, input, events or spans, so it is in none of the formats that "
            f"Visto reads. Its keys are {ascii(list(body)[:8])[1:-1] or 'none':.160}"
        )
    config = body["config"] if "contents" in body and isinstance(body.get("config"), dict) else {}
    declared = body.get("tools") or body.get("functions") or config.get("tools")
    conversation.declare(declared)
    conversation.declare(gemini.tools(declared))
    conversation.declare(bedrock.tools(body.get("toolConfig")))
    if not conversation.run.tokens:
        conversation.usage(body.get("usage") or gemini.field(body, "usage_metadata"))
    model = body.get("model") or body.get("modelId") or gemini.field(body, "model_version")
    if isinstance(model, str):
        conversation.run.labels["model"] = model
    _refuse_rest(conversation, body, read)


def _is_body(value: Any) -> bool:
    lists = ("messages", "contents", "input", "output", "choices", "candidates")
    return isinstance(value, dict) and (
        "role" in value
        or any(isinstance(value.get(key), list) and value[key] for key in lists)
        or ("model" in value and isinstance(value.get("input"), str))
        or any(_is_body(value.get(key)) for key in ("body", "message", "output"))
    )


def _request(conversation: Conversation, body: dict[str, Any]) -> set[str]:
    """Take the conversation so far, and say which keys that read."""
    if "messages" in body:
        messages.add(conversation, body["messages"])
        interrupts = [body.get("__interrupt__"), body.get("interrupts")]
        langgraph.refuse_other_interrupts(interrupts, conversation.run.calls)
        return {"messages", *langgraph.REPEATS}
    if isinstance(events := body.get("events"), list) and any(map(adk.is_event, events)):
        messages.add(conversation, events, "event")
        conversation.name += str(body.get("id") or "")
        return {"events", "state"}
    for key in ("contents", *gemini.spellings("automatic_function_calling_history")):
        if contents := body.get(key):
            conversation.written_in(gemini.NAME)
            contents = {"parts": [contents]} if isinstance(contents, str) else contents
            messages.add(conversation, contents if isinstance(contents, list) else [contents])
            return {key}
    if isinstance(body.get("input"), dict) and "preferred_output" in body:
        _body(conversation, body["input"])
        messages.add(conversation, body["preferred_output"], "preferred message")
        return {"input", "preferred_output"}
    asked, answered = body.get("input") or [], body.get("output") or []
    asked = [{"role": "user", "content": asked}] if isinstance(asked, str) else asked
    if isinstance(asked, list) and isinstance(answered, list) and (asked or answered):
        is_appended = asked[-len(answered) :] == answered
        messages.add(conversation, asked if is_appended else asked + answered)
        conversation.written_in(responses.NAME)
        if body.get("status") == "failed":
            error = body.get("error")
            conversation.ended_with((error.get("message") if isinstance(error, dict) else error) or "failed")
        return {"input", "output"}
    return set()


def _response(conversation: Conversation, body: dict[str, Any]) -> set[str]:
    """Take the answer that follows it, where that is not simply more of the list."""
    if isinstance(output := body.get("output"), dict) and messages.is_message(output.get("message")):
        conversation.written_in(bedrock.NAME)
        messages.add_answer(conversation, output["message"])
        return {"output"}
    key = "candidates" if "candidates" in body else "choices"
    choices = body.get(key)
    if not (choices and isinstance(choices, list) and isinstance(first := choices[0], dict)):
        return set()
    if "delta" in first:
        raise ValueError("it is a piece of a streamed response. Save the whole response")
    if key == "candidates":
        conversation.written_in(gemini.NAME)
        gemini.take_grounding(conversation, first)
        answer = {**(first.get("content") or {}), "role": "model"}
    else:
        answer = first.get("message") or {}
    messages.add_answer(conversation, answer)
    _refuse_rest(conversation, first, {"content", "message", *gemini.GROUNDING})
    for _ in choices[1:]:
        conversation.pass_over(left_out.OTHER_CHOICES)
    return {key}


def _refuse_rest(conversation: Conversation, record: dict[str, Any], read: set[str]) -> None:
    expectations = {key for key, value in record.items() if value and _EXPECTATION.match(key)}
    for _ in expectations:
        conversation.pass_over(left_out.EXPECTATIONS)
    # An entry in a log of calls has an input too.
    refuse = dropped_calls.refuse_rest if "output" in read else dropped_calls.refuse_calls
    application_fields.check(refuse, record, {*read, *expectations, *_SETTINGS}, conversation.run.calls)
