import pytest

from approvals.notifications.models import Channel, Delivery
from audit.models import Entry
from tests.approvals.notifications.conftest import add_channel, work
from tests.conftest import Person

LIST = "/admin/channels/"
FORM = {"name": "desk", "kind": "webhook", "events": ["run.blocked"], "language": "en", "enabled": "on"}


def test_secret_is_shown_once_and_a_stored_url_never(admin, receiver):
    url = f"http://{receiver.address}"
    refused = admin.browser.post(f"{LIST}add/", {**FORM, "target": url, "name": ""})
    added = admin.browser.post(f"{LIST}add/", {**FORM, "target": url})
    channel = Channel.objects.get()
    assert channel.secret in added.text
    admin.browser.post(f"{LIST}{channel.pk}/", {**FORM, "name": "hook"})
    assert Channel.objects.values_list("name", "target", "secret").get() == ("hook", url, channel.secret)
    assert url in refused.text, "what was typed is kept"
    shown = admin.browser.get(LIST).text + admin.browser.get(f"{LIST}{channel.pk}/").text
    assert "s3cr3t" not in shown
    assert channel.secret not in shown
    admin.browser.post(f"{LIST}{channel.pk}/remove/")
    logged = Entry.objects.filter(action__startswith="channel.").order_by("sequence")
    assert [(entry.action, entry.data["channel"]) for entry in logged] == [
        ("channel.added", "desk"),
        ("channel.changed", "hook"),
        ("channel.removed", "hook"),
    ]
    assert not [entry for entry in logged if "s3cr3t" in entry.payload or channel.secret in entry.payload]


@pytest.mark.parametrize(
    ("kind", "target"),
    [("webhook", ""), ("webhook", "ftp://127.0.0.1/"), ("apprise", "nothing://x"), ("email", "olga")],
)
def test_target_that_does_not_fit_its_kind_is_refused(admin, kind, target):
    response = admin.browser.post(f"{LIST}add/", {**FORM, "kind": kind, "target": target})
    assert list(response.context["form"].errors) == ["target"]
    assert not Channel.objects.exists()


def test_addresses_may_be_separated_in_any_usual_way(admin):
    admin.browser.post(f"{LIST}add/", {**FORM, "kind": "email", "target": "a@example.com; b@example.com,"})
    assert Channel.objects.get().target == "a@example.com, b@example.com"


def test_failed_test_shows_its_error_and_can_be_retried(admin, receiver):
    channel = add_channel("webhook", f"http://{receiver.address}")
    receiver.status = 404
    admin.browser.post(f"{LIST}{channel.pk}/test/")
    work()
    assert "Attempt 1: HTTP 404" in admin.browser.get(LIST).text
    receiver.status = 200
    for _ in range(2):
        admin.browser.post(f"{LIST}deliveries/{Delivery.objects.get().pk}/retry/")
        work()
    assert (Delivery.objects.get().status, len(receiver.got)) == ("sent", 2)


def test_only_an_admin_reaches_channels(operator, auditor):
    channel = add_channel()
    for person in (operator, auditor):
        for path in ("", "add/", f"{channel.pk}/", f"{channel.pk}/test/", f"{channel.pk}/remove/"):
            assert person.browser.post(LIST + path).status_code == 403


def test_a_channel_that_would_write_to_nobody_is_flagged(admin):
    def flagged():
        page = admin.browser.get(LIST)
        names = [channel.name for channel in page.context["unheard"]]
        assert page.text.count("Nobody gets this mail") == len(names)
        return names

    add_channel(name="all")
    add_channel(name="finance", group="Finance")
    add_channel(name="fixed", target="desk@example.com")
    Person("aitor", "auditor", email="aitor@example.com", groups=["finance"])
    assert flagged() == ["all", "finance"]
    Person("ana", "operator", email="ana@example.com")
    assert flagged() == ["finance"]
    user = Person("eva", "operator", email="eva@example.com", groups=["finance"]).user
    assert flagged() == []
    user.is_active = False
    user.save()
    assert flagged() == ["finance"]
