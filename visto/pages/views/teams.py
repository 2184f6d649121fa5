from typing import Any

import django_filters as filters
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from agents.models import Agent
from visto.accounts import teams as service
from visto.accounts.access import actor
from visto.pages import lists
from visto.pages.forms.editing import RowForm, edit
from visto.pages.routes import FORM, page, show
from visto_core.teams.models import Team


class TeamForm(RowForm):
    class Meta:
        model = Team
        fields = ["name", "description"]
        help_texts = {"name": _("A team is never renamed or removed: the log names it.")}

    def __init__(self, *args: Any, is_new: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["name"].disabled = not is_new


class TeamFilter(filters.FilterSet):
    q = lists.Search("name", "description")


@page("teams/", service.add)
def teams(request: HttpRequest) -> HttpResponse:
    rows = lists.filtered(
        request, TeamFilter, Team.objects.visible_to(actor(request)).prefetch_related("people")
    )
    agents = list(Agent.objects.visible_to(actor(request)).filter(team__in=rows.items, archived_at=None))
    shown = [(team, [agent for agent in agents if agent.team_id == team.pk]) for team in rows.items]
    return show(request, "accounts/teams", _("Teams"), rows=rows, teams=shown)


@page("teams/add/", service.add, FORM)
def add_team(request: HttpRequest) -> HttpResponse:
    return _edit(request, Team(), service.add, _("Add a team"))


@page("teams/<name:name>/edit/", service.describe, FORM)
def edit_team(request: HttpRequest, name: str) -> HttpResponse:
    return _edit(request, Team.objects.visible_to(actor(request)).get(pk=name), service.describe, name)


def _edit(request: HttpRequest, team: Team, store: Any, title: object) -> HttpResponse:
    editing = edit(request, TeamForm, team, lambda _form: store(team, by=actor(request)), is_new=not team.pk)
    if not editing.is_saved:
        return show(request, "form", title, editing=editing, form=editing.form)
    messages.success(request, _("Saved."))
    return redirect("admin:teams")
