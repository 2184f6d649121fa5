"""Writing a policy."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from agents.models import Agent
from policies import files, versions
from policies.definition import AgentPolicy
from policies.models import Policy
from policies.syntax import InvalidFile
from visto.accounts.access import actor
from visto.admin.pages.policies import in_words
from visto.admin.routes import ACTION, FORM, page, show
from visto.admin.trial import TrialForm

STARTER = """name: my-policy
allowed_tools: [search, calculate]
human_approval_required: [send_email]
max_iterations: 12
max_cost_usd: 1.00
"""


class DraftForm(forms.Form):
    source = forms.CharField(strip=False)
    # The version that the author started from, so that nobody's change is overwritten unseen.
    base = forms.IntegerField(min_value=0)


@page("policies/add/", versions.apply, FORM)
def add_policy(request: HttpRequest) -> HttpResponse:
    return _editor(request, None, STARTER)


@page("policies/<int:id>/edit/", versions.apply, FORM)
def edit_policy(request: HttpRequest, id: int) -> HttpResponse:
    policy = Policy.objects.visible_to(actor(request)).get(pk=id)
    return _editor(request, policy, policy.versions.get(pk=policy.current_id).source)


def _editor(request: HttpRequest, policy: Policy | None, source: str) -> HttpResponse:
    base = policy.current.number if policy and policy.current else 0
    form = DraftForm(request.POST)
    if request.method == "POST":
        source = draft_source(request)
    if form.is_valid():
        try:
            return _save(request, policy, source, form.cleaned_data["base"])
        except InvalidFile:
            base = form.cleaned_data["base"]
            messages.error(request, _("Nothing was saved. Correct the errors first."))
        except forms.ValidationError as error:
            messages.error(request, error.message)
    return editor_page(request, policy, source, base)


def editor_page(
    request: HttpRequest, policy: Policy | None, source: str, base: int, **more: Any
) -> HttpResponse:
    title = _("Edit %(name)s") % {"name": policy.name} if policy else _("Add a policy")
    context = {"policy": policy, "source": source, "base": base, "trial": TrialForm(), **_checked(source)[1]}
    agents = sorted(
        Agent.objects.visible_to(actor(request)), key=lambda agent: agent.policy_id != (policy and policy.pk)
    )
    return show(request, "editor", title, agents=agents, **context, **more)


def _save(request: HttpRequest, policy: Policy | None, source: str, base: int) -> HttpResponse:
    if policy and files.parse(source).name != policy.name:
        raise forms.ValidationError(_("A policy keeps its name. To use another, add a new policy."))
    try:
        version, _new = versions.apply(source, by=actor(request), replacing=base, keep_wording=True)
    except versions.Superseded as error:
        if policy is None or error.current is None:
            raise forms.ValidationError(_("There is already a policy with this name.")) from None
        text = _("%(author)s stored version %(number)d while you were editing. Save again to replace it.")
        raise forms.ValidationError(
            text % {"author": error.current.author, "number": error.current.number}
        ) from None
    messages.success(request, _("Version %(number)d is now in force.") % {"number": version.number})
    return redirect("admin:policy", version.policy_id)


@page("policies/draft/check/", versions.apply, ACTION)
def check_draft(request: HttpRequest) -> HttpResponse:
    return render(request, "visto/parts/draft.html", _checked(draft_source(request))[1])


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
        request, "visto/parts/notice.html", {"kind": "error", "text": _("Correct the errors first.")}
    )


def _checked(source: str) -> tuple[AgentPolicy | None, dict[str, Any]]:
    try:
        policy, warnings = files.check(source)
    except InvalidFile as error:
        return None, {"problems": error.problems}
    return policy, {"warnings": warnings, "words": in_words(policy)}
