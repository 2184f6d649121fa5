import pytest

from approvals.notifications import channels
from approvals.notifications.models import Channel, Delivery
from tests.conftest import Person, read
from tests.visto.slack.conftest import add_slack, deliver
from tests.visto.slack.stand_in import APP_TOKEN, BOT_TOKEN, CONVERSATION, SIGNING_SECRET
from visto.setup.models import Proposal

LIST = "/admin/channels/"
FORM = {"name": "desk", "kind": "slack", "events": ["approval.requested"], "language": "en", "enabled": "on"}
FORM |= {"target": CONVERSATION, "token": BOT_TOKEN, "secret": SIGNING_SECRET}


def stored():
    return Channel.objects.values_list("target", "token", "secret").get()


def test_the_secrets_are_never_shown_and_are_kept_if_left_empty(admin):
    pasted = {"target": f"https://acme.slack.com/archives/{CONVERSATION}", "token": f" {BOT_TOKEN}\n"}
    pages = [admin.browser.post(f"{LIST}add/", FORM | pasted, follow=True)]
    address = f"{LIST}{Channel.objects.get().pk}/"
    pages += [
        admin.browser.get(address),
        admin.browser.post(address, FORM | {"token": "", "secret": ""}, follow=True),
    ]
    assert stored() == (CONVERSATION, BOT_TOKEN, SIGNING_SECRET)
    pages.append(admin.browser.post(address, FORM | {"token": "", "secret": APP_TOKEN}, follow=True))
    assert stored() == (CONVERSATION, BOT_TOKEN, APP_TOKEN)
    assert "Socket Mode" in read(pages[-1])
    assert [
        each for each in (BOT_TOKEN, SIGNING_SECRET, APP_TOKEN) for page in pages if each in page.text
    ] == []


@pytest.mark.parametrize(
    ("given", "at_fault"),
    [
        ({"target": "#desk"}, ["target"]),
        ({"token": "", "secret": ""}, ["secret", "token"]),
        ({"token": APP_TOKEN, "secret": BOT_TOKEN}, ["secret", "token"]),
        ({"kind": "email", "target": "", "secret": ""}, ["token"]),
        ({"kind": "email", "target": "", "token": "", "secret": "mine"}, ["secret"]),
    ],
)
def test_what_does_not_fit_is_refused_at_its_field(admin, given, at_fault):
    assert sorted(admin.browser.post(f"{LIST}add/", FORM | given).context["form"].errors) == at_fault
    assert not Channel.objects.exists()


def test_under_dual_control_a_new_token_or_secret_needs_a_second_admin(admin, channel, settings):
    settings.DUAL_CONTROL, bea = True, Person("bea", "admin")
    for name, value, words in [
        ("token", "xoxb-another-token", "Its token changes"),
        ("secret", APP_TOKEN, "new signing secret"),
    ]:
        before = stored()
        admin.browser.post(f"{LIST}{channel.pk}/", FORM | {"token": "", "secret": "", name: value})
        proposal = Proposal.objects.get(standing="pending")
        page = read(bea.browser.get(f"/admin/proposals/{proposal.pk}/"))
        assert (stored(), words in page, value in page) == (before, True, False)
        assert bea.post(f"proposals/{proposal.pk}/approve").status_code == 200
        assert value in stored()
    assert not any(each.secrets for each in Proposal.objects.all())


def test_a_test_finds_a_wrong_app_level_token(slack, admin):
    channels.send_test(add_slack(secret="xapp-not-the-right-one"), by=admin.actor)
    deliver()
    assert Delivery.objects.values_list("status", "last_error").get() == ("failed", "Slack: invalid_auth")
