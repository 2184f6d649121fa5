"""From an empty installation to its first held call. Each step is done when its row exists."""

import json
import shlex
from dataclasses import dataclass

from django.conf import settings
from django.urls import reverse
from django.utils.translation import gettext as _

from agents.models import Agent, ApiKey, Run
from approvals.models import Approval
from policies.models import Policy
from visto_core.actors import Actor


@dataclass(frozen=True)
class Step:
    title: str
    why: str
    url: str
    is_done: bool


def steps(reader: Actor) -> list[Step]:
    agent = Agent.objects.visible_to(reader).filter(archived_at=None).order_by("pk").last()
    held = Approval.objects.visible_to(reader).filter(only_requester=False).order_by("created_at").first()
    its_page = reverse("admin:agent", args=[agent.pk]) + "#keys" if agent else ""
    return [
        Step(
            _("Write a policy"),
            _("It says which tools may run, and which wait for a person. The one that is offered will do."),
            reverse("admin:add_policy"),
            Policy.objects.visible_to(reader).exists(),
        ),
        Step(
            _("Add an agent"),
            _("An agent is one program that calls tools. Its policy judges every call."),
            reverse("admin:add_agent"),
            bool(agent),
        ),
        Step(
            _("Give it a key"),
            _("The key comes with a request to copy into a terminal."),
            its_page,
            ApiKey.objects.visible_to(reader).exists(),
        ),
        Step(
            _("Send the request"),
            _("The call is held, and appears here by itself. Then approve or reject it."),
            reverse("admin:review", args=[held.pk]) if held else reverse("admin:getting_started"),
            bool(held),
        ),
    ]


def next_step(reader: Actor) -> Step | None:
    """Return the step that every page shows, until there is a run."""
    if Run.objects.visible_to(reader).exists():
        return None
    return next((step for step in steps(reader) if not step.is_done), None)


def example_request(agent: Agent, key: str = "") -> str:
    """Write shell lines that start a run and, for an external agent, ask for a tool that its policy holds."""
    lines = [f"export VISTO_URL={shlex.quote(settings.PUBLIC_URL)}"]
    lines += [f"export VISTO_API_KEY={key}"] if key else []
    start = _curl("runs", {"input": "My first run"})
    if agent.program:
        return "\n".join([*lines, start])
    policy = agent.current_policy
    named = [*sorted(policy.human_approval_required), *sorted(policy.allowed_tools), "send_email"]
    call = {"tool_call_id": "1", "tool": next(tool for tool in named if "*" not in tool), "arguments": {}}
    if call["tool"] == "send_email":
        call["arguments"] = {"to": "ana@example.com", "body": "Hello"}
    return "\n".join([*lines, f"RUN=$({start} | cut -d'\"' -f4)", _curl("runs/$RUN/calls", call)])


def _curl(path: str, body: object) -> str:
    headers = "-H \"Authorization: Bearer $VISTO_API_KEY\" -H 'Content-Type: application/json'"
    return f'curl -sS "$VISTO_URL/api/v1/{path}" \\\n  {headers} \\\n  -d {shlex.quote(json.dumps(body))}'
