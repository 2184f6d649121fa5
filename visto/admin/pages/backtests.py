"""From a finding to a rule, and from a draft to what it would have done."""

from typing import Any

from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from agents.evaluation import findings, service
from agents.models import Agent
from policies import drafts
from policies.definition import AgentPolicy
from visto.admin.pages import editor
from visto.admin.routes import ACTION, number, page


@page("policies/draft/backtest/", "policies.change_policy", ACTION)
def backtest_draft(request: HttpRequest) -> HttpResponse:
    if (policy := editor.draft(editor.draft_source(request))) is None:
        return editor.not_valid(request)
    agent = Agent.objects.get(pk=number(request.POST.get("agent", "")))
    return render(request, "visto/parts/backtest.html", _backtest(policy, agent))


@page("agents/<int:id>/draft/", "policies.change_policy", ACTION)
def draft_rule(request: HttpRequest, id: int) -> HttpResponse:
    agent = Agent.objects.get(pk=id)
    pair = (request.POST.get("before"), request.POST.get("then"))
    found = [
        each for each in findings.find(service.recent(agent.runs.all())) if (each.before, each.then) == pair
    ]
    if not found:
        raise BadRequest
    current = agent.policy.versions.get(pk=agent.policy.current_id)
    source = drafts.with_rule(current.source, found[0].rule)
    policy = editor.draft(source)
    tested = _backtest(policy, agent) if policy else {}
    return editor.editor_page(request, agent.policy, source, current.number, **tested)


def _backtest(policy: AgentPolicy, agent: Agent) -> dict[str, Any]:
    report = service.backtest_runs(policy, agent.runs.all())
    return {"agent": agent, "report": report, "by_rule": report.by_rule.most_common()}
