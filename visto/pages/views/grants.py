"""Grants, live and ended, with their uses."""

from uuid import UUID

import django_filters as filters
from django.contrib import messages
from django.db.models import Case, QuerySet, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from agents import masking
from approvals.grants import ending, reading
from approvals.grants.models import IS_LIVE, Grant, GrantStatus
from visto.accounts.access import actor
from visto.pages import addresses, lists
from visto.pages.routes import ACTION, page, show
from visto.pages.wording import grants as wording
from visto_core.filtering import NameFilter


class GrantFilter(filters.FilterSet):
    status = filters.ChoiceFilter(
        label=_("Status"),
        empty_label=_("All"),
        choices=[("live", GrantStatus.LIVE.label), ("ended", pgettext_lazy("grant", "Ended"))],
        method="by_status",
    )
    agent = NameFilter("agent__name", label=_("Agent"))
    tool = NameFilter(label=_("Tool"))
    person = NameFilter("given_by__username", label=_("Given by"))

    def by_status(self, rows: QuerySet[Grant], _name: str, chosen: str) -> QuerySet[Grant]:
        return (rows.filter if chosen == "live" else rows.exclude)(IS_LIVE)


@page("grants/", Grant)
def grants(request: HttpRequest) -> HttpResponse:
    reader, live_first = actor(request), Case(When(IS_LIVE, then=0), default=1)
    rows = lists.filtered(
        request, GrantFilter, reading.grants(reader).order_by(live_first, "-created_at", "id")
    )
    shown = [(each, wording.of_grant(each.masked)) for each in reading.shown(reader, rows.items)]
    return show(request, "grants/grants", _("Grants"), rows=rows, grants=shown)


@page("grants/<uuid:id>/", Grant)
def grant(request: HttpRequest, id: UUID) -> HttpResponse:
    reader = actor(request)
    stored = reading.grants(reader).get(pk=id)
    (shown,) = reading.shown(reader, [stored])
    rows = lists.page_of(request, reading.calls_under(reader, stored).order_by("-created_at", "id"))
    return show(
        request,
        "grants/grant",
        _("Grant"),
        grant=shown.masked,
        is_suspended=shown.is_suspended,
        covers=wording.of_grant(shown.masked),
        approval_id=stored.call.approval.pk,
        rows=rows,
        calls=masking.shown(rows.items, to=reader),
    )


@page("grants/<uuid:id>/revoke/", ending.revoke, ACTION)
def revoke_grant(request: HttpRequest, id: UUID) -> HttpResponse:
    ending.revoke(id, by=actor(request))
    messages.success(request, gettext("The grant is revoked. It covers no more calls."))
    return redirect(addresses.came_from(request))
