"""Asking an upstream for its tools, at an admin's word."""

from agents.toolboxes import finding
from agents.tools import ToolError
from agents.upstreams import catalogue
from agents.upstreams.models import Upstream
from visto_core.actors import Actor, Permission, requires


@requires(Permission.MANAGE, alone=True)
def check(upstream: Upstream, *, by: Actor) -> Upstream:
    """It waits for the upstream, so call it in no transaction. The result has what was found."""
    upstream.require_managed_by(by)
    try:
        tools, problem = finding.of_an_upstream(upstream, {}).tools(), ""
    except ToolError as error:
        tools, problem = None, str(error)
    Upstream.objects.filter(pk=upstream.pk).update(checked_at=None)
    catalogue.note(upstream, tools, problem)
    return Upstream.objects.get(pk=upstream.pk)
