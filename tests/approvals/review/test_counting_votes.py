"""Which votes a request needs, whose count, and what a vote keeps."""

import json
from datetime import timedelta

import pytest

from agents.models import NEW
from approvals.models import Approval, Vote
from approvals.review import votes
from approvals.review.votes import NeededVote
from policies.format.definition import ApprovalTerms
from tests.conftest import Person, Runtime, add_agent, add_teams, set_policy
from visto_core import clock


def demands(*terms):
    return {f"rule-{number}": ApprovalTerms(**each) for number, each in enumerate(terms)}


def asking(*terms, **fields):
    approval = Approval(**fields)
    approval.demands = demands(*terms)
    return approval


@pytest.mark.parametrize(
    ("terms", "groups"),
    [
        ([{}], [""]),
        ([{"group": "a"}], ["a"]),
        ([{"group": "a"}, {"quorum": 3}], ["a", "", ""]),
        (
            [{"group": "a"}, {"group": "a", "quorum": 2, "escalate_after": "1h", "escalate_to": "b"}],
            ["a", "ab"],
        ),
    ],
)
def test_the_votes_that_are_needed_after_an_hour(db, monkeypatch, terms, groups):
    approval = asking(*terms)
    monkeypatch.setattr(clock, "now", lambda: approval.created_at + timedelta(hours=1))
    assert votes.needed(approval) == [NeededVote(frozenset(each)) for each in groups]


def test_two_people_never_meet_three_needs():
    anyone = NeededVote(frozenset())
    assert votes.unmet([anyone] * 3, [(), ()]) == [anyone]


@pytest.mark.parametrize(
    ("status", "then", "now", "too_freely"),
    [
        (NEW, None, "5m", False),
        ("pending", None, "5m", True),
        ("pending", "10m", "5m", True),
        ("pending", "5m", "5m", False),
        ("pending", "5m", "10m", False),
        ("pending", "5m", None, False),
    ],
)
def test_votes_do_not_stand_once_a_fresher_login_is_wanted(db, status, then, now, too_freely):
    then, now = ({"fresh_login": age} if age else {} for age in (then, now))
    assert votes.were_cast_too_freely(asking(then, status=status), demands(now)) is too_freely


def test_a_vote_keeps_what_was_said_shown_and_vouched_for_until_it_is_dropped(runtime, run, operator):
    order = {"tool": "look", "with": {"id": "args.id"}, "show": ["paid"]}
    asks = {"name": "asks", "tool": "pay", "when": "facts.order.paid > 0", "effect": "ask"}
    set_policy(allowed_tools=["*"], facts={"order": order}, rules=[asks])
    runtime.use(run, "look", {"id": 1}, result={"paid": 60})
    runtime.ask(run, "pay", {"id": 1})
    approval = Approval.objects.get()
    votes.cast(approval, operator.actor, "Checked", {"call": ["key"]})
    vote = Vote.objects.get()
    assert (vote.comment, vote.trusted) == ("Checked", {"call": ["key"]})
    assert json.loads(vote.shown_json) == {"order": {"paid": 60}}
    approval.confirmed = approval.operators_done = True
    votes.drop(approval)
    assert (Vote.objects.count(), approval.confirmed, approval.operators_done) == (0, None, False)


def test_only_those_who_may_decide_for_its_team_may_vote(db):
    sales, _legal = add_teams("sales", "legal")
    runtime = Runtime(add_agent("bot", set_policy(team=sales, human_approval_required=["pay"]), team=sales))
    runtime.ask(runtime.start(), "pay")
    people = [Person(team, "operator", teams=[team]) for team in ("sales", "legal")]
    assert [votes.may_vote(each.actor, Approval.objects.get()) for each in people] == [True, False]
