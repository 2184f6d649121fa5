"""Gemini's parts, in the REST API's camelCase or the Python SDK's snake_case."""

import re
from functools import cache
from typing import Any

from django.utils.translation import gettext_noop

from agents.recorded import dropped_calls
from agents.recorded.apis import left_out
from agents.recorded.conversation import Conversation

NAME = gettext_noop("Gemini contents")
_CODE = "code_execution"
# ADK asks a person through these. No tool runs.
_REQUESTS_TO_PEOPLE = ("adk_request_confirmation", "adk_request_credential")


@cache
def spellings(*names: str) -> frozenset[str]:
    return frozenset({*names, *(re.sub(r"_(.)", lambda found: found[1].upper(), name) for name in names)})


def field(value: dict[str, Any], name: str) -> Any:
    return next((value[key] for key in sorted(spellings(name)) if value.get(key) is not None), None)


def take_block(conversation: Conversation, part: dict[str, Any]) -> bool:
    """Take a part of Gemini's, and say whether it was one."""
    key = next((key for key, value in part.items() if key in _TAKERS and isinstance(value, dict)), None)
    if key is None:
        return False
    _TAKERS[key](conversation, part[key])
    dropped_calls.refuse_calls(part, read=[key])
    conversation.written_in(NAME)
    return True


def _call(conversation: Conversation, call: dict[str, Any]) -> None:
    if field(call, "partial_args") or field(call, "will_continue"):
        raise ValueError("has a piece of a streamed call. Save the whole response")
    if call.get("name") in _REQUESTS_TO_PEOPLE:
        conversation.pass_over(left_out.REQUESTS_TO_PEOPLE)
    else:
        conversation.call(
            call.get("id") or call["name"], call["name"], call.get("args", call.get("arguments"))
        )


def _response(conversation: Conversation, answer: dict[str, Any]) -> None:
    if answer.get("name") in _REQUESTS_TO_PEOPLE:
        return
    call_id, response = answer.get("id"), answer.get("response")
    # A long-running or confirmed call is answered more than once, and the last answer stands.
    if not (call_id and conversation.reopen(call_id)):
        call_id = conversation.awaited(answer["name"]) or call_id or answer["name"]
    conversation.result(call_id, response, _is_failure(response))


def _is_failure(response: Any) -> bool:
    """Say whether a response is a failure.

    The API asks for `error`, ADK's guide for a status, and MCP has its own flag.
    """
    return isinstance(response, dict) and bool(
        response.get("error") or field(response, "is_error") or response.get("status") in ("error", "ERROR")
    )


def _code(conversation: Conversation, code: dict[str, Any]) -> None:
    arguments = {key: code[key] for key in ("language", "code") if code.get(key)}
    conversation.call(code.get("id") or _CODE, _CODE, arguments, hosted=True)


def _code_result(conversation: Conversation, result: dict[str, Any]) -> None:
    call_id = result["id"] if conversation.awaits(result.get("id")) else conversation.awaited(_CODE)
    failed = result.get("outcome") in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
    conversation.result(call_id, result.get("output"), failed and result["outcome"])


def _hosted_call(conversation: Conversation, call: dict[str, Any]) -> None:
    kind = field(call, "tool_type")
    name = field(call, "tool_name") or call.get("name") or kind.lower()
    conversation.call(call.get("id") or kind, name, call.get("args", call.get("arguments")), hosted=True)


def _hosted_response(conversation: Conversation, answer: dict[str, Any]) -> None:
    response = answer.get("response")
    conversation.result(answer.get("id") or field(answer, "tool_type"), response, _is_failure(response))


_TAKERS = {
    key: taker
    for name, taker in [
        ("function_call", _call),
        ("function_response", _response),
        ("executable_code", _code),
        ("code_execution_result", _code_result),
        ("tool_call", _hosted_call),
        ("tool_response", _hosted_response),
    ]
    for key in spellings(name)
}
GROUNDING = spellings("grounding_metadata", "url_context_metadata")


def take_grounding(conversation: Conversation, answer: dict[str, Any]) -> None:
    """Take the searches and fetches that the API made, where they show only beside the answer."""
    parts = (answer.get("content") or {}).get("parts") or []
    if any(isinstance(part, dict) and field(part, "tool_call") for part in parts):
        return
    grounding = field(answer, "grounding_metadata") or {}
    for name, key in [("google_search", "web_search_queries"), ("retrieval", "retrieval_queries")]:
        if queries := field(grounding, key):
            conversation.call(name, name, {"queries": queries}, hosted=True)
            conversation.result(name, field(grounding, "grounding_chunks"), False)
    for page in field(field(answer, "url_context_metadata") or {}, "url_metadata") or []:
        status = field(page, "url_retrieval_status")
        conversation.call("url_context", "url_context", {"url": field(page, "retrieved_url")}, hosted=True)
        conversation.result("url_context", status, status not in (None, "URL_RETRIEVAL_STATUS_SUCCESS"))


def tools(declared: Any) -> list[dict[str, Any]]:
    """List the tools that were declared.

    Plain `parameters` are in Google's own dialect of schemas, so such a tool is known by name only.
    """
    if not isinstance(declared, list):
        declared = [declared]
    found = []
    for tool in declared:
        if not isinstance(tool, dict):
            continue
        for function in field(tool, "function_declarations") or []:
            parameters = field(function, "parameters_json_schema")
            found.append({"name": function.get("name"), "parameters": parameters})
    return found
