"""The requests and answers about the set-up, other than the kinds' own."""

from typing import Any

from rest_framework import serializers

from agents import expiry
from agents.models import Agent as AgentRow
from approvals.notifications.models import Kind
from approvals.tuning.comparison import Comparison, Shift
from visto.api.bodies import OPTIONAL, Body, Text
from visto.setup import documents, resources
from visto.setup.kinds import RESOURCES
from visto.setup.kinds.description import flag
from visto.setup.resources import Item, Outcome
from visto_core.actors import Actor

MOST_ITEMS = 1000
Agent: Any = RESOURCES["agents"].shape


class RestoreRisk(serializers.Serializer):
    kind = serializers.CharField()
    text = serializers.CharField()
    details = serializers.ListField(child=serializers.CharField())


class ResumedAgent(Agent):
    restore_risks = RestoreRisk(
        many=True, read_only=True, help_text="While a restore keeps all agents paused."
    )


class Folder(Body):
    def get_fields(self) -> dict[str, Any]:
        lists = {
            plural: kind.shape(many=True, required=False)
            for plural, kind in RESOURCES.items()
            if kind.has_files
        }
        return {**lists, "dry_run": flag("Change nothing, and backtest the policies.")}

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        described = [(kind, fields) for kind in RESOURCES for fields in given.get(kind, ())]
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
        derived = {field.name for field in RESOURCES[each.kind].fields if field.is_derived}
        return [name.removesuffix("_digest") for name in names if name not in derived]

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
