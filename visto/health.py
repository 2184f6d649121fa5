from django.db import Error
from django.http import HttpRequest, JsonResponse

from audit import log


def healthz(request: HttpRequest) -> JsonResponse:
    """Whether this process can answer the gate, which needs the database and nothing else."""
    try:
        log.tip()
    except Error:
        return JsonResponse({"status": "no database"}, status=503)
    return JsonResponse({"status": "ok"})
