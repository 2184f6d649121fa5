"""Prometheus metrics. All but the gate's time are read from the database, and are the same everywhere."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.db.models import Count, F, Min, Q, QuerySet, Sum
from django.http import HttpResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from rest_framework.request import Request

from agents.models import Agent, Call, CallStatus, Run
from approvals.models import DECIDED, OF_OPERATORS, Approval, ApprovalStatus
from approvals.review import statistics
from approvals.upkeep import heartbeat
from policies.engine.violations import Code
from visto.api.base import Endpoint
from visto.serving import timing
from visto_core import clock
from visto_core.actors import Actor

BUCKETS = (10, 60, 300, 1800, 3600, 4 * 3600, 24 * 3600)


class Metrics(Endpoint):
    purpose = Approval
    schema = None

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # Prometheus does not ask for JSON.
        return super().perform_content_negotiation(request, force=True)

    def get(self, request: Request) -> HttpResponse:
        return HttpResponse(generate_latest(_Stored(self.actor)), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Stored(Collector):
    def __init__(self, reader: Actor) -> None:
        self._reader = reader

    def collect(self) -> Iterator[Metric]:
        now, silence = clock.now(), heartbeat.silence()
        approvals = Approval.objects.visible_to(self._reader).filter(OF_OPERATORS)
        waiting = approvals.filter(status=ApprovalStatus.PENDING, operators_done=False).aggregate(
            count=Count("pk"), since=Min("created_at")
        )
        due = Run.objects.visible_to(self._reader).filter(visto_plans=True, due_at__isnull=False)
        unknown = Call.objects.visible_to(self._reader).filter(status=CallStatus.UNKNOWN)
        oldest = now - (waiting["since"] or now)
        silent = float("inf") if silence is None else silence.total_seconds()
        for name, meaning, value in [
            ("approvals_pending", "Held calls that wait for a person", waiting["count"]),
            ("oldest_wait_seconds", "How long the oldest has waited", oldest.total_seconds()),
            ("queue_depth", "Hosted runs that wait for a worker", due.count()),
            ("calls_unknown", "Calls that a person must settle", unknown.count()),
            ("worker_silence_seconds", "Since a worker last swept", silent),
        ]:
            yield GaugeMetricFamily(f"visto_{name}", meaning, value)
        yield _violations(self._reader)
        yield _decision_times(approvals)
        # It is of every agent's calls.
        if not Agent.hidden_from(self._reader).exists():
            yield from timing.collect()


def _violations(reader: Actor) -> Metric:
    counts = statistics.violations_by_code(reader)
    metric = CounterMetricFamily("visto_violations", "Refusals and holds", labels=["code"])
    for code in Code:
        metric.add_metric([code], counts.get(code, 0))
    return metric


def _decision_times(approvals: QuerySet[Approval]) -> Metric:
    decided = approvals.filter(status__in=DECIDED)
    under = {str(bound): Count("pk", filter=Q(wait__lte=timedelta(seconds=bound))) for bound in BUCKETS}
    found = decided.alias(wait=F("decided_at") - F("created_at")).aggregate(
        **under, count=Count("pk"), total=Sum(F("decided_at") - F("created_at"))
    )
    buckets = [*((bound, found[bound]) for bound in under), ("+Inf", found["count"])]
    total = (found["total"] or timedelta()).total_seconds()
    return HistogramMetricFamily("visto_decision_seconds", "From a hold to its decision", buckets, total)
