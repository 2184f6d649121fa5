"""What requests may carry."""

from datetime import timedelta
from decimal import Decimal
from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from agents.models.messages import LONGEST_MESSAGE
from approvals.grants.terms import MOST_USES, GrantTerms, Scope
from approvals.models import Asking
from policies.engine.money import MAX_USD, format_usd, usd
from policies.engine.patterns import TOOL_NAME
from policies.format import fields

OPTIONAL: dict[str, Any] = {"required": False, "allow_null": True}
MAX_TOKENS = 10**12
MAX_WAIT = 60


class Text(serializers.CharField):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(trim_whitespace=False, allow_blank=not kwargs.get("required", True), **kwargs)


@extend_schema_field({"type": "string"})
class Reported(serializers.Field):
    """Text about something that has happened. It is escaped when stored, never refused for its characters."""

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            raise serializers.ValidationError("This must be a string.")
        return data


@extend_schema_field(OpenApiTypes.ANY)
class Anything(serializers.Field):
    """Unlike JSONField, it takes NaN: a result is made storable, never refused."""

    def to_internal_value(self, data: Any) -> Any:
        return data


@extend_schema_field({"type": "object", "additionalProperties": {}})
class Object(serializers.Field):
    def to_internal_value(self, data: Any) -> dict[str, Any]:
        if not isinstance(data, dict):
            raise serializers.ValidationError("This must be a JSON object.")
        return data

    def to_representation(self, value: Any) -> Any:
        return value


@extend_schema_field(
    {
        "oneOf": [
            {"type": "string", "pattern": r"^[0-9]{1,9}(\.[0-9]+)?$"},
            {"type": "number", "minimum": 0, "maximum": int(MAX_USD)},
        ],
        "example": "0.10",
    }
)
class Cost(serializers.Field):
    def to_internal_value(self, data: Any) -> Decimal:
        try:
            return usd(data)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None

    def to_representation(self, value: Decimal) -> str:
        return format_usd(value)


class Body(serializers.Serializer):
    """An unknown field is refused, because it is most often a known one misspelt. Null means left out."""

    def to_internal_value(self, data: Any) -> dict[str, Any]:
        if unknown := [key for key in data if key not in self.fields]:
            raise serializers.ValidationError({ascii(unknown[0])[1:-1][:80]: "This field is unknown."})
        return {key: value for key, value in super().to_internal_value(data).items() if value is not None}


class StartRun(Body):
    input = Text(**OPTIONAL)
    external_id = Text(max_length=255, **OPTIONAL)
    labels = Object(**OPTIONAL)
    on_behalf_of = Text(max_length=254, **OPTIONAL)

    def validate_labels(self, labels: dict[str, Any] | None) -> dict[str, Any] | None:
        if labels and not are_labels(labels):
            raise serializers.ValidationError("Give at most 64 labels, each a string, number or boolean.")
        return labels


def are_labels(labels: dict[str, Any]) -> bool:
    return len(labels) <= 64 and not any(isinstance(value, dict | list) for value in labels.values())


def tool_name() -> serializers.RegexField:
    invalid = "Use 1 to 128 of A-Z a-z 0-9 _ . : / -"
    return serializers.RegexField(
        rf"^{TOOL_NAME.pattern}\Z", trim_whitespace=False, error_messages={"invalid": invalid}
    )


class Ask(Body):
    tool_call_id = Text(max_length=255)
    tool = tool_name()
    arguments = Object()
    attempt = Text(max_length=255, **OPTIONAL)
    cost_usd = Cost(**OPTIONAL)
    tokens = serializers.IntegerField(min_value=0, max_value=MAX_TOKENS, **OPTIONAL)
    reason = Text(**OPTIONAL)
    asking = serializers.ChoiceField(
        Asking.values, help_text="How the runtime can ask the requester. `relay` if left out.", **OPTIONAL
    )


class Result(Body):
    result = Anything(**OPTIONAL)
    error = Reported(**OPTIONAL)
    ran = serializers.BooleanField(help_text="False, with an error, if the tool did nothing.", **OPTIONAL)
    by_model = serializers.BooleanField(help_text="True if the result is a sub-agent's answer.", **OPTIONAL)
    arguments = Object(help_text="What the tool really got. A difference is an audit entry.", **OPTIONAL)
    cost_usd = Cost(**OPTIONAL)
    tokens = serializers.IntegerField(min_value=0, max_value=MAX_TOKENS, **OPTIONAL)

    def to_internal_value(self, data: Any) -> dict[str, Any]:
        attrs = super().to_internal_value(data)
        # A null result is a result, unless it comes with an error.
        if "result" in attrs if "error" in attrs else "result" not in data:
            raise serializers.ValidationError({"result": "Give either result or error."})
        if attrs.get("ran") is False and "error" not in attrs:
            raise serializers.ValidationError({"ran": "A tool that did not run has an error, not a result."})
        return attrs


class Usage(Body):
    id = Text(max_length=255, help_text="A repeated id counts once.")
    cost_usd = Cost(**OPTIONAL)
    tokens = serializers.IntegerField(min_value=0, max_value=MAX_TOKENS, **OPTIONAL)


class AddMessage(Body):
    id = Text(max_length=255, help_text="A repeated id counts once.")
    text = Reported(help_text="What the user said, and never a model's words.")

    def validate_text(self, text: str) -> str:
        if len(text) > LONGEST_MESSAGE:
            raise serializers.ValidationError(f"Give at most {LONGEST_MESSAGE:,} characters.")
        return text


class FinishRun(Body):
    final_output = Reported(**OPTIONAL)
    error = Reported(**OPTIONAL)
    goal_achieved = serializers.BooleanField(**OPTIONAL)


@extend_schema_field({"type": "string", "example": "2h"})
class Length(serializers.Field):
    def to_internal_value(self, data: Any) -> timedelta:
        try:
            return fields.duration(data)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None

    def to_representation(self, value: timedelta) -> str:
        return fields.format_duration(value)


@extend_schema_field({"type": "object", "additionalProperties": {"type": "number", "minimum": 0}})
class Bounds(Object):
    pass


class NewGrant(Body):
    uses = serializers.IntegerField(
        min_value=1, max_value=MOST_USES, help_text="How many later calls it covers.", **OPTIONAL
    )
    scope = serializers.ChoiceField(Scope.values, help_text="The run, if left out.", **OPTIONAL)
    vary = serializers.ListField(child=Reported(), help_text="Arguments that may be anything.", **OPTIONAL)
    at_most = Bounds(help_text="Arguments that may be from 0 to a bound. It needs `uses`.", **OPTIONAL)

    def get_fields(self) -> dict[str, Any]:
        # Python keeps the name for itself.
        return {"for": Length(source="lasts", help_text="How long it lasts."), **super().get_fields()}

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, dict):
            raise serializers.ValidationError(["This must be a JSON object."])
        return GrantTerms(**super().to_internal_value(data))


class Approve(Body):
    digest = Text(max_length=128)
    arguments = Object(help_text="An edit: all the arguments, as they should be.", **OPTIONAL)
    comment = Text(max_length=4000, **OPTIONAL)
    grant = NewGrant(help_text="Also approve later calls like this one.", **OPTIONAL)
    trust = serializers.ListField(
        child=serializers.UUIDField(),
        help_text="The ids of finished calls whose results you have read, and vouch for.",
        **OPTIONAL,
    )


class Reject(Body):
    digest = Text(max_length=128, **OPTIONAL)
    comment = Text(max_length=4000, **OPTIONAL)
    final = serializers.BooleanField(help_text="Refuse the same call for the rest of the run.", **OPTIONAL)


class Confirm(Body):
    digest = Text(max_length=128)


class Decline(Body):
    digest = Text(max_length=128, **OPTIONAL)


class Page(serializers.Serializer):
    limit = serializers.IntegerField(min_value=1, required=False)


class Wait(serializers.Serializer):
    timeout = serializers.FloatField(
        min_value=0, default=25, help_text=f"Seconds. More than {MAX_WAIT} is cut to it."
    )

    def validate_timeout(self, timeout: float) -> float:
        if timeout != timeout:
            raise serializers.ValidationError("This must be a number.")
        return min(timeout, MAX_WAIT)
