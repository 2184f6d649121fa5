"""Which of a policy's holds are worth it, and drafts that ask less."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _

from agents.models import Agent
from approvals.models import Approval
from approvals.tuning.fewer_holds import backtest, holds, offers, tallies
from policies import versions
from policies.editing import exemptions
from policies.format.definition import AgentPolicy
from policies.format.syntax import InvalidFile
from policies.models import Policy
from visto.accounts.access import actor
from visto.pages.routes import ACTION, FORM, number, open_to, page, show
from visto.pages.views import editor
from visto.pages.wording import fewer_holds as wording

PERIODS = (7, 30, 90)
MOST_ROWS = 100


@page("policies/<int:id>/holds/", Approval)
def policy_holds(request: HttpRequest, id: int) -> HttpResponse:
    reader, days = actor(request), _days(request.GET)
    policy = Policy.objects.visible_to(reader).get(pk=id)
    period, can = holds.recent(reader, policy, days), open_to(request, policy)
    found = tallies.by_rule_and_tool(period.holds)
    shown = found[:MOST_ROWS]
    advice = [offers.Advice()] * len(shown)
    if can["lift_hold"]:
        advice = offers.advise(policy, shown, by=reader)
    return show(
        request,
        "tuning/holds",
        _("Which holds are worth it?"),
        policy=policy,
        can=can,
        agents=Agent.objects.visible_to(reader).filter(policy=policy, archived_at=None),
        periods=PERIODS,
        days=days,
        period=period,
        overall=wording.row(tallies.Tally(period.holds), offers.Advice()),
        rows=list(map(wording.row, shown, advice)),
        rows_left_out=len(found) - len(shown),
        fewest=offers.FEWEST_APPROVALS,
    )


@page("policies/<int:id>/holds/draft/", versions.apply, FORM)
def lift_hold(request: HttpRequest, id: int) -> HttpResponse:
    """Open the editor, with an offer made and backtested.

    The address names the offer, and never its bounds.
    """
    reader, query, days = actor(request), request.GET, _days(request.GET)
    policy = Policy.objects.visible_to(reader).select_related("current").get(pk=id)
    if request.method == "POST":
        return editor.save_draft(request, policy)
    found = tallies.by_rule_and_tool(holds.recent(reader, policy, days).holds)
    chosen = [each for each in found if (each.rule, each.tool) == (query.get("rule", ""), query.get("tool"))]
    made = [offer for advice in offers.advise(policy, chosen, by=reader) for offer in advice.offers]
    offer = next((each for each in made if wording.kind(each) == query.get("kind")), None)
    back = redirect(f"{reverse('admin:policy_holds', args=[id])}?days={days}")
    if offer is None or policy.current is None:
        messages.error(request, _("People's decisions no longer bear that draft out."))
        return back
    try:
        message = wording.message(offer.exemption, versions.load(policy.current_id))
        source = exemptions.lifted(policy.current.source, offer.exemption, wording.note(offer), message)
    except InvalidFile as error:
        messages.error(request, _("The policy cannot take that change: %(why)s") % {"why": error})
        return back
    draft = editor.draft(source)
    tested = _tested(request, policy, draft, days) if draft else {}
    return editor.editor_page(
        request, policy, source, policy.current.number, offered=wording.offer(offer), **tested
    )


@page("policies/<int:id>/holds/backtest/", backtest.against_decisions, ACTION)
def backtest_decisions(request: HttpRequest, id: int) -> HttpResponse:
    policy = Policy.objects.visible_to(actor(request)).get(pk=id)
    policy.require_managed_by(actor(request))
    if (draft := editor.draft(editor.draft_source(request))) is None:
        return editor.not_valid(request)
    return render(
        request,
        "visto/tuning/parts/decisions_backtest.html",
        _tested(request, policy, draft, _days(request.POST)),
    )


def _tested(request: HttpRequest, policy: Policy, draft: AgentPolicy, days: int) -> dict[str, Any]:
    return {"decisions": backtest.against_decisions(policy, draft, days, by=actor(request)), "days": days}


def _days(given: Any) -> int:
    days = number(given.get("days", ""))
    return days if days in PERIODS else 30
