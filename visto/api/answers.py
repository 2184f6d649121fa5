"""What answers carry."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.http import HttpResponseBase, StreamingHttpResponse
from drf_spectacular.utils import extend_schema_field, extend_schema_serializer
from rest_framework import serializers
from rest_framework.renderers import JSONRenderer
from rest_framework.response import Response

from agents import batches, masking, models
from agents.hosted import tool_names
from approvals import gate
from approvals import models as approvals
from approvals.review import ways
from audit.models import Entry
from policies.engine.facts import Reading
from policies.engine.money import format_usd
from visto.api.bodies import Cost, Object
from visto_core.actors import Actor


@extend_schema_field({"type": "string", "nullable": True})
class TextOrNull(serializers.Field):
    def to_representation(self, value: Any) -> str | None:
        return str(value) or None


class Call(serializers.Serializer):
    id = serializers.UUIDField()
    run = serializers.UUIDField(source="run_id")
    number = serializers.IntegerField()
    tool_call_id = serializers.CharField()
    tool = serializers.CharField()
    arguments = Object()
    asked_arguments = serializers.SerializerMethodField(help_text="What the agent asked, if it was edited.")
    digest = serializers.CharField(source="public_digest")
    status = serializers.ChoiceField(models.CallStatus.choices)
    result = serializers.JSONField(allow_null=True)
    error = TextOrNull()
    ran = serializers.BooleanField(allow_null=True, help_text="Whether the tool ran. Null if not known yet.")
    by_model = serializers.BooleanField(help_text="Whether its result is a sub-agent's answer.")
    message = TextOrNull()
    violation = Object(allow_null=True, source="stopped_by")
    observed = Object(allow_null=True, help_text="What a policy that only observes would have raised.")
    edited = serializers.BooleanField(source="was_edited")
    policy_version = serializers.IntegerField(source="version_number", allow_null=True)
    cost_usd = Cost()
    tokens = serializers.IntegerField()
    created_at = serializers.DateTimeField()

    def get_asked_arguments(self, call: models.Call) -> dict[str, Any] | None:
        return call.asked_arguments if call.was_edited else None


class Fact(serializers.Serializer):
    name = serializers.CharField()
    tool = serializers.CharField()
    arguments = Object()
    result = serializers.JSONField(allow_null=True)
    shown = Object(help_text="The values that an approver sees.")
    at = serializers.DateTimeField(help_text="When the look-up began.")
    fetched = serializers.BooleanField(source="is_fetched", help_text="False if it is the run's own call.")


class JudgedCall(Call):
    facts = Fact(many=True, help_text="What it was last judged on. Empty for an agent.")


class ApprovalLink(serializers.Serializer):
    id = serializers.UUIDField()
    url = serializers.URLField()
    expires_at = serializers.DateTimeField()
    stale_at = serializers.DateTimeField(
        allow_null=True, help_text="After this a rule refuses the call, unless its run repeats a look-up."
    )


@extend_schema_serializer(component_name="Answer")
class DecidedCall(Call):
    decision = serializers.ChoiceField([decision.value for decision in gate.Instruction])
    approval = ApprovalLink(allow_null=True)
    by = serializers.ChoiceField(
        ["requester", "operator"], allow_null=True, help_text="Whom a `wait` is for."
    )
    summary = serializers.CharField(allow_null=True, help_text="What to ask the requester.")
    confirmation = serializers.ChoiceField(
        ["given", "prompt"], allow_null=True, help_text="Of an `allow` that rests on the requester's yes."
    )


class Question(serializers.Serializer):
    call = DecidedCall(allow_null=True)


def call(found: models.Call) -> dict[str, Any]:
    """`Call(found).data`, which took an eighth of a decision's time. A test holds the two equal."""
    return {
        "id": str(found.id),
        "run": str(found.run_id),
        "number": found.number,
        "tool_call_id": found.tool_call_id,
        "tool": found.tool,
        "arguments": found.arguments,
        "asked_arguments": found.asked_arguments if found.was_edited else None,
        "digest": found.public_digest,
        "status": found.status,
        "result": found.result,
        "error": found.error or None,
        "ran": found.ran,
        "by_model": found.by_model,
        "message": found.message or None,
        "violation": found.stopped_by,
        "observed": found.observed,
        "edited": found.was_edited,
        "policy_version": found.version_number,
        "cost_usd": format_usd(found.cost_usd),
        "tokens": found.tokens,
        "created_at": _moment(found.created_at),
    }


# One instance serves every answer, because making a serializer copies all its fields.
_moment = serializers.DateTimeField().to_representation
_link = ApprovalLink().to_representation


_fact = Fact().to_representation


def judged_call(shown: models.Call, *, to: Actor) -> dict[str, Any]:
    return {**call(shown), "facts": _facts(shown.facts.now, to)}


def _facts(readings: Iterable[Reading], to: Actor) -> list[dict[str, Any]]:
    """An agent may not be allowed to make the look-up."""
    return [] if to.is_agent else [_fact(each) for each in readings]


def answer(answer: gate.Answer) -> dict[str, Any]:
    by = None
    if answer.approval:
        by = "requester" if answer.approval.awaits_requester else "operator"
    about = call(answer.call)
    if answer.put_off:
        about["violation"] = answer.put_off.to_dict()
    return {
        **about,
        "decision": answer.decision,
        "message": answer.message or None,
        "approval": answer.approval and _link(answer.approval),
        "by": by,
        "summary": answer.question,
        "confirmation": answer.confirmation,
    }


class Tool(serializers.Serializer):
    name = serializers.CharField(help_text="What to show a model. Providers accept it.")
    policy_name = serializers.CharField(help_text="What to ask for. It is nearly always the same.")
    description = serializers.CharField()
    parameters = Object(help_text="A JSON Schema of its arguments.")


class Tools(serializers.Serializer):
    tools = Tool(many=True)


def tool(definition: dict[str, Any]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": {}, **definition.get("inputSchema", {})}
    return {
        "name": tool_names.for_models(definition["name"]),
        "policy_name": definition["name"],
        "description": definition.get("description") or "",
        "parameters": parameters,
    }


class Status(serializers.Serializer):
    status = serializers.ChoiceField(models.CallStatus.choices)


class Totals(serializers.Serializer):
    cost_usd = Cost()
    tokens = serializers.IntegerField()


class Caller(serializers.Serializer):
    agent = serializers.CharField()
    person = serializers.CharField(allow_null=True, help_text="Null for a key.")


class RunSummary(serializers.Serializer):
    id = serializers.UUIDField()
    agent = serializers.CharField()
    status = serializers.ChoiceField(models.RunStatus.choices)
    origin = serializers.ChoiceField(models.Origin.choices)
    input = serializers.CharField()
    external_id = TextOrNull()
    labels = Object()
    on_behalf_of = TextOrNull()
    proven = serializers.BooleanField(help_text="Whether that person logged in, and was not only named.")
    final_output = TextOrNull()
    error = TextOrNull()
    goal_achieved = serializers.BooleanField(allow_null=True)
    iterations = serializers.IntegerField()
    cost_usd = Cost()
    tokens = serializers.IntegerField()
    estimated_tokens = serializers.IntegerField(help_text="Those that a hosted model did not report.")
    created_at = serializers.DateTimeField()
    finished_at = serializers.DateTimeField(allow_null=True)


class Message(serializers.Serializer):
    id = serializers.CharField(source="key")
    text = serializers.CharField()
    calls_before = serializers.IntegerField(help_text="How many calls the run had when it came.")
    created_at = serializers.DateTimeField()


class Run(RunSummary):
    messages = Message(many=True, source="shown_messages")
    trajectory = JudgedCall(many=True)


class RunList(serializers.Serializer):
    results = RunSummary(many=True)
    next = serializers.URLField(allow_null=True)
    unsearched = serializers.IntegerField(help_text="Runs that a search by text has not reached yet.")


def run(found: models.Run, *, to: Actor, is_new: bool = False) -> HttpResponseBase:
    """A long one is streamed. If the database is lost meanwhile, the answer is cut short and is not JSON."""
    rows: list[Any] = [found] if is_new else [found, *found.messages.all()]
    shown, *messages = masking.shown(rows, to=to)
    shown.shown_messages, shown.trajectory, status = messages, [], 201 if is_new else 200
    document = Run(shown).data
    groups = list(batches.of(found.calls.all())) if found.iterations else []
    trajectory = (
        [judged_call(each, to=to) for each in masking.shown(calls.all(), to=to)] for calls in groups
    )
    if len(groups) <= 1:
        return Response({**document, "trajectory": next(trajectory, [])}, status=status)
    return StreamingHttpResponse(
        _pieces(document, trajectory), status=status, content_type="application/json"
    )


def _pieces(document: dict[str, Any], trajectory: Iterable[Any]) -> Iterator[bytes]:
    render, before = JSONRenderer().render, b""
    # The empty trajectory is the last field.
    yield render(document).removesuffix(b"]}")
    for calls in trajectory:
        yield before + render(calls)[1:-1]
        before = b","
    yield b"]}"


class SeenCall(serializers.Serializer):
    id = serializers.UUIDField()
    number = serializers.IntegerField()


class SeenKind(serializers.Serializer):
    rule = serializers.CharField()
    kind = serializers.CharField()
    calls = SeenCall(many=True, help_text="The run's latest calls of this kind, when this one was held.")
    more = serializers.BooleanField(help_text="The run has earlier ones too.")
    this_call = serializers.BooleanField(help_text="The held call is of this kind itself.")


class Approval(ApprovalLink):
    run = serializers.UUIDField(source="call.run_id")
    call = serializers.UUIDField(source="call_id")
    agent = serializers.CharField(source="call.run.agent")
    tool = serializers.CharField(source="call.tool")
    arguments = Object(source="call.arguments")
    digest = serializers.CharField(source="call.shown_digest", help_text="What a vote must name.")
    facts = Fact(many=True, source="call.facts.now", help_text="Empty for an agent.")
    facts_before = Fact(many=True, source="call.facts.before", help_text="Until they last changed.")
    status = serializers.ChoiceField(approvals.ApprovalStatus.choices)
    created_at = serializers.DateTimeField()
    decided_at = serializers.DateTimeField(allow_null=True)
    decided_by = serializers.CharField(allow_null=True)
    comment = serializers.CharField()
    votes = serializers.ListField(child=serializers.CharField(), source="voters")
    confirmed = serializers.BooleanField(allow_null=True, help_text="The requester's answer, if any.")
    demands = Object(source="demands_json", help_text="The terms of each rule that asks.")
    grant = serializers.UUIDField(source="grant_id", allow_null=True, help_text="The one given with it.")
    final = serializers.BooleanField(source="is_final", help_text="It was rejected for the rest of the run.")
    may_have_run = serializers.SerializerMethodField(help_text="Its run was restored from a backup.")
    seen = serializers.SerializerMethodField(help_text="How the run met each kind of a rule with `seen`.")

    @extend_schema_field(SeenKind(many=True))
    def get_seen(self, approval: approvals.Approval) -> list[dict[str, Any]]:
        return ways.met(approval)

    def get_may_have_run(self, approval: approvals.Approval) -> bool:
        return approval.run.restored_at is not None


_approval = Approval().to_representation


def approval_list(found: Iterable[approvals.Approval], *, to: Actor) -> list[dict[str, Any]]:
    hidden: dict[str, Any] = {"facts": [], "facts_before": []} if to.is_agent else {}
    return [{**_approval(shown), **hidden} for shown in masking.shown(found, to=to)]


def approval(found: approvals.Approval, *, to: Actor) -> dict[str, Any]:
    return approval_list([found], to=to)[0]


class AuditEntry(serializers.ModelSerializer):
    data = Object(allow_null=True)  # type: ignore[assignment]

    class Meta:
        model = Entry
        fields = ["sequence", "at", "action", "actor", "agent", "run", "call", "tool", "code", "data", "hash"]


class Problem(serializers.Serializer):
    type = serializers.CharField()
    title = serializers.CharField()
    status = serializers.IntegerField()
    detail = serializers.CharField()
