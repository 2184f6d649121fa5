import json
from typing import IO, Any

from django.conf import settings
from rest_framework.exceptions import APIException, ParseError, ValidationError
from rest_framework.parsers import BaseParser

from visto_core import canonical

TOO_DEEP = f"The body is nested more than {canonical.MAX_DEPTH} deep."


class TooLarge(APIException):
    status_code = 413
    default_detail = "The body is larger than 1 MiB."
    default_code = "too_large"


class _Repeated(dict[str, Any]):
    """An object in which `key` came twice."""

    key: str


class StrictJSONParser(BaseParser):
    """Refuses JSON in which two readers could see different things, but for a view's `lenient` fields."""

    media_type = "application/json"

    def parse(self, stream: IO[bytes], media_type: str | None = None, parser_context: Any = None) -> Any:
        raw = stream.read(settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)
        if len(raw) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            raise TooLarge
        try:
            body = json.loads(
                raw.decode("utf-8-sig"), object_pairs_hook=_object, parse_float=canonical.read_number
            )
        except RecursionError:
            raise ParseError(TOO_DEEP) from None
        except ValueError as error:
            raise ParseError(f"The body is not JSON in UTF-8: {error}.") from None
        if not isinstance(body, dict):
            raise ParseError("The body must be a JSON object.")
        if isinstance(body, _Repeated):
            raise ValidationError({canonical.escape(body.key): "This field is given twice."})
        lenient = getattr(parser_context["view"], "lenient", ())
        for field, value in body.items():
            if field in lenient:
                continue
            name = canonical.escape(field[:80])
            if isinstance(value, float):
                # A cost, which is kept to a billionth anyway.
                value = body[field] = float(value)
            try:
                _check_shape(value, name, 1)
                canonical.check(value, name)
            except canonical.UnclearJSON as error:
                raise ValidationError({name: str(error)}) from None
        return body


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) == len(pairs):
        return found
    repeated = _Repeated(found)
    # The dict has each key where it first came, so the first difference is the first repeat.
    repeated.key = next(key for (key, _), first in zip(pairs, [*found, None], strict=False) if key != first)
    return repeated


def _check_shape(value: Any, field: str, depth: int) -> None:
    if not isinstance(value, dict | list):
        return
    if depth > canonical.MAX_DEPTH:
        raise canonical.UnclearJSON(f"{field} is nested more than {canonical.MAX_DEPTH} deep.")
    if isinstance(value, _Repeated):
        raise canonical.UnclearJSON(f"{field} has the duplicate key {value.key!a:.80}.")
    for item in value.values() if isinstance(value, dict) else value:
        _check_shape(item, field, depth + 1)
