"""The part of an upstream tool's schema that Visto checks."""

import json
from functools import lru_cache

from policies.engine import foreign_schemas
from policies.engine.schemas import Schema


def schema_of(accepted_json: str) -> Schema:
    return _read(accepted_json)[0]


def unchecked_keywords(accepted_json: str) -> list[str]:
    """Return the place of each keyword that only the upstream checks, such as `properties.to.format`."""
    return list(_read(accepted_json)[1])


@lru_cache(maxsize=256)
def _read(accepted_json: str) -> tuple[Schema, list[str]]:
    document, dropped = foreign_schemas.checkable_part(json.loads(accepted_json or "{}").get("inputSchema"))
    return Schema(document), dropped
