import json
import logging
import threading
from copy import deepcopy
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import connection

from agents.models import Agent, Run
from approvals.models import Approval, Vote
from approvals.notifications import channels
from approvals.notifications.models import Channel
from audit.models import Entry
from tests.conftest import POLICY, add_teams, entries, set_policy, together
from tests.servers import eventually
from tests.visto.accounts.test_identities import use_a_provider
from tests.visto.slack.conftest import IN_A_THREAD, add_slack, decide, deliver, hold, knock, linked, press
from tests.visto.slack.stand_in import APP_TOKEN, BOT_TOKEN, signed
from visto.accounts import people, slack_links
from visto.accounts.models import Identity, User
from visto.slack import clicks, door
from visto_core import clock
from visto_core.actors import COMMAND_LINE
from visto_core.outbound import slack as outbound

pytestmark = pytest.mark.usefixtures("channel")


def is_untouched():
    return Approval.objects.get().status == "pending" and not Vote.objects.exists()


@pytest.mark.parametrize(
    ("action", "status", "decision"), [("approve", "approved", "allow"), ("reject", "rejected", "deny")]
)
def test_a_click_and_its_confirmation_decide_as_the_linked_person(
    slack, runtime, olga, action, status, decision
):
    call = hold(runtime)
    logged = Entry.objects.count()
    prompt = press(slack, slack.messages[0], action)
    assert json.loads(prompt.code) == {"amount": 5}
    assert (is_untouched(), Entry.objects.count()) == (True, logged)

    assert press(slack, prompt, "confirm") is prompt
    assert (prompt.text, prompt.buttons) == (f"{status.capitalize()} pay.", {})
    (entry,) = entries(f"approval.{status}")
    assert (entry.actor, entry.data["digest"]) == ("olga", call["digest"])
    assert runtime.ask_again(call)["decision"] == decision


def test_a_click_needs_a_recent_sign_in_at_the_provider(slack, runtime, olga, settings):
    use_a_provider(settings)
    settings.LOCAL_PASSWORDS = False
    Identity.objects.create(user=olga.user, issuer=settings.OIDC.issuer, subject="1")
    User.objects.update(last_login=clock.now() - timedelta(days=8))
    hold(runtime)
    refused = press(slack, slack.messages[0], "approve")
    assert "Log in to Visto with single sign-on" in refused.words
    assert (refused.buttons, is_untouched()) == ({}, True)


def test_anybody_else_in_the_channel_is_told_privately_and_decides_nothing(slack, runtime, olga):
    linked("aitor", "auditor")
    hold(runtime)
    message = slack.messages[0]
    assert "is not linked" in press(slack, message, "approve", "USTRANGER").words
    assert "is not linked" in press(slack, message, "reject", "UOLGA", workspace="T000OTHER").words
    assert "Your role cannot" in press(slack, message, "approve", "UAITOR").words
    assert [each.buttons for each in slack.private] == [{}] * 3
    assert is_untouched()


def test_a_token_of_another_workspace_is_sent_no_prompt_for_this_ones_link(slack, runtime, olga):
    hold(runtime)
    slack.workspaces[BOT_TOKEN] = "T000OTHER"
    for claimed in ("T0000ACME", "T000OTHER"):
        assert "is not linked" in press(slack, slack.messages[0], "approve", workspace=claimed).words


def test_in_an_organization_a_click_may_name_that_for_its_workspace(slack, runtime, olga):
    hold(runtime)
    said = {"ok": True, "team_id": "T0000ACME", "url": "https://acme.slack.com/", "enterprise_id": "E000ORG"}
    slack.before["auth.test"] = lambda: (200, {}, json.dumps(said))
    assert "confirm" in press(slack, slack.messages[0], "approve", workspace="E000ORG").buttons


@pytest.mark.parametrize(
    ("where", "decides"),
    [
        ({"enterprise": {"id": "E000ORG"}}, True),
        ({"team": {"id": "T000SISTER", "enterprise_id": "E000ORG"}}, True),
        ({"team": None, "enterprise": {"id": "E000ORG"}, "user": {"id": "UOLGA"}}, True),
        ({"enterprise": {"id": "E00OTHER"}}, False),
        ({"enterprise": None}, False),
    ],
)
def test_in_an_organization_a_member_of_another_workspace_decides(
    slack, runtime, olga, monkeypatch, where, decides
):
    hold(runtime)
    said = {"ok": True, "team_id": "T0000ACME", "url": "https://acme.slack.com/", "enterprise_id": "E000ORG"}
    slack.before["auth.test"] = lambda: (200, {}, json.dumps(said))
    click = slack.click
    monkeypatch.setattr(slack, "click", lambda *given: click(*given, workspace="T000SISTER") | where)
    reply = press(slack, slack.messages[0], "approve")
    if decides:
        assert press(slack, reply, "confirm").text == "Approved pay."
    else:
        assert "is not linked" in reply.words


def test_a_reply_that_slack_puts_off_comes_after_the_pause(slack, runtime, olga, monkeypatch):
    hold(runtime)
    pauses = []
    monkeypatch.setattr(door, "time", SimpleNamespace(sleep=pauses.append))
    slack.before["chat.postEphemeral"] = lambda: (429, {"retry-after": "3"}, "")
    assert "confirm" in press(slack, slack.messages[0], "approve").buttons
    assert pauses == [3]


def test_whoever_has_the_signing_secret_cannot_vote_as_a_colleague(slack, runtime, olga, channel):
    set_policy(**POLICY, approval={"quorum": 2})
    linked("ada", "admin")
    hold(runtime)
    own = deepcopy(press(slack, slack.messages[0], "approve", "UADA"))
    # A made-up click only asks Olga, where Ada cannot read it.
    assert press(slack, slack.messages[0], "approve", "UOLGA").only_for == "UOLGA"
    for value in (None, f"{channel.pk} {'a' * 43}"):
        assert "changed nothing" in press(slack, own, "confirm", "UOLGA", value=value).words
    assert is_untouched()
    knock(*signed(slack.click(own, "confirm", "UADA")))
    assert [vote.person.username for vote in Vote.objects.all()] == ["ada"]
    assert "You have already approved" in press(slack, slack.messages[0], "approve", "UADA").words
    assert decide(slack).text == "Approved pay."


def test_a_bad_or_old_signature_is_refused_and_nothing_is_sent(slack, runtime, olga, caplog):
    caplog.set_level(logging.DEBUG)
    add_slack("other", secret="0f" * 16, events=[])
    hold(runtime)
    prompt = press(slack, slack.messages[0], "approve")
    click, calls = slack.click(prompt, "confirm", "UOLGA"), len(slack.calls)
    body, headers = signed(click)
    forged = [
        signed(click, secret="0f" * 16),
        signed(click, age=310),
        signed(click, age=-310),
        (body.replace("acme", "acne"), headers),
        (body, {}),
        (body, {**headers, "X-Slack-Request-Timestamp": "soon"}),
    ]
    assert [knock(*each) for each in forged] == [401] * len(forged)
    assert (is_untouched(), len(slack.calls)) == (True, calls)
    assert prompt.buttons["confirm"]["value"].split()[1] not in caplog.text


def test_what_is_no_click_is_refused(slack, runtime, olga, channel):
    hold(runtime)
    click = slack.click(slack.messages[0], "approve", "UOLGA")
    payloads = [
        [],
        {},
        {**click, "user": None},
        {**click, "user": {"id": "U\0", "team_id": "T0000ACME"}},
        {**click, "actions": click["actions"] * 2},
        slack.click(slack.messages[0], "approve", "UOLGA", value=f"{channel.pk} {'-' * 36} {'0' * 64}"),
        slack.click(slack.messages[0], "approve", "UOLGA", value=f"{channel.pk}"),
    ]
    assert {knock(*signed(each)) for each in payloads} == {401}
    assert {knock(body, {}) for body in (b"\xff", "{", '{"a":' * 100_000, "")} == {401}
    assert slack.private == []


@pytest.mark.parametrize("change", [{"enabled": False}, {"secret": APP_TOKEN}])
def test_a_channel_that_is_off_or_uses_a_socket_takes_no_request(slack, runtime, olga, channel, change):
    hold(runtime)
    Channel.objects.update(**change)
    click = slack.click(slack.messages[0], "approve", "UOLGA")
    assert knock(*signed(click, secret=Channel.objects.get().secret)) == 401


def test_a_replay_is_refused_even_where_the_vote_would_count_again(slack, runtime, olga):
    set_policy(**POLICY, approval={"quorum": 2})
    hold(runtime)
    first = signed(slack.click(slack.messages[0], "approve", "UOLGA"))
    knock(*first)
    second = signed(slack.click(slack.private[0], "confirm", "UOLGA"))
    knock(*second)
    assert Vote.objects.all().delete()[0] == 1
    for replay, words in [(first, "has had this click before"), (second, "has been used")]:
        knock(*replay)
        assert words in slack.private[-1].words
    assert is_untouched()
    assert slack.private[0].text.startswith("Recorded."), "a second press does not hide what the first did"


def test_a_prompt_is_good_for_five_minutes_and_in_its_own_channel(slack, runtime, olga, later):
    other = add_slack("other", events=[])
    hold(runtime)
    prompt = press(slack, slack.messages[0], "approve")
    elsewhere = f"{other.pk} {prompt.buttons['confirm']['value'].split()[1]}"
    assert "changed nothing" in press(slack, prompt, "confirm", value=elsewhere).words
    later(minutes=5, seconds=1)
    assert "too old" in press(slack, prompt, "confirm").words
    assert is_untouched()


@pytest.mark.parametrize("action", ["approve", "reject"])
def test_a_stale_digest_is_refused_at_either_step(slack, runtime, olga, admin, action):
    set_policy(**POLICY, approval={"quorum": 2})
    call = hold(runtime)
    prompt = press(slack, slack.messages[0], action)
    admin.approve(call, arguments={"amount": 5000})
    assert "has been edited" in press(slack, slack.messages[0], action).words
    assert "has been edited" in press(slack, prompt, "confirm").words
    assert Approval.objects.get().status == "pending"


@pytest.mark.parametrize("action", ["approve", "reject"])
def test_an_edit_at_the_last_moment_is_caught_by_the_service(
    slack, runtime, olga, admin, monkeypatch, action
):
    set_policy(**POLICY, approval={"quorum": 2})
    call = hold(runtime)
    prompt = press(slack, slack.messages[0], action)
    monkeypatch.setattr(clicks, "_shown_in", lambda *_: admin.approve(call, arguments={"amount": 5000}))
    assert "has been edited" in press(slack, prompt, "confirm").words
    assert Approval.objects.get().status == "pending"


def test_the_prompt_never_shows_another_call_than_the_one_that_it_would_decide(
    slack, runtime, olga, admin, monkeypatch
):
    set_policy(**POLICY, approval={"quorum": 2})
    admin.approve(hold(runtime), arguments={"amount": 1})
    # As if the edit were undone just before the decision is tried.
    monkeypatch.setattr(clicks, "_decide", lambda *_: None)
    assert press(slack, slack.messages[0], "approve").buttons == {}


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"group": "finance"}, "approver group that you are not in"),
        ({"four_eyes": True}, "on your behalf"),
        ({"fresh_login": "15m"}, "needs a recent login"),
    ],
)
def test_the_policys_terms_hold(slack, runtime, olga, terms, words):
    set_policy(**POLICY, approval=terms)
    hold(runtime, on_behalf_of="olga")
    message = slack.messages[0]
    assert ("approve" in message.buttons) == ("fresh_login" not in terms)
    click = slack.click(message, "reject", "UOLGA")
    click["actions"][0]["action_id"] = "approve"
    knock(*signed(click))
    assert (words in slack.private[0].words, slack.private[0].buttons, is_untouched()) == (True, {}, True)


def test_teams_hold_for_the_person_and_for_the_channel(slack, runtime, olga):
    add_teams("finance", "sales")
    Agent.objects.update(team="finance")
    linked("fina", teams=["finance"])
    of_sales = add_slack("sales", team_id="sales")
    hold(runtime)
    (message,) = slack.messages
    through_sales = f"{of_sales.pk} {message.buttons['approve']['value'].partition(' ')[2]}"
    for reply in (
        press(slack, message, "approve"),
        press(slack, message, "approve", "UFINA", value=through_sales),
    ):
        assert ("not yours to decide" in reply.words, reply.code) == (True, "")
    assert decide(slack, member="UFINA").text == "Approved pay."


def _switched_off(person):
    person.user.is_active = False
    people.save(person.user, [], by=COMMAND_LINE)


@pytest.mark.parametrize(
    "meanwhile",
    [
        _switched_off,
        lambda person: User.objects.update(is_active=False),
        lambda person: User.objects.update(role="auditor"),
        lambda person: slack_links.unlink(person.user, by=person.actor),
        lambda person: Run.objects.update(restored_at=clock.now()),
    ],
)
def test_what_changes_before_the_confirmation_stops_it(slack, runtime, olga, meanwhile):
    hold(runtime)
    prompt = press(slack, slack.messages[0], "approve")
    meanwhile(olga)
    assert "changed nothing" in press(slack, prompt, "confirm").words
    assert is_untouched()


def test_a_made_up_button_for_a_call_that_has_only_a_link_is_refused(slack, runtime, olga, channel):
    hold(runtime)
    long = hold(runtime, {"note": "x" * 3000})
    value = f"{channel.pk} {long['approval']['id']} {long['digest']}"
    reply = press(slack, slack.messages[0], "approve", value=value)
    assert ("too long" in reply.words, reply.buttons) == (True, {})


def test_a_response_url_that_is_not_slacks_is_not_called(slack, runtime, olga, receiver):
    hold(runtime)
    click = slack.click(press(slack, slack.messages[0], "approve"), "confirm", "UOLGA")
    knock(*signed({**click, "response_url": f"http://{receiver.address}"}))
    knock(*signed(click))
    assert (receiver.got, slack.private[1].text) == ([], "Approved pay.")


def test_only_slacks_own_hosts_get_a_response(settings, monkeypatch):
    sent, settings.SLACK_API_URL = [], "https://slack.test/api"
    monkeypatch.setattr(outbound, "_send", lambda url, *_: sent.append(url))
    for url in (
        "https://hooks.slack.test.example/a",
        "https://hooks.slack.test@example.test/",
        "http://hooks.slack.test/",
        "",
    ):
        with pytest.raises(outbound.NotSent):
            outbound.replace(url, {})
    outbound.replace("https://hooks.slack.test/actions/1", {})
    assert sent == ["https://hooks.slack.test/actions/1"]


def test_the_test_message_shows_whether_clicks_arrive(slack, olga, admin, channel):
    channels.send_test(channel, by=admin.actor)
    deliver()
    assert press(slack, slack.messages[0], "test").words == "Clicks reach Visto.\nYours count as olga."
    assert "is not linked" in press(slack, slack.messages[0], "test", "UADA").words


@pytest.mark.django_db(transaction=True)
def test_a_slow_slack_delays_no_answer_and_a_racing_confirmation_counts_once(
    slack, runtime, olga, monkeypatch
):
    in_a_transaction, send = [], outbound.http.send
    monkeypatch.setattr(
        outbound.http,
        "send",
        lambda *a, **k: in_a_transaction.append(connection.in_atomic_block) or send(*a, **k),
    )
    set_policy(**POLICY, approval={"quorum": 2})
    hold(runtime)
    request = signed(slack.click(press(slack, slack.messages[0], "approve"), "confirm", "UOLGA"))
    monkeypatch.setattr(door, "_start", IN_A_THREAD)
    awake, answer = threading.Event(), slack.answer
    monkeypatch.setattr(slack, "answer", lambda *given: awake.wait(30) and answer(*given))
    try:
        assert together(door.MOST_REPLIES, lambda _: knock(*request)) == [200] * door.MOST_REPLIES
        assert len(entries("approval.voted")) == 1
        assert knock(*signed(slack.click(slack.messages[0], "reject", "UOLGA"))) == 429
    finally:
        awake.set()
    eventually(lambda: not any(each.name == "slack reply" for each in threading.enumerate()))
    assert sorted(each.text[:9] for each in slack.private) == [
        "Recorded.",
        *["This clic"] * (door.MOST_REPLIES - 1),
    ]
    assert {*in_a_transaction} == {False}
