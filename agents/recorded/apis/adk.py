"""The events of a Google ADK session. Sub-agents' events are among them."""

from typing import Any

from django.utils.translation import gettext_noop

from agents.recorded import dropped_calls
from agents.recorded.apis import blocks, gemini, left_out
from agents.recorded.conversation import Conversation

NAME = gettext_noop("Google ADK session")
# Its actions change the application's own state, or repeat a call to ask about it.
_READ = gemini.spellings("content", "actions", "output", "usage_metadata") | gemini.GROUNDING


def is_event(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("author"), str)
        and (isinstance(value.get("content"), dict) or gemini.field(value, "invocation_id") is not None)
    )


def take(conversation: Conversation, event: dict[str, Any]) -> None:
    conversation.written_in(NAME, surely=True)
    if event.get("partial"):
        # The whole event follows its pieces.
        conversation.pass_over(left_out.PARTIAL)
        return
    content = event.get("content") or {}
    gemini.take_grounding(conversation, event)
    text = blocks.take(conversation, content.get("parts"), "content.parts")
    # A workflow gives a node its input in the user's name.
    is_of_a_node = bool((gemini.field(event, "node_info") or {}).get("path"))
    if event["author"] == "user" and not is_of_a_node:
        conversation.user_said(text)
    elif event["author"] != "user" and content.get("role") != "user":
        conversation.agent_said(text)
    elif text:
        conversation.pass_over(left_out.INJECTED)
    conversation.usage(gemini.field(event, "usage_metadata"))
    error = gemini.field(event, "error_message") or gemini.field(event, "error_code")
    if error or content:
        conversation.ended_with(error)
    dropped_calls.refuse_rest(content, ["role", "parts"], "content")
    dropped_calls.refuse_rest(event, _READ)
