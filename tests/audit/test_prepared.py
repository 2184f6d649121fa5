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
    prepared.save(run)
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
    prepared.save(one, "input")
    query = prepared.Query(lambda id: Run.objects.filter(pk=id).values_list("input", "error"))
    assert (query.all(one.id), query.all(other.id)) == ([("changed", "")], [("", "")])
    Run.objects.all().delete()
    with pytest.raises(Run.DoesNotExist):
        prepared.save(one)


def test_a_lock_outside_a_transaction_is_refused(transactional_db):
    query = prepared.Query(lambda: Run.objects.select_for_update())
    with transaction.atomic():
        assert query.all() == []
    with pytest.raises(transaction.TransactionManagementError):
        query.all()


@pytest.mark.skipif(connection.vendor != "postgresql", reason="needs PostgreSQL")
def test_a_connection_that_died_between_requests_is_replaced(transactional_db):
    ((pid,),) = prepared.execute("SELECT pg_backend_pid()", [])
    other = connection.copy()
    other.cursor().execute("SELECT pg_terminate_backend(%s, 30000)", [pid])
    other.close()
    # As at the start of a request.
    connection.health_check_done = False
    assert prepared.execute("SELECT pg_backend_pid()", []) != [(pid,)]
