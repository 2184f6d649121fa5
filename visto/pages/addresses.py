"""Where a request came from, and the way back there."""

from urllib.parse import urlsplit

from django.http import HttpRequest
from django.urls import Resolver404, resolve, reverse


def is_background(request: HttpRequest) -> bool:
    """Say whether a script asks, and the reader stays on their page."""
    return "HX-Request" in request.headers


def came_from(request: HttpRequest) -> str:
    """Return the page whose form was sent, with its filters. It is always one of ours."""
    try:
        referrer = urlsplit(request.headers.get("Referer", ""))
    except ValueError:
        referrer = urlsplit("")
    is_ours = referrer.path.startswith("/admin/")
    path, query = (referrer.path, referrer.query) if is_ours else (request.path, "")
    return with_query(nearest_page(path), query)


def with_query(path: str, query: str) -> str:
    return f"{path}?{query}" if query else path


def nearest_page(path: str) -> str:
    """Return the nearest address that can be opened.

    A form with an error is shown at the address that it was sent to, which may only take forms.
    """
    for _level in range(10):
        if _can_be_opened(path):
            return path
        path = path.rstrip("/").rpartition("/")[0] + "/"
    return reverse("admin:index")


def _can_be_opened(path: str) -> bool:
    try:
        return "GET" in getattr(resolve(path).func, "methods", ())
    except Resolver404:
        return False
