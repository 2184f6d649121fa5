"""What locks and leases ask for, and what they note on the way."""

import threading
from uuid import uuid4

from django.db.models.sql.compiler import SQLCompiler

from agents.models import Run
from approvals import runs
from approvals.hosted import leases
from approvals.storage import locks
from visto_core import clock
from visto_core.actors import COMMAND_LINE, VISTO
from visto_core.sentences import recalled, sentence, translated


def test_a_grants_lock_is_on_its_row_and_lets_foreign_keys_be_checked(db, monkeypatch):
    asked, execute, id = [], SQLCompiler.execute_sql, uuid4()

    def watched(compiler, *args, **more):
        asked.append(compiler.query)
        return execute(compiler, *args, **more)

    monkeypatch.setattr(SQLCompiler, "execute_sql", watched)
    locks.lock_grant(id)
    (query,) = asked
    assert query.select_for_no_key_update
    assert id.hex in str(query).replace("-", "")


def test_only_its_lock_can_say_that_a_run_has_no_final_rejections(run):
    assert locks.had_final_rejections(Run.objects.get())
    with locks.locked_run(run, by=VISTO) as locked:
        assert not locks.had_final_rejections(locked)


def test_a_change_is_stored_as_the_next_version_and_is_indexed_and_erased_anew(run):
    runs.cancel(run, by=COMMAND_LINE)
    Run.objects.update(version=7, is_indexed=True, erased_at=clock.now())
    with locks.locked_run(run, by=VISTO) as locked:
        locked.error = sentence("Lost")
    stored = Run.objects.get()
    assert (stored.version, stored.is_indexed) == (8, False)
    assert stored.due_at <= clock.now()
    assert translated(recalled(stored.error, stored.recipe_json), str.upper) == "LOST"


def test_renewing_a_lease_keeps_no_process_from_ending(run):
    with leases.kept_alive(run, 1):
        assert {thread.daemon for thread in threading.enumerate() if thread.name == "lease"} == {True}
