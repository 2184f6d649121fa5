"""Where an upstream's token goes in a request, and keeping it out of answers. It needs no `mcp` package."""

import json
from collections.abc import Iterable
from urllib.parse import quote, unquote, urlsplit

# In an address, for a server that wants its key there.
TOKEN_PLACE = "{token}"
# A shorter one could be any word.
_SHORTEST_SECRET = 8


def placed(url: str, token: str, header: str = "") -> tuple[str, dict[str, str]]:
    """Give the address and the headers, with the token in one of them. With no `header`, it is a bearer's."""
    address = url.replace(quote(TOKEN_PLACE), TOKEN_PLACE)
    if TOKEN_PLACE in address:
        return address.replace(TOKEN_PLACE, quote(token, safe="")), {}
    if not token:
        return url, {}
    if header:
        return url, {header.lower(): token}
    return url, {"authorization": f"Bearer {token}"}


def secrets_of(url: str, token: str) -> tuple[str, ...]:
    """List what was given as a secret: the token, with and without a scheme, and the address's password."""
    password = urlsplit(url).password or ""
    return tuple({token, token.rpartition(" ")[2], quote(token, safe=""), password, unquote(password)})


def redacted(text: str, secrets: Iterable[str]) -> str:
    """Take each secret out of a text, also as JSON would spell it."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            escaped = json.dumps(secret)[1:-1]
            for spelling in (escaped.replace("/", "\\/"), escaped, secret):
                text = text.replace(spelling, "[redacted]")
    return text
