import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from agents.models import Run
from approvals import gate, runs, wakeups
from approvals.errors import Conflict, LeaseLost
from approvals.hosted import leases
from tests.conftest import POLICY, add_agent, set_policy
from visto_core.actors import VISTO


@pytest.fixture
def hosted(db, monkeypatch):
    monkeypatch.setattr(wakeups, "enqueue", lambda *message: True)
    return runs.start(by=add_agent("hosted", set_policy(**POLICY), program="simple").actor)[0].id


def stored(run_id):
    return Run.objects.get(pk=run_id)


def test_a_run_is_claimed_once_and_is_then_no_longer_due(hosted, settings):
    assert leases.claim(hosted).lease == 1
    run = stored(hosted)
    assert (run.lease, run.due_at) == (1, None)
    assert timezone.now() < run.lease_until <= timezone.now() + settings.LEASE
    Run.objects.update(due_at=timezone.now())
    assert leases.claim(hosted) is None


def test_a_run_that_is_not_due_gives_no_lease(hosted):
    leases.release(hosted, leases.claim(hosted).lease)
    assert leases.claim(hosted) is None


def test_a_closed_run_gives_no_lease(hosted, operator):
    runs.cancel(hosted, by=operator.actor)
    Run.objects.update(due_at=timezone.now())
    assert (leases.claim(hosted), stored(hosted).lease) == (None, 0)


def test_an_external_run_gives_no_lease(run):
    assert leases.claim(run) is None


def test_a_stale_worker_cannot_release_its_successors_lease(hosted, later):
    stale = leases.claim(hosted)
    later(minutes=1)
    leases.recover(hosted)
    successor = leases.claim(hosted)
    leases.release(hosted, stale.lease)
    assert (stored(hosted).lease_until, stored(hosted).lapses) == (successor.lease_until, 1)
    assert successor.lease == stale.lease + 2
    leases.release(hosted, successor.lease)
    assert (stored(hosted).lease_until, stored(hosted).lapses) == (None, 0)


def test_a_live_lease_is_not_taken_back(hosted):
    claimed = leases.claim(hosted)
    leases.recover(hosted)
    assert (stored(hosted).lease, stored(hosted).lease_until) == (claimed.lease, claimed.lease_until)


def test_a_worker_cannot_ask_without_its_lease_or_after_the_run_closed(hosted, operator):
    request, lease = gate.Request("1.1", "search", {}), leases.claim(hosted).lease
    with pytest.raises(Conflict):
        gate.ask(hosted, request, by=VISTO)
    runs.cancel(hosted, by=operator.actor)
    with pytest.raises(LeaseLost):
        gate.ask(hosted, request, by=VISTO, lease=lease)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("state", ["working", "slow", "taken over", "released", "hung"])
def test_only_a_worker_that_has_the_run_and_gets_on_renews_its_lease(hosted, settings, monkeypatch, state):
    settings.LEASE, beats = timedelta(seconds=0.03), threading.Semaphore(0)
    settings.REPORT_WITHIN = timedelta(milliseconds=5) if state in ("slow", "hung") else timedelta(hours=1)
    lease, other = leases.claim(hosted).lease, runs.start(by=stored(hosted).agent.actor)[0].id
    leases.claim(other)
    # A slow run has been going for long, but has just done something.
    active_at = timezone.now() + timedelta(hours=1 if state == "slow" else -2)
    changes = {"taken over": {"lease": lease + 1}, "released": {"lease_until": None}}.get(state, {})
    Run.objects.filter(pk=hosted).update(active_at=active_at, **changes)
    before, others = stored(hosted).lease_until, stored(other).lease_until
    # It closes its connection after each try.
    monkeypatch.setattr(
        leases, "connection", SimpleNamespace(close=lambda: (connection.close(), beats.release()))
    )
    with leases.kept_alive(hosted, lease):
        assert beats.acquire(timeout=10)
    after = stored(hosted).lease_until
    assert after > before if state in ("working", "slow") else after == before
    assert stored(other).lease_until == others


@pytest.mark.django_db(transaction=True)
def test_a_lease_is_renewed_well_before_it_lapses_while_the_run_gets_on(hosted, settings, later, monkeypatch):
    lease, waits = leases.claim(hosted).lease, []

    def wait(seconds):
        waits.append(seconds)
        if len(waits) == 1:
            later(seconds=settings.REPORT_WITHIN.total_seconds() + 1)
            Run.objects.update(active_at=timezone.now())
        return len(waits) > 1

    done = SimpleNamespace(wait=wait, set=lambda: None)
    monkeypatch.setattr(leases, "threading", SimpleNamespace(Event=lambda: done, Thread=threading.Thread))
    with leases.kept_alive(hosted, lease):
        pass
    assert waits == [settings.LEASE.total_seconds() / 3] * 2
    assert stored(hosted).lease_until > timezone.now()


@pytest.mark.parametrize("is_unfinished", [False, True])
def test_a_run_that_a_stopping_worker_gives_back_is_due_again(hosted, is_unfinished):
    leases.release(hosted, leases.claim(hosted).lease, is_unfinished=is_unfinished)
    assert bool(stored(hosted).due_at) == is_unfinished


@pytest.mark.django_db(transaction=True)
def test_renewing_goes_on_after_the_database_could_not_tell_the_time(hosted, settings, monkeypatch):
    lease, now, renewed = leases.claim(hosted).lease, leases.clock.now, threading.Event()
    settings.LEASE, outcomes = timedelta(seconds=0.03), iter([None, OperationalError("It is away")])

    def ask_the_time():
        if (outcome := next(outcomes, renewed)) is renewed:
            renewed.set()
        elif outcome:
            raise outcome
        return now()

    monkeypatch.setattr(leases, "clock", SimpleNamespace(now=ask_the_time))
    with leases.kept_alive(hosted, lease):
        assert renewed.wait(5)
