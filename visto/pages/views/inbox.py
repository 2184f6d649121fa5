from collections import Counter
from uuid import UUID

import django_filters as filters
from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import urlencode
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from agents.models import Agent, Run
from agents.search import finding
from approvals import decisions
from approvals.models import Approval, ApprovalStatus
from approvals.review import inbox as service
from approvals.review import reach
from visto.accounts.access import actor
from visto.pages import lists
from visto.pages.forms.decision import PRESETS, DecisionForm, MustLogIn, NotDecided
from visto.pages.routes import ACTION, page, show
from visto.pages.views.runs import not_searched, offer_agents
from visto.pages.wording.holds import still_needed
from visto_core.filtering import NameFilter

MOST_AT_ONCE = 200


class InboxFilter(filters.FilterSet):
    q = filters.CharFilter(label=_("Search"), max_length=200, method=lambda rows, _name, _words: rows)
    agent = NameFilter("call__live_agent__name", label=_("Agent"))
    tool = NameFilter("call__tool", label=_("Tool"))
    mine = filters.Filter(label=_("Mine to decide"), widget=forms.CheckboxInput, method="needing_me")
    stuck = filters.Filter(label=_("Nobody can decide"), widget=forms.CheckboxInput, method="out_of_reach")

    def out_of_reach(self, rows: QuerySet[Approval], _name: str, only_those: bool) -> QuerySet[Approval]:
        return reach.out_of_reach(rows) if only_those else rows

    def needing_me(self, rows: QuerySet[Approval], _name: str, only_mine: bool) -> QuerySet[Approval]:
        return service.needing(actor(self.request), rows) if only_mine else rows


def inbox_query(request: HttpRequest) -> str:
    """Return the inbox's filter and page, which its links carry through a decision and back."""
    names = (*InboxFilter.base_filters, "page")
    kept = {name: request.GET[name] for name in names if request.GET.get(name)}
    return f"?{urlencode(kept)}" if kept else ""


@page("approvals/", Approval)
def inbox(request: HttpRequest) -> HttpResponse:
    reader = actor(request)
    chosen = InboxFilter(request.GET, service.waiting(reader), request=request)
    offer_agents(chosen.form, reader)
    found, unsearched = chosen.qs, 0
    if words := chosen.form.cleaned_data.get("q"):
        runs = Run.objects.visible_to(reader).filter(pk__in=found.values("call__run"))
        matching = finding.containing(runs, words)
        found, unsearched = found.filter(call__run__in=matching.runs), matching.unsearched
    rows = lists.page_of(request, found, chosen.form, caveat=not_searched(unsearched))
    shown = [(each, still_needed(each.missing)) for each in service.held_calls(reader, rows.items)]
    context = {"requests": shown, "still_waiting": _still_waiting(request), "query": inbox_query(request)}
    return show(
        request,
        "review/inbox",
        _("Inbox"),
        rows=rows,
        presets=PRESETS,
        out_of_reach=reach.count_for(reader),
        **context,
    )


def _still_waiting(request: HttpRequest) -> list[str]:
    """Say which of an open inbox's rows still wait.

    One that has left its page may only have been pushed off it.
    """
    try:
        shown = [UUID(id) for id in request.headers.get("Visto-Shown", "").split()[:MOST_AT_ONCE]]
    except ValueError:
        raise BadRequest from None
    found = service.waiting(actor(request)).filter(pk__in=shown).prefetch_related(None)
    return [f"{id}:{digest}" for id, digest in found.values_list("pk", "call__digest")]


@page("approvals/decide/", decisions.approve, ACTION)
def decide_several(request: HttpRequest) -> HttpResponse:
    """Decide the selected requests.

    Each is bound to the digest that was shown, and decided in a transaction of its own.
    """
    try:
        chosen = [(UUID(value[:36]), value[37:]) for value in request.POST.getlist("request")]
    except ValueError:
        raise BadRequest from None
    form = DecisionForm(request.POST)
    done: Counter[str] = Counter()
    problems: Counter[str] = Counter()
    if not 0 < len(chosen) <= MOST_AT_ONCE:
        messages.error(request, _("Select between 1 and %(most)d requests.") % {"most": MOST_AT_ONCE})
        chosen = []
    approved = set()
    for approval_id, digest in chosen:
        try:
            approval = form.decide(approval_id, digest, actor(request))
            done[approval.status] += 1
            approved |= {approval.run.agent} if form.approves else set()
        except MustLogIn as error:
            problems[" ".join([str(error), gettext("Open it to log in again.")])] += 1
        except NotDecided as error:
            problems[str(error)] += 1
    for status, count in done.items():
        messages.success(request, _outcome(status, count) % {"count": count})
    for agent in approved:
        warn_if_paused(request, agent)
    for problem, count in problems.items():
        words = ngettext(
            "%(count)d request was left as it was.", "%(count)d requests were left as they were.", count
        )
        messages.error(request, f"{words % {'count': count}} {problem}")
    return redirect(reverse("admin:inbox") + inbox_query(request))


def warn_if_paused(request: HttpRequest, agent: Agent) -> None:
    if agent.is_paused:
        words = _("%(agent)s is paused. What was approved is refused, unless the agent is resumed first.")
        messages.warning(request, words % {"agent": agent})


def _outcome(status: str, count: int) -> str:
    if status == ApprovalStatus.APPROVED:
        return ngettext("Approved %(count)d request.", "Approved %(count)d requests.", count)
    if status == ApprovalStatus.REJECTED:
        return ngettext("Rejected %(count)d request.", "Rejected %(count)d requests.", count)
    return ngettext("%(count)d request still needs others.", "%(count)d requests still need others.", count)
