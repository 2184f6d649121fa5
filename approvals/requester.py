"""The person whom a run acts for confirms or declines a call. No operator or grant can do it for them."""

from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied
from django.db.models import Q
from django.utils.translation import gettext as _

from agents import masking
from agents.models import Call, CallStatus, Run
from approvals import lifecycle
from approvals.errors import Conflict, StaleDigest
from approvals.models import Approval, ApprovalStatus, Asking
from approvals.notifications import outbox
from approvals.review import votes
from approvals.storage.locks import locked_approval, locked_call
from audit.actions import Action
from policies.engine import layers, summaries
from policies.engine.violations import Code, PolicyViolationError
from visto_core.actors import VISTO, Actor, Permission, requires

_DECLINED = "The user declined this call. Do not try it again unchanged. Ask them what they want."


@requires(Permission.RUN)
def relay(approval_id: UUID, *, by: Actor, confirms: bool, digest: str | None = None) -> Approval:
    """Take the answer from the runtime that showed the question. Sending it again changes nothing."""
    return _take(approval_id, by, confirms, digest, is_relayed=True)


@requires(Permission.USE)
def answer(approval_id: UUID, *, by: Actor, confirms: bool, digest: str) -> Approval:
    """Take the answer from the requester, who has logged in."""
    return _take(approval_id, by, confirms, digest, is_relayed=False)


@requires(Permission.RUN)
def waiting(call_id: UUID, *, by: Actor) -> Approval | None:
    """Find the question that a call has for its requester. Unlike asking, this can never start the call."""
    with locked_call(call_id, by=by) as call:
        if call.status != CallStatus.PENDING or call.run.visto_runs_tools:
            return None
        approval = Approval.for_call(call)
        return approval if approval.awaits_requester else None


def may_answer(person: Actor, approval: Approval) -> bool:
    is_on_the_page = approval.asking in (Asking.RELAY, Asking.PAGE)
    return is_on_the_page and approval.wants_requester and votes.is_requester(person, approval.run)


def question(call: Call) -> str:
    """Say in one sentence, with secrets masked, what the requester is to confirm."""
    arguments = masking.of(call).value(call.arguments)
    return summaries.summary(call.summarized_by, call.tool, arguments)


def unless_unreachable(
    call: Call, found: PolicyViolationError | None, asking: str
) -> PolicyViolationError | None:
    """Turn a hold into a refusal if it wants a requester who cannot be asked."""
    if found is None or not found.requester_rules or asking in (Asking.RELAY, Asking.PROMPT):
        return found
    if asking == Asking.PAGE and _can_open_the_page(call.run):
        return found
    policies = call.run.agent.policies
    policy, rule = layers.origin_of(found.requester_rules[0], policies)
    refusal = PolicyViolationError(
        f"Rule {rule} needs the user's confirmation, and there is no way to ask them here. Say so.",
        code=Code.RULE,
        tool=found.tool,
        arguments=found.arguments,
        policy=policy.name,
        rule=rule,
        redact=found.redact,
    )
    return layers.attributed(refusal, policy, policies)


def note_who_is_left(approval: Approval) -> None:
    """Take a locked request out of the operators' inbox if only its requester is left, or put it back."""
    approval.operators_done = approval.awaits_requester and not votes.missing(approval)


def record_a_prompts_yes(call: Call) -> None:
    """A call behind the runtime's own prompt has run, which it does only after a yes."""
    agent = call.run.agent.actor
    lifecycle.record(Action.APPROVAL_CONFIRMED, call, by=agent, data=_entry(call, relayed_by=agent))


def _can_open_the_page(run: Run) -> bool:
    name = run.on_behalf_of.strip()
    whom = Q(pk=run.person_id) if run.proven else Q(username__iexact=name) | Q(email__iexact=name)
    return any(run.is_visible_to(user.actor) for user in get_user_model().objects.filter(whom))


def _take(approval_id: UUID, by: Actor, confirms: bool, digest: str | None, *, is_relayed: bool) -> Approval:
    with locked_approval(approval_id, by=by) as approval:
        _require_a_say(approval, by, is_relayed)
        lifecycle.apply_deadline(approval.call)
        is_current = digest == approval.call.shown_digest or (digest is None and not confirms)
        # A relayed question shows no facts, and a no stands whatever they are.
        if digest == approval.call.public_digest and (is_relayed or not confirms):
            is_current = True
        if is_current and approval.confirmed is confirms:
            return approval
        if is_current and approval.status == ApprovalStatus.PENDING:
            data = _entry(approval.call, relayed_by=by if is_relayed else None)
            data["approval"] = str(approval.id)
            if confirms:
                _confirm(approval, by, data)
            else:
                _decline(approval, by, data)
            return approval
    # Raised outside the transaction, so that an expiry found just now is kept.
    if approval.status == ApprovalStatus.PENDING:
        raise StaleDigest("The digest is stale: this is not the call that you were shown. Review it again.")
    raise Conflict(_("This request is no longer open."))


def _require_a_say(approval: Approval, by: Actor, is_relayed: bool) -> None:
    if not approval.wants_requester:
        raise PermissionDenied(_("This call is for an operator to decide."))
    if not is_relayed:
        if not may_answer(by, approval):
            raise PermissionDenied(_("Only the person that the run acts for can answer this."))
        return
    # Where Visto runs the tools, the key belongs to the model's side.
    is_its_runner = approval.run.visto_runs_tools == (by == VISTO)
    if not is_its_runner or approval.asking != Asking.RELAY:
        raise PermissionDenied("An agent's key cannot answer for the user in this run.")


def _confirm(approval: Approval, by: Actor, data: dict[str, Any]) -> None:
    approval.confirmed = True
    note_who_is_left(approval)
    lifecycle.record(Action.APPROVAL_CONFIRMED, approval.call, by=by, data=data)
    if votes.missing(approval):
        approval.save(update_fields=["confirmed", "operators_done"])
        outbox.refresh(approval)
        return
    approval.call.message = approval.word_to_the_agent()
    lifecycle.move_call(lifecycle.CONFIRM, approval.call, by=by, data={"approval": str(approval.id)})


def _decline(approval: Approval, by: Actor, data: dict[str, Any]) -> None:
    approval.confirmed, approval.call.message = False, _DECLINED
    lifecycle.move_call(lifecycle.DECLINE, approval.call, by=by, data=data)


def _entry(call: Call, *, relayed_by: Actor | None) -> dict[str, Any]:
    return {
        "arguments": call.arguments,
        "digest": call.public_digest,
        "requester": call.run.on_behalf_of,
        "relayed_by": relayed_by and str(relayed_by),
    }
