"""Writing a policy."""

import json
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from agents.models import Agent
from policies import files, versions
from policies.editing import drafts
from policies.format.definition import AgentPolicy
from policies.format.syntax import InvalidFile
from policies.models import Policy
from visto.accounts import people
from visto.accounts.access import actor
from visto.pages import completions, diffs
from visto.pages.forms.editing import offer_teams
from visto.pages.forms.trial import TrialForm
from visto.pages.routes import ACTION, FORM, number, page, posted, show
from visto.pages.views.policies import in_words, policy_conflict
from visto_core.teams.models import Team

STARTER = """name: my-policy
allowed_tools: [search, calculate]
human_approval_required: [send_email]
max_iterations: 12
max_cost_usd: 1.00
"""
BASELINE_STARTER = """name: company
baseline: true
mode: observe  # Remove this line to enforce it.
rules:
  - {name: deletions, tool: "*delete*", effect: ask}
"""


class TeamForm(forms.Form):
    """Of a new policy."""

    team = forms.ModelChoiceField(Team.objects.none(), required=False, label=gettext_lazy("Team"))

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(posted(request))
        offer_teams(self, actor(request), is_new=True)


@page("policies/add/", versions.apply, FORM)
def add_policy(request: HttpRequest) -> HttpResponse:
    return save_draft(request, None) if request.method == "POST" else editor_page(request, None, STARTER, 0)


@page("policies/add/baseline/", versions.apply, FORM)
def add_baseline(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return save_draft(request, None)
    actor(request).require_team(None)
    return editor_page(request, None, BASELINE_STARTER, 0)


@page("policies/<int:id>/edit/", versions.apply, FORM)
def edit_policy(request: HttpRequest, id: int) -> HttpResponse:
    policy = Policy.objects.visible_to(actor(request)).get(pk=id)
    if request.method == "POST":
        return save_draft(request, policy)
    current = policy.versions.get(pk=policy.current_id)
    return editor_page(request, policy, drafts.readable(current.source), current.number)


def save_draft(request: HttpRequest, policy: Policy | None) -> HttpResponse:
    # The version that the author started from, so that nobody's change is overwritten unseen.
    source, base = draft_source(request), number(request.POST.get("base", "")) if policy else 0
    replacing = base
    if policy and (current := policy.current) and current.number != base:
        if conflict := policy_conflict(request, current, base, source):
            source, base = conflict["source"], base if conflict["consent"] else current.number
            return editor_page(request, policy, source, base, conflict=conflict)
        replacing = current.number
    form = None if policy else TeamForm(request)
    try:
        if policy and files.parse(versions.as_stored(source)).name != policy.name:
            messages.error(request, _("A policy keeps its name here. To change it, use Rename on its page."))
        elif not form or form.is_valid():
            chosen = form.cleaned_data.get("team") if form else None
            team = chosen.pk if chosen else None
            stored = versions.apply(
                source, by=actor(request), replacing=replacing, keep_wording=True, team=team
            )[0]
            messages.success(request, _("Version %(number)d is now in force.") % {"number": stored.number})
            return redirect("admin:policy", stored.policy_id)
    except InvalidFile:
        messages.error(request, _("Nothing was saved. Correct the errors first."))
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))
    except versions.Superseded as error:
        if policy and error.current:
            # Between reading and storing.
            return save_draft(request, error.current.policy)
        messages.error(request, _("There is already a policy with this name."))
    return editor_page(request, policy, source, base)


def editor_page(
    request: HttpRequest, policy: Policy | None, source: str, base: int, **more: Any
) -> HttpResponse:
    if policy:
        policy.require_managed_by(actor(request))
    elif "as_new" not in more:
        more["form"] = TeamForm(request)
    title = _("Edit %(name)s") % {"name": policy.name} if policy else _("Add a policy")
    parsed, checked = _checked(source)
    if policy is None and parsed and parsed.baseline:
        title = _("Add a baseline")
        # A baseline has no team.
        more.pop("form", None)
    context = {"policy": policy, "source": source, "base": base, "trial": TrialForm(), **checked}
    context["is_baseline"] = bool((policy and policy.is_baseline) or (parsed and parsed.baseline))
    # Its author did not type it, so what it changes stays in sight, after a failed save too.
    if policy and ("offered" in more or "offered_for" in request.POST):
        context["difference"] = difference_from(request, policy, source, parsed)
    in_use = Agent.objects.visible_to(actor(request)).managed_by(actor(request)).filter(archived_at=None)
    agents = sorted(in_use, key=lambda agent: agent.policy_id != (policy and policy.pk))
    words = json.dumps(completions.offered(actor(request)))
    return show(request, "policies/editor", title, agents=agents, completions=words, **context, **more)


@page("policies/draft/check/", versions.apply, ACTION)
def check_draft(request: HttpRequest) -> HttpResponse:
    source = draft_source(request)
    parsed, context = _checked(source)
    if id := number(request.POST.get("offered_for", "")):
        policy = Policy.objects.visible_to(actor(request)).get(pk=id)
        context["difference"] = difference_from(request, policy, source, parsed)
    return render(request, "visto/policies/parts/draft.html", context)


@page("policies/draft/try/", versions.apply, ACTION)
def try_draft(request: HttpRequest) -> HttpResponse:
    policy = draft(draft_source(request))
    return TrialForm(request.POST).answer(request, policy) if policy else not_valid(request)


def draft_source(request: HttpRequest) -> str:
    # Browsers send a text area's line ends as CRLF.
    return request.POST.get("source", "").replace("\r\n", "\n")


def draft(source: str) -> AgentPolicy | None:
    return _checked(source)[0]


def not_valid(request: HttpRequest) -> HttpResponse:
    return render(
        request, "visto/components/notice.html", {"kind": "error", "text": _("Correct the errors first.")}
    )


def difference_from(
    request: HttpRequest, policy: Policy, source: str, parsed: AgentPolicy | None
) -> dict[str, Any]:
    stored, current = policy.versions.get(pk=policy.current_id).source, versions.load(policy.current_id)
    kept = parsed or current
    keys = files.to_document(current).keys() - {"rules", "allowed_tools", "human_approval_required"}
    return {
        "lines": diffs.lines(drafts.readable(stored).replace("\r\n", "\n"), source),
        "rules_lost": [rule.name for rule in current.rules if rule not in kept.rules],
        "keys_lost": sorted(keys - files.to_document(kept).keys()),
        "agents": Agent.objects.visible_to(actor(request)).filter(policy=policy, archived_at=None),
    }


def _checked(source: str) -> tuple[AgentPolicy | None, dict[str, Any]]:
    try:
        baseline = versions.is_meant_for_the_baseline(source) or None
        policy, warnings = files.check(source, people.empty_groups, baseline=baseline)
    except InvalidFile as error:
        return None, {"problems": error.problems}
    return policy, {"warnings": warnings, "words": in_words(policy)}
