from approvals.notifications import channels
from approvals.notifications.models import Channel, Delivery
from tests.approvals.notifications.conftest import add_channel, work
from tests.conftest import read
from visto_core.actors import COMMAND_LINE


def warned(person, words="Failing since"):
    return [words in read(person.browser.get(page)) for page in ("/admin/", "/admin/channels/")]


def test_a_channel_says_since_when_and_why_it_fails_until_a_message_arrives(
    runtime, run, admin, operator, receiver, later
):
    add_channel("webhook", f"http://{receiver.address}")
    assert warned(admin) == [False, False]
    receiver.status = 503
    call = runtime.ask(run, "pay")
    work()
    since = Channel.objects.get().failing_since
    receiver.status = 410
    later(seconds=11)
    work()
    operator.approve(call)
    later(minutes=2)
    work()
    assert Delivery.objects.values_list("status", "attempts", "last_error").get() == (
        "dropped",
        2,
        "HTTP 410",
    )
    assert Channel.objects.get().failing_since == since
    assert warned(admin) == warned(admin, "HTTP 410") == [True, True]
    assert "HTTP 410" not in read(operator.browser.get("/admin/"))

    receiver.status = 200
    runtime.ask(run, "pay", {"amount": 2})
    work()
    assert warned(admin) == [False, False]


def test_only_a_new_address_or_secret_wipes_the_failure(runtime, run, admin, receiver):
    channel = add_channel("webhook", f"http://{receiver.address}")
    receiver.status = 503
    runtime.ask(run, "pay")
    work()
    channel.enabled = False
    channels.save(channel, by=COMMAND_LINE)
    assert warned(admin) == [False, True]
    channel.enabled, channel.target = True, f"http://{receiver.address}/new"
    channels.save(channel, by=COMMAND_LINE)
    assert warned(admin) == [False, False]


def test_mail_with_no_mail_server_is_failing(runtime, run, admin, settings):
    settings.EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
    add_channel(target="desk@example.com")
    runtime.ask(run, "pay")
    work()
    assert warned(admin) == warned(admin, "names no mail server") == [True, True]
