"""The model behind a hosted agent, and the tools that it can be given."""

import json
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from agents import configuration
from agents.hosted import programs
from agents.hosted.models import HttpTool, ModelSetup
from agents.models import Agent
from visto.accounts.access import actor
from visto.admin.json_field import JsonField
from visto.admin.routes import FORM, page, posted, saved, show
from visto_core.outbound.webhooks import new_secret


class SetupForm(forms.ModelForm):
    tools = forms.MultipleChoiceField(
        choices=lambda: [(name, name) for name in sorted(programs.available_tools())],
        required=False,
        label=_("Tools"),
        help_text=_("The model is offered these. Its policy still decides each call."),
        widget=forms.CheckboxSelectMultiple,
    )

    class Meta:
        model = ModelSetup
        fields = [
            "system_prompt",
            "base_url",
            "model",
            "key_variable",
            "input_price",
            "output_price",
            "timeout",
            "tools",
        ]
        help_texts = {"output_price": _("With both prices at 0, no cost limit counts this model.")}


class ToolForm(forms.ModelForm):
    parameters = JsonField(dict, rows=8, required=False, label=_("JSON Schema of its arguments"))
    rotate = forms.BooleanField(required=False, label=_("Make a new signing secret"))

    class Meta:
        model = HttpTool
        fields = [
            "name",
            "description",
            "url",
            "parameters",
            "read_only",
            "idempotent",
            "cost_usd",
            "timeout",
        ]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        shown = self.instance.parameters or {"type": "object", "properties": {}}
        self.initial["parameters"] = json.dumps(shown, indent=2, ensure_ascii=False)
        # Policies and agents know it by its name.
        self.fields["name"].disabled = bool(self.instance.pk)
        if not self.instance.pk:
            del self.fields["rotate"]


@page("agents/<int:id>/model/", configuration.set_model, FORM)
def edit_model(request: HttpRequest, id: int) -> HttpResponse:
    agent = Agent.objects.visible_to(actor(request)).get(pk=id, program=programs.MODEL)
    form = SetupForm(posted(request), instance=getattr(agent, "model_setup", None) or ModelSetup(agent=agent))
    if saved(form, lambda: configuration.set_model(form.instance, by=actor(request))):
        return redirect("admin:agent", id)
    return show(request, "form", _("Model and tools"), form=form)


@page("tools/", HttpTool)
def tools(request: HttpRequest) -> HttpResponse:
    python = sorted(programs.python_tools().values(), key=lambda tool: tool.name)
    return show(request, "tools", _("Tools"), tools=[*HttpTool.objects.visible_to(actor(request)), *python])


@page("tools/add/", configuration.save_tool, FORM)
def add_tool(request: HttpRequest) -> HttpResponse:
    return _edit(request, HttpTool(), _("Add an HTTP tool"))


@page("tools/<int:id>/", configuration.save_tool, FORM)
def edit_tool(request: HttpRequest, id: int) -> HttpResponse:
    tool = HttpTool.objects.visible_to(actor(request)).get(pk=id)
    return _edit(request, tool, tool.name)


def _edit(request: HttpRequest, tool: HttpTool, title: object) -> HttpResponse:
    unreadable, form = tool.is_unreadable, ToolForm(posted(request), instance=tool)
    needs_secret = form.is_valid() and (unreadable or form.cleaned_data.get("rotate", True))
    if needs_secret:
        tool.secret = new_secret()
    if not saved(form, lambda: configuration.save_tool(tool, by=actor(request))):
        return show(request, "form", title, form=form, unreadable=unreadable)
    if needs_secret:
        return show(request, "secret", _("Signing secret"), secret=tool.secret, back=reverse("admin:tools"))
    return redirect("admin:tools")
