"""People approve, edit and reject held calls, and settle those whose outcome is in doubt."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import copy
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.core.exceptions import PermissionDenied, ValidationError
from django.utils.translation import gettext as _

from agents import masking
from agents.hosted import programs
from agents.models import Call, CallStatus, call_digest
from agents.upstreams import catalogue
from agents.upstreams.schemas import schema_of
from approvals import gate, lifecycle, reporting, requester
from approvals.errors import Conflict, EditRefused, LoginTooOld, StaleDigest
from approvals.facts.fetching import Fetched
from approvals.facts.live import Wanted
from approvals.gateway import deliveries
from approvals.grants import giving
from approvals.grants.terms import GrantTerms
from approvals.models import Approval, ApprovalStatus
from approvals.notifications import outbox
from approvals.notifications.models import Event
from approvals.review import final_rejections, oddities, settling, votes, vouching
from approvals.storage import writes
from approvals.storage.locks import locked_approval, locked_call
from audit.actions import Action
from policies.engine import layers
from policies.engine.schemas import Schema
from policies.engine.violations import Code, PolicyViolationError, Source
from policies.format.definition import AgentPolicy, ApprovalTerms, freshest_login
from policies.format.fields import format_duration
from visto_core import canonical, clock
from visto_core.actors import Actor, Permission, requires
from visto_core.sentences import gettext_noop, sentence, translated


@requires(Permission.DECIDE)
def approve(
    approval_id: UUID,
    *,
    by: Actor,
    digest: str,
    comment: str = "",
    arguments: dict[str, Any] | None = None,
    grant: GrantTerms | None = None,
    trust: Collection[UUID] = (),
    in_bulk: bool = False,
) -> Approval:
    """Vote for the call with this digest or, given `arguments`, for that edit of it.

    With enough votes it may run, once. The policy is applied again before it does. With a `grant` the
    vote also stands for later calls like it. If that cannot be had, nothing is approved or edited.
    Nor is it if the person cannot vouch for one of the calls in `trust`.
    `in_bulk` says that they have not opened it, and so it is refused if anything is odd about it.
    """
    fetched = Fetched()
    return fetched.until_enough(
        partial(_approve, approval_id, by, digest, comment, arguments, grant, trust, in_bulk, fetched)
    )


def _approve(
    approval_id: UUID,
    by: Actor,
    digest: str,
    comment: str,
    arguments: dict[str, Any] | None,
    grant: GrantTerms | None,
    trust: Collection[UUID],
    in_bulk: bool,
    fetched: Fetched,
) -> Approval:
    # Only a rejection may leave the digest out.
    with _locked_pending(approval_id, by, digest or "") as approval:
        if votes.is_barred(by, approval):
            raise PermissionDenied(_("This call is made on your behalf, so somebody else must approve it."))
        _require_a_fresh_login(approval.fresh_login, by)
        if in_bulk and oddities.of([approval])[approval.pk]:
            raise Conflict(_("It has a warning. Open it to decide."))
        edit = None if arguments is None else _edited(approval.call, arguments)
        if edit is None:
            _require_a_say(approval, by)
            _vote(approval, by, comment, grant, trust)
            return approval
        changes = edit.facts.changes
        refusal = _apply_edit(approval, edit, by, comment, fetched)
        # An edit can lead to other facts, which its author has not seen yet.
        has_seen_it = edit.facts.changes == changes
        if refusal is None and has_seen_it and (grant or trust or votes.would_count(by, approval)):
            _vote(approval, by, comment, grant, trust)
        if refusal is None and approval.status == ApprovalStatus.PENDING:
            # It is another request now, and perhaps for other people.
            outbox.publish(Event.REQUESTED, edit.run, edit, approval)
    if refusal:
        # Raised outside the transaction, so that its audit entry is kept.
        raise refusal
    return approval


@requires(Permission.DECIDE)
def dropped_by_edit(
    approval_id: UUID, *, by: Actor, digest: str, arguments: dict[str, Any]
) -> dict[str, ApprovalTerms]:
    """The demands that would no longer apply after this edit, by their rules. It changes nothing."""
    fetched = Fetched()
    return fetched.until_enough(partial(_dropped_by_edit, approval_id, by, digest, arguments, fetched))


def _dropped_by_edit(
    approval_id: UUID, by: Actor, digest: str, arguments: dict[str, Any], fetched: Fetched
) -> dict[str, ApprovalTerms]:
    with _locked_pending(approval_id, by, digest) as approval:
        edit = _edited(approval.call, arguments)
        if edit is None or (
            (violation := gate.check(edit, fetched=fetched).violation) and not violation.is_hold
        ):
            return {}
        after = _demands_after(approval, violation)
        return {name: terms for name, terms in approval.demands.items() if name not in after}


@requires(Permission.DECIDE)
def reject(
    approval_id: UUID, *, by: Actor, comment: str = "", digest: str | None = None, final: bool = False
) -> Approval:
    """Refuse a held call. The agent is told why, and its run goes on.

    If it is `final`, the run is refused the same call from now on. Its twins that wait are rejected with it,
    and one that is approved already is refused when it asks to start.
    """
    with _locked_pending(approval_id, by, digest, on_any_facts=True) as approval:
        if final:
            final_rejections.add(approval)
        _reject(approval, by, comment, final)
        for twin in final_rejections.waiting_twins(approval.call) if final else ():
            lifecycle.apply_deadline(twin)
            if twin.status == CallStatus.PENDING:
                _reject(Approval.for_call(twin), by, comment, final)
    return approval


@requires(Permission.DECIDE)
def refresh_facts(approval_id: UUID, *, by: Actor, digest: str | None = None) -> Approval:
    """Look a held call's facts up again. If what an approver sees has changed, the votes so far go."""
    fetched = Fetched()
    return fetched.until_enough(partial(_refresh_facts, approval_id, by, digest, fetched))


def _refresh_facts(approval_id: UUID, by: Actor, digest: str | None, fetched: Fetched) -> Approval:
    with _locked_pending(approval_id, by, digest) as approval:
        call, changes = approval.call, approval.call.facts.changes
        found = gate.judge(call, fetched=fetched, wanted=Wanted.LATEST)
        # One policy may have its facts while the other lacks one.
        if not found.facts or (found.violation and found.violation.lacks_a_fact):
            why = found.violation.message if gate.is_refusal(found.violation) and found.violation else ""
            raise Conflict(
                f"{_('No facts were looked up.')} {masking.of(call).value(translated(why, _))}".strip()
            )
        writes.update(call, ["facts_json"])
        call.run.version += 1
        if call.facts.changes != changes:
            votes.drop(approval)
            approval.save(update_fields=["confirmed", "operators_done"])
            lifecycle.record(Action.APPROVAL_FACTS_CHANGED, call, by=by, data={"approval": str(approval.id)})
            outbox.refresh(approval)
    return approval


@requires(Permission.DECIDE)
def reveal(approval_id: UUID, *, by: Actor, digest: str | None = None) -> dict[str, Any]:
    """Give the arguments with nothing masked, to somebody who is to decide on the call with this digest."""
    with _locked_pending(approval_id, by, digest) as approval:
        lifecycle.record(Action.CALL_REVEALED, approval.call, by=by, data={"approval": str(approval.id)})
    return approval.call.arguments


@requires(Permission.DECIDE)
def settle(call_id: UUID, *, by: Actor, ran: bool, note: str) -> Call:
    """A person has found out what became of an unknown call, or that a failed one did nothing.

    The agent gets their note as an unknown call's result.
    """
    step = lifecycle.SETTLE_RAN if ran else lifecycle.SETTLE_NOT_RUN
    outcome = (
        reporting.Outcome(result=note)
        if ran
        else reporting.Outcome(error=sentence(gettext_noop("It did not run. %(note)s"), note=note), ran=False)
    )
    with locked_call(call_id, by=by) as call:
        if call.may_have_acted_and_failed and not ran:
            step, call.failed_cost_usd = lifecycle.SETTLE_FAILURE, call.cost_usd
            # Its error stays, so that the agent's report is still known if it is sent again.
            outcome = reporting.Outcome(error=call.error, ran=False)
        elif call.status != CallStatus.UNKNOWN:
            raise Conflict(_("This call has already been settled."))
        settling.require_a_say(call, ran=ran, by=by)
        reporting.keep_outcome(call, outcome, outcome.stored)
        lifecycle.move_call(step, call, by=by, data={"status": step.to, "comment": note})
    return call


@contextmanager
def _locked_pending(
    approval_id: UUID, by: Actor, digest: str | None, *, on_any_facts: bool = False
) -> Iterator[Approval]:
    with locked_approval(approval_id, by=by) as approval:
        lifecycle.apply_deadline(approval.call)
        is_current = digest in (None, approval.call.shown_digest)
        if on_any_facts and digest == approval.call.public_digest:
            is_current = True
        if approval.status == ApprovalStatus.PENDING and is_current:
            if approval.only_requester:
                raise PermissionDenied(_("Only the person that the run acts for can answer this."))
            if not votes.may_decide(by, approval):
                raise PermissionDenied(_("This call is for an approver group that you are not in."))
            yield approval
            return
    # Raised outside the transaction, so that an expiry found just now is kept.
    if approval.status == ApprovalStatus.PENDING:
        raise StaleDigest("The digest is stale: this is not the call that you were shown. Review it again.")
    raise Conflict(why_closed(approval))


def why_closed(approval: Approval) -> str:
    """Say why a request that no longer waits cannot be decided."""
    messages: dict[str, str] = {
        ApprovalStatus.APPROVED: _("%(person)s has already approved this call."),
        ApprovalStatus.REJECTED: _("%(person)s has already rejected this call."),
        ApprovalStatus.EXPIRED: _("This request has expired."),
        ApprovalStatus.CANCELLED: approval.why_cancelled,
    }
    return messages[approval.status] % {"person": approval.decider}


def _require_a_say(approval: Approval, by: Actor) -> None:
    if votes.would_count(by, approval):
        return
    if by in approval.voters:
        raise Conflict(_("You have already approved this call. It needs somebody else."))
    groups = sorted({group for needed in votes.missing(approval) for group in needed.groups})
    raise PermissionDenied(_("This call still needs a member of %(groups)s.") % {"groups": ", ".join(groups)})


def _require_a_fresh_login(age: timedelta | None, by: Actor) -> None:
    if age and not by.logged_in_within(age):
        words = _("Approving this call needs a login in the last %(time)s, which a token cannot give.")
        if by.logged_in_at:
            words = _("Approving this call needs a login in the last %(time)s.")
        raise LoginTooOld(words % {"time": format_duration(age)})


def _vote(
    approval: Approval, by: Actor, comment: str, grant: GrantTerms | None, trust: Collection[UUID]
) -> None:
    call = approval.call
    if grant:
        giving.vet(approval, grant, by)
    data, trusted = _entry(approval, comment), vouching.vet(approval, trust, by)
    if trusted:
        data["trust"] = sorted(trusted)
    votes.cast(approval, by, comment, trusted)
    if approval.wants_requester:
        requester.note_who_is_left(approval)
        approval.save(update_fields=["operators_done"])
    if approval.awaits_requester or votes.missing(approval):
        lifecycle.record(Action.APPROVAL_VOTED, call, by=by, data=data)
        outbox.refresh(approval)
        return
    approval.comment, call.message = comment, approval.word_to_the_agent()
    lifecycle.move_call(lifecycle.APPROVE, call, by=by, data=data)
    if grant:
        giving.give(approval, grant, by)


def _reject(approval: Approval, by: Actor, comment: str, final: bool) -> None:
    call, data = approval.call, _entry(approval, comment)
    # A model that is told only "no" repeats the call at once, and asks the same people again.
    told = "An operator rejected this call. Do not try it again unchanged."
    approval.comment, call.message = comment, f"{told} Their comment: {comment}" if comment else told
    if final:
        approval.is_final, data["final"], call.message = True, True, final_rejections.message(comment)
    lifecycle.move_call(lifecycle.REJECT, call, by=by, data=data)


def _entry(approval: Approval, comment: str) -> dict[str, Any]:
    call = approval.call
    return {
        "approval": str(approval.id),
        "arguments": call.arguments,
        "digest": call.public_digest,
        "comment": comment,
    }


def _edited(call: Call, arguments: dict[str, Any]) -> Call | None:
    """An unsaved copy of the call with these arguments, its masked values kept. None if nothing differs."""
    try:
        canonical.check(arguments, "arguments")
        arguments = masking.of(call).restore(arguments, call.arguments)
    except ValueError as error:
        raise ValidationError({"arguments": str(error)}) from None
    edit = copy(call)
    edit.arguments_json, edit.digest = canonical.dumps(arguments), call_digest(call.tool, arguments)
    edit.asked_json = call.asked_json or call.arguments_json
    return None if edit.digest == call.digest else edit


def _apply_edit(
    approval: Approval, edit: Call, by: Actor, comment: str, fetched: Fetched
) -> EditRefused | None:
    """Judge the edit by the whole policy, and put it in the call's place unless it is refused."""
    before = approval.call
    violation = requester.unless_unreachable(
        edit, gate.judge(edit, fetched=fetched).violation, approval.asking
    )
    if violation and not violation.is_hold:
        at_fault = (
            _raised_by(edit, violation).checks_for(edit.tool)[0]
            if violation.code == Code.INVALID_ARGUMENTS
            else []
        )
        return _refuse_edit(edit, violation, at_fault, by)
    if (schema := _tools_own_schema(edit)) and (problem := schema.problem(edit.arguments)):
        why = sentence(gettext_noop("%(problem)s The tool would not accept it."), problem=problem)
        invalid = gate.violation_of(edit, Code.INVALID_ARGUMENTS, why)
        return _refuse_edit(edit, invalid, [schema], by)
    demands = _demands_after(approval, violation)
    # The edit may bring in a rule that did not ask before.
    _require_a_fresh_login(freshest_login(demands.values()), by)
    votes.drop(approval)
    dropped = {name: terms for name, terms in approval.demands_json.items() if name not in demands}
    approval.call, approval.demands = edit, demands
    approval.edited_by_id, approval.edit_comment = by.id, comment
    if violation:
        approval.expires_at = min(approval.expires_at, clock.now() + approval.time_allowed)
        edit.violation_json, edit.message = canonical.dumps(violation.to_dict()), violation.message
    approval.stale_at = violation.stale_at if violation else None
    approval.plan_notice()
    requester.note_who_is_left(approval)
    changed = ["demands_json", "expires_at", "stale_at", "notice_at", "edited_by", "edit_comment"]
    approval.save(update_fields=[*changed, "confirmed", "only_requester", "operators_done"])
    data = {
        "approval": str(approval.id),
        "before": before.arguments,
        "after": edit.arguments,
        "digest_before": before.public_digest,
        "digest": edit.public_digest,
        "comment": comment,
        "demands_dropped": [{"rule": name or None, **terms} for name, terms in dropped.items()],
    }
    lifecycle.move_call(lifecycle.EDIT, edit, by=by, data=data)
    deliveries.note_an_edit(edit)
    return None


def _demands_after(approval: Approval, hold: PolicyViolationError | None) -> dict[str, ApprovalTerms]:
    """Return what the edited call needs. When nothing asks about it, the editor's word is enough."""
    policies = approval.run.agent.policies
    # A policy that has since begun to observe can no longer say that a demand of its own is gone.
    kept = {
        name: terms
        for name, terms in approval.demands.items()
        if layers.origin_of(name, policies)[0].observes
    }
    return kept | (hold.demands if hold else {})


def _tools_own_schema(call: Call) -> Schema | None:
    if not call.visto_runs:
        return None
    if call.run.visto_plans and (tool := programs.tools_of(call.run.agent).get(call.tool)):
        return Schema(tool.parameters)
    if (call.visto_sends or not call.run.visto_plans) and (
        upstreams := catalogue.find(call.run.agent_id, call.tool)
    ):
        return schema_of(upstreams.accepted_json)
    raise Conflict(_("This server does not know the tool, so it cannot check an edit."))


def _refuse_edit(
    edit: Call, violation: PolicyViolationError, schemas: list[Schema], by: Actor
) -> EditRefused:
    lifecycle.record(
        Action.POLICY_VIOLATION, edit, by=by, data={**gate.entry_for(edit, violation), "edit": True}
    )
    mask = masking.of(edit)
    by_field = {
        mask.value(name): mask.value(translated(problem, _))
        for schema in schemas
        for name, problem in schema.problems_by_field(edit.arguments).items()
    }
    in_words = mask.value(translated(violation.message, _))
    return EditRefused(mask.fields(violation.to_dict()), by_field, _raised_by(edit, violation), in_words)


def _raised_by(edit: Call, violation: PolicyViolationError) -> AgentPolicy:
    policies = edit.run.agent.policies
    return policies[0] if violation.source == Source.BASELINE else policies[-1]
