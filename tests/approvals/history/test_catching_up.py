"""One turn of indexing stored calls again."""

from datetime import timedelta
from itertools import count
from types import SimpleNamespace

import pytest

from agents.history import reindexing
from agents.models import Agent, ArgumentKey
from tests.approvals.history.conftest import HOUR, NOW, start, store

TICK = timedelta(microseconds=1)


@pytest.fixture
def one_turn(monkeypatch):
    monkeypatch.setattr(reindexing, "time", SimpleNamespace(monotonic=count().__next__))
    return lambda: reindexing.catch_up(seconds=2)


def test_a_turn_indexes_one_agents_newest_calls_and_says_how_far_it_came(bot, other, one_turn, monkeypatch):
    monkeypatch.setattr(reindexing, "BATCH", 2)
    newest = {}
    for agent in (bot, other):
        run = start(agent)
        store(run, at=NOW - 2 * TICK), store(run, status="denied", at=NOW - TICK)
        newest[agent] = store(run)
    ArgumentKey.objects.all().delete()
    Agent.objects.update(unindexed_until=NOW)
    one_turn()
    served, waiting = Agent.objects.order_by("unindexed_until")
    assert (served.unindexed_until, waiting.unindexed_until) == (NOW - 2 * TICK, NOW)
    assert {key.call for key in ArgumentKey.objects.all()} == {newest[served]}


def test_a_backlog_that_was_begun_again_meanwhile_is_not_marked_as_done(bot, one_turn, monkeypatch):
    def begin_again(agent_id, until):
        Agent.objects.update(unindexed_until=NOW + HOUR)

    monkeypatch.setattr(reindexing, "_index_the_newest", begin_again)
    Agent.objects.update(unindexed_until=NOW)
    one_turn()
    assert Agent.objects.get().unindexed_until == NOW + HOUR


def test_nothing_is_left_if_the_backlog_ended_after_the_agent_was_read():
    agent = Agent()
    agent.has_unindexed_calls = True
    assert reindexing.not_yet_indexed(agent) is None
