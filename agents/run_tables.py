"""The tables that belong to a run. They are found by their foreign keys, so nobody lists them."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db.models import QuerySet

from agents.models import Run


@dataclass(frozen=True)
class RunTable:
    model: Any
    # The lookup that leads from a row to its run's id.
    path: str

    def rows_of(self, runs: Collection[UUID]) -> QuerySet[Any]:
        return self.model._default_manager.filter(**{f"{self.path}__in": runs})


@cache
def all_tables() -> list[RunTable]:
    """Return the runs' own table first, and then the others, nearest first."""
    tables = []
    for model in apps.get_models():
        # A key that every row has says whose the row is. One that may be empty counts only if there is none.
        path = _path_to_run(model, through_null=False) or _path_to_run(model, through_null=True)
        if path:
            tables.append(RunTable(model, path))
    return sorted(tables, key=lambda table: (table.model is not Run, table.path.count("__")))


def _path_to_run(start: Any, *, through_null: bool) -> str | None:
    ways: deque[tuple[Any, list[str]]] = deque([(start, [])])
    seen = {start}
    while ways:
        model, steps = ways.popleft()
        if model is Run:
            return "__".join(steps) or "pk"
        for key in model._meta.concrete_fields:
            if key.is_relation and key.related_model not in seen and (through_null or not key.null):
                seen.add(key.related_model)
                ways.append((key.related_model, [*steps, key.name]))
    return None
