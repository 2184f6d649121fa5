"""The way to a call that `seen` has held: the calls by which its run met each kind, in order."""

from dataclasses import dataclass, field
from typing import Any

from agents import masking
from agents.models import Call
from approvals.models import Approval, ApprovalStatus
from approvals.review import votes, vouching
from visto_core.actors import Actor


@dataclass
class Stop:
    # Masked.
    call: Call
    kinds: list[str]
    may_vouch: bool
    # Who has vouched for it with a vote on this request.
    vouched_by: list[str]


@dataclass
class Way:
    stops: list[Stop] = field(default_factory=list)
    # The kinds that the held call is of itself, and those of which the run has more calls than these.
    own_kinds: list[str] = field(default_factory=list)
    kinds_with_more: list[str] = field(default_factory=list)
    # Those that count only because the run has an unseen past.
    assumed_kinds: list[str] = field(default_factory=list)


def met(approval: Approval) -> list[dict[str, Any]]:
    """Return, for each kind of each rule that asks by `seen`, the calls that had met it at the hold."""
    found = (approval.call.violation or {}).get("seen", [])
    return [each for each in found if each["rule"] in approval.demands_json]


def to(approval: Approval, reader: Actor) -> Way | None:
    if not (found := met(approval)):
        return None
    way = Way()
    kinds: dict[int, list[str]] = {}
    for each in found:
        lists = [kinds.setdefault(call["number"], []) for call in each["calls"]]
        if each["this_call"]:
            lists.append(way.own_kinds)
        if each["more"]:
            lists.append(way.kinds_with_more)
        for names in lists or [way.assumed_kinds]:
            if each["kind"] not in names:
                names.append(each["kind"])
    calls = list(approval.run.calls.filter(number__in=kinds))
    cast = list(approval.votes.select_related("person"))
    may_vote = approval.status == ApprovalStatus.PENDING and votes.would_count(reader, approval)
    for call, shown in zip(calls, masking.shown(calls, to=reader), strict=True):
        may_vouch = may_vote and bool(vouching.keys_for(approval, call, reader))
        vouched_by = [str(vote) for vote in cast if str(call.pk) in vote.trusted]
        way.stops.append(Stop(shown, kinds[call.number], may_vouch, vouched_by))
    return way
