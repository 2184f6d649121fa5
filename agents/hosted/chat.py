"""A planner that asks a model at an OpenAI-compatible endpoint."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import openai

from agents.hosted.models import ModelSetup
from agents.planning import UNPARSED, AgentStep, Plan, PlanningError, Proposal, Transcript
from agents.tools import Tool
from policies.money import usd
from policies.patterns import is_tool_name
from visto_core import canonical

# The package waits as Retry-After says, and backs off after a time-out.
RETRIES = 3


def plan(setup: ModelSetup, tools: Mapping[str, Tool], query: str, steps: Transcript) -> Plan:
    messages = [
        {"role": "system", "content": setup.system_prompt},
        {"role": "user", "content": query},
        *_said(steps),
    ]
    offered = [
        {
            "type": "function",
            "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
        }
        for tool in tools.values()
    ]
    completion = _complete(setup, {"messages": messages, **({"tools": offered} if offered else {})})
    if not getattr(completion, "choices", None):
        raise PlanningError("The endpoint's answer is not a chat completion. Check its URL.")
    message = canonical.storable(completion.choices[0].message.model_dump(exclude_none=True, warnings=False))
    calls = message.get("tool_calls") or []
    for position, call in enumerate(calls):
        # Some endpoints leave ids out, or repeat them.
        if not call.get("id") or call["id"] in [earlier["id"] for earlier in calls[:position]]:
            call["id"] = f"call_{len(steps.turns)}_{position}"
    tokens_in, tokens_out = _tokens(completion.usage, messages, message)
    text = message.get("content") or message.get("refusal") or ""
    return Plan(
        calls=tuple(_proposal(call.get("function") or {}, text) for call in calls),
        final_output=text,
        cost_usd=usd((tokens_in * setup.input_price + tokens_out * setup.output_price) / 10**6),
        tokens=tokens_in + tokens_out,
        message={**message, "role": "assistant"},
    )


def _complete(setup: ModelSetup, request: dict[str, Any]) -> Any:
    key = os.environ.get(setup.key_variable) if setup.key_variable else "none"
    if not key:
        raise PlanningError(f"{setup.key_variable} is not set in the worker's environment.")
    try:
        with openai.OpenAI(
            base_url=setup.base_url, api_key=key, timeout=setup.timeout, max_retries=RETRIES
        ) as client:
            return client.chat.completions.create(model=setup.model, **request)
    except openai.APIError as error:
        raise PlanningError(f"The model did not answer: {str(error).replace(key, '[key]')[:500]}") from None


def _said(steps: Transcript) -> Iterator[dict[str, Any]]:
    for message, its_steps in steps.turns:
        # Endpoints refuse a conversation that quotes arguments which are not JSON, even their own.
        calls = [
            {
                "id": call["id"],
                "type": "function",
                **call,
                "function": {"name": step.tool, "arguments": _asked(call)},
            }
            for call, step in zip(message["tool_calls"], its_steps, strict=True)
        ]
        yield {**message, "tool_calls": calls}
        for call, step in zip(calls, its_steps, strict=True):
            yield {"role": "tool", "tool_call_id": call["id"], "content": _outcome(step)}


def _asked(call: dict[str, Any]) -> str:
    proposal = _proposal(call.get("function") or {}, "")
    return json.dumps({} if proposal.malformed else proposal.arguments, ensure_ascii=False)


def _outcome(step: AgentStep) -> str:
    if step.error is not None:
        said = f"Error: {step.error}"
    else:
        said = step.result if isinstance(step.result, str) else json.dumps(step.result, ensure_ascii=False)
    return f"{step.note} {json.dumps(step.arguments, ensure_ascii=False)}\n{said}" if step.note else said


def _proposal(function: dict[str, Any], reason: str) -> Proposal:
    name, raw = str(function.get("name")), function.get("arguments") or "{}"
    try:
        arguments = canonical.loads(raw) if isinstance(raw, str) else raw
    except ValueError:
        arguments = None
    if isinstance(arguments, dict) and is_tool_name(name):
        return Proposal(name, arguments, reason)
    return Proposal(name if is_tool_name(name) else "invalid_name", {UNPARSED: raw}, reason, malformed=True)


def _tokens(usage: Any, *sent_and_received: Any) -> tuple[int, int]:
    """An endpoint that reports no usage is estimated, since a budget that counts nothing stops nothing."""
    counts = [getattr(usage, name, None) for name in ("prompt_tokens", "completion_tokens")]
    sent, received = (
        count if isinstance(count, int) and count >= 0 else len(json.dumps(text)) // 4
        for count, text in zip(counts, sent_and_received, strict=True)
    )
    return sent, received
