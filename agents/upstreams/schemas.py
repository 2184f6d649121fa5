"""The part of an upstream tool's schema that Visto checks."""

import json
from functools import lru_cache

from policies import schemas


@lru_cache(maxsize=256)
def schema_of(accepted_json: str) -> schemas.Schema:
    return schemas.Schema(schemas.checkable_part(json.loads(accepted_json).get("inputSchema")))
