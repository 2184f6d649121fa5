"""The set-up in requests and answers. What a GET gives can be changed, and sent back by PUT."""

from typing import Any

from django.conf import settings
from rest_framework import serializers

from agents import expiry, pauses
from agents.hosted import registry
from agents.hosted.programs import MODEL
from agents.models import Agent as AgentRow
from approvals.notifications import by_slack
from approvals.notifications.models import OFFERED, Kind
from approvals.tuning.comparison import Comparison, Shift
from visto.accounts.models import Role
from visto.api.bodies import OPTIONAL, Body, Text
from visto.setup import documents, resources
from visto.setup.resources import Item, Outcome
from visto_core.actors import Actor

MOST_ITEMS = 1000
_WEBHOOK_SECRET = r"whsec_(?:[A-Za-z0-9+/]{4}){8,21}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"


def _names() -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(max_length=150), max_length=1000, **OPTIONAL)


class Described(Body):
    name = serializers.CharField(
        max_length=150, required=False, help_text="In a PUT, the one in the address."
    )


class OfATeam(Described):
    team = serializers.CharField(max_length=64, help_text="Null is no team. Left out, it stays.", **OPTIONAL)

    def to_internal_value(self, data: Any) -> dict[str, Any]:
        return {**({"team": None} if "team" in data else {}), **super().to_internal_value(data)}


class Team(Described):
    description = Text(max_length=200, **OPTIONAL)


class Policy(OfATeam):
    text = Text(help_text="The policy, in YAML or JSON.", **OPTIONAL)
    managed = serializers.BooleanField(help_text="It is kept in files, so no page changes it.", **OPTIONAL)
    version = serializers.IntegerField(read_only=True)
    archived = serializers.BooleanField(read_only=True)


class Agent(OfATeam):
    policy = serializers.CharField(max_length=64, **OPTIONAL)
    description = Text(max_length=200, **OPTIONAL)
    program = Text(max_length=64, help_text="Of a hosted agent. It never changes.", **OPTIONAL)
    handoff_tools = _names()
    upstreams = _names()
    unprefixed = Text(
        max_length=32, help_text="The one upstream whose tools keep their own names.", **OPTIONAL
    )
    archived = serializers.BooleanField(help_text="Archiving revokes its keys.", **OPTIONAL)
    paused = serializers.BooleanField(read_only=True)

    def validate_program(self, program: str | None) -> str | None:
        if program and program not in (known := [*registry.programs, MODEL]):
            raise serializers.ValidationError(f"Use one of {', '.join(known)}.")
        return program


class RestoreRisk(serializers.Serializer):
    kind = serializers.CharField()
    text = serializers.CharField()
    details = serializers.ListField(child=serializers.CharField())


class ResumedAgent(Agent):
    restore_risks = RestoreRisk(
        many=True, read_only=True, help_text="While a restore keeps all agents paused."
    )


class Upstream(OfATeam):
    url = Text(max_length=2000, write_only=True, **OPTIONAL)
    address = serializers.CharField(read_only=True, help_text="The start of the URL.")
    token = Text(max_length=8000, write_only=True, help_text="Sent to it as a bearer token.", **OPTIONAL)
    timeout = serializers.IntegerField(min_value=1, max_value=900, help_text="In seconds.", **OPTIONAL)
    resources = serializers.BooleanField(**OPTIONAL)
    prompts = serializers.BooleanField(**OPTIONAL)
    enabled = serializers.BooleanField(**OPTIONAL)


class Channel(OfATeam):
    kind = serializers.ChoiceField(Kind.choices, **OPTIONAL)
    target = Text(
        max_length=2000, write_only=True, help_text="Addresses, a URL, or a Slack channel's ID.", **OPTIONAL
    )
    sends_to = serializers.CharField(read_only=True, help_text="The addresses, or the start of the URL.")
    secret = serializers.RegexField(
        f"^(?:{_WEBHOOK_SECRET}|{by_slack.SECRET})$",
        help_text="A webhook's signing secret. If a new one is given none, the answer has one, once. "
        "For Slack, the app's signing secret or its app-level token.",
        error_messages={
            "invalid": "Write whsec_ and then 24 to 64 random bytes in base64. "
            "For Slack, give the app's signing secret or its app-level token."
        },
        **OPTIONAL,
    )
    token = Text(max_length=300, write_only=True, help_text="A Slack app's bot token.", **OPTIONAL)
    events = serializers.ListField(
        child=serializers.ChoiceField([each.value for each in OFFERED]), **OPTIONAL
    )
    group = Text(max_length=150, **OPTIONAL)
    language = serializers.ChoiceField(settings.LANGUAGES, **OPTIONAL)
    enabled = serializers.BooleanField(**OPTIONAL)

    def validate_events(self, events: list[str] | None) -> list[str] | None:
        return events and [each.value for each in OFFERED if each in events]


class Person(Described):
    role = serializers.ChoiceField(Role.choices, **OPTIONAL)
    email = Text(max_length=254, **OPTIONAL)
    groups = _names()
    teams = _names()
    all_teams = serializers.BooleanField(help_text="False if left out where `teams` names any.", **OPTIONAL)
    active = serializers.BooleanField(**OPTIONAL)


SHAPES: dict[str, type[Described]] = {
    "teams": Team,
    "policies": Policy,
    "agents": Agent,
    "upstreams": Upstream,
    "channels": Channel,
    "people": Person,
}


def shown(kind: str, row: Any) -> dict[str, Any]:
    document = documents.of(row)
    if kind == "agents":
        document["paused"] = pauses.is_paused(row.pk)
    return {name: document[name] for name in SHAPES[kind]._declared_fields if name in document}


class Folder(Body):
    teams = Team(many=True, required=False)
    policies = Policy(many=True, required=False)
    agents = Agent(many=True, required=False)
    upstreams = Upstream(many=True, required=False)
    channels = Channel(many=True, required=False)
    dry_run = serializers.BooleanField(help_text="Change nothing, and backtest the policies.", **OPTIONAL)

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        described = [(kind, fields) for kind in SHAPES for fields in given.get(kind, ())]
        if len(described) > MOST_ITEMS:
            raise serializers.ValidationError(f"Describe at most {MOST_ITEMS:,} things at once.")
        for kind, fields in described:
            if "name" not in fields:
                raise serializers.ValidationError({kind: "Each needs a name."})
            if fields.get("kind") == Kind.WEBHOOK and "secret" not in fields:
                # One that Visto made would have to be printed, into the log of a CI job.
                raise serializers.ValidationError({f"{kind}/{fields['name']}": "A webhook needs its secret."})
        items = [Item(kind=kind, name=fields.pop("name"), fields=fields) for kind, fields in described]
        return {"items": items, "dry_run": given.get("dry_run", False)}


class Shifted(serializers.Serializer):
    shift = serializers.ChoiceField([each.value for each in Shift])
    tool = serializers.CharField()
    calls = serializers.IntegerField()


class Backtest(serializers.Serializer):
    agent = serializers.CharField()
    runs = serializers.IntegerField()
    calls = serializers.IntegerField()
    runs_left_out = serializers.IntegerField(help_text="Older runs, which were not replayed.")
    newly_allowed = serializers.IntegerField()
    shifts = Shifted(many=True)


def backtests(found: list[tuple[AgentRow, Comparison]]) -> list[dict[str, Any]]:
    return [
        {
            "agent": agent.name,
            **{name: getattr(report, name) for name in ("runs", "calls", "runs_left_out", "newly_allowed")},
            "shifts": [
                {"shift": shift, "tool": tool, "calls": calls} for shift, tool, calls in report.shifts
            ],
        }
        for agent, report in found
    ]


class Result(serializers.Serializer):
    kind = serializers.CharField()
    name = serializers.CharField()
    result = serializers.ChoiceField(["added", "changed", "unchanged"])
    differences = serializers.ListField(child=serializers.CharField(), help_text="The fields that changed.")


class Applied(serializers.Serializer):
    results = Result(many=True)
    backtests = Backtest(many=True, required=False, help_text="Of a dry run.")


def applied(items: list[Item], dry_run: bool, *, by: Actor) -> dict[str, Any]:
    """From a `Folder` to its `Applied`."""
    if not dry_run:
        return {"results": _results(resources.apply(items, by=by))}
    outcomes, compared = resources.preview(items, by=by)
    return {"results": _results(outcomes), "backtests": backtests(compared)}


def _results(outcomes: list[Outcome]) -> list[dict[str, Any]]:
    def differences(each: Outcome) -> list[str]:
        names = documents.differing(each.before, each.after) if each.before else []
        return [
            name.removesuffix("_digest") for name in names if name not in ("version", "sends_to", "address")
        ]

    return [
        {
            "kind": each.kind,
            "name": each.after["name"],
            "result": each.result,
            "differences": differences(each),
        }
        for each in outcomes
    ]


class NewKey(Body):
    expires = Text(
        max_length=32, help_text="A length of time like 90d, or a day like 2030-01-31.", **OPTIONAL
    )

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        return {"expires_at": expiry.read(given.get("expires", ""))}


class Key(serializers.Serializer):
    key = serializers.CharField(help_text="It is not shown again.")
    expires_at = serializers.DateTimeField(allow_null=True)


class ProposalLink(serializers.Serializer):
    id = serializers.IntegerField()
    url = serializers.URLField()


class Proposed(serializers.Serializer):
    """Under dual control. Nothing has changed yet, except that those in `switched_off` are."""

    proposal = ProposalLink()
    switched_off = serializers.ListField(child=serializers.CharField(), required=False)
