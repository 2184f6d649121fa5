"""What is odd about a held call. The inbox's rows, the review page and a bulk approval all ask here."""

from collections.abc import Iterator, Mapping, Sequence
from uuid import UUID

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from agents import masking
from agents.models import Call, CallStatus
from agents.search.text import leaves
from approvals import doubts
from approvals.doubts import Doubt
from approvals.models import OF_OPERATORS, Approval, ApprovalStatus
from approvals.review import exhibits, precedents, world
from policies.clauses.base import Needs
from policies.engine import layers
from visto_core.invisible import is_invisible


class Oddity(models.TextChoices):
    """A reason to read a call before approving it. The gravest come first."""

    UNSOURCED = "unsourced", _("A value has no trusted source")
    REJECTED = "rejected", _("Rejected before")
    MAY_HAVE_RUN = "may_have_run", _("May already have run")
    AFTER_A_FAILURE = "after_a_failure", _("An earlier call failed")
    AFTER_AN_UNKNOWN = "after_an_unknown", _("An earlier call has no outcome")
    AFTER_A_RISK = "after_a_risk", _("Follows a risky step")
    UNREADABLE = "unreadable", _("Its effect is not certain")
    ELSEWHERE = "elsewhere", _("Its server or session has changed")
    FAR_ABOVE = "far_above", _("Far above the usual amount")
    FACTS_CHANGED = "facts_changed", _("Its facts have changed")
    REFUSED = "refused", _("A rule now refuses it")
    STALE = "stale", _("Needs a new look-up")
    INVISIBLE = "invisible", _("Has invisible characters")
    HIDDEN = "hidden", _("A mask hides another value")


_OF_A_DOUBT = {
    Doubt.RETRY: Oddity.MAY_HAVE_RUN,
    Doubt.FAILED: Oddity.AFTER_A_FAILURE,
    Doubt.UNKNOWN: Oddity.AFTER_AN_UNKNOWN,
    Doubt.MOVED: Oddity.ELSEWHERE,
    Doubt.SESSION: Oddity.ELSEWHERE,
}


def of(approvals: Sequence[Approval]) -> dict[UUID, list[Oddity]]:
    """Say what is odd about each stored approval, by its id. One that no longer waits has nothing.

    The queries grow with the number of different tools, and not with the number of calls.
    """
    calls = [approval.call for approval in approvals]
    masks = masking.of_runs([call.run for call in calls], calls)
    return of_masked(approvals, {call.pk: masks[call.run_id].row(call) for call in calls})


def of_masked(approvals: Sequence[Approval], masked: Mapping[UUID, Call]) -> dict[UUID, list[Oddity]]:
    """Do as `of`, for a caller that has masked the calls already. They are given by their ids."""
    found: dict[UUID, list[Oddity]] = {approval.pk: [] for approval in approvals}
    waiting = [approval for approval in approvals if approval.status == ApprovalStatus.PENDING]
    calls = [approval.call for approval in waiting]
    rejected = _rejected_before(calls)
    far_above = precedents.far_above(calls, masked)
    for approval in waiting:
        odd = set(_in_itself(approval, masked[approval.call_id]))
        if approval.call_id in rejected:
            odd.add(Oddity.REJECTED)
        if approval.call_id in far_above:
            odd.add(Oddity.FAR_ABOVE)
        found[approval.pk] = [each for each in Oddity if each in odd]
    return found


def _in_itself(approval: Approval, masked: Call) -> Iterator[Oddity]:
    call = approval.call
    if _doubts_a_source(approval):
        yield Oddity.UNSOURCED
    for doubt in doubts.among(approval.demands_json):
        yield _OF_A_DOUBT[doubt]
    if call.run.restored_at:
        yield Oddity.MAY_HAVE_RUN
    hold = call.violation or {}
    if hold.get("failures"):
        yield Oddity.AFTER_A_FAILURE
    if hold.get("seen"):
        yield Oddity.AFTER_A_RISK
    if call.facts.changes:
        yield Oddity.FACTS_CHANGED
    if any(each.refuses for each in world.comparisons(call, masked)):
        yield Oddity.REFUSED
    if approval.is_stale:
        yield Oddity.STALE
    arguments = masked.arguments
    if any(each.doubts for each in exhibits.of(approval, arguments)):
        yield Oddity.UNREADABLE
    characters = set("".join([*arguments, *leaves(arguments)])) - set("\t\r\n")
    if any(is_invisible(each) for each in characters if not " " <= each <= "~"):
        yield Oddity.INVISIBLE
    if masked.arguments_json != call.arguments_json and arguments != masking.by_name_alone(call):
        yield Oddity.HIDDEN


def _doubts_a_source(approval: Approval) -> bool:
    """Say whether a rule asks because of where a value came from. Only such a clause reads messages."""
    rules = layers.rules_by_demand(approval.call.judged_by)
    asking = [rules[name] for name in approval.demands_json if name in rules]
    return any(Needs.MESSAGES in clause.needs() for rule in asking for clause in rule.clauses.values())


def _rejected_before(calls: Sequence[Call]) -> set[UUID]:
    """Return the ids of those that people have said no to before, from the same agent."""
    same = Q(digest__in={call.digest for call in calls})
    same |= Q(asked_digest__in={call.asked_digest for call in calls})
    earlier = Call.objects.filter(
        same,
        live_agent__in={call.run.agent_id for call in calls},
        tool__lower__in={call.tool.lower() for call in calls},
        status=CallStatus.REJECTED,
    )
    rejections = Approval.objects.filter(OF_OPERATORS, call__in=earlier)
    rows = list(rejections.values_list("call__live_agent", "call__digest", "call__asked_digest").distinct())
    as_decided = {(agent, digest) for agent, digest, _asked in rows}
    as_asked = {(agent, asked) for agent, _digest, asked in rows}
    return {
        call.pk
        for call in calls
        if (call.run.agent_id, call.digest) in as_decided
        or (call.run.agent_id, call.asked_digest) in as_asked
    }
