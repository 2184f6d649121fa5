"""A question for the requester, put as an elicitation. The client shows it, and its model never does."""

import json
from dataclasses import dataclass
from typing import Any

from visto_relay.exchanges import Json

METHOD = "elicitation/create"
UNANSWERED = (
    "The tool did not run. The user has not confirmed it. Make the same call again only if they want it."
)
_STATE = "visto-confirm-"
_KEY = "confirm"
# A field that must be set, since some clients accept an empty form without showing it.
_FORM = {
    "type": "object",
    "properties": {_KEY: {"type": "boolean", "title": "Yes, do this"}},
    "required": [_KEY],
}


@dataclass(frozen=True)
class Question:
    summary: str
    # With secrets masked.
    arguments: Json
    # Only the gate can make it, and it stands for this asking of this very call.
    token: str

    @property
    def state(self) -> str:
        return _STATE + self.token

    @property
    def params(self) -> Json:
        details = json.dumps(self.arguments, ensure_ascii=False)
        return {"message": f"Please confirm: {self.summary}\n\n{details}", "requestedSchema": _FORM}

    @property
    def as_an_answer(self) -> Json:
        """Word it for the revision in which a server asks by ending the request."""
        requests = {_KEY: {"method": METHOD, "params": self.params}}
        return {
            "result": {"resultType": "input_required", "inputRequests": requests, "requestState": self.state}
        }


def can_be_put_to(capabilities: Json) -> bool:
    modes = capabilities.get("elicitation")
    return modes is not None and ("form" in modes or "url" not in modes)


def is_ours(state: object) -> bool:
    return isinstance(state, str) and state.startswith(_STATE)


def reply_in(params: Json) -> Any:
    replies = params.get("inputResponses")
    return replies.get(_KEY) if isinstance(replies, dict) else None


def read(reply: Any) -> bool | None:
    """Give True for a yes, False for a no, and None if the form was dismissed or not filled in."""
    if not isinstance(reply, dict):
        return None
    if reply.get("action") == "decline":
        return False
    content = reply.get("content")
    if reply.get("action") != "accept" or not isinstance(content, dict):
        return None
    choice = content.get(_KEY)
    return choice if isinstance(choice, bool) else None
