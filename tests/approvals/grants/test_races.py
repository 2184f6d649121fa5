import threading
from collections import Counter
from contextlib import suppress

import pytest
from django.db import connection

from approvals import gate
from approvals.grants import using
from approvals.grants.models import GrantUse
from approvals.storage import locks
from audit import log
from tests.approvals.grants.conftest import PAY, policy
from tests.conftest import Api, entries, together

pytestmark = pytest.mark.django_db(transaction=True)
# SQLite takes one writer at a time.
on_postgres = pytest.mark.skipif(connection.vendor != "postgresql", reason="needs PostgreSQL")


def ask(desk, run):
    answer = Api(desk.runtime.token).post(f"runs/{run}/calls", tool_call_id="race", tool="pay", arguments=PAY)
    return answer.json().get("decision", answer.status_code)


def test_twenty_racing_calls_on_a_grant_of_five_uses_run_exactly_five(desk):
    desk.give(uses=5, scope="agent")
    runs = [desk.runtime.start() for _ in range(20)]
    assert Counter(together(20, lambda n: ask(desk, runs[n]))) == {"allow": 5, "wait": 15}
    assert [entry.data["use"] for entry in entries("grant.used")] == [1, 2, 3, 4, 5]
    assert desk.grant["used"] == GrantUse.objects.count() == 5
    log.verify()


def pause_before_counting(monkeypatch, until):
    count = using.count
    monkeypatch.setattr(using, "count", lambda *args: (until(), count(*args)))


@on_postgres
@pytest.mark.parametrize(("is_locked", "answers"), [(False, {"allow", 500}), (True, {"allow", "wait"})])
def test_without_its_lock_two_calls_take_the_last_use_and_only_the_constraint_stops_one(
    desk, monkeypatch, is_locked, answers
):
    desk.give(uses=1, scope="agent")
    runs, both = [desk.runtime.start() for _ in range(2)], threading.Barrier(2)

    def meet():
        with suppress(threading.BrokenBarrierError):
            both.wait(0.3 if is_locked else 30)

    pause_before_counting(monkeypatch, meet)
    if not is_locked:
        monkeypatch.setattr(locks, "lock_grant", lambda id: None)
    assert set(together(2, lambda n: ask(desk, runs[n]))) == answers


@on_postgres
@pytest.mark.parametrize("is_locked", [False, True])
def test_only_without_its_lock_is_a_grant_used_after_it_was_revoked(desk, monkeypatch, is_locked):
    desk.give()
    chosen, revoked = threading.Event(), threading.Event()
    pause_before_counting(monkeypatch, lambda: (chosen.set(), revoked.wait(0.3 if is_locked else 30)))
    if not is_locked:
        monkeypatch.setattr(locks, "lock_grant", lambda id: None)

    def revoke():
        assert chosen.wait(30)
        desk.person.post(f"grants/{desk.id}/revoke")
        revoked.set()

    together(2, lambda n: revoke() if n else ask(desk, desk.run))
    (used,), (ended,) = entries("grant.used"), entries("grant.revoked")
    assert (used.sequence < ended.sequence, ended.data["used"]) == (is_locked, int(is_locked))


def test_a_call_that_found_a_grant_which_is_then_revoked_waits(desk, monkeypatch):
    desk.give()
    lock = locks.lock_grant

    def revoked_first(id):
        monkeypatch.setattr(locks, "lock_grant", lock)
        desk.person.post(f"grants/{id}/revoke")

    monkeypatch.setattr(locks, "lock_grant", revoked_first)
    assert desk.decision() == "wait"


def test_a_call_that_one_version_held_is_not_covered_by_a_grant_under_the_next(desk, monkeypatch):
    check = gate.check

    def overtaken(call, **options):
        monkeypatch.setattr(gate, "check", check)
        found = check(call, **options)
        policy(max_iterations=99)
        desk.give(run=desk.runtime.start(), scope="agent")
        return found

    monkeypatch.setattr(gate, "check", overtaken)
    assert [desk.decision(), desk.decision()] == ["wait", "allow"]
