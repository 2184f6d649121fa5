"""The shared migration operations, and the lint that asks for them."""

import pytest
from django.db import IntegrityError, connection, migrations, models
from django.db.migrations.state import ProjectState

from tests.released.lint_migrations import problems
from visto_core.migrating import AddConstraintOnline, AddIndexOnline, RemoveIndexOnline, batches

pytestmark = pytest.mark.django_db(transaction=True)
INDEX = models.Index(fields=["n"], name="row_n")
CHECK = models.CheckConstraint(condition=models.Q(n__gt=0), name="row_check")
UNIQUE = models.UniqueConstraint(fields=["n"], name="row_unique")
PARTLY_UNIQUE = models.UniqueConstraint(fields=["n"], condition=models.Q(n__gt=0), name="row_partly")


def migration_of(*operations, **attributes):
    return type("Migration", (migrations.Migration,), {"operations": operations, **attributes})(
        "new", "trial"
    )


def apply(migration, state, **options):
    with connection.schema_editor(atomic=migration.atomic, **options) as editor:
        after = migration.apply(state.clone(), editor, **options)
    return after, editor


@pytest.fixture
def state():
    fields = [("id", models.AutoField(primary_key=True)), ("n", models.IntegerField())]
    state = apply(migration_of(migrations.CreateModel("Row", fields)), ProjectState())[0]
    yield state
    apply(migration_of(migrations.DeleteModel("Row")), state)


def names():
    with connection.cursor() as cursor:
        return connection.introspection.get_constraints(cursor, "trial_row")


def test_an_index_is_added_and_removed_even_by_a_migration_that_runs_again(state):
    for _ in range(2):
        indexed = apply(migration_of(AddIndexOnline("row", INDEX), atomic=False), state)[0]
        assert "row_n" in names()
    for _ in range(2):
        apply(migration_of(RemoveIndexOnline("row", "row_n"), atomic=False), indexed)
        assert "row_n" not in names()


@pytest.mark.parametrize(("constraint", "bad"), [(CHECK, 0), (UNIQUE, 1), (PARTLY_UNIQUE, 1)])
def test_a_constraint_checks_old_rows_can_be_tried_again_and_then_holds(state, constraint, bad):
    rows = state.apps.get_model("trial", "Row").objects
    migration = migration_of(AddConstraintOnline("row", constraint), atomic=False)
    rows.create(n=1)
    offender = rows.create(n=bad)
    with pytest.raises(IntegrityError):
        apply(migration, state)
    offender.delete()
    for _ in range(2):
        constrained = apply(migration, state)[0]
    with pytest.raises(IntegrityError):
        rows.create(n=bad)
    apply(migration_of(migrations.RemoveConstraint("row", constraint.name)), constrained)
    assert constraint.name not in names()


def test_batches_reach_each_row_once_while_the_rows_change(state):
    rows = state.apps.get_model("trial", "Row").objects
    for n in (0, 1, 0, 1, 9):
        rows.create(n=n)
    assert [batch.update(n=models.F("n") + 1) for batch in batches(rows.filter(n__lt=2), 3)] == [3, 1]
    assert list(rows.order_by("pk").values_list("n", flat=True)) == [1, 2, 1, 2, 9]


def column(field):
    return migrations.AddField("row", "m", field)


@pytest.mark.skipif(connection.vendor != "postgresql", reason="the lint reads PostgreSQL's SQL")
def test_the_lint_tells_safe_migrations_from_unsafe_ones(state):
    def found(*operations, old_tables=("trial_row",), **attributes):
        migration = migration_of(*operations, **attributes)
        statements = apply(migration, state, collect_sql=True)[1].collected_sql
        return [rule for rule, _, _ in problems(migration, statements, old_tables)]

    fill = migrations.RunPython(migrations.RunPython.noop)
    unsafe = {
        "require-concurrent-index-creation": migrations.AddIndex("row", INDEX),
        "constraint-missing-not-valid": migrations.AddConstraint("row", CHECK),
        "disallowed-unique-constraint": migrations.AddConstraint("row", UNIQUE),
        "ban-drop-default": column(models.IntegerField(default=0)),
        "column-with-check": column(models.PositiveIntegerField(null=True)),
        "changing-column-type": migrations.AlterField("row", "n", models.BigIntegerField()),
        "ban-drop-column": migrations.RemoveField("row", "n"),
        "all-rows-at-once": migrations.RunSQL("UPDATE trial_row SET n = 1"),
        "data-in-one-transaction": fill,
    }
    for rule, operation in unsafe.items():
        assert rule in found(operation)
        assert rule not in found(operation, safe_because={rule: "It has one row."})
    assert found(column(models.IntegerField(null=True)), atomic=False) == ["prefer-robust-stmts"]

    online = [AddConstraintOnline("row", each) for each in (CHECK, UNIQUE, PARTLY_UNIQUE)]
    online += [AddIndexOnline("row", INDEX), RemoveIndexOnline("row", "row_n"), fill]
    assert found(*online, atomic=False) == []
    assert found(column(models.IntegerField(null=True))) == []
    assert found(column(models.IntegerField(db_default=0))) == []
    assert found(migrations.AddIndex("row", INDEX), old_tables=()) == []
