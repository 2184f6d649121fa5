"""The caller's span, as W3C Trace Context names it. Doors read it, and spans are made under it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from django.conf import settings

HEADERS = (b"traceparent", b"tracestate")
# A later version may add fields after the four.
_TRACEPARENT = re.compile(
    r"(?!ff|00.{53}-)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{0,200})?"
)
_TRACESTATE = re.compile(r"[\t -~]{1,512}")


class Parent(NamedTuple):
    traceparent: str
    tracestate: str = ""


_current: ContextVar[Parent | None] = ContextVar("parent", default=None)


def read(fields: object) -> Parent | None:
    """Read a parent from an object such as MCP's `_meta`.

    What is malformed is ignored: it must never cost a call.
    """
    if not (settings.TRACES and isinstance(fields, dict)):
        return None
    parent, state = fields.get("traceparent"), fields.get("tracestate")
    if not (isinstance(parent, str) and _TRACEPARENT.fullmatch(parent)):
        return None
    return Parent(parent, state if isinstance(state, str) and _TRACESTATE.fullmatch(state) else "")


def in_headers(headers: Iterable[tuple[bytes, bytes]]) -> Parent | None:
    """Read the parent from a request's headers.

    The last of each counts, since an instrumented `fetch` adds its own after our client's.
    """
    if not settings.TRACES:
        return None
    return read({name.decode(): value.decode("latin1").strip() for name, value in headers if name in HEADERS})


def current() -> Parent | None:
    return _current.get()


@contextmanager
def under(parent: Parent | None) -> Iterator[None]:
    token = _current.set(parent)
    try:
        yield
    finally:
        _current.reset(token)
