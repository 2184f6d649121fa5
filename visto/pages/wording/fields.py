"""The fields of the set-up, as the log and proposals name and show them."""

from typing import Any

from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from visto.setup import kinds

# The log's own names for two fields.
_IN_THE_LOG = {"channel": _("Channel"), "host": _("Address")}


def label(name: str) -> object:
    field = kinds.field_named(name)
    return field.label if field else _IN_THE_LOG.get(name, name)


def is_long(name: str) -> bool:
    field = kinds.field_named(name)
    return bool(field and field.is_long)


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return gettext("Yes") if value else gettext("No")
    if value is None:
        return "–"
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "–"
    return str(value) or "–"
