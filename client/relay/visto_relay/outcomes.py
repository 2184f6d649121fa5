"""What an error says about a request: that it was not sent, that it failed, or that nobody knows.

"Not sent" needs proof, since an approved call that was not sent is sent again.
"""

import mcp_types as types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError

from visto_relay import statuses
from visto_relay.exchanges import Exchange, Json, Lost, NotSent

BROKEN = "the connection was lost"
# With these a server turns a request away before it acts.
_UNREAD_CODES = (types.INVALID_REQUEST, types.METHOD_NOT_FOUND)
_LONGEST_QUOTE = 500


def of_a_call(error: MCPError, said: Json, exchange: Exchange, seconds: float | None) -> Exception:
    """Say what became of a `tools/call`. `said` is the error with no secret in it."""
    if trouble := _on_the_way(error, exchange, seconds):
        return trouble
    # Under another status, such as 409, the code may be a proxy's or a framework's default.
    is_about_the_request = exchange.status in (0, 200, 400)
    if is_about_the_request and error.code == types.INVALID_PARAMS:
        # Some servers say this of a tool's result, after the tool has run.
        return MCPError(**said)
    quoted = f"it answered with the error {error.code}, {said['message'][:_LONGEST_QUOTE]!r}"
    if is_about_the_request and not exchange.was_heard:
        if error.code in _UNREAD_CODES:
            return NotSent(quoted)
        if error.code == types.URL_ELICITATION_REQUIRED:
            return NotSent(quoted, said)
    return Lost(quoted, said)


def of_another_request(error: MCPError, said: Json, exchange: Exchange, seconds: float | None) -> Exception:
    """Say what became of a request that changes nothing. The upstream's own error is passed on."""
    return _on_the_way(error, exchange, seconds) or MCPError(**said)


def _on_the_way(error: MCPError, exchange: Exchange, seconds: float | None) -> Exception | None:
    """The SDK words its own troubles as errors of the upstream's, and they mean something else."""
    status = exchange.status
    if not exchange.may_have_arrived:
        return NotSent("it could not be reached")
    if status in statuses.UNREAD:
        return NotSent(f"it answered HTTP {status}")
    if isinstance(error, RequestTimeoutError):
        return Lost(f"it did not answer within {seconds or 0:g} s")
    if type(error.__cause__).__name__ == "TooLarge":
        return Lost("its answer was too large")
    if isinstance(error, ConnectionClosedError) or error.message.startswith("SSE stream failed"):
        return Lost(BROKEN)
    if status not in (0, 200) and not exchange.has_own_error:
        return Lost(f"it answered HTTP {status}")
    if error.code == types.PARSE_ERROR or not exchange.is_mcp:
        return Lost("its answer was not MCP")
    return None
