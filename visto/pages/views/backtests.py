"""From a finding to a rule, and from a draft to what it would have done."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from agents.evaluation import service
from agents.models import Agent, Run
from approvals.tuning import findings, look_ups
from approvals.tuning import service as tuning
from policies import versions
from policies.editing import commented, drafts
from policies.format.definition import AgentPolicy
from visto.accounts.access import actor
from visto.pages.routes import ACTION, FORM, number, page
from visto.pages.views import editor
from visto_core.actors import Actor


@page("policies/draft/backtest/", tuning.backtest_runs, ACTION)
def backtest_draft(request: HttpRequest) -> HttpResponse:
    if (policy := editor.draft(editor.draft_source(request))) is None:
        return editor.not_valid(request)
    agent = None
    if request.POST.get("agent") != "all":
        agent = Agent.objects.visible_to(actor(request)).get(pk=number(request.POST.get("agent", "")))
    return render(request, "visto/tuning/parts/backtest.html", _backtest(actor(request), policy, agent))


@page("agents/<int:id>/draft/", versions.apply, FORM)
def draft_rule(request: HttpRequest, id: int) -> HttpResponse:
    """The editor, with a finding's rule added and backtested."""
    agent = Agent.objects.visible_to(actor(request)).get(pk=id)
    if "source" in request.POST:
        return editor.save_draft(request, agent.policy)
    given = request.POST or request.GET
    pair = (given.get("before"), given.get("then"))
    recent = service.recent(Run.objects.visible_to(actor(request)).filter(agent=agent))
    found = [each for each in findings.find(recent) if (each.before, each.then) == pair]
    if not found:
        messages.error(request, _("The agent's runs no longer show that finding."))
        return redirect("admin:agent", id)
    current = agent.policy.versions.get(pk=agent.policy.current_id)
    source = drafts.with_rule(current.source, found[0].rule)
    if source == current.source:
        words = _("The policy already has the rule %(name)s, so it is left as it is.")
        messages.info(request, words % {"name": found[0].rule["name"]})
    runs = Run.objects.visible_to(actor(request)).filter(agent=agent)
    fact = look_ups.offer(agent, runs, found[0].before, found[0].then, found[0].same)
    if fact and all(each.tool != fact.tool for each in agent.current_policy.facts.values()):
        words = _("To show this look-up to approvers, and let rules read it, add under facts: %(fact)s")
        messages.info(request, words % {"fact": f"{fact.name}: {commented.flow(fact.document)}"})
    policy = editor.draft(source)
    tested = _backtest(actor(request), policy, agent) if policy else {}
    return editor.editor_page(request, agent.policy, source, current.number, **tested)


def _backtest(by: Actor, policy: AgentPolicy, agent: Agent | None) -> dict[str, Any]:
    """With no agent, it takes the runs of all that this person manages."""
    runs = Run.objects.visible_to(by)
    if agent:
        agent.require_managed_by(by)
        runs = runs.filter(agent=agent)
    report = tuning.backtest_runs(policy, runs, by=by)
    return {"agent": agent, "report": report, "by_rule": report.by_rule.most_common()}
