"""The one place that turns errors into RFC 9457 problem documents."""

import logging
from http import HTTPStatus
from typing import Any

from django.core import exceptions
from django.db import InterfaceError, InternalError, OperationalError
from django.http import Http404, HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework.exceptions import APIException, ValidationError
from rest_framework.serializers import as_serializer_error

from approvals.errors import Conflict, EditRefused, GrantRefused, TooMany
from visto.setup import proposals
from visto.setup.resources import Outdated

MEDIA_TYPE = "application/problem+json"

logger = logging.getLogger(__name__)


def document(status: int, detail: str, **more: Any) -> dict[str, Any]:
    return {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
        **more,
    }


def problem(status: int, detail: str, **more: Any) -> JsonResponse:
    response = JsonResponse(document(status, detail, **more), status=status, content_type=MEDIA_TYPE)
    if status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


def handle(error: Exception, context: Any) -> JsonResponse:
    if isinstance(error, proposals.NeedsSecond):
        proposal = proposals.propose(error)
        answer: dict[str, Any] = {"proposal": {"id": proposal.pk, "url": proposal.url}}
        if error.leavers:
            answer["switched_off"] = error.leavers
        return JsonResponse(answer, status=202)
    if isinstance(error, exceptions.ValidationError):
        error = ValidationError(as_serializer_error(error))
    if isinstance(error, EditRefused):
        errors = {f"arguments.{name}".rstrip("."): text for name, text in error.by_field.items()}
        return problem(422, str(error), violation=error.violation, errors=errors)
    if isinstance(error, GrantRefused):
        return problem(422, f"{error} Nothing was approved.", errors={"grant": str(error)})
    if isinstance(error, ValidationError):
        fields = error.detail if isinstance(error.detail, dict) else {"body": error.detail}
        errors = {str(field): sentences(messages) for field, messages in fields.items()}
        return problem(400, " ".join(f"{field}: {text}" for field, text in errors.items()), errors=errors)
    if isinstance(error, APIException):
        return problem(error.status_code, str(error.detail))
    if isinstance(error, Http404 | exceptions.ObjectDoesNotExist):
        return problem(404, "There is nothing with this id or name, or it is not yours.")
    if isinstance(error, exceptions.PermissionDenied):
        return problem(403, str(error))
    if isinstance(error, exceptions.SuspiciousOperation):
        return problem(400, str(error))
    if isinstance(error, Conflict):
        return problem(412 if isinstance(error, Outdated) else 409, str(error))
    if isinstance(error, TooMany):
        response = problem(429, str(error))
        response["Retry-After"] = error.retry_after
        return response
    logger.error("%s failed", type(context["view"]).__name__, exc_info=error)
    # PostgreSQL calls it internal when it ends a silent transaction, or is read-only.
    if isinstance(error, OperationalError | InterfaceError | InternalError):
        return problem(503, "The database did not answer. Send the same request again.")
    return problem(500, "The server failed. Do not run the tool.")


def sentences(messages: Any) -> str:
    if isinstance(messages, dict):
        return " ".join(f"{key}: {sentences(value)}" for key, value in messages.items())
    return " ".join(map(sentences, messages)) if isinstance(messages, list) else str(messages)


@csrf_exempt
def no_such_route(request: HttpRequest) -> JsonResponse:
    return problem(404, "There is no such route. Ids of runs are UUIDs, and routes have no trailing slash.")
