"""The conversation with the server, with no I/O of its own, so that sync and async code share it.

Each function is a generator. It yields a Request, a Prompt or seconds to sleep, and is sent the response.
"""

import hashlib
import json
import random
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import httpcore

from visto_client.errors import (
    ApprovalPending,
    InDoubt,
    PolicyViolationError,
    ToolFailed,
    Unavailable,
    VistoError,
)
from visto_client.questions import Confirm, Prompt, Question

T = TypeVar("T")
_LONGEST_POLL = 25.0
_ANSWER_WITHIN = 30.0


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    content: bytes | None
    timeout: float


Steps = Generator[Request | Prompt | float, Any, T]


@dataclass(frozen=True)
class Permit:
    """Run the tool now with `arguments` and report, unless it is `done`: then `result` has its result."""

    call_id: str
    arguments: dict[str, Any]
    edited: bool = False
    message: str = ""
    done: bool = False
    result: Any = None
    # The policy only observes, and would otherwise have stopped the call.
    observed: bool = False
    # For a runtime with a prompt of its own: start the tool only once the user says yes to this.
    prompt: str | None = None


def send(
    path: str, body: dict[str, Any] | None, patience: float, *, takes: float = 0
) -> Steps[dict[str, Any]]:
    """Every request is safe to repeat, and is, for `patience` seconds, if the server is away."""
    content = None if body is None else json.dumps(body, allow_nan=False).encode()
    timeout = takes + min(max(patience, 5), _ANSWER_WITHIN)
    request = Request("GET" if body is None else "POST", path, content, timeout)
    give_up, pause = None, 0.05
    while True:
        response = yield request
        if isinstance(response, httpcore.Response) and response.status < 500 and response.status != 429:
            return _read(response)
        give_up = give_up or time.monotonic() + patience
        wait = max(pause * random.uniform(0.5, 1), _asked_wait(response))
        if time.monotonic() + max(pause, wait) > give_up:
            why = response.status if isinstance(response, httpcore.Response) else type(response).__name__
            raise Unavailable(f"Visto did not answer ({why}).{_reason(response)}")
        yield wait
        pause = min(pause * 2, 2)


def _reason(response: object) -> str:
    """A 429 says which limit was passed."""
    if isinstance(response, httpcore.Response) and response.status == 429:
        with suppress(ValueError, KeyError, TypeError):
            return f" {json.loads(response.content)['detail']}"
    return ""


def _asked_wait(response: object) -> float:
    headers = response.headers if isinstance(response, httpcore.Response) else []
    return next(
        (int(value) for name, value in headers if name.lower() == b"retry-after" and value.isdigit()), 0
    )


def _read(response: httpcore.Response) -> dict[str, Any]:
    try:
        answer = json.loads(response.content)
    except ValueError:
        answer = None
    if isinstance(answer, dict) and 200 <= response.status < 300:
        return answer
    error = (
        VistoError(f"Visto answered {response.status}: {answer.get('detail')}")
        if isinstance(answer, dict)
        else Unavailable(f"The answer ({response.status}) is not Visto's. Check VISTO_URL.")
    )
    error.http_status = response.status
    raise error


def fitted(id: str) -> str:
    return id if len(id) <= 255 else hashlib.sha256(id.encode()).hexdigest()


def ask(
    run_id: str, body: dict[str, Any], wait: float, patience: float, confirm: Confirm | None = None
) -> Steps[Permit]:
    """Ask, and ask again, until told to go or to stop, or until `wait` seconds have passed."""
    until = time.monotonic() + wait
    put: Question | None = None
    while True:
        call = yield from send(f"runs/{run_id}/calls", body, patience)
        if call.get("decision") != "wait" or "id" not in call:
            return _outcome(call)
        if call.get("status") == "running":
            # Visto is sending it. `wait` is about people, and this ends by the upstream's time-out.
            yield from send(
                f"calls/{call['id']}/wait?timeout={_LONGEST_POLL}", None, patience, takes=_LONGEST_POLL
            )
            continue
        question = Question.of(call)
        if confirm and question and question != put:
            put = question
            answer = yield Prompt(confirm, question)
            if answer is not None:
                yield from relay(call, answer, patience)
                continue
        left = min(until - time.monotonic(), _LONGEST_POLL)
        if left <= 0:
            url = (call.get("approval") or {}).get("url")
            what = "the user's confirmation" if question else f"a person's approval at {url}"
            raise ApprovalPending(f"It is pending {what}. Make the same call again later.", call)
        yield from send(f"calls/{call['id']}/wait?timeout={left:.3f}", None, patience, takes=left)


def relay(call: dict[str, Any], answer: object, patience: float) -> Steps[bool]:
    """Pass on the user's answer to a call that waits, and say whether it was taken."""
    # The text "no" would be true.
    if not isinstance(answer, bool):
        raise TypeError(f"`confirm` must return True, False or None, not a {type(answer).__name__}.")
    path = f"approvals/{call['approval']['id']}/{'confirm' if answer else 'decline'}"
    try:
        yield from send(path, {"digest": call["digest"]}, patience)
    except VistoError as error:
        # The call has changed or ended meanwhile, as asking again will show.
        if error.http_status != 409:
            raise
        return False
    return True


def _outcome(call: dict[str, Any]) -> Permit:
    decision, message = call.get("decision"), call.get("message") or ""
    if decision == "deny":
        raise PolicyViolationError(message, call)
    if decision == "in_doubt":
        raise InDoubt(message)
    if decision == "done" and call.get("status") == "failed":
        raise ToolFailed(call.get("error"))
    if decision not in ("allow", "done") or not isinstance(call.get("arguments"), dict) or "id" not in call:
        raise Unavailable("The answer has no decision that this client knows.")
    return Permit(
        call["id"],
        call["arguments"],
        bool(call.get("edited")),
        message,
        decision == "done",
        call.get("result"),
        bool(call.get("observed")),
        call.get("summary") if call.get("confirmation") == "prompt" else None,
    )
