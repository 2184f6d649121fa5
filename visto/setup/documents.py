"""Each part of the set-up as plain values: what the API gives, and what a proposal compares."""

from functools import singledispatch
from typing import Any

from django.utils.crypto import salted_hmac

from agents.hosted.models import HttpTool, ModelSetup
from agents.models import Agent, Pause
from agents.upstreams.configuration import connections_of
from agents.upstreams.models import Upstream, UpstreamTool
from approvals.notifications.models import Channel
from policies.engine.money import format_usd
from policies.models import Policy
from visto.accounts.models import User
from visto_core import canonical
from visto_core.teams.models import Team

# A change would void what was made with it.
_SALT = "visto.changes.documents"

Document = dict[str, Any]


@singledispatch
def of(row: object) -> Document:
    raise TypeError(f"A {type(row).__name__} is no part of the set-up.")


def tag(document: Document) -> str:
    """For ETag and If-Match."""
    return f'"{canonical.sha256(canonical.dumps(document))[:32]}"'


def differing(before: Document | None, after: Document | None) -> list[str]:
    before, after = before or {}, after or {}
    return [name for name in {**after, **before} if before.get(name) != after.get(name)]


@of.register
def _(team: Team) -> Document:
    return _named(team, "team", "description")


@of.register
def _(policy: Policy) -> Document:
    assert policy.current
    return {
        **_named(policy, "policy", "managed"),
        "team": policy.team_id,
        "archived": bool(policy.archived_at),
        "version": policy.current.number,
        "text": policy.current.source,
    }


@of.register
def _(agent: Agent) -> Document:
    return {
        **_named(agent, "agent", "description", "program", "handoff_tools"),
        "team": agent.team_id,
        "policy": agent.policy.name,
        **connections_of(agent),
        "archived": bool(agent.archived_at),
    }


@of.register
def _(channel: Channel) -> Document:
    return {
        **_named(channel, "channel", "kind", "group", "language", "enabled"),
        "team": channel.team_id,
        "events": sorted(channel.events),
        "sends_to": channel.hint,
        "target_digest": _digest(channel.target),
        "secret_digest": _digest(channel.secret),
        "token_digest": _digest(channel.token),
    }


@of.register
def _(person: User) -> Document:
    return {
        "type": "person",
        "name": person.username,
        "role": person.role,
        "email": person.email,
        "groups": sorted(person.actor.groups),
        "teams": sorted(person.actor.teams),
        "all_teams": person.all_teams,
        "active": person.is_active,
    }


@of.register
def _(tool: HttpTool) -> Document:
    return {
        **_named(tool, "tool", "description", "parameters", "read_only", "idempotent", "timeout"),
        "team": tool.team_id,
        "url": str(tool.url),
        "cost_usd": format_usd(tool.cost_usd),
        "secret_digest": _digest(tool.secret),
    }


@of.register
def _(upstream: Upstream) -> Document:
    return {
        **_named(upstream, "upstream", "timeout", "resources", "prompts", "enabled"),
        "team": upstream.team_id,
        "address": upstream.hint,
        "url_digest": _digest(upstream.url),
        "token_digest": _digest(upstream.token),
    }


@of.register
def _(tool: UpstreamTool) -> Document:
    return {"type": "upstream_tool", "name": str(tool), "team": tool.team_name, "definition": tool.accepted}


@of.register
def _(setup: ModelSetup) -> Document:
    plain = ("model", "base_url", "key_variable", "timeout", "tools", "system_prompt")
    return {
        "type": "model",
        "name": setup.agent.name,
        "team": setup.agent.team_id,
        **{name: getattr(setup, name) for name in plain},
        **{name: format_usd(getattr(setup, name)) for name in ("input_price", "output_price")},
    }


@of.register
def _(pause: Pause) -> Document:
    name = pause.agent.name if pause.agent else ""
    return {"type": "pause", "name": name, "team": pause.team_name, "paused_by": pause.by}


def _named(row: Any, type: str, *fields: str) -> Document:
    return {"type": type, **{name: getattr(row, name) for name in ("name", *fields)}}


def _digest(secret: object) -> str:
    """It tells two secrets apart, and says nothing of either."""
    return str(secret) and salted_hmac(_SALT, str(secret), algorithm="sha256").hexdigest()[:16]
