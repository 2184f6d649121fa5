"""What the policy editor offers as one types."""

from functools import cache
from typing import Any

from agents.hosted import programs
from agents.models import Call, HttpTool, Run
from policies import files
from policies.engine.patterns import is_tool_name
from visto_core.actors import Actor

_RECENT_RUNS = 500
_MOST_TOOLS = 500


def offered(reader: Actor) -> dict[str, Any]:
    recent = (
        Run.objects.visible_to(reader).order_by("-created_at").values_list("pk", flat=True)[:_RECENT_RUNS]
    )
    called = (
        Call.objects.visible_to(reader).filter(run__in=list(recent)).order_by().values_list("tool", flat=True)
    )
    tools = {*programs.python_tools(), *HttpTool.objects.visible_to(reader).values_list("name", flat=True)}
    return {
        "keys": _keys(),
        "tools": sorted(filter(is_tool_name, {*tools, *called.distinct()[:_MOST_TOOLS]})),
    }


@cache
def _keys() -> dict[str, dict[str, Any]]:
    """Return each key's meaning and fixed values, grouped by the key above it. The top's is empty."""
    schema = files.json_schema()
    sections = {"": schema, **{key: schema["$defs"][kind.__name__] for key, kind in files.SECTIONS.items()}}
    return {
        str(above): {
            key: {"info": about.get("description", ""), "values": about.get("enum", [])}
            for key, about in section["properties"].items()
            if key != "$schema"
        }
        for above, section in sections.items()
    }
