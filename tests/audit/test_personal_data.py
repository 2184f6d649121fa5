"""Every column and every kind of entry is found by introspection, so a new one is tried at once."""

from uuid import uuid4

import pytest
from django.db import models, transaction

from agents import masking, run_tables
from agents.models import Run, RunData
from approvals.upkeep import erasure, person_search
from audit import log
from audit.actions import Action
from audit.models import Entry
from tests.audit.conftest import tables_with
from visto_core import clock, personal_data
from visto_core.actors import COMMAND_LINE
from visto_core.personal_data import Holds

NAME = "Zuleika"
_BY_TYPE = {
    models.CharField: lambda: uuid4().hex[:8],
    models.TextField: lambda: "{}",
    models.JSONField: list,
    models.BinaryField: bytes,
    models.DateTimeField: clock.now,
    models.BooleanField: bool,
    models.UUIDField: uuid4,
    models.Field: lambda: 1,
}


def row_of(model, run):
    """Return a row that belongs to the run, made up from the model's fields if there is none."""
    table = next((each for each in run_tables.all_tables() if each.model is model), None)
    if row := (table.rows_of([run]) if table else model.objects.all()).first():
        return row
    values = {}
    for field in model._meta.concrete_fields:
        leads_to_the_run = table and field.name == table.path.split("__")[0]
        if not leads_to_the_run and (field.null or field.has_default() or field.auto_created):
            continue
        if field.is_relation:
            values[field.name] = row_of(field.related_model, run)
        elif field.choices:
            values[field.name] = field.choices[0][0]
        else:
            values[field.name] = next(make() for kind, make in _BY_TYPE.items() if isinstance(field, kind))
    return model.objects.create(**values)


def with_the_name(column):
    if isinstance(column, models.JSONField):
        return {"note": NAME}
    if isinstance(column, models.BinaryField):
        return f"\n{NAME}".encode()
    return f'{{"note":"{NAME}"}}' if personal_data.is_json_text(column) else f"For {NAME}"


def find():
    return person_search.find(NAME, Run.objects.all(), by=COMMAND_LINE)


def test_every_text_column_of_a_run_is_marked():
    tables = run_tables.all_tables()
    lacking = [str(column) for table in tables for column in personal_data.unmarked(table.model)]
    assert not lacking, f"Do these hold people's data? {', '.join(lacking)}\n{personal_data.HOW_TO_MARK}"
    paths = {table.model.__name__: table.path for table in tables}
    assert (paths["Run"], paths["Vote"], paths["Delivery"]) == ("pk", "approval__call__run", "run")
    assert "Agent" not in paths


def test_a_name_in_any_column_is_masked_found_and_erased(story):
    tables = run_tables.all_tables()
    marked = [personal_data.columns(table.model, Holds.TEXT, Holds.ID, Holds.COPY) for table in tables]
    texts = [column for columns in marked for column in columns if personal_data.is_text(column)]
    assert {"agents.Run.external_id", "approvals.Vote.comment"} <= set(map(str, texts))
    for column in texts:
        with transaction.atomic():
            row = row_of(column.model, story)
            column.model.objects.filter(pk=row.pk).update(**{column.name: with_the_name(column)})
            if personal_data.mark_of(column).is_searched:
                assert [str(run.pk) for run, _match in find().runs] == [story], column
            if isinstance(row, RunData):
                row.refresh_from_db()
                shown = masking.Mask(["payee"], [NAME]).row(row)
                assert NAME not in str(getattr(shown, column.attname)), column
            erasure.erase_run(story, by=COMMAND_LINE)
            assert tables_with(NAME) == set(), column
            transaction.set_rollback(True)


@pytest.mark.parametrize("of_a_run", [True, False])
def test_a_name_in_any_kind_of_entry_is_found_and_erased(runtime, of_a_run):
    # The record of an erasure has only ids and counts, and the chain needs it.
    actions = [action for action in Action if action != Action.AUDIT_ERASED]
    for action in actions:
        run = ""
        if of_a_run:
            run = Run.objects.create(agent=runtime.agent, status="completed", finished_at=clock.now()).pk
        log.record(action, actor=COMMAND_LINE, about=log.Subject(run=str(run)), data={"new": [{NAME: 1}]})
    found = find()
    assert len(found.runs if of_a_run else found.others) == len(actions)
    others = [(Entry._meta.label, entry.pk) for entry, _match in found.others]
    erasure.erase_traces([run.pk for run, _match in found.runs], others, by=COMMAND_LINE)
    assert tables_with(NAME) == set()
    assert log.verify() == log.tip()
