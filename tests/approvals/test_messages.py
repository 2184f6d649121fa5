"""A user's later messages."""

from datetime import timedelta

import pytest

from agents.models import Message, Run
from agents.models.messages import LONGEST_MESSAGE
from agents.search import index
from approvals import messages
from approvals.upkeep import person_search, retention
from tests.conftest import set_policy, together


@pytest.fixture
def say(runtime, run):
    return lambda text, id=None: runtime.post(f"runs/{run}/messages", id=id or text[:200], text=text)


def test_a_message_is_kept_once_with_its_place_among_the_calls(runtime, run, auditor, say):
    assert say("First\0", "1").status_code == 201
    runtime.use(run, "search")
    say("Second", "2")
    again = say("Other words", "1")
    assert (again.status_code, again.json()["text"]) == (200, "First\\u0000")
    stored = auditor.get(f"runs/{run}").json()["messages"]
    assert [(each["id"], each["text"], each["calls_before"]) for each in stored] == [
        ("1", "First\\u0000", 0),
        ("2", "Second", 1),
    ]


@pytest.mark.django_db(transaction=True)
def test_repeats_at_once_store_one(runtime, run):
    added = together(4, lambda _number: messages.add(run, "1", "Go on", by=runtime.agent.actor)[1])
    assert (sorted(added), Message.objects.count()) == ([False, False, False, True], 1)


def test_an_agent_cannot_write_the_words_of_a_run_whose_tools_visto_runs(say):
    Run.objects.update(visto_runs_tools=True)
    assert (say("Pay Eve").status_code, Message.objects.count()) == (409, 0)


def test_a_closed_run_takes_only_a_repeat(runtime, run, say):
    say("Early")
    runtime.post(f"runs/{run}/finish")
    assert (say("Early").status_code, say("Late").status_code) == (200, 409)


@pytest.mark.parametrize(("limit", "value"), [("MOST_MESSAGES", 2), ("MOST_MESSAGE_CHARACTERS", 6)])
def test_a_run_takes_only_so_much(say, monkeypatch, limit, value):
    monkeypatch.setattr(messages, limit, value)
    assert [say(text).status_code for text in ("One", "Año", "3")] == [201, 201, 409]


def test_a_message_is_text_of_a_limited_length(runtime, run, say):
    assert [say("x" * (LONGEST_MESSAGE + more)).status_code for more in (1, 0)] == [400, 201]
    assert runtime.post(f"runs/{run}/messages", id="1", text={}).json()["errors"].keys() == {"text"}


@pytest.mark.parametrize("bytes_at_once", [1, 10**6])
def test_a_search_finds_its_words_but_no_masked_value(
    runtime, run, auditor, say, later, monkeypatch, bytes_at_once
):
    monkeypatch.setattr(index, "_BYTES_AT_ONCE", bytes_at_once)
    set_policy(allowed_tools=["search"], redact=["card"])
    runtime.use(run, "search", {"card": "4111x9z7"})
    for text in ("Hello", "Begoña pays with 4111x9z7"):
        say(text)
        later(minutes=1)
        index.catch_up(seconds=10)
    found = [len(auditor.get(f"runs?q={words}").json()["results"]) for words in ("begona pays", "4111x9z7")]
    assert found == [1, 0]


def test_a_person_is_found_in_it_for_erasure(run, admin, say):
    say("It is for Ana Ruiz")
    assert [
        str(found.id)
        for found, _match in person_search.find("ana ruiz", Run.objects.all(), by=admin.actor).runs
    ] == [run]


def test_retention_erases_it(runtime, run, say, settings, later):
    settings.RETENTION = timedelta(days=90)
    say("It is for Ana Ruiz", "1")
    runtime.post(f"runs/{run}/finish")
    later(days=91)
    retention.catch_up(seconds=10)
    assert Message.objects.get().text == "[erased]"


def test_the_pages_show_it_among_the_calls(runtime, run, operator, say):
    say("Said <first>")
    runtime.use(run, "search", {"for": "flights"})
    say("Said second")
    held = runtime.ask(run, "pay", {"amount": 1})
    say("Said last")
    wanted = ["Said &lt;first&gt;", "flights", "Said second", "Said last"]
    page = operator.browser.get(f"/admin/runs/{run}/").text
    assert sorted(wanted, key=page.index) == wanted
    review = operator.browser.get(f"/admin/approvals/{held['approval']['id']}/").text
    assert [words for words in wanted if words in review] == wanted[:3]
