import re

import pytest
from django.db import transaction
from django.test import Client

from approvals import lifecycle
from approvals.models import Approval
from approvals.notifications.models import Delivery
from approvals.storage.locks import locked_run
from audit.models import Entry
from tests.approvals.notifications.conftest import add_channel, work
from tests.conftest import POLICY, Person, entries, set_policy
from visto_core.actors import VISTO


def told():
    found = Delivery.objects.order_by("created_at")
    return [(each.event, str(each.person or each.channel)) for each in found]


def test_five_asks_give_one_mail_to_each_person_who_may_decide(runtime, run, operator, admin, mailoutbox):
    Person("aitor", "auditor", email="aitor@example.com")
    add_channel()
    add_channel(name="twin")
    calls = [runtime.ask(run, "pay", {"amount": 100}, id="same") for _ in range(5)]
    assert mailoutbox == []
    work()
    [mail] = mailoutbox
    assert (mail.to, mail.subject) == (["olga@example.com"], "[Visto] Approval needed: bot · pay")
    assert "pay amount: 100" in mail.body
    assert calls[0]["approval"]["url"] in mail.body


def test_mail_scanner_that_opens_every_link_changes_nothing(runtime, run, operator, mailoutbox):
    add_channel()
    runtime.ask(run, "pay", {"note": "see https://example.com/approve"})
    work()
    [link] = re.findall(r"\w+://\S+", mailoutbox[0].body)
    before = Entry.objects.count()
    for client in (Client(), operator.browser):
        assert client.get(link, follow=True).status_code == client.head(link, follow=True).status_code == 200
    assert (Approval.objects.get().status, Entry.objects.count()) == ("pending", before)


def test_mail_hides_redacted_values_and_shows_invisible_characters(runtime, run, mailoutbox):
    set_policy(**POLICY, redact=["card"], summaries={"pay": "Pay {to} with {card}"})
    add_channel(target="a@example.com, b@example.com", language="es")
    runtime.ask(run, "pay", {"card": "41112222", "to": "41112222\u202e\r\nBcc: c@example.com"})
    work()
    [mail] = mailoutbox
    assert mail.recipients() == ["a@example.com", "b@example.com"]
    assert mail.subject == "[Visto] Aprobación necesaria: bot · pay"
    assert mail.body.startswith("Pay [redacted][U+202E] Bcc: c@example.com with [redacted]\n")


def test_request_escalates_reminds_and_expires_once_each(runtime, run, later):
    terms = {"group": "desk", "escalate_after": "1h", "escalate_to": "Chiefs", "expires_after": "8h"}
    set_policy(**POLICY, approval=terms)
    for name, group in [("dana", "desk"), ("carlos", "chiefs"), ("omar", "other")]:
        Person(name, "operator", email=f"{name}@example.com", groups=[group])
    add_channel()
    add_channel(name="chiefs", target="c@example.com", group="Chiefs")
    runtime.ask(run, "pay")
    everyone = ["chiefs", "carlos", "dana"]
    for minutes, event, names in [
        (59, "approval.requested", ["dana"]),
        (2, "approval.escalated", ["chiefs", "carlos"]),
        (358, "", []),
        (2, "approval.expiring", everyone),
        (60, "approval.expired", everyone),
    ]:
        later(minutes=minutes)
        work()
        work()
        assert told() == [(event, name) for name in names]
        assert not Delivery.objects.exclude(status="sent").exists()
        Delivery.objects.all().delete()
    assert [entry.data["groups"] for entry in entries("approval.escalated")] == [["chiefs"]]


def test_call_that_is_held_again_is_announced_again(runtime, run, operator):
    add_channel()
    call = runtime.ask(run, "pay")
    operator.approve(call)
    set_policy(**POLICY, approval={"quorum": 2})
    assert runtime.ask_again(call)["decision"] == "wait"
    assert told() == [("approval.requested", "olga")] * 2


@pytest.mark.parametrize("change", ["decided", "demoted", "switched off"])
def test_message_that_is_no_longer_needed_is_dropped(runtime, run, operator, mailoutbox, change):
    channel = add_channel()
    call = runtime.ask(run, "pay")
    if change == "decided":
        operator.reject(call)
    elif change == "demoted":
        operator.user.role = "auditor"
        operator.user.save()
    else:
        channel.enabled = False
        channel.save()
    work()
    assert (Delivery.objects.get().status, mailoutbox) == ("dropped", [])


def test_unknown_call_and_blocked_run_go_to_the_channels_that_want_them(
    runtime, run, operator, later, mailoutbox
):
    add_channel()
    add_channel(name="quiet", target="q@example.com", events=["approval.expired"])
    runtime.ask(run, "search")
    later(hours=1)
    work()
    with locked_run(run, by=VISTO) as locked:
        lifecycle.move_run(lifecycle.BLOCK, locked, by=VISTO)
    work()
    assert told() == [("call.unknown", "olga"), ("run.blocked", "olga")]
    assert [operator.browser.get(mail.body.split()[-1]).status_code for mail in mailoutbox] == [200, 200]


def test_change_that_is_rolled_back_tells_nobody(runtime, run, operator):
    add_channel()
    with transaction.atomic():
        runtime.ask(run, "pay")
        assert len(told()) == 1
        transaction.set_rollback(True)
    assert told() == []
