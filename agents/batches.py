"""Reading a run's calls in flat memory. It may have 10,000, of up to a few megabytes each."""

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any

from django.db.models import BigIntegerField, Func, QuerySet

from agents.models import Call

_BYTES = 500_000
# What a row takes besides its text.
_ROW = 2000
_TEXTS = ("arguments_json", "asked_json", "result_json", "error", "violation_json", "message", "reason")


class Bytes(Func):
    """PostgreSQL knows this without reading the text."""

    function = "octet_length"
    output_field = BigIntegerField()

    def as_sqlite(self, compiler: Any, connection: Any, **kwargs: Any) -> Any:
        return self.as_sql(compiler, connection, template="length(CAST(%(expressions)s AS BLOB))")


def of(calls: QuerySet[Call]) -> Iterator[QuerySet[Call]]:
    """Some calls of one run, in order. No cursor or transaction is held between batches."""
    calls = calls.order_by("number")
    first, total = 0, 0
    for number, size in calls.values_list("number", reduce(add, map(Bytes, _TEXTS))):
        if total > _BYTES:
            yield calls.filter(number__gte=first, number__lt=number)
            first, total = number, 0
        total += size + _ROW
    if total:
        yield calls.filter(number__range=(first, number))
