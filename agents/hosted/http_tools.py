"""Tools that are HTTP endpoints. Each call is one POST, signed as a Standard Webhook."""

import json
import time
from functools import partial
from typing import Any

import httpx

from agents.hosted.models import HttpTool
from agents.tools import OutcomeUnknown, Tool, ToolError, call_id
from visto_core.webhooks import signed_headers

MAX_ANSWER = 1_000_000
TRIES = 3


def as_tool(row: HttpTool) -> Tool:
    return Tool(
        row.name,
        partial(_call, row),
        row.description,
        row.parameters or {"type": "object"},
        read_only=row.read_only,
        idempotent=row.idempotent,
        cost_usd=row.cost_usd,
    )


def _call(row: HttpTool, /, **arguments: Any) -> Any:
    key = call_id()
    body = json.dumps({"id": key, "tool": row.name, "arguments": arguments})
    may_have_run = None
    for attempt in range(TRIES if row.read_only or row.idempotent else 1):
        time.sleep(attempt / 2)
        try:
            return _post(row, key, body)
        except OutcomeUnknown as error:
            may_have_run = error
        except ToolError:
            # A later refusal says nothing about an earlier try.
            if may_have_run is None:
                raise
    raise (ToolError if row.read_only else OutcomeUnknown)(str(may_have_run))


def _post(row: HttpTool, key: str, body: str) -> Any:
    headers = {**signed_headers(row.secret, key, body), "idempotency-key": key}
    try:
        with httpx.stream("POST", row.url, content=body, headers=headers, timeout=row.timeout) as response:
            text = _read(response, until=time.monotonic() + row.timeout)
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL):
        raise ToolError(f"{row.name} could not be reached, so it did nothing.") from None
    except httpx.HTTPError as error:
        raise OutcomeUnknown(f"{row.name} did not answer ({type(error).__name__}).") from None
    if response.is_server_error:
        raise OutcomeUnknown(f"{row.name} answered HTTP {response.status_code}.")
    if not response.is_success:
        raise ToolError(f"HTTP {response.status_code}: {text[:2000]}")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _read(response: httpx.Response, until: float) -> str:
    text = ""
    for chunk in response.iter_text():
        text += chunk
        if len(text) > MAX_ANSWER or time.monotonic() > until:
            return f"{text[:MAX_ANSWER]} [cut]"
    return text
