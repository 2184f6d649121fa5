import re
from dataclasses import replace
from threading import Semaphore

import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from tests.conftest import Person, add_teams, entries, read
from tests.visto.slack.conftest import add_slack, decide, hold, linked
from visto.accounts import slack_links
from visto.accounts.models import User
from visto.slack.models import Code, Link
from visto_core import clock

ACCOUNT = "/admin/account/"


def send(person, path, **form):
    return read(
        person.browser.post(
            f"{ACCOUNT}slack/{path}/", form, follow=True, headers={"Referer": f"http://testserver{ACCOUNT}"}
        )
    )


def code_for(slack, person, channel):
    member = slack.join(person.user.email)
    assert "Look in Slack" in send(person, "code", channel=channel.pk)
    assert slack.private[-1].only_for == member
    return re.search(r"\w{5}-\w{5}", slack.private[-1].words)[0]


def test_a_person_links_their_account_decides_with_it_and_unlinks_it(slack, runtime, operator, channel):
    code = code_for(slack, operator, channel)
    page = read(operator.browser.get(ACCOUNT))
    assert ("sent to olga in acme.slack.com" in page, code in page) == (True, False)
    assert "now count as yours" in send(operator, "link", code=f" {code.lower().replace('0', 'o')} ")
    hold(runtime)
    assert decide(slack).text == "Approved pay."
    assert "acme.slack.com · UOLGA" in read(operator.browser.get(ACCOUNT))

    assert "wrong or too old" in send(operator, "link", code=code)
    assert "No account is linked" in send(operator, "unlink", workspace="T0000ACME")
    data = {"user": "olga", "workspace": "T0000ACME", "member": "UOLGA"}
    assert [
        (each.actor, each.data) for each in entries("user.slack_linked") + entries("user.slack_unlinked")
    ] == [("olga", data)] * 2


def test_a_colleagues_code_links_nothing_whoever_types_it(slack, operator, channel):
    ada = Person("ada", "admin", email="ada@example.com")
    adas = code_for(slack, ada, channel)
    assert "wrong or too old" in send(operator, "link", code=adas)
    olgas = code_for(slack, operator, channel)
    assert "wrong or too old" in send(operator, "link", code=adas)
    assert "wrong or too old" in send(ada, "link", code=olgas)
    assert not Link.objects.exists()


def test_a_code_is_good_for_ten_minutes(slack, operator, channel, later):
    code = code_for(slack, operator, channel)
    later(minutes=11)
    operator.browser.force_login(operator.user)
    assert "wrong or too old" in send(operator, "link", code=code)


def test_an_old_session_or_a_token_links_nothing(slack, operator, channel, later):
    later(minutes=6)
    code = code_for(slack, operator, channel)
    later(minutes=6)
    for page in (send(operator, "link", code=code), send(operator, "code", channel=channel.pk)):
        assert "Log in again to link a Slack account" in page
    with pytest.raises(ValidationError, match="Log in again"):
        slack_links.link(code, by=operator.actor)
    assert (Link.objects.count(), len(slack.private)) == (0, 1)


def test_one_slack_account_is_one_person(slack, olga, channel):
    twin = Person("twin", "operator", email="olga@example.com")
    assert "linked to another person" in send(twin, "link", code=code_for(slack, twin, channel))
    assert Link.objects.get().person == olga.user


def test_linking_again_replaces_the_earlier_account(slack, olga, channel):
    slack.members["olga@example.com"] = "UNEW"
    send(olga, "link", code=code_for(slack, olga, channel))
    assert (Link.objects.get().member, entries("user.slack_unlinked")[0].data["member"]) == ("UNEW", "UOLGA")


def test_why_no_code_was_sent_is_said(slack, operator, admin, channel, monkeypatch):
    assert "Ask an admin to add it" in send(admin, "code", channel=channel.pk)
    assert "no account with your address, olga@example.com" in send(operator, "code", channel=channel.pk)
    slack.outside_the_channel.add(slack.join("olga@example.com"))
    assert "Join that channel" in send(operator, "code", channel=channel.pk)
    slack.before["users.lookupByEmail"] = lambda: (500, {}, "")
    assert "No code was sent: HTTP 500." in send(operator, "code", channel=channel.pk)
    monkeypatch.setattr(slack_links, "_waiting", Semaphore(0))
    assert "Slack is slow" in send(operator, "code", channel=channel.pk)
    assert not Code.objects.exists()


def test_only_the_channels_in_which_one_could_decide_are_offered(slack, operator, auditor):
    add_teams("sales")
    hidden = [add_slack("of-sales", team_id="sales"), add_slack("off", enabled=False)]
    assert "Slack" not in read(operator.browser.get(ACCOUNT))
    for each in hidden:
        assert "Choose one of the Slack channels" in send(operator, "code", channel=each.pk)
    add_slack()
    assert "Slack" not in read(auditor.browser.get(ACCOUNT))
    assert slack.calls == []


def test_an_admin_alone_removes_anothers_link_and_nobody_else_does(olga, admin, settings):
    settings.DUAL_CONTROL = True
    with pytest.raises(PermissionDenied):
        slack_links.unlink(olga.user, by=linked("ana").actor)
    page = f"/admin/people/{olga.user.pk}/"
    assert "UOLGA" in read(admin.browser.get(page))
    admin.browser.post(f"{page}slack/unlink/", {"workspace": "T0000ACME"})
    assert (Link.objects.get().member, entries("user.slack_unlinked")[0].actor) == ("UANA", "ada")


def test_switching_somebody_off_unlinks_them_for_good_with_no_second_admin(
    slack, olga, admin, channel, settings
):
    settings.DUAL_CONTROL = True
    code_for(slack, olga, channel)
    assert admin.put("people/olga", active=False).status_code == 200
    assert (User.objects.get(username="olga").is_active, Link.objects.count(), Code.objects.count()) == (
        False,
        0,
        0,
    )


def test_somebody_who_is_switched_off_while_they_link_gets_no_link(slack, operator, channel):
    code = code_for(slack, operator, channel)
    User.objects.update(is_active=False)
    with pytest.raises(PermissionDenied):
        slack_links.link(code, by=replace(operator.actor, logged_in_at=clock.now()))
