"""One request to an OpenAI-compatible endpoint."""

import json
import os
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs, urlsplit

from agents.hosted.models import ModelSetup
from agents.planning import PlanningError, Retry
from visto_core import canonical
from visto_core.outbound import http
from visto_core.outbound.errors import NoAnswer, NotSent
from visto_core.sentences import gettext_noop, sentence

AFTER_A_FAULT = Retry(times=3, seconds=0.5)
# Providers count their limits by the minute.
AFTER_A_RATE_LIMIT = Retry(times=5, seconds=60)
MOST_BYTES = 8_000_000
NOT_A_COMPLETION = sentence(gettext_noop("The endpoint's answer is not a model's answer. Check its URL."))
_CHAT, _RESPONSES = "/chat/completions", "/responses"
_ACCOUNT = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


class Unanswered(Exception):
    def __init__(self, why: str, retry: Retry | None, *, may_be_charged: bool = False) -> None:
        super().__init__(sentence(gettext_noop("The model did not answer: %(why)s"), why=why))
        self.retry, self.may_be_charged = retry, may_be_charged


def speaks_responses(setup: ModelSetup) -> bool:
    return urlsplit(setup.base_url).path.rstrip("/").endswith(_RESPONSES)


def post(setup: ModelSetup, request: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON object that the endpoint answered with a 2xx. Raises Unanswered."""
    url = urlsplit(setup.base_url)
    ending = _RESPONSES if speaks_responses(setup) else _CHAT
    address = url._replace(path=url.path.rstrip("/").removesuffix(ending) + ending).geturl()
    body, headers = json.dumps({"model": setup.model, **request}), _headers(setup)
    try:
        answer = http.send(
            address, body, headers, seconds=setup.timeout, most_bytes=MOST_BYTES, redirects=3, grace=0
        )
    except (NotSent, NoAnswer) as error:
        raise Unanswered(str(error), AFTER_A_FAULT, may_be_charged=isinstance(error, NoAnswer)) from None
    if answer.is_success:
        return _document(answer)
    why = f"HTTP {answer.status}. {reason(setup, answer.text)}"
    # With 504 a proxy has stopped waiting, and the model behind it may not have.
    raise Unanswered(why, _retry(answer), may_be_charged=answer.status == 504)


def _retry(answer: http.Response) -> Retry | None:
    if answer.status < 500 and answer.status not in (408, 409, 429):
        return None
    usual = AFTER_A_RATE_LIMIT if answer.status == 429 else AFTER_A_FAULT
    seconds = answer.retry_after
    return Retry(usual.times, seconds, doubles=False) if seconds else usual


def reason(setup: ModelSetup, error: Any) -> str:
    """The endpoint's own words, from an error object or text that may hold one, and without the key."""
    with suppress(ValueError, TypeError, RecursionError):
        error = json.loads(error)
    for name in ("error", "message"):
        error = error.get(name) or error if isinstance(error, dict) else error
    key = _key(setup)
    return (str(error).replace(key, "[key]") if key else str(error))[:500]


def _key(setup: ModelSetup) -> str:
    return os.environ.get(setup.key_variable, "").strip()


def _headers(setup: ModelSetup) -> dict[str, str]:
    key = _key(setup) if setup.key_variable else "none"
    if not key:
        raise PlanningError(
            sentence(
                gettext_noop("%(name)s is not set in the worker's environment."), name=setup.key_variable
            )
        )
    headers = {"content-type": "application/json", "authorization": f"Bearer {key}"}
    if "api-version" in parse_qs(urlsplit(setup.base_url).query):
        # Azure.
        headers["api-key"] = key
    return headers | {
        name: os.environ[variable] for name, variable in _ACCOUNT.items() if os.environ.get(variable)
    }


def _document(answer: http.Response) -> dict[str, Any]:
    if answer.is_cut:
        raise PlanningError(
            sentence(
                gettext_noop("The endpoint's answer is larger than %(size)s bytes."), size=f"{MOST_BYTES:,}"
            )
        )
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(answer.text, parse_float=canonical.read_number), dict):
            return document
    raise PlanningError(NOT_A_COMPLETION)
