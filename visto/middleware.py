from collections.abc import Callable
from functools import cache
from zoneinfo import available_timezones

from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone

Handler = Callable[[HttpRequest], HttpResponseBase]

POLICY = "; ".join(
    [
        "default-src 'self'",
        # Alpine, in Unfold, evaluates its attributes.
        "script-src 'self' 'unsafe-eval'",
        "style-src 'self' 'unsafe-inline'",
        "img-src 'self' data:",
        "object-src 'none'",
        "base-uri 'none'",
        "form-action 'self'",
        "frame-ancestors 'none'",
    ]
)
_zones = cache(available_timezones)


def content_security_policy(get_response: Handler) -> Handler:
    def handle(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        if response.get("Content-Type", "").startswith("text/html"):
            response["Content-Security-Policy"] = POLICY
        return response

    return handle


def readers_zone(get_response: Handler) -> Handler:
    """Pages show times in the zone that zone.js names. Rules must ask for the default zone, not this one."""

    def handle(request: HttpRequest) -> HttpResponseBase:
        if request.path_info.startswith("/admin/") and (zone := request.COOKIES.get("zone")) in _zones():
            with timezone.override(zone):
                return get_response(request)
        return get_response(request)

    return handle
