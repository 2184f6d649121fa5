"""Pages of a list. Nothing is counted, so a long list opens as fast as a short one."""

from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest

from visto.admin import routes

SIZE = 50


@dataclass(frozen=True)
class Rows:
    items: list[Any]
    previous: int | None
    next: int | None


def rows(request: HttpRequest, found: QuerySet[Any]) -> Rows:
    number = routes.number(request.GET.get("page", "")) or 1
    items = list(found[(number - 1) * SIZE : number * SIZE + 1])
    return Rows(items[:SIZE], number - 1 or None, number + 1 if len(items) > SIZE else None)
