"""Reading a policy, and its versions."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from agents.models import Agent
from policies import versions
from policies.definition import AgentPolicy
from policies.models import Policy, PolicyVersion
from visto.accounts.access import actor
from visto.admin import diffs, paging
from visto.admin.routes import ACTION, page, show
from visto.admin.trial import TrialForm
from visto.admin.wording import policy as wording


def in_words(policy: AgentPolicy) -> dict[str, Any]:
    return {
        "observes": policy.observes,
        "sentences": list(wording.sentences(policy)),
        "rules": wording.rules(policy),
    }


@page("policies/", Policy)
def policies(request: HttpRequest) -> HttpResponse:
    found = [
        (each, versions.load(each.current_id))
        for each in Policy.objects.visible_to(actor(request)).select_related("current")
    ]
    return show(request, "policies", _("Policies"), policies=found)


@page("policies/<int:id>/", Policy)
def policy(request: HttpRequest, id: int) -> HttpResponse:
    found = Policy.objects.visible_to(actor(request)).get(pk=id)
    return show(
        request,
        "policy",
        found.name,
        policy=found,
        words=in_words(versions.load(found.current_id)),
        agents=Agent.objects.visible_to(actor(request)).filter(policy=found),
        trial=TrialForm(),
        rows=paging.rows(request, found.versions.defer("source", "document")),
    )


@page("policies/<int:id>/versions/<int:number>/", PolicyVersion)
def version(request: HttpRequest, id: int, number: int) -> HttpResponse:
    found = PolicyVersion.objects.visible_to(actor(request)).get(policy=id, number=number)
    before = found.policy.versions.filter(number=number - 1).first()
    changes = diffs.lines(before.source, found.source) if before else None
    words = in_words(versions.load(found.pk))
    title = _("%(policy)s, version %(number)s") % {"policy": found.policy, "number": number}
    return show(request, "version", title, version=found, policy=found.policy, changes=changes, words=words)


@page("policies/<int:id>/versions/<int:number>/restore/", versions.apply, ACTION)
def restore(request: HttpRequest, id: int, number: int) -> HttpResponse:
    source = PolicyVersion.objects.visible_to(actor(request)).get(policy=id, number=number).source
    stored, _new = versions.apply(source, by=actor(request), keep_wording=True)
    messages.success(request, _("Version %(number)d is now in force.") % {"number": stored.number})
    return redirect("admin:policy", id)


@page("policies/<int:id>/try/", Policy, ACTION)
def try_policy(request: HttpRequest, id: int) -> HttpResponse:
    current = versions.load(Policy.objects.visible_to(actor(request)).get(pk=id).current_id)
    return TrialForm(request.POST).answer(request, current)
