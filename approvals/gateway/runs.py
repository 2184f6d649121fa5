"""Which run a request to the gateway belongs to, and when such a run ends.

A conversation is a run. The `Visto-Run` header names one, and so does an MCP session. A client that has
neither gets a run for each call.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.utils.functional import cached_property

from agents import erased_ids
from agents.models import OPEN, Agent, CallStatus, Origin, Run
from approvals import lifecycle, runs
from approvals.errors import Conflict
from approvals.gateway import deliveries
from approvals.storage import gateway as storage
from approvals.storage import statements
from approvals.storage.locks import locked_run
from visto_core import canonical, clock, sql
from visto_core.actors import VISTO, Actor, Permission, requires

# For the run of one call.
IDLE = timedelta(minutes=30)
SESSION = "mcp-session:"
_BUSY = (CallStatus.PENDING, CallStatus.APPROVED, CallStatus.RUNNING, CallStatus.UNKNOWN)


@dataclass(frozen=True)
class Caller:
    agent_id: int
    # The digest of the agent's key, or what stands for a person's login through all its tokens.
    key: str
    # Says whether that login still holds. None with a key.
    has_its_login: Callable[[], bool] | None = field(default=None, compare=False, kw_only=True)
    # The Visto-Run header.
    run: str = ""
    # The name of its MCP session, which begins with a mark of its key and program: see `conversations`.
    session: str = ""
    on_behalf_of: str = ""
    # The Visto-Labels header. A run keeps those that it began with.
    labels: Mapping[str, Any] = field(default_factory=dict, hash=False)
    # The person whose login it has in place of a key. Then `on_behalf_of` is their name, whatever was sent.
    person: Actor | None = None

    def __post_init__(self) -> None:
        if self.person:
            object.__setattr__(self, "on_behalf_of", self.person.name)

    @property
    def _whom(self) -> str | list[int | None]:
        """Give what stands for its person in a digest. No name can pass for an account."""
        return [self.person.id] if self.person else self.on_behalf_of

    @property
    def external_id(self) -> str:
        return self.run or (self.session and SESSION + self.session)

    @cached_property
    def conversation(self) -> str:
        """Give a digest that stands for its run, even before there is one. Empty if it names none."""
        if not self.external_id:
            return ""
        return canonical.sha256(canonical.dumps([self.agent_id, self.external_id, self._whom]))

    @cached_property
    def stand_in(self) -> str:
        """Give all that tells it from others, if it names no conversation."""
        if self.external_id:
            return ""
        known_by: list[Any] = [self.key, self._whom]
        if self.labels:
            known_by.append(self.labels)
        return canonical.sha256(canonical.dumps(known_by))


@requires(Permission.RUN)
def run_for(caller: Caller, key: str, request: str, *, by: Actor) -> UUID:
    """Find or start the run of a request with this `deliveries.key_of`. A race raises IntegrityError."""
    caller = replace(caller, person=by.person)
    if caller.run.startswith(SESSION):
        raise Conflict(f"Visto-Run cannot start with {SESSION} Choose another name.")
    if caller.external_id:
        return _named(caller) or _start(caller, settings.IDLE_RUN, by)
    if row := deliveries.to_join(key, request, caller=caller.stand_in):
        return row.run_id
    deliveries.make_room(caller.stand_in, key)
    return _start(caller, IDLE, by)


def first_query(caller: Caller, key: str, *, by: Actor) -> sql.Query:
    """Give what `run_for` reads first."""
    if caller.external_id:
        return statements.runs_named(caller.agent_id, caller.external_id, by.person_id)
    return storage.any_delivery_with(key)


def _named(caller: Caller) -> UUID | None:
    account = caller.person.id if caller.person else None
    for id, person, *kind in statements.runs_named(caller.agent_id, caller.external_id, account).rows():
        if kind != [Origin.LIVE, True, False]:
            raise Conflict("Visto-Run names a run that did not begin at the gateway. Choose another name.")
        if caller.on_behalf_of != person:
            raise Conflict(
                "This run is on behalf of somebody else. Send the same Visto-On-Behalf-Of all through a run."
            )
        if (
            caller.labels
            and not Run.objects.filter(pk=id).values_list("labels", flat=True).get().items()
            >= caller.labels.items()
        ):
            raise Conflict("This run began with other labels. Send the same Visto-Labels all through a run.")
        return UUID(str(id))
    if caller.run and erased_ids.runs_with(caller.agent_id, [caller.run], account):
        raise Conflict("Visto-Run names a run that is over, and has been erased. Choose another name.")
    return None


def _start(caller: Caller, idle: timedelta, by: Actor) -> UUID:
    agent = Agent.objects.visible_to(by).get()
    if agent.program:
        raise Conflict("A hosted agent does not use the gateway.")
    details = {"external_id": caller.external_id, "on_behalf_of": caller.on_behalf_of}
    return runs.start_at_the_gateway(agent, by=by, idle=idle, labels=caller.labels, **details).pk


@requires(Permission.RUN)
def end_session(session: str, *, by: Actor) -> None:
    """Close a session's run. Its held calls are cancelled, since no other run could use their approvals."""
    found = Run.objects.visible_to(by).filter(
        external_id=SESSION + session, visto_runs_tools=True, status__in=OPEN
    )
    for run_id in found.values_list("pk", flat=True):
        with locked_run(run_id, by=by) as run:
            if run.is_open:
                lifecycle.move_run(lifecycle.COMPLETE, run, by=by)


def close_if_answered(run_id: UUID) -> None:
    """Close the run of one call, once its client has the last word."""
    undelivered = storage.any_delivery_in(run_id)
    with locked_run(run_id, by=VISTO, will_read=[undelivered]) as run:
        if run.is_open and not undelivered.rows():
            lifecycle.move_run(lifecycle.COMPLETE, run, by=VISTO)


def close_if_idle(run: Run) -> None:
    """Close a locked run if its time has come. That is no failure: an MCP client need not say goodbye."""
    now = clock.now()
    last_active = now if run.calls.filter(status__in=_BUSY).exists() else run.active_at
    run.due_at = last_active + (settings.IDLE_RUN if run.external_id else IDLE)
    if run.due_at <= now:
        lifecycle.move_run(lifecycle.COMPLETE, run, by=VISTO)
