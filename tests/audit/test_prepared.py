"""Prepared statements must give what the ORM gives."""

from decimal import Decimal

import pytest
from django.db import connection, transaction
from django.utils import timezone

from agents.models import Run
from audit import prepared

NASTY = "ñ '%s %(a)s $1 \\ \"😀"


def stored(row):
    return {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}


def test_a_row_is_written_and_read_as_the_orm_does(runtime):
    run = Run(agent=runtime.agent, input=NASTY, labels={"a": NASTY}, cost_usd=Decimal("0.000000001"))
    run.tokens, run.goal_achieved, run.due_at = 2**62, False, timezone.now()
    prepared.insert(run)
    query = prepared.Query(
        lambda *by: Run.objects.select_related("agent__policy").filter(pk=by[0], input=by[1])
    )
    for id in (run.id, str(run.id), run.id.hex):
        found = query.get(id, NASTY)
        assert stored(found) == stored(Run.objects.get()) == stored(run)
        assert stored(found.agent.policy) == stored(runtime.agent.policy)
    assert query.first(run.id, "' OR ''='") is None
    with pytest.raises(Run.DoesNotExist):
        query.get(run.id, "")


def test_an_update_changes_only_its_row_and_its_fields(runtime):
    one, other = (Run.objects.create(agent=runtime.agent) for _ in range(2))
    one.input = one.error = "changed"
    prepared.update(one, "input")
    query = prepared.Query(lambda id: Run.objects.filter(pk=id).values_list("input", "error"))
    assert (query.all(one.id), query.all(other.id)) == ([("changed", "")], [("", "")])
    Run.objects.all().delete()
    with pytest.raises(Run.DoesNotExist):
        prepared.update(one)


def test_a_lock_outside_a_transaction_is_refused(transactional_db):
    query = prepared.Query(lambda: Run.objects.select_for_update())
    with transaction.atomic():
        assert query.all() == []
    with pytest.raises(transaction.TransactionManagementError):
        query.all()


@pytest.fixture
def fresh_for(transactional_db, monkeypatch):
    """Start a session that trusts its connection and its plans for so many seconds."""
    if connection.vendor != "postgresql":
        pytest.skip("needs PostgreSQL")

    def start(seconds):
        monkeypatch.setattr(prepared, "_FRESH_SECONDS", seconds)
        monkeypatch.setattr(prepared, "_session", prepared._Session())

    return start


@pytest.mark.parametrize(("seconds", "scans"), [(3600, 1), (0, 0)])
def test_a_plan_for_a_small_table_does_not_outlive_it(fresh_for, seconds, scans):
    fresh_for(seconds)
    find = "SELECT text FROM growing WHERE id = %s"
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("CREATE TABLE growing (id int PRIMARY KEY, text text)")
        cursor.execute("INSERT INTO growing VALUES (1, 'one'); ANALYZE growing")
        for _ in range(10):
            prepared.execute(find, [1])
        cursor.execute("INSERT INTO growing SELECT generate_series(2, 20000), 'more'")
        count = "SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relname = 'growing'"
        ((before,),) = cursor.execute(count).fetchall()
        assert prepared.execute(find, [1]) == [("one",)]
        assert cursor.execute(count).fetchall() == [(before + scans,)]
        transaction.set_rollback(True)


def test_a_cursor_with_a_large_value_is_not_kept(fresh_for):
    fresh_for(3600)
    for size, kept in [(10, 1), (100_000, 0)]:
        assert prepared.execute("SELECT repeat('x', %s)", [size]) == [("x" * size,)]
        assert len(prepared._session._cursors) == kept


@pytest.mark.parametrize("says_so", [True, False])
def test_a_connection_that_died_between_requests_is_replaced(fresh_for, monkeypatch, says_so):
    # One that a firewall drops in silence has been idle for a while.
    fresh_for(3600 if says_so else 0)
    if not says_so:
        monkeypatch.setattr(prepared, "_is_quiet", lambda connection: True)
    ((pid,),) = prepared.execute("SELECT pg_backend_pid()", [])
    other = connection.copy()
    other.cursor().execute("SELECT pg_terminate_backend(%s, 30000)", [pid])
    other.close()
    # As at the start of a request.
    connection.health_check_done = False
    assert prepared.execute("SELECT pg_backend_pid()", []) != [(pid,)]
