"""A call to a service, as JSON, so that it can be made later."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from django.apps import apps
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.utils.module_loading import import_string

from visto_core.actors import Actor

# Stored proposals name a service by where it was when they were made.
_MOVED = {
    "visto.changes.resources.put": "visto.setup.resources.put",
    "visto.changes.resources.apply": "visto.setup.resources.apply",
}


def freeze(service: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """Without its `by`."""
    frozen = {
        "service": f"{service.__module__}.{service.__name__}",
        "args": _frozen(args),
        "kwargs": {name: _frozen(value) for name, value in kwargs.items() if name != "by"},
    }
    return json.dumps(frozen, cls=DjangoJSONEncoder)


def make(write: str, *, by: Actor, seconded_by: str) -> Any:
    """On rows that are read afresh."""
    frozen = json.loads(write)
    kwargs = {name: _thawed(value) for name, value in frozen["kwargs"].items()}
    service = import_string(_MOVED.get(frozen["service"], frozen["service"]))
    return service(*_thawed(frozen["args"]), **kwargs, by=replace(by, seconded_by=seconded_by))


def _frozen(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, models.Model):
        return {"row": _frozen_row(value)}
    if isinstance(value, datetime):
        return {"moment": value.isoformat()}
    if isinstance(value, UUID):
        return {"uuid": str(value)}
    if isinstance(value, dict):
        return {"json": value}
    return [_frozen(each) for each in value]


def _thawed(value: Any) -> Any:
    match value:
        case {"row": row}:
            return _thawed_row(**row)
        case {"moment": moment}:
            return datetime.fromisoformat(moment)
        case {"uuid": uuid}:
            return UUID(uuid)
        case {"json": plain}:
            return plain
        case list():
            return [_thawed(each) for each in value]
    return value


def _frozen_row(row: models.Model) -> dict[str, Any]:
    """Only what the caller has set, so that a login or a call meanwhile is not undone."""
    stored = type(row)._default_manager.filter(pk=row.pk).first()
    fields = {
        each.attname: value
        for each in row._meta.concrete_fields
        for value in [each.value_from_object(row)]
        if not stored or value != each.value_from_object(stored)
    }
    return {"table": row._meta.label, "key": stored and stored.pk, "fields": fields}


def _thawed_row(table: str, key: Any, fields: dict[str, Any]) -> models.Model:
    model: Any = apps.get_model(table)
    row = model() if key is None else model._default_manager.get(pk=key)
    for name, value in fields.items():
        setattr(row, name, None if value is None else model._meta.get_field(name).to_python(value))
    return row
