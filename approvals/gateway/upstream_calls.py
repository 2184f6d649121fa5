"""The gateway's side of a call: its run, and whether its upstream can take it as it was judged."""

from dataclasses import dataclass, replace
from functools import partial
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction
from django.utils.functional import cached_property

from agents.models import Call, CallStatus
from agents.storage import lookups
from agents.upstreams import catalogue, credentials
from agents.upstreams.models import Upstream
from agents.upstreams.schemas import schema_of
from approvals import gate
from approvals.gateway import calls, conversations, deliveries, runs, upstream_sessions
from approvals.gateway.calls import CannotBeSent
from approvals.storage import gateway as storage
from approvals.storage.locks import locked_call
from policies.engine.violations import Code, PolicyViolationError
from visto_core import sql
from visto_core.actors import VISTO, Actor, Permission, requires
from visto_core.sentences import gettext_noop, sentence


@dataclass(frozen=True)
class Sighting:
    """A tool as its upstream lists it now, by the settings that the call would be sent with."""

    upstream: Upstream
    # None if the upstream cannot be sent a call now.
    definition: catalogue.Definition | None
    session_id: str = ""

    @cached_property
    def pinned(self) -> str:
        return catalogue.pinned(self.definition or {})


@requires(Permission.RUN)
def ask(
    caller: runs.Caller, request: calls.Request, sighting: Sighting | None, run_id: UUID | None, *, by: Actor
) -> calls.Standing:
    """Ask for the gateway. Raises what `calls.ask` and `upstream_sessions.enter` do."""
    # The request may have waited since its login or key was checked. A key is read in the transaction.
    if caller.has_its_login and not caller.has_its_login():
        raise PermissionDenied("This login has ended. Log in again.")
    request = replace(request, objection=partial(_objection, caller, sighting), caller=caller.stand_in)
    if sighting:
        session = upstream_sessions.digest_of(sighting.session_id)
        destination = credentials.destination(sighting.upstream, by.person_id)
        request = replace(request, destination=destination, session=session)
    attempt = partial(_ask, caller, request, sighting, run_id, by)
    try:
        return request.fetched.until_enough(attempt)
    except IntegrityError:
        # Another request started the run first.
        return request.fetched.until_enough(attempt)


@transaction.atomic
def _ask(
    caller: runs.Caller, request: calls.Request, sighting: Sighting | None, run_id: UUID | None, by: Actor
) -> calls.Standing:
    key = deliveries.key_of(caller.agent_id, request.tool, request.arguments)
    if run_id is None:
        sql.read_ahead(runs.first_query(caller, key, by=by))
    if not (caller.has_its_login or lookups.agent_with_key(caller.key)):
        raise PermissionDenied("This key is expired or revoked.")
    if run_id is None:
        run_id = runs.run_for(caller, key, request.id, by=by)
    will_read = [storage.any_delivery_with(key)]
    if sighting:
        will_read.append(catalogue.place_query(caller.agent_id, request.tool))
    if sighting and caller.conversation:
        will_read.append(storage.session_of(caller.conversation, sighting.upstream.pk))
    standing = calls.ask_once(run_id, request, VISTO, will_read)
    if request.caller and standing.answer.call.status == CallStatus.DENIED:
        runs.close_if_answered(run_id)
    return standing


def deliver(caller: runs.Caller, run_id: UUID, call_id: UUID, request: str) -> None:
    deliveries.deliver(call_id, request)
    if caller.stand_in:
        runs.close_if_answered(run_id)


def may_go_on(call_id: UUID, sighting: Sighting | None) -> bool:
    """Say whether a call that has waited for its client's input may still be given it."""
    with locked_call(call_id, by=VISTO) as call:
        if call.status != CallStatus.RUNNING or not call.run.is_open or call.run.agent.is_paused:
            return False
        try:
            return about_the_tool(sighting, call) is None
        except CannotBeSent:
            return False


def _objection(
    caller: runs.Caller, sighting: Sighting | None, call: Call, found: PolicyViolationError | None
) -> PolicyViolationError | None:
    """Say why a call cannot go as the policy `found`."""
    if found and found.code in (Code.ORDER, Code.RULE, Code.RULE_ERROR):
        # The rule may have fired only because it sees too little.
        why = conversations.why_it_needs_a_run(caller, call, is_held=False, upstream_keeps_sessions=False)
        found.message = f"{found.message} {why}".strip()
    if gate.is_refusal(found):
        return None
    if refusal := about_the_tool(sighting, call):
        return refusal
    assert sighting
    keeps_sessions = bool(sighting.session_id)
    why = conversations.why_it_needs_a_run(
        caller, call, is_held=found is not None, upstream_keeps_sessions=keeps_sessions
    )
    if why:
        return gate.violation_of(call, Code.RUN_NEEDED, why)
    if caller.conversation:
        upstream_sessions.enter(caller.conversation, sighting.upstream, sighting.session_id, call.run)
    return None


def about_the_tool(sighting: Sighting | None, call: Call) -> PolicyViolationError | None:
    """Refuse a call that does not fit its tool as an admin accepted it. May raise CannotBeSent."""
    if sighting and sighting.definition is None:
        raise CannotBeSent
    tool = catalogue.place_of(call.run.agent_id, call.tool) if sighting else None
    if (
        sighting
        and tool
        and (tool.upstream_id, tool.revision) != (sighting.upstream.pk, sighting.upstream.revision)
    ):
        raise CannotBeSent
    if not (sighting and tool and tool.name):
        return gate.violation_of(
            call, Code.TOOL_NOT_ALLOWED, f"No upstream of this agent has the tool {call.tool}."
        )
    if tool.changed_json or sighting.pinned != tool.accepted_json:
        what = "has changed" if tool.accepted_json else "is new"
        why = f"The tool {call.tool} {what}, and an admin has not accepted that."
        return gate.violation_of(call, Code.TOOL_NOT_ALLOWED, why)
    schema = schema_of(tool.accepted_json)
    if all(policy.observes for policy in call.run.agent.policies):
        problem = schema.problem_in_sending(call.arguments)
    else:
        # An upstream may well read "700" as 700, which a rule about amounts has not seen.
        problem = schema.problem(call.arguments)
    if problem:
        why = sentence(gettext_noop("%(problem)s The tool would not accept it."), problem=problem)
        return gate.violation_of(call, Code.INVALID_ARGUMENTS, why)
    return None
