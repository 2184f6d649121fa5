"""One request to an OpenAI-compatible endpoint, with its retries."""

import json
import os
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs, urlsplit

from agents.hosted.models import ModelSetup
from agents.planning import PlanningError
from visto_core import canonical, shutdown
from visto_core.outbound import http
from visto_core.outbound.errors import NoAnswer, NotSent

RETRIES = 3
LONGEST_WAIT = 60
MOST_BYTES = 8_000_000
NOT_A_COMPLETION = "The endpoint's answer is not a chat completion. Check its URL."
_PATH = "/chat/completions"
_ACCOUNT = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


def complete(setup: ModelSetup, request: dict[str, Any]) -> dict[str, Any]:
    """The JSON object that the endpoint answered with a 2xx."""
    url = urlsplit(setup.base_url)
    address = url._replace(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH).geturl()
    body, headers = json.dumps({"model": setup.model, **request}), _headers(setup)
    for retry in range(RETRIES + 1):
        wait = 2**retry / 2
        try:
            answer = http.send(
                address, body, headers, seconds=setup.timeout, most_bytes=MOST_BYTES, redirects=3, grace=0
            )
        except (NotSent, NoAnswer) as error:
            shutdown.check()
            why = str(error)
        else:
            if answer.is_success:
                return _document(answer)
            why, wait = f"HTTP {answer.status}. {reason(setup, answer.text)}", _asked_wait(answer) or wait
            if answer.status < 500 and answer.status not in (408, 409, 429):
                break
        if retry < RETRIES:
            shutdown.sleep(wait)
    raise PlanningError(f"The model did not answer: {why}")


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
        raise PlanningError(f"{setup.key_variable} is not set in the worker's environment.")
    headers = {"content-type": "application/json", "authorization": f"Bearer {key}"}
    if "api-version" in parse_qs(urlsplit(setup.base_url).query):
        # Azure.
        headers["api-key"] = key
    return headers | {
        name: os.environ[variable] for name, variable in _ACCOUNT.items() if os.environ.get(variable)
    }


def _document(answer: http.Response) -> dict[str, Any]:
    if answer.is_cut:
        raise PlanningError(f"The endpoint's answer is larger than {MOST_BYTES:,} bytes.")
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(answer.text, parse_float=canonical.read_number), dict):
            return document
    raise PlanningError(NOT_A_COMPLETION)


def _asked_wait(answer: http.Response) -> float | None:
    for name, a_second in [("retry-after-ms", 1000), ("retry-after", 1)]:
        with suppress(KeyError, ValueError):
            if (seconds := float(answer.headers[name]) / a_second) > 0:
                return min(seconds, LONGEST_WAIT)
    return None
