from typing import Any

from django.utils.translation import gettext_lazy as _
from rest_framework import serializers

from agents.upstreams import configuration as upstreams
from agents.upstreams.models import Upstream
from visto.api.bodies import OPTIONAL, Text
from visto.setup.kinds.description import (
    ENABLED,
    NAME,
    TEAM,
    Field,
    Resource,
    flag,
    names,
)
from visto_core.actors import Actor


def _store(kind: Resource, upstream: Upstream | None, name: str, fields: dict[str, Any], by: Actor) -> None:
    before, upstream = upstream and kind.document(upstream), upstream or Upstream(name=name)
    kind.assign(upstream, fields, by)
    upstreams.clean(upstream)
    if kind.document(upstream) != before:
        upstreams.save(upstream, by=by)


UPSTREAMS = Resource(
    "upstream",
    Upstream,
    [
        NAME,
        Field(
            "timeout",
            _("time-out, in seconds"),
            serializers.IntegerField(min_value=1, max_value=900, help_text="In seconds.", **OPTIONAL),
            default=120,
        ),
        Field("resources", _("pass on its resources"), flag(), default=False),
        Field("prompts", _("pass on its prompts"), flag(), default=False),
        Field("read_only_tools", _("tools that only read"), names(), default=[]),
        ENABLED,
        TEAM,
        Field(
            "address",
            _("Address"),
            serializers.CharField(read_only=True, help_text="The start of the URL."),
            column="hint",
            is_derived=True,
        ),
        Field(
            "url", "URL", Text(max_length=2000, write_only=True, **OPTIONAL), is_secret=True, is_required=True
        ),
        Field(
            "token",
            _("Token"),
            Text(max_length=8000, write_only=True, help_text="Sent to it as a bearer token.", **OPTIONAL),
            is_secret=True,
            default="",
        ),
    ],
    plural="upstreams",
    store=_store,
    is_used_by_agents=True,
)
