"""An agent's first policy, drafted from its runs and tools."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from agents import configuration
from agents.models import Agent
from approvals.tuning import drafting
from approvals.tuning import service as tuning
from policies import files, versions
from policies.format.syntax import InvalidFile
from visto.accounts.access import actor
from visto.pages.routes import FORM, open_to, page
from visto.pages.views import editor
from visto.pages.wording.changes import SHIFTS
from visto.setup.backtests import MOST_CALLS


@page("agents/<int:id>/first-policy/", versions.apply, FORM)
def draft_policy(request: HttpRequest, id: int) -> HttpResponse:
    """Open the editor, with the draft and what it would change."""
    by = actor(request)
    agent = Agent.objects.visible_to(by).select_related("policy__current").get(pk=id)
    agent.require_managed_by(by)
    if request.method == "POST":
        # By the form and not by today's sharing, so that it saves what its page said.
        return (
            _save_as_new(request, agent)
            if "as_new" in request.POST
            else editor.save_draft(request, agent.policy)
        )
    as_new = {"new": True, "current": False}.get(request.GET.get("as", ""), drafting.shares_its_policy(agent))
    if not as_new:
        agent.policy.require_managed_by(by)
    source = drafting.draft(agent, by=by, as_new=as_new)
    report = tuning.compare(agent, files.parse(source), most_calls=MOST_CALLS, by=by)
    shown = {
        "comparison": report,
        "shifts": [(shift, SHIFTS[shift], *rest) for shift, *rest in report.shifts],
    }
    if as_new:
        return _as_new_page(request, agent, source, **shown)
    return editor.editor_page(
        request,
        agent.policy,
        source,
        versions.number(agent.policy.current_id),
        offered=_("This draft comes from the runs and tools of %(agent)s, and replaces the whole policy.")
        % {"agent": agent},
        other_way=("?as=new", _("Draft a new policy for this agent instead")),
        agent=agent,
        **shown,
    )


def _save_as_new(request: HttpRequest, agent: Agent) -> HttpResponse:
    source = editor.draft_source(request)
    try:
        policy = configuration.give_new_policy(agent, source, by=actor(request))
    except InvalidFile:
        messages.error(request, _("Nothing was saved. Correct the errors first."))
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))
    except versions.Superseded:
        messages.error(request, _("There is already a policy with this name."))
    else:
        messages.success(request, _("%(agent)s now has this policy.") % {"agent": agent})
        return redirect("admin:policy", policy.pk)
    return _as_new_page(request, agent, source)


def _as_new_page(request: HttpRequest, agent: Agent, source: str, **more: Any) -> HttpResponse:
    offered = _("This draft becomes a new policy for %(agent)s alone. The policy %(policy)s stays as it is.")
    if open_to(request, agent.policy)["edit_policy"]:
        more["other_way"] = ("?as=current", _("Replace that policy instead"))
    more["left_behind"] = editor.difference_from(request, agent.policy, source, editor.draft(source))
    offered %= {"agent": agent, "policy": agent.policy.name}
    return editor.editor_page(request, None, source, 0, offered=offered, agent=agent, as_new=True, **more)
