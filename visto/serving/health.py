from django.db import Error
from django.http import HttpRequest, JsonResponse

from approvals.upkeep import heartbeat
from audit import log


def healthz(request: HttpRequest) -> JsonResponse:
    """Whether this process can answer the gate, which needs the database and nothing else."""
    try:
        log.tip()
    except Error:
        return JsonResponse({"status": "no database"}, status=503)
    return JsonResponse({"status": "ok"})


def readyz(request: HttpRequest) -> JsonResponse:
    """Whether hosted runs, deadlines and notifications are being seen to as well."""
    try:
        status = "ok" if heartbeat.is_alive() else "no worker"
    except Error:
        status = "no database"
    return JsonResponse({"status": status}, status=200 if status == "ok" else 503)
