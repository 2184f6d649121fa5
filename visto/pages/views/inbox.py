"""The inbox: the waiting calls, the list beside an open one, where a decision leads, and what was decided."""

from typing import Any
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
from django.utils.text import Truncator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agents.models import Agent
from approvals.models import Approval, ApprovalStatus
from approvals.review import inbox as service
from approvals.review import likeness, queue, reach, searching
from approvals.review.queue import Order, Queue
from visto.accounts.access import actor
from visto.pages import lists
from visto.pages.routes import page, show
from visto.pages.views.runs import offer_agents
from visto_core.filtering import NameFilter
from visto_core.invisible import is_invisible

MOST_AT_ONCE = 200
# How many rows stand above and below the open call.
ABOVE, BELOW = 2, 9


class InboxFilter(filters.FilterSet):
    q = filters.CharFilter(label=_("Search"), max_length=200, method="containing")
    order = filters.ChoiceFilter(
        label=_("Order by"), choices=Order.choices[1:], empty_label=Order.DEADLINE.label, method="unchanged"
    )
    mine = filters.Filter(label=_("Mine to decide"), widget=forms.CheckboxInput, method="needing_me")
    agent = NameFilter("call__live_agent__name", label=_("Agent"))
    tool = NameFilter("call__tool", label=_("Tool"))
    stuck = filters.Filter(label=_("Nobody can decide"), widget=forms.CheckboxInput, method="out_of_reach")

    def containing(self, rows: QuerySet[Approval], _name: str, words: str) -> QuerySet[Approval]:
        return searching.containing(rows, words)

    def unchanged(self, rows: QuerySet[Approval], _name: str, _order: str) -> QuerySet[Approval]:
        return rows

    def out_of_reach(self, rows: QuerySet[Approval], _name: str, only_those: bool) -> QuerySet[Approval]:
        return reach.out_of_reach(rows) if only_those else rows

    def needing_me(self, rows: QuerySet[Approval], _name: str, only_mine: bool) -> QuerySet[Approval]:
        return service.needing(actor(self.request), rows) if only_mine else rows


class DecidedFilter(filters.FilterSet):
    status = filters.ChoiceFilter(label=_("Status"), choices=ApprovalStatus.choices[1:], empty_label=_("All"))
    person = NameFilter("decided_by__username", label=_("Decided by"))
    agent = NameFilter("call__live_agent__name", label=_("Agent"))
    tool = NameFilter("call__tool", label=_("Tool"))


def inbox_query(request: HttpRequest) -> str:
    """Return the inbox's filter and page, which its links carry through a decision and back."""
    names = (*InboxFilter.base_filters, "page")
    kept = {name: request.GET[name] for name in names if request.GET.get(name)}
    return f"?{urlencode(kept)}" if kept else ""


def _chosen(request: HttpRequest) -> tuple[forms.Form, Queue]:
    """Read the queue that the address asks for. With an error in its filter it is empty."""
    reader = actor(request)
    chosen = InboxFilter(request.GET, service.waiting(reader), request=request)
    found = chosen.qs if chosen.is_valid() else chosen.queryset.none()
    return chosen.form, Queue(reader, found, Order(chosen.form.cleaned_data.get("order") or Order.DEADLINE))


@page("approvals/", Approval)
def inbox(request: HttpRequest) -> HttpResponse:
    reader = actor(request)
    form, waiting = _chosen(request)
    offer_agents(form, reader)
    listing = lists.page_of(request, waiting.ids, form, at_hand=3)
    rows = queue.rows(reader, listing.items)
    return show(
        request,
        "review/inbox",
        _("Inbox"),
        rows=listing,
        groups=likeness.groups(rows),
        selectable_ids=" ".join(str(row.approval.pk) for row in rows if row.may_decide),
        still_waiting=_still_waiting(request),
        query=inbox_query(request),
        out_of_reach=reach.count_for(reader),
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
    found = found.select_related(None).select_related("call")
    found = found.only("call__digest", "call__salt", "call__facts_json")
    return [f"{approval.pk}:{approval.call.shown_digest}" for approval in found]


@page("approvals/decided/", Approval)
def decided_calls(request: HttpRequest) -> HttpResponse:
    reader = actor(request)
    over = Approval.objects.visible_to(reader).exclude(status=ApprovalStatus.PENDING)
    chosen = DecidedFilter(request.GET, over.order_by("-decided_at", "id"))
    offer_agents(chosen.form, reader)
    listing = lists.page_of(request, chosen.qs.values_list("pk", flat=True), chosen.form)
    return show(request, "review/decided", _("Inbox"), rows=listing, calls=queue.rows(reader, listing.items))


def frame(request: HttpRequest, id: UUID) -> dict[str, Any]:
    """Return what stands round an open call: its neighbours, and how many wait."""
    _form, waiting = _chosen(request)
    rows = queue.rows(actor(request), waiting.around(id, ABOVE, BELOW))
    place = [row.approval.pk for row in rows].index(id)
    count = lists.count(waiting.found)
    return {
        "groups": likeness.groups(rows),
        "open": rows[place],
        "previous": rows[place - 1] if place else None,
        "next": next(iter(rows[place + 1 :]), None),
        "count": min(count, lists.MOST_COUNTED),
        "is_over_count": count > lists.MOST_COUNTED,
    }


def decided(request: HttpRequest, approval: Approval) -> HttpResponse:
    """Say which call was decided, and lead to the next one that needs this person."""
    reader = actor(request)
    words: dict[str, str] = {
        ApprovalStatus.APPROVED: gettext("Approved %(tool)s."),
        ApprovalStatus.REJECTED: gettext("Rejected %(tool)s."),
        ApprovalStatus.PENDING: gettext("Recorded. %(tool)s still needs other people's approval."),
    }
    if approval.status == ApprovalStatus.PENDING and reader not in approval.voters:
        words[approval.status] = gettext("Your edit of %(tool)s is recorded. Other people must approve it.")
    if approval.is_final:
        words[approval.status] = gettext("Rejected %(tool)s for the rest of the run.")
    summary = Truncator(service.held_call(reader, approval).summary).chars(120)
    which = "".join("\N{REPLACEMENT CHARACTER}" if is_invisible(each) else each for each in summary)
    messages.success(request, f"{words[approval.status] % {'tool': approval.call.tool}} “{which}”")
    if approval.status != ApprovalStatus.REJECTED:
        warn_if_paused(request, approval.run.agent)
    _form, waiting = _chosen(request)
    following = waiting.next_after(approval.pk)
    address = reverse("admin:review", args=[following]) if following else reverse("admin:inbox")
    return redirect(address + inbox_query(request))


def warn_if_paused(request: HttpRequest, agent: Agent) -> None:
    if agent.is_paused:
        words = _("%(agent)s is paused. What was approved is refused, unless the agent is resumed first.")
        messages.warning(request, words % {"agent": agent})
