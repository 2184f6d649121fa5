"""How a kind of set-up is described."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from django.utils.crypto import salted_hmac
from django.utils.translation import gettext_lazy as _
from rest_framework import serializers

from visto.accounts import teams
from visto.api.bodies import OPTIONAL, Body, Text
from visto.setup.documents import Document
from visto_core.actors import Actor

# A change would void what was made with it.
_SALT = "visto.changes.documents"


@dataclass(frozen=True)
class Field:
    """One value of a kind. Unless it says otherwise, it is the column of the same name."""

    name: str
    label: object
    # What requests and files may give. A field with none is only in proposals.
    api: serializers.Field | None = None
    _keywords: KW_ONLY
    column: str = ""
    # With this and no `column`, it is for the kind's `store` to set.
    read: Callable[[Any], Any] | None = None
    # Checks or tidies what was given, after `api` has.
    clean: Callable[[Any], Any] | None = None
    # Reads the other ways in which a file may write it.
    from_file: Callable[[Any], Any] | None = None
    # What a file means by leaving it out. With none, it stays as it is.
    default: Any = None
    is_required: bool = False
    # Only its digest is kept in a document, and a file may name a variable that holds it.
    is_secret: bool = False
    # A file gives the name of another beside it, which this reads.
    from_path: Callable[[Path], Any] | None = None
    # It changes only because another field does.
    is_derived: bool = False
    # It is in answers, but neither a proposal nor an ETag depends on it.
    is_live: bool = False
    # A proposal shows the lines that differ.
    is_long: bool = False

    def value_of(self, row: Any) -> Any:
        return self.read(row) if self.read else getattr(row, self.column or self.name)


@dataclass(frozen=True)
class Kind:
    """A part of the set-up that a proposal can change."""

    type: str
    model: Any
    fields: Sequence[Field]

    def document(self, row: Any) -> Document:
        document = {"type": self.type}
        for field in self.fields:
            if field.is_secret:
                document[f"{field.name}_digest"] = _digest(field.value_of(row))
            elif not field.is_live:
                document[field.name] = field.value_of(row)
        return document


@dataclass(frozen=True, kw_only=True)
class Resource(Kind):
    """A kind that also has routes in the API, and a place in a folder of files."""

    plural: str
    # Takes the row or None, its name and the fields that were given, and calls the kind's services.
    store: Callable[["Resource", Any, str, dict[str, Any], Actor], None]
    # The column that names a row.
    named_by: str = "name"
    # The column by which a list is narrowed to one team.
    team_filter: str = "team"
    prefetch: Sequence[str] = ()
    has_files: bool = True
    # An agent may use only what is of its own team or of none.
    is_used_by_agents: bool = False

    @cached_property
    def shape(self) -> Any:
        """The serializer of its requests and answers."""
        members: dict[str, Any] = {field.name: field.api for field in self.fields if field.api is not None}
        for field in self.fields:
            if field.clean:
                members[f"validate_{field.name}"] = staticmethod(field.clean)
        return type(self.type.capitalize(), (_Shape,), members)

    def shown(self, row: Any) -> dict[str, Any]:
        """Return what a GET gives, which can be changed and sent back by PUT."""
        public = [field for field in self.fields if field.api is not None and not field.is_secret]
        return {field.name: field.value_of(row) for field in public}

    def assign(self, row: Any, given: Mapping[str, Any], by: Actor) -> bool:
        """Set the columns that were given, without saving. Return whether anything is new."""
        differs = row.pk is None
        for field in self.fields:
            if field.name in given and (field.column or not field.read):
                value = team_named(given["team"], by) if field is TEAM else given[field.name]
                differs = differs or getattr(row, field.column or field.name) != value
                setattr(row, field.column or field.name, value)
        return differs


class _Shape(Body):
    def to_internal_value(self, data: Any) -> dict[str, Any]:
        # A null team is no team, where any other null is a field left out.
        no_team = {"team": None} if "team" in data else {}
        return no_team | super().to_internal_value(data)


def lowered(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def names() -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(max_length=150), max_length=1000, **OPTIONAL)


def flag(help_text: str | None = None) -> serializers.BooleanField:
    return serializers.BooleanField(help_text=help_text, **OPTIONAL)


def team_named(name: str | None, by: Actor) -> str | None:
    if name is None:
        return None
    # First, so that another's team and an unknown one get the same answer.
    by.require_team(name.lower())
    return teams.known([name])[0]


def _digest(secret: object) -> str:
    """It tells two secrets apart, and says nothing of either."""
    return str(secret) and salted_hmac(_SALT, str(secret), algorithm="sha256").hexdigest()[:16]


NAME = Field(
    "name",
    _("Name"),
    serializers.CharField(max_length=150, required=False, help_text="In a PUT, the one in the address."),
)
TEAM = Field(
    "team",
    _("Team"),
    serializers.CharField(max_length=64, help_text="Null is no team. Left out, it stays.", **OPTIONAL),
    column="team_id",
    from_file=lowered,
)
DESCRIPTION = Field("description", _("Description"), Text(max_length=200, **OPTIONAL), default="")
ENABLED = Field("enabled", _("Switched on"), flag(), default=True)
