"""An agent that asks and asks, and a receiver that never answers."""

import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.notifications import digests, sending, sending_threads
from approvals.notifications.models import Delivery
from tests.approvals.notifications.conftest import add_channel, work
from tests.conftest import POLICY, Person, set_policy
from tests.servers import eventually


@pytest.fixture(autouse=True)
def _at_the_start_of_a_minute(later):
    now = timezone.now()
    later(seconds=(timedelta(minutes=1) - timedelta(seconds=now.second)).seconds)


@pytest.fixture
def asker(runtime):
    set_policy(**POLICY, max_iterations=100)
    return runtime


def test_one_call_under_many_ids_is_one_notice_and_one_digest(asker, run, mailoutbox, receiver, later):
    for number in range(5):
        Person(f"p{number}", "operator", email=f"p{number}@example.com")
    add_channel()
    add_channel("webhook", f"http://{receiver.address}", name="hook")
    for _ in range(69):
        asker.ask(run, "pay", {"amount": 100})
    work()
    assert (len(mailoutbox), len(receiver.got)) == (5, 69)
    later(seconds=65)
    work()
    assert sorted(mail.to[0] for mail in mailoutbox[5:]) == [f"p{number}@example.com" for number in range(5)]
    assert mailoutbox[5].subject == "[Visto] Approval needed: more from bot"
    assert "69 calls of this agent are waiting" in mailoutbox[5].body
    assert "/admin/approvals/?agent=bot" in mailoutbox[5].body


def test_different_calls_are_told_up_to_a_limit_for_each_agent(
    asker, run, outsider, operator, mailoutbox, later
):
    add_channel(events=["approval.requested"])
    for amount in range(digests.MOST_NOTICES + 5):
        asker.ask(run, "pay", {"amount": amount})
    outsider.ask(outsider.start(), "pay", {"amount": 1})
    work()
    assert len(mailoutbox) == digests.MOST_NOTICES + 1
    later(minutes=11)
    asker.ask(run, "pay", {"amount": 1})
    work()
    assert [mail.subject.partition(": ")[2] for mail in mailoutbox[-2:]] == ["more from bot", "bot · pay"]


def test_a_digest_of_calls_that_were_all_decided_is_not_sent(asker, run, operator, mailoutbox, later):
    add_channel()
    for call in [asker.ask(run, "pay") for _ in range(2)]:
        operator.reject(call)
    later(seconds=65)
    work()
    assert mailoutbox == []
    assert Delivery.objects.get(is_digest=True).status == "dropped"


def test_a_channel_that_hangs_holds_up_no_other(asker, run, monkeypatch):
    hung, well = (add_channel("webhook", "http://127.0.0.1/", name=name) for name in ("hung", "well"))
    for amount in range(3 * sending_threads.THREADS):
        asker.ask(run, "pay", {"amount": amount})
    stuck, began, go = set(hung.deliveries.values_list("pk", flat=True)), [], threading.Event()
    monkeypatch.setattr(sending, "deliver", lambda id: began.append(id) or (id in stuck and go.wait()))
    try:
        for delivery in [*stuck, *stuck, *well.deliveries.values_list("pk", flat=True)]:
            sending_threads.hand_over(delivery)
        eventually(lambda: len({*began} - stuck) == len(stuck))
        assert len([id for id in began if id in stuck]) == sending_threads.THREADS
    finally:
        go.set()
        sending_threads.finish(30)
    assert stuck <= {*began}
