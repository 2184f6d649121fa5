"""`approval: {then: run}`: a worker judges an approved call again and sends it, with nobody asking."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from uuid import UUID

from django.db import connections
from django.db.models import QuerySet

from agents.models import Agent, Call, CallStatus
from approvals import gate, lifecycle, then_run
from approvals.facts.fetching import Fetched, StillFetching, on_a_thread
from approvals.gateway.deliveries import AskAgain
from approvals.models import Approval, TakenBackLogin
from approvals.sending import asking
from approvals.sending.upstream_visits import Visit
from approvals.storage.locks import locked_call
from policies.engine.violations import PolicyViolationError
from visto_core import clock, draining, shutdown
from visto_core.actors import VISTO

logger = logging.getLogger(__name__)
_jobs: set[Future[None]] = set()
# Each thread takes a connection of its own, and many calls can be approved at once.
_judging = threading.Semaphore(2)


class _NoLonger(Exception):
    """Visto may no longer send this call unasked. Nothing was changed."""

    why = "the policy no longer has Visto send it"


class _PersonLostAccess(_NoLonger):
    why = "its person may no longer use this agent"


class _LoginTakenBack(_NoLonger):
    why = "a login of its person was taken back after it was asked for"


def due() -> QuerySet[Call]:
    now = clock.now()
    # The deadline has an index.
    return Call.objects.filter(deadline__isnull=False, status=CallStatus.APPROVED, send_at__lte=now)


def hand_over(call_id: UUID) -> None:
    """Send it on a thread of its own, so that a slow upstream takes none of the worker's slots."""
    job = on_a_thread(partial(send, call_id))
    _jobs.add(job)
    job.add_done_callback(_forget)


def finish() -> None:
    """Let the calls that were handed over report."""
    wait(list(_jobs), draining.seconds_left() + draining.RECORDING_SECONDS)


def _forget(job: Future[None]) -> None:
    _jobs.discard(job)
    if error := job.exception():
        logger.error("Could not send an approved call, so it is due again: %s", type(error).__name__)


def send(call_id: UUID) -> None:
    """Hold no database connection while the upstream is asked, or a fact is looked up."""
    fetched = Fetched(patience=0)
    with _database():
        # If this worker gets nowhere, the call is due again.
        if not due().filter(pk=call_id).update(send_at=clock.now() + then_run.RETRY_AFTER):
            return
        call = Call.objects.get(pk=call_id)
        way_to_ask = Approval.for_call(call).asking
    request = gate.Request(
        call.tool_call_id, call.tool, {}, objection=_require_leave, asking=way_to_ask, fetched=fetched
    )
    while shutdown.seconds_since() is None and not _go_on(call_id, request):
        assert fetched.under_way
        fetched.under_way.result()
        wait(fetched.jobs.values())


def _go_on(call_id: UUID, request: gate.Request) -> bool:
    """Return False if it must wait for another host."""
    with _database():
        try:
            asking.carry_out(request, partial(_attempt, call_id, request))
        except StillFetching:
            return False
        except AskAgain:
            return True
        except _NoLonger as stopped:
            _leave_to_its_agent(call_id, stopped.why)
    return True


@contextmanager
def _database() -> Iterator[None]:
    with _judging:
        try:
            yield
        finally:
            connections.close_all()


def _attempt(call_id: UUID, request: gate.Request, visit: Visit | None, has_visited: bool) -> gate.Answer:
    with locked_call(call_id, by=VISTO) as call:
        if not call.then_run:
            raise _NoLonger
        person = call.run.person
        if person and not Agent.usable_by(person.actor).filter(pk=call.run.agent_id).exists():
            raise _PersonLostAccess
        if person and _had_a_login_taken_back(call):
            raise _LoginTakenBack
        return asking.decide(call, request, visit, has_visited, unasked=True)


def _had_a_login_taken_back(call: Call) -> bool:
    """Whoever held that login may have left this call. A program that logs itself out takes nothing back."""
    theirs = TakenBackLogin.objects.filter(person=call.run.person, agent=call.run.agent_id)
    return theirs.filter(at__gte=call.created_at).exists()


def _require_leave(call: Call, hold: PolicyViolationError | None) -> None:
    if not any(policy.sends_unasked for policy in call.run.agent.policies):
        raise _NoLonger
    if hold and not then_run.is_said_by_all(hold.demands):
        raise _NoLonger


def _leave_to_its_agent(call_id: UUID, why: str) -> None:
    with locked_call(call_id, by=VISTO) as call:
        if call.status != CallStatus.APPROVED:
            return
        if call.run.is_open:
            Call.objects.filter(pk=call_id).update(then_run=False, send_at=None)
        else:
            call.message = f"Its run is over, and {why}."
            lifecycle.move_call(lifecycle.CANCEL, call, by=VISTO)
