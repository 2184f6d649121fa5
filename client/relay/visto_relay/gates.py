"""What the relay needs of Visto. The gateway asks the database, and `visto-mcp` the REST API."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from visto_relay.confirmations import Question
from visto_relay.exchanges import Json
from visto_relay.links import Link, Tools

# How often Visto is told that the client of a call under way is still there.
PRESENCE_SECONDS = 1


@dataclass(frozen=True)
class ToolCall:
    # As the client and the policy name it.
    tool: str
    arguments: Json
    # None if no upstream could have such a tool.
    link: Link | None
    # As the upstream lists it. None if it does not.
    definition: Json | None = None
    # The id of the upstream's session, in which alone it may be sent.
    upstream_session: str = ""
    # Why it could not be sent now. It may still have an outcome from earlier.
    obstacle: str = ""
    # The request's `_meta`, which may say where in a trace it belongs.
    meta: Json = field(default_factory=dict)
    # Whether the client can put a question to its user.
    can_elicit: bool = False


@dataclass(frozen=True)
class Send:
    """Send the call now, with these arguments."""

    call_id: str
    arguments: Json
    # What the model must be told beside the answer.
    note: str = ""
    # Then a lost answer leaves nothing in doubt.
    is_read_only: bool = False


@dataclass(frozen=True)
class Held:
    """The call waits for a person."""

    message: str
    # What to ask the client's user, if that person is the requester and can be asked here.
    question: Question | None = None
    # For the answer's `_meta.visto`.
    standing: Json | None = None


@dataclass(frozen=True)
class UnderWay:
    """An earlier request has sent the call."""

    call_id: str
    # What the tool is asking the client, if it is.
    question: Json | None = None


@dataclass(frozen=True)
class Over:
    """This is the last word. Once it is delivered, the same request is a new call."""

    answer: Json


@dataclass(frozen=True)
class Stuck:
    """The request can get no further, and the call stays as it is."""

    message: str
    standing: Json | None = None


@dataclass(frozen=True)
class AskAgain:
    """Visto is about to learn whether an equal call's client has its answer."""


Verdict = Send | Held | UnderWay | Over | Stuck | AskAgain


class Gate(Protocol):
    """The gate as one request has it. From its first verdict on, it knows the request's call."""

    # How long the request waits for a person.
    patience: float

    async def offered(self, listings: dict[Link, Tools | None]) -> list[Json]:
        """Give the tools to list, under their full names. None stands for an upstream that gave no list."""

    async def whole_name(self, name: str, link: Link | None) -> str:
        """Give the name that the policy knows, for one that may have been shortened in the list."""

    async def ask(self, call: ToolCall) -> Verdict: ...

    async def relay(self, confirms: bool) -> bool:
        """Pass on the user's answer to the last verdict's question. Say whether it is worth asking again."""

    async def wait_for_a_decision(self, seconds: float) -> bool:
        """Say whether it is worth asking again."""

    def stay(self) -> Callable[[], object]:
        """Keep telling Visto that the client is there. Give the function that stops it."""

    async def is_replaced(self) -> bool:
        """Say whether a later request has taken the call over."""

    async def delivered(self) -> None:
        """Record that the client has the last word."""

    async def leave(self) -> None:
        """Record that the request is over, and that its client does not have the last word."""

    async def put_question(self, question: Json | None) -> None:
        """While a running call needs input, make this the answer to whoever asks."""

    async def may_go_on(self, call: ToolCall) -> bool:
        """Say whether a call that has waited for its client's input may still be given it."""

    async def report(self, result: Any, error: str | None, answer: Json) -> None: ...

    async def put_back(self, why: str) -> None:
        """Record that the call was allowed, and is known not to have been sent."""

    async def lose(self, why: str) -> None:
        """Record that the call was sent, and that the tool's own answer never came."""
