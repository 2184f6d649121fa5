"""Which columns hold people's data. Masking, erasure and the search for a person all follow these marks.

    comment = personal(models.TextField(blank=True))

A mark is no part of the schema, so it needs no migration.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any, TypeVar

from django.db import models

Column = TypeVar("Column", bound="models.Field[Any, Any]")

ERASED = "[erased]"
HOW_TO_MARK = """\
Wrap each field in a mark from visto_core.personal_data, like `note = personal(models.TextField())`:
  personal       text from a person, an agent or a tool. It is masked and searched, and erasure empties it
  personal_id    an id that a runtime chose. Erasure puts a keyed digest in its place
  personal_copy  a working copy or a digest of such text. Erasure deletes the whole row
  own            only what Visto or an admin wrote, which names nobody. It is shown as it is, and kept
No migration is needed."""


class Holds(Enum):
    TEXT = auto()
    ID = auto()
    COPY = auto()
    OWN = auto()


@dataclass(frozen=True)
class Mark:
    holds: Holds
    # What erasure leaves in the column.
    erased: Any = None
    # It is a JSON object whose outer keys are Visto's, such as a violation.
    is_record: bool = False
    # Whether the search for a person reads it.
    is_searched: bool = True


def personal(column: Column, *, erased: Any = None, is_record: bool = False) -> Column:
    """Mark text from a person, an agent or a tool. Erasure leaves `erased`, or else the column's default."""
    if erased is None:
        erased = column.get_default()
    if erased is None and not column.null:
        raise TypeError("This column has no default. Say what erasure leaves in it, with erased=.")
    return _marked(column, Mark(Holds.TEXT, erased, is_record))


def personal_id(column: Column) -> Column:
    """Mark an id that a runtime chose. Erasure leaves a keyed digest, by which a retry is still known."""
    return _marked(column, Mark(Holds.ID))


def personal_copy(column: Column, *, is_searched: bool = True) -> Column:
    """Mark a working copy or a digest of people's data. Erasure deletes the row.

    Only a column that is made wholly from others may be left out of the search.
    """
    return _marked(column, Mark(Holds.COPY, is_searched=is_searched))


def own(column: Column) -> Column:
    """Mark what only Visto or an admin wrote. It is never masked, searched or erased."""
    return _marked(column, Mark(Holds.OWN))


def mark_of(column: "models.Field[Any, Any]") -> Mark:
    """A column that has no mark is taken for a copy, so that it is masked. A test fails on it."""
    return vars(column).get("visto_mark", Mark(Holds.COPY))


@cache
def columns(model: Any, *holds: Holds) -> list["models.Field[Any, Any]"]:
    """Return the model's columns that have one of these marks."""
    marked = [column for column in model._meta.concrete_fields if "visto_mark" in vars(column)]
    return [column for column in marked if mark_of(column).holds in holds]


@cache
def unmarked(model: Any) -> list["models.Field[Any, Any]"]:
    """Return the columns of text that lack a mark. One with fixed choices needs none."""
    texts = [column for column in model._meta.concrete_fields if is_text(column) and not column.choices]
    return [column for column in texts if "visto_mark" not in vars(column)]


def is_text(column: "models.Field[Any, Any]") -> bool:
    return isinstance(column, models.CharField | models.TextField | models.JSONField | models.BinaryField)


def is_json_text(column: "models.Field[Any, Any]") -> bool:
    return isinstance(column, models.TextField) and column.name.endswith("_json")


def _marked(column: Column, mark: Mark) -> Column:
    vars(column)["visto_mark"] = mark
    return column
