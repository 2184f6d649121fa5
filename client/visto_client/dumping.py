"""Pydantic's JSON for a value, mended where it would hide an argument or differ between processes."""

import dataclasses
import json
from typing import Any

# What Pydantic writes for a secret.
MASK = "**********"


def dump(value: Any, without: set[str] | None = None) -> Any:
    """For what a model sent, so with the fields that it gave and that `exclude=True` would leave out."""
    # Whoever has such a value has Pydantic, which the client itself does not need.
    from pydantic_core import to_jsonable_python  # noqa: PLC0415

    dumped = to_jsonable_python(value, by_alias=True, exclude=without)
    if without:
        value = value.model_copy()
        value.model_fields_set.difference_update(without)
    return _mended(value, dumped, for_adapter=True)


def dump_model(model: Any) -> Any:
    """For a program's own object, whose excluded fields stay its own."""
    return _mended(model, model.model_dump(mode="json"), for_adapter=False)


def has_mask(value: Any) -> bool:
    return json.dumps(MASK) in json.dumps(value)


def _mended(value: Any, dumped: Any, *, for_adapter: bool) -> Any:
    def mended(item: Any, its_dump: Any) -> Any:
        return _mended(item, its_dump, for_adapter=for_adapter)

    if isinstance(dumped, list) and isinstance(value, set | frozenset):
        # Only numbers hash alike in every process.
        return dumped if all(isinstance(item, int | float) for item in value) else sorted(dumped, key=str)
    if isinstance(dumped, list) and isinstance(value, list | tuple) and len(value) == len(dumped):
        return [*map(mended, value, dumped)]
    if not isinstance(dumped, dict):
        return dumped
    if isinstance(value, dict):
        return {key: mended(value.get(key), item) for key, item in dumped.items()}
    if dataclasses.is_dataclass(value):
        return {key: mended(getattr(value, key, None), item) for key, item in dumped.items()}
    for name, field in getattr(type(value), "model_fields", {}).items():
        key = field.serialization_alias if field.serialization_alias in dumped else name
        if key in dumped:
            dumped[key] = mended(getattr(value, name), dumped[key])
        elif for_adapter and name in value.model_fields_set and field.exclude:
            dumped[field.alias or name] = dump(getattr(value, name))
    return dumped
