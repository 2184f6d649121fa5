"""Pages of a list. Nothing is counted, so a long list opens as fast as a short one."""

from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest

SIZE = 50


@dataclass(frozen=True)
class Rows:
    items: list[Any]
    previous: int | None
    next: int | None


def rows(request: HttpRequest, found: QuerySet[Any]) -> Rows:
    asked = request.GET.get("page", "")
    number = max(int(asked), 1) if asked.isdecimal() and len(asked) < 7 else 1
    items = list(found[(number - 1) * SIZE : number * SIZE + 1])
    return Rows(items[:SIZE], number - 1 or None, number + 1 if len(items) > SIZE else None)
