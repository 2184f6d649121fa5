from typing import Any, cast

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from agents import configuration, keys, pauses, registry
from agents.hosted.programs import MODEL
from agents.models import Agent, ApiKey
from policies.models import Policy
from visto.accounts.access import actor
from visto.admin import scoreboard
from visto.admin.routes import ACTION, FORM, number, page, posted, saved, show
from visto_core.actors import Actor


def _programs() -> list[tuple[str, Any]]:
    return [
        ("", _("None: an external runtime calls the API")),
        *((name, name) for name in registry.programs),
        (MODEL, _("A model, with a prompt and tools")),
    ]


class AgentForm(forms.ModelForm):
    program = forms.ChoiceField(choices=_programs, required=False, label=_("Hosted program"))

    class Meta:
        model = Agent
        fields = ["name", "description", "policy", "program"]

    def __init__(self, *args: Any, reader: Actor, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        cast(Any, self.fields["policy"]).queryset = Policy.objects.visible_to(reader)
        # The audit log knows an agent by its name, and open runs rely on its program.
        self.fields["name"].disabled = self.fields["program"].disabled = bool(self.instance.pk)


@page("agents/", Agent)
def agents(request: HttpRequest) -> HttpResponse:
    found = Agent.objects.visible_to(actor(request)).select_related("policy", "pause")
    return show(request, "agents", _("Agents"), agents=found, paused=pauses.all_paused())


@page("agents/<int:id>/", Agent)
def agent(request: HttpRequest, id: int) -> HttpResponse:
    found = Agent.objects.visible_to(actor(request)).get(pk=id)
    its_keys = ApiKey.objects.visible_to(actor(request)).filter(agent=found)
    scores = scoreboard.of(actor(request), found, request.GET)
    return show(request, "agent", found.name, agent=found, keys=its_keys, **scores)


@page("agents/add/", configuration.save, FORM)
def add_agent(request: HttpRequest) -> HttpResponse:
    return _edit(request, Agent(), _("Add an agent"))


@page("agents/<int:id>/edit/", configuration.save, FORM)
def edit_agent(request: HttpRequest, id: int) -> HttpResponse:
    return _edit(request, Agent.objects.visible_to(actor(request)).get(pk=id), _("Edit an agent"))


def _edit(request: HttpRequest, instance: Agent, title: object) -> HttpResponse:
    form = AgentForm(posted(request), instance=instance, reader=actor(request))
    if saved(form, lambda: configuration.save(instance, by=actor(request))):
        needs_model = instance.program == MODEL and not hasattr(instance, "model_setup")
        return redirect("admin:edit_model" if needs_model else "admin:agent", instance.pk)
    return show(request, "form", title, form=form)


@page("agents/<int:id>/keys/", keys.issue, ACTION)
def issue_key(request: HttpRequest, id: int) -> HttpResponse:
    secret = keys.issue(Agent.objects.visible_to(actor(request)).get(pk=id), by=actor(request))
    # Shown in this answer only: a message would store it in a cookie.
    return show(request, "secret", _("New key"), secret=secret, back=reverse("admin:agent", args=[id]))


@page("agents/keys/<int:id>/revoke/", keys.revoke, ACTION)
def revoke_key(request: HttpRequest, id: int) -> HttpResponse:
    key = ApiKey.objects.visible_to(actor(request)).get(pk=id)
    keys.revoke(key, by=actor(request))
    return redirect("admin:agent", key.agent_id)


@page("agents/pause/", pauses.pause, ACTION)
def pause(request: HttpRequest) -> HttpResponse:
    pauses.pause(_one_or_all(request), by=actor(request))
    return redirect("admin:agents")


@page("agents/resume/", pauses.resume, ACTION)
def resume(request: HttpRequest) -> HttpResponse:
    try:
        pauses.resume(_one_or_all(request), by=actor(request))
    except forms.ValidationError as error:
        messages.error(request, error.message)
    return redirect("admin:agents")


def _one_or_all(request: HttpRequest) -> Agent | None:
    which = request.POST.get("agent", "")
    return None if which == "all" else Agent.objects.visible_to(actor(request)).get(pk=number(which))
