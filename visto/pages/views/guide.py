from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from agents import configuration
from agents.models import Agent
from visto.accounts.access import actor
from visto.pages import guide
from visto.pages.routes import page, show


@page("start/", configuration.save)
def getting_started(request: HttpRequest) -> HttpResponse:
    steps = guide.steps(actor(request))
    current = next((step for step in steps if not step.is_done), None)
    agent = Agent.objects.visible_to(actor(request)).filter(archived_at=None).order_by("pk").last()
    example = guide.example_request(agent) if agent and current is steps[-1] else ""
    context = {"steps": steps, "current": current, "example": example, "next_step": None}
    return show(request, "home/getting_started", _("Getting started"), **context)
