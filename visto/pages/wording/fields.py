"""The fields of the set-up, as the log and proposals name and show them."""

from typing import Any

from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

_LABELS = {
    "name": _("Name"),
    "description": _("Description"),
    "team": _("Team"),
    "archived": _("Archived"),
    "role": _("Role"),
    "groups": _("Approver groups"),
    "teams": _("Teams"),
    "all_teams": _("All teams"),
    "active": _("Switched on"),
    "email": _("Email"),
    "policy": _("Policy"),
    "program": _("Hosted program"),
    "handoff_tools": _("Hand-off tools"),
    "version": _("Version"),
    "text": _("Its text"),
    "managed": _("Kept in files"),
    "channel": _("Channel"),
    "kind": _("Kind"),
    "target": _("Send to"),
    "secret": _("Signing secret"),
    "token": _("Token"),
    "host": _("Address"),
    "sends_to": _("Send to"),
    "events": _("Events"),
    "group": _("approver group"),
    "language": _("language"),
    "enabled": _("Switched on"),
    "url": "URL",
    "parameters": _("JSON Schema of its arguments"),
    "read_only": _("it only reads"),
    "idempotent": _("it honours Idempotency-Key, so it may be retried"),
    "cost_usd": _("cost (USD)"),
    "timeout": _("time-out, in seconds"),
    "model": _("Model"),
    "base_url": _("endpoint"),
    "key_variable": _("variable with its key"),
    "system_prompt": _("system prompt"),
    "input_price": _("USD for a million tokens in"),
    "output_price": _("USD for a million tokens out"),
    "tools": _("Tools"),
    "upstreams": _("Upstreams"),
    "unprefixed": _("With no prefix"),
    "address": _("Address"),
    "resources": _("pass on its resources"),
    "prompts": _("pass on its prompts"),
    "definition": _("What a model reads of it"),
}


def label(name: str) -> object:
    return _LABELS.get(name, name)


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return gettext("Yes") if value else gettext("No")
    return (
        ", ".join(map(str, value)) if isinstance(value, list) else str("" if value is None else value)
    ) or "–"
