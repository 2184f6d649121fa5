"""What an HTTP status says about a call, whichever kind of server gave it. It needs no `mcp` package."""

# With these a server turns a request away before it acts.
UNREAD = frozenset({307, 308, 401, 403, 404, 405, 413, 415, 429})


def leaves_doubt(status: int) -> bool:
    """A server can act and then break down, redirect, time out or report a conflict."""
    if status in UNREAD:
        return False
    return status >= 500 or 300 <= status < 400 or status in (408, 409)
