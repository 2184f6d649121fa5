"""What a run's user is asked to confirm, and the callback that asks them."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Question:
    """Show `summary` to the user. `id` changes whenever an earlier answer would no longer stand."""

    id: str
    summary: str
    tool: str
    arguments: dict[str, Any]
    expires_at: str

    @classmethod
    def of(cls, call: dict[str, Any]) -> "Question | None":
        """Read it from the answer `wait`, if that is for the requester."""
        if call.get("by") != "requester":
            return None
        approval = call["approval"]
        asked = json.dumps([approval["id"], call["digest"], approval["expires_at"]], separators=(",", ":"))
        id = hashlib.sha256(asked.encode()).hexdigest()[:32]
        return cls(id, call["summary"], call["tool"], call["arguments"], approval["expires_at"])


# True confirms, False declines, and None says that the user has not answered.
Confirm = Callable[[Question], bool | Awaitable[bool | None] | None]


@dataclass(frozen=True)
class Prompt:
    """A step of the protocol in which the transport calls the program's callback."""

    confirm: Confirm
    question: Question
