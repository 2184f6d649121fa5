"""Settings as the environment gives them. A value is understood whole or refused, and empty means unset."""

import logging
import os
import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit
from zoneinfo import ZoneInfo

import environ
from psycopg import pq

from policies.format import fields

T = TypeVar("T")
env = environ.Env()

_FLAGS = {
    **dict.fromkeys(["true", "yes", "y", "on", "ok", "1"], True),
    **dict.fromkeys(["false", "no", "n", "off", "0"], False),
}
# What Django and psycopg take from a database's options before libpq sees them.
_DRIVER_OPTIONS = {"assume_role", "isolation_level", "pool", "prepare_threshold", "server_side_binding"}
# Celery takes any other word for "none".
_CERTIFICATE_CHECKS = ("required", "optional", "none", "CERT_REQUIRED", "CERT_OPTIONAL", "CERT_NONE")
_ESCAPED = "with any / ? # or @ in the password percent-encoded"


def _read(name: str, default: str, parse: Callable[[str], T], takes: str) -> T:
    try:
        # Not through django-environ, which takes a value that starts with $ for another variable's name.
        return parse(os.environ.get(name, "").strip() or default)
    except (ValueError, KeyError, OSError):
        # An exit, because Celery shows any exception as a traceback. Never the value: it may be a secret.
        raise SystemExit(f"{name} takes {takes}.") from None


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _url(text: str, *schemes: str) -> SplitResult:
    url = urlsplit(text)
    # Reading the port also checks it.
    _require(url.scheme in schemes and text.lower().startswith(f"{url.scheme}://") and url.port != 0)
    return url


def text(name: str, default: str = "") -> str:
    return _read(name, default, str, "text")


def check(name: str, is_good: Callable[[str], object], takes: str) -> None:
    """For a variable that a library reads."""
    _read(name, "", lambda text: _require(is_good(text)), takes)


def duration(name: str, default: str) -> timedelta:
    def parse(text: str) -> timedelta:
        is_plain = re.fullmatch(r"[0-9]{1,10}(\.[0-9]*)?|\.[0-9]+", text)
        return timedelta(seconds=float(text)) if is_plain else fields.duration(text)

    return _read(name, default, parse, "a number of seconds, or a length of time like 90s, 15m, 2h or 7d")


def period(name: str, default: str = "") -> timedelta | None:
    """A long time, or None if it is unset. `90` or `6m` is more likely a slip than seconds or minutes."""

    def parse(text: str) -> timedelta | None:
        _require(not re.search(r"(?i)\d *m(?![a-z])", text))
        return fields.duration(text) if text else None

    return _read(name, default, parse, "a length of time in days or hours, like 90d or 12h")


def count(name: str, default: int) -> int:
    def parse(text: str) -> int:
        _require(int(text) >= 1)
        return int(text)

    return _read(name, str(default), parse, "a whole number of 1 or more")


def flag(name: str, default: bool) -> bool:
    return _read(name, str(default), lambda text: _FLAGS[text.lower()], "true or false")


def log_format(name: str) -> str:
    formats = {"plain": "plain", "json": "json"}
    return _read(name, "plain", lambda text: formats[text.lower()], "plain or json")


def log_level(name: str) -> str:
    def parse(text: str) -> str:
        _require(text.upper() in logging.getLevelNamesMapping())
        return text.upper()

    return _read(name, "WARNING", parse, "DEBUG, INFO, WARNING, ERROR or CRITICAL")


def time_zone(name: str) -> str:
    return _read(name, "UTC", lambda text: ZoneInfo(text).key, "a zone's full name, like Europe/Madrid")


def hosts(name: str) -> list[str]:
    def parse(text: str) -> list[str]:
        found = [host.strip() for host in text.split(",") if host.strip()]
        _require(all(re.fullmatch(r"\*|[\w.-]+|\[[0-9A-Fa-f:.]+\]", host) for host in found))
        return found

    return _read(name, "", parse, "host names with no scheme or port, separated by commas")


def public_url(name: str, default: str, example: str = "https://visto.example.com") -> str:
    def parse(text: str) -> str:
        _require(_url(text, "http", "https").hostname and not re.search(r"[\s?#@]", text))
        return text.rstrip("/")

    return _read(name, default, parse, f"an address with its scheme, like {example}")


def api_url(name: str, default: str) -> str:
    return public_url(name, default, example=default)


def redis_url(name: str) -> str:
    def parse(text: str) -> str:
        if not text or _url(text, "redis", "rediss", "redis+socket").scheme != "rediss":
            return text
        # Unless it is told to, Celery checks no certificate.
        address, _, query = text.partition("?")
        options = dict(parse_qsl(query))
        checks = options.setdefault("ssl_cert_reqs", "required")
        _require(checks in _CERTIFICATE_CHECKS)
        options.setdefault("ssl_check_hostname", str(not checks.lower().endswith("none")))
        return f"{address}?{urlencode(options)}"

    return _read(name, "", parse, f"an address like redis://host:6379/0, {_ESCAPED}")


def email(name: str) -> dict[str, Any]:
    def parse(text: str) -> dict[str, Any]:
        if not text:
            return {}
        url = _url(text, *env.EMAIL_SCHEMES)
        _require(url.hostname or not url.scheme.startswith("smtp"))
        # django-environ reads smtps as STARTTLS, which is all that ports 25 and 587 speak.
        if url.scheme == "smtps" and url.port not in (25, 587):
            url = url._replace(scheme="smtp+ssl")
        found = env.email_url_config(url.geturl() if url.scheme == "smtp+ssl" else text)
        return {**found, "EMAIL_PORT": url.port or 465} if url.scheme == "smtp+ssl" else found

    return _read(name, "", parse, f"an address like smtp+tls://user:password@host:587, {_ESCAPED}")


def database(name: str) -> dict[str, Any]:
    def parse(text: str) -> dict[str, Any]:
        if not text:
            return {}
        scheme, _, rest = text.partition("://")
        if scheme.lower() == "sqlite":
            # sqlite://name would be a database in memory.
            _require(re.match(r"/[^?]|:memory:$", rest))
            return env.db_url_config(text)
        # Checked first, because django-environ prints the password when it finds no scheme.
        _require(env.DB_SCHEMES[scheme.lower()] == "django.db.backends.postgresql")
        found = env.db_url_config(text)
        options = found.get("OPTIONS", {})
        known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()} | _DRIVER_OPTIONS
        _require((found["NAME"] or options.get("service")) and options.keys() <= known)
        return found

    takes = f"an address like postgres://user:password@host:5432/name, {_ESCAPED}"
    return _read(name, "", parse, f"{takes}, and only PostgreSQL's connection options after a ?")
