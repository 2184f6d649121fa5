import json
import logging
import re

import pytest
from django.db import connection
from hypothesis import example, given
from hypothesis import strategies as st

from approvals.notifications import by_slack, digests, slack_blocks
from approvals.notifications.messages import Message
from approvals.notifications.models import Channel, Delivery
from approvals.upkeep import erasure, restores, sweeper
from tests.approvals.notifications.conftest import add_channel
from tests.conftest import POLICY, Person, quickly, set_policy
from tests.visto.slack.conftest import add_slack, deliver, hold
from tests.visto.slack.stand_in import BOT_TOKEN
from visto_core import clock
from visto_core.actors import COMMAND_LINE
from visto_core.invisible import is_invisible
from visto_core.outbound import slack as outbound

PIECES = [
    "<!channel>",
    "<@U1>",
    "<https://a.test|b>",
    "&lt;",
    "://",
    "```",
    "\\",
    '"',
    "\n",
    "\u202e",
    "\U000e0041",
    "\\u202e",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.sampled_from(" a:/<&!é😀\u00a0\u2028"), max_size=4).map("".join)


@quickly(60)
@given(st.dictionaries(TEXTS, TEXTS | st.integers() | st.lists(TEXTS, max_size=2), max_size=3))
@example({"a": "".join(PIECES)})
def test_what_is_shown_reads_back_as_the_arguments_with_nothing_unseen_or_live(arguments):
    shown = slack_blocks._arguments(arguments)
    assert json.loads(shown) == arguments
    assert not any(map(is_invisible, shown.replace("\n", "")))
    assert not re.search(r"<[!@#]|<https:|&lt;|://", shown)


def test_a_request_shows_the_masked_call_whole_and_an_agents_text_is_only_text(slack, runtime, channel):
    rule = {"name": "big", "tool": "pay", "effect": "ask", "message": "Check the payee."}
    set_policy(**POLICY, redact=["card"], summaries={"pay": "Pay {to}"}, rules=[rule])
    arguments = {"card": "4111111111111111", "to": "<!here> *a*\u202e\nolga approved.", "note": "é" * 2000}
    call = hold(runtime, arguments, on_behalf_of="<@UADA>\nada approved.")
    (message,) = slack.messages
    shown = json.loads(message.code)
    assert shown == {**arguments, "card": shown["card"]}
    assert "4111111111111111" not in json.dumps(message.blocks)
    assert (message.text, message.links) == ("Approval needed: bot", [call["approval"]["url"]])
    assert message.words.splitlines()[1:4] == [
        r"Pay \u003c!here> *a*\u202e olga approved.",
        "bot · pay",
        r"On behalf of \u003c@UADA>\u000aada approved.",
    ]
    assert "Held by the rule big. Check the payee.\nIt needs 1 approval.\nDecide by" in message.words
    assert list(message.buttons) == ["approve", "reject"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"to": "mallory", "note": "x" * 2500}, "too long"),
        ({"to": "mallory", "note": "\u200b" * 500}, "too long"),
        ({"to": "mallory", "rows": [1] * 60}, "too long"),
        ({"to": "mallory", "card": "ES9121000418", "iban": "ES9121000418"}, "repeats a redacted value"),
    ],
)
def test_a_call_that_cannot_be_shown_whole_has_only_a_link(slack, runtime, channel, arguments, words):
    set_policy(**POLICY, redact=["card"], summaries={"pay": "Pay {to}"})
    call = hold(runtime, arguments)
    (message,) = slack.messages
    assert (words in message.words, message.buttons, message.links) == (True, {}, [call["approval"]["url"]])
    assert "mallory" not in message.words


def test_after_a_restore_every_message_of_the_call_has_only_a_link(slack, runtime, channel):
    hold(runtime)
    restores.begin(by=COMMAND_LINE)
    restores.finish(by=COMMAND_LINE)
    deliver()
    assert [("may already have run" in each.words, each.buttons) for each in slack.messages] == [
        (True, {})
    ] * 2


def test_an_erased_call_is_not_shown_as_one_with_no_arguments(slack, runtime, channel, operator):
    operator.reject(call := hold(runtime))
    operator.post(f"runs/{call['run']}/cancel")
    erasure.erase_run(call["run"], by=COMMAND_LINE)
    deliver()
    assert (slack.messages[0].text, slack.messages[0].code) == ("Rejected: bot", "")


ENDINGS = {
    "Approved": (lambda call, runtime, person, later: person.approve(call), "olga approved."),
    "Rejected": (lambda call, runtime, person, later: person.reject(call), "olga rejected this call."),
    "Expired": (lambda call, runtime, person, later: (later(days=2), sweeper.sweep()), "has expired"),
    "Cancelled": (
        lambda call, runtime, person, later: person.post(f"runs/{call['run']}/cancel"),
        "was cancelled",
    ),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_message_follows_what_is_decided_elsewhere(slack, runtime, channel, operator, later, ending):
    happen, words = ENDINGS[ending]
    happen(hold(runtime), runtime, operator, later)
    deliver()
    (message,) = slack.messages
    assert (message.text, words in message.words, message.buttons) == (f"{ending}: bot", True, {})
    assert slack.calls == ["chat.postMessage", "chat.update"]


def test_after_an_edit_the_old_message_shows_the_new_call(slack, runtime, channel, operator):
    set_policy(**POLICY, approval={"quorum": 2})
    digest = operator.approve(hold(runtime), arguments={"amount": 4}).json()["digest"]
    deliver()
    old, new = slack.messages
    assert old.blocks == new.blocks
    assert (json.loads(old.code), old.buttons["approve"]["value"].endswith(digest)) == ({"amount": 4}, True)
    assert "olga edited the arguments.\nolga approved.\nIt needs 1 more approval." in old.words


def test_a_call_that_is_decided_before_its_message_goes_out_gets_none(slack, runtime, run, channel, operator):
    operator.approve(runtime.ask(run, "pay"))
    deliver()
    assert (slack.calls, Delivery.objects.get().status) == ([], "dropped")


def on_its_way(monkeypatch, happen):
    """Have this happen after the next message has been worded, and before Slack gets it."""
    send = by_slack.send

    def late(*given):
        monkeypatch.setattr(by_slack, "send", send)
        happen()
        deliver()
        return send(*given)

    monkeypatch.setattr(by_slack, "send", late)


def test_a_decision_while_the_first_message_is_on_its_way_still_reaches_it(
    slack, runtime, run, channel, operator, monkeypatch
):
    call = runtime.ask(run, "pay")
    on_its_way(monkeypatch, lambda: operator.approve(call))
    deliver()
    assert [(each.text, each.buttons) for each in slack.messages] == [("Approved: bot", {})]


def test_an_update_that_a_newer_one_overtook_is_put_right(slack, runtime, channel, operator, monkeypatch):
    set_policy(**POLICY, approval={"quorum": 2})
    call = hold(runtime)
    Channel.objects.update(events=[])
    operator.approve(call, arguments={"amount": 4})
    on_its_way(monkeypatch, lambda: Person("ana", "operator").reject(call))
    deliver()
    assert [(each.text, each.buttons) for each in slack.messages] == [("Rejected: bot", {})]


def test_a_message_is_not_posted_again_by_whoever_takes_over_from_a_lost_worker(slack, runtime, channel):
    hold(runtime)
    Delivery.objects.update(status="pending", not_before=clock.now())
    deliver()
    assert (len(slack.messages), Delivery.objects.get().status) == (1, "sent")


def test_the_update_of_a_deleted_message_is_no_failure(slack, runtime, channel, operator):
    operator.approve(hold(runtime))
    slack.messages.clear()
    deliver()
    assert Delivery.objects.get(event="message.updated").status == "dropped"


@pytest.mark.parametrize(
    ("answer", "error", "pause"),
    [
        ((200, {}, '{"ok": false, "error": "not_in_channel"}'), "Slack: not_in_channel", 10),
        ((200, {}, json.dumps({"ok": False, "error": BOT_TOKEN})), "Slack: refused", 10),
        ((429, {"retry-after": "40"}, ""), "HTTP 429", 40),
        ((429, {"retry-after": "inf"}, ""), "HTTP 429", 3600),
        ((503, {}, ""), "HTTP 503", 10),
        ((200, {}, '{"ok": true}'), "The answer was not Slack's", 10),
        (
            (200, {}, json.dumps({"ok": True, "pad": "x" * outbound.MOST_BYTES})),
            "The answer was not Slack's",
            10,
        ),
    ],
    ids=range(7),
)
def test_a_failure_is_named_and_tried_again_no_sooner_than_slack_asks(
    slack, runtime, channel, later, caplog, answer, error, pause
):
    caplog.set_level(logging.DEBUG)
    slack.before["chat.postMessage"] = lambda: answer
    hold(runtime)
    later(seconds=pause - 5)
    deliver()
    assert Delivery.objects.values_list("status", "last_error").get() == ("pending", error)
    later(seconds=6)
    deliver()
    assert len(slack.messages) == 1
    assert BOT_TOKEN not in caplog.text


def test_a_flood_becomes_a_digest_and_other_events_are_plain_messages(slack, runtime, later, monkeypatch):
    monkeypatch.setattr(digests, "MOST_NOTICES", 2)
    monkeypatch.setattr(digests, "EVERY_SECONDS", 10**9)
    add_slack(events=["approval.requested", "policy.changed"])
    for amount in range(4):
        hold(runtime, {"amount": amount})
    Delivery.objects.update(not_before=clock.now())
    set_policy(**POLICY, max_iterations=9)
    deliver()
    assert [bool(each.buttons) for each in slack.messages] == [True, True, False, False]
    assert "4 calls of this agent are waiting" in slack.messages[2].words
    assert slack.messages[3].text == "Policy changed: main"


def test_a_channel_of_a_group_gets_its_calls_alone_and_other_kinds_get_no_updates(slack, runtime, operator):
    add_slack(group="finance")
    add_channel(name="mail", target="desk@example.com", events=["approval.requested"])
    operator.approve(hold(runtime))
    deliver()
    assert (slack.calls, Delivery.objects.count()) == ([], 1)


def test_the_secrets_are_encrypted_in_the_database(channel):
    with connection.cursor() as cursor:
        cursor.execute("SELECT token, secret FROM notifications_channel")
        assert [each[:16] for each in cursor.fetchone()] == ["visto-encrypted-"] * 2


def test_the_text_of_a_notification_is_escaped_as_slack_asks():
    assert slack_blocks.notice(Message("a <b> & c", [], "", {}))["text"] == "a &lt;b&gt; &amp; c"


def test_a_pause_that_slack_asks_for_is_no_longer_and_costs_no_attempt(slack, runtime, channel, later):
    def refuse_once():
        slack.before["chat.postMessage"] = lambda: (429, {"retry-after": "2"}, "")

    refuse_once()
    hold(runtime)
    for _ in range(8):
        refuse_once()
        later(seconds=2)
        deliver()
    assert Delivery.objects.values_list("status", "attempts").get() == ("pending", 0)
    later(seconds=2)
    deliver()
    assert len(slack.messages) == 1
