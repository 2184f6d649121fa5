"""The routes of agent runtimes."""

from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from agents.models import Call, CallStatus, Run
from approvals import gate, results, runs, spending
from audit import prepared
from visto.api import answers, bodies
from visto.api.base import Endpoint
from visto.serving.waiters import WAIT_HEADER

_status = prepared.Query(lambda id: Call.objects.filter(pk=id).values_list("status", "run__agent"))


class StartRun(Endpoint):
    for_agents = True

    @extend_schema(
        operation_id="start_run", request=bodies.StartRun, responses={200: answers.Run, 201: answers.Run}
    )
    def post(self, request: Request) -> Response:
        """Start a run. A known `external_id` gives the same run. A hosted run starts by itself."""
        run, created = runs.start(self.agent, **self.read(bodies.StartRun))
        return Response(answers.run(run, for_runtime=True), status=201 if created else 200)


class GetRun(Endpoint):
    for_agents = True
    permission = "agents.view_run"

    @extend_schema(operation_id="get_run", responses=answers.Run)
    def get(self, request: Request, id: UUID) -> Response:
        """A run with its trajectory."""
        run = self.only_own(Run.objects.select_related("agent"), "agent").get(pk=id)
        return Response(answers.run(run, for_runtime=bool(request.auth)))


class FinishRun(Endpoint):
    for_agents = True
    lenient = ("final_output", "error")

    @extend_schema(operation_id="finish_run", request=bodies.FinishRun, responses=answers.Run)
    def post(self, request: Request, id: UUID) -> Response:
        """Close a run. Calls that have not started are cancelled."""
        run = runs.finish(id, owner=self.agent, **self.read(bodies.FinishRun))
        return Response(answers.run(run, for_runtime=True))


class ReportUsage(Endpoint):
    for_agents = True

    @extend_schema(operation_id="report_usage", request=bodies.Usage, responses=answers.Totals)
    def post(self, request: Request, id: UUID) -> Response:
        """Count a request to a model against the budgets. The answer has the run's totals."""
        return Response(answers.Totals(spending.record(id, **self.read(bodies.Usage), owner=self.agent)).data)


class Ask(Endpoint):
    for_agents = True

    @extend_schema(operation_id="ask", request=bodies.Ask, responses=answers.Answer)
    def post(self, request: Request, id: UUID) -> Response:
        """Ask whether a tool may run. Run it only when the `decision` is `allow`."""
        return Response(answers.answer(gate.ask(id, gate.Request(**self.read(bodies.Ask)), owner=self.agent)))


class Wait(Endpoint):
    for_agents = True
    permission = "agents.view_run"

    @extend_schema(operation_id="wait", parameters=[bodies.Wait], responses=answers.Status)
    def get(self, request: Request, id: UUID) -> Response:
        """Answer once the call is no longer pending, or at the time-out. This changes nothing."""
        timeout = self.read(bodies.Wait, request.query_params)["timeout"]
        status, owner = _status.get(id)
        if request.auth and self.agent.pk != owner:
            raise Call.DoesNotExist
        # The dispatcher does the waiting, so that a waiter holds no thread or connection.
        return Response(
            {"status": status}, headers={WAIT_HEADER: timeout} if status == CallStatus.PENDING else {}
        )


class Report(Endpoint):
    for_agents = True
    lenient = ("result", "error")

    @extend_schema(operation_id="report", request=bodies.Result, responses=answers.Call)
    def post(self, request: Request, id: UUID) -> Response:
        """Report what the tool returned, or its error."""
        call = results.report(id, results.Outcome(**self.read(bodies.Result)), owner=self.agent)
        return Response(answers.call(call))
