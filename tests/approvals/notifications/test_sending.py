import json
import logging

import pytest
from django.utils import timezone
from standardwebhooks import Webhook

from approvals import wakeups
from approvals.notifications import sending
from approvals.notifications.models import Delivery
from approvals.upkeep import sweeper
from tests.approvals.notifications.conftest import add_channel, work


def test_webhook_is_signed_and_keeps_its_id_when_retried(runtime, run, receiver, later):
    channel = add_channel("webhook", f"http://{receiver.address}")
    call = runtime.ask(run, "pay", {"amount": 5})
    receiver.status = 503
    work()
    assert Delivery.objects.values_list("status", "last_error").get() == ("pending", "HTTP 503")
    receiver.status = 204
    later(seconds=11)
    work()
    first, second = receiver.got
    assert first[1]["webhook-id"] == second[1]["webhook-id"]
    payload = Webhook(channel.secret).verify(*second)
    assert (payload["type"], payload["data"]["url"]) == ("approval.requested", call["approval"]["url"])
    assert Delivery.objects.values_list("status", "due_at").get() == ("sent", None)


@pytest.mark.parametrize(("kind", "scheme"), [("webhook", "http"), ("apprise", "json")])
def test_redirect_fails_a_bounded_number_of_times_and_the_url_is_not_logged(
    runtime, run, receiver, later, caplog, kind, scheme
):
    caplog.set_level(logging.DEBUG)
    add_channel(kind, f"{scheme}://{receiver.address}")
    receiver.status = 307
    runtime.ask(run, "pay")
    for _ in range(8):
        work()
        later(hours=2, seconds=1)
    assert len(receiver.got) == 6
    assert Delivery.objects.values_list("status", "last_error").get() == ("failed", "HTTP 307")
    assert "HTTP 307" in caplog.text
    assert "s3cr3t" not in caplog.text


def test_agent_text_is_neither_markup_nor_a_mention_in_a_chat(runtime, run, receiver):
    add_channel("apprise", f"json://{receiver.address}")
    call = runtime.ask(run, "send_email", {"text": "<!channel> @here *now* _a_ [ok](https://example.com)"})
    work()
    lines = json.loads(receiver.got[0][0])["message"].splitlines()
    assert lines[0] == "send_email text: ＜!channel＞ ＠here ＊now＊ ＿a＿ ［ok］(https［:］//example.com)"
    assert lines[-1] == call["approval"]["url"]


def test_sweeper_asks_again_for_a_delivery_whose_message_was_lost(runtime, run, operator, later, monkeypatch):
    add_channel()
    runtime.ask(run, "pay")
    asked = []
    monkeypatch.setattr(wakeups, "enqueue", lambda *message: asked.append(message))
    later(seconds=16)
    sweeper.sweep()
    sweeper.sweep()
    assert asked == [("approvals.deliver", Delivery.objects.get().id)]


@pytest.mark.parametrize(("attempts", "status"), [(1, "sent"), (sending.MOST_ATTEMPTS, "failed")])
def test_claim_of_a_dead_worker_lapses(runtime, run, operator, later, mailoutbox, attempts, status):
    add_channel()
    runtime.ask(run, "pay")
    Delivery.objects.update(attempts=attempts, not_before=timezone.now() + sending.LEASE)
    work()
    assert (Delivery.objects.get().status, mailoutbox) == ("pending", [])
    later(minutes=3)
    work()
    assert Delivery.objects.get().status == status
