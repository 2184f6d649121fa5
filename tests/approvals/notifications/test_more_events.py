"""Decisions, finished runs and changes of policy, as other systems and admins hear of them."""

import json
import threading

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from approvals import runs, wakeups
from approvals.notifications import digests, outbox, sending, sending_threads
from approvals.notifications.models import Channel, Delivery, Event
from approvals.upkeep import sweeper
from policies import versions
from tests.approvals.notifications.conftest import add_channel, work
from tests.conftest import POLICY, Person, read, set_policy, together
from visto_core.actors import COMMAND_LINE

NEW = [Event.APPROVED, Event.REJECTED, Event.FINISHED, Event.POLICY_CHANGED]


def hook(receiver, *events):
    return add_channel("webhook", f"http://{receiver.address}", "hook", events=list(events))


def heard(receiver):
    work()
    return [(body["type"], body["data"]) for body in (json.loads(text) for text, _ in receiver.got)]


def finish(runtime, **body):
    assert runtime.post(f"runs/{runtime.start()}/finish", **body).status_code == 200


def test_webhook_hears_who_decided_and_how_the_run_ended(runtime, operator, receiver):
    hook(receiver, *NEW)
    run = runtime.start(external_id="order-7", labels={"shop": "es"})
    operator.approve(runtime.ask(run, "pay", {"n": 1}), arguments={"n": 2})
    operator.reject(runtime.ask(run, "write"))
    for _ in range(2):
        runtime.post(f"runs/{run}/finish", error="No luck")
    assert [
        (
            event,
            data.get("decided_by"),
            data.get("edited"),
            data.get("status"),
            data["external_id"],
            data["labels"],
        )
        for event, data in heard(receiver)
    ] == [
        ("approval.approved", "olga", True, None, "order-7", {"shop": "es"}),
        ("approval.rejected", "olga", False, None, "order-7", {"shop": "es"}),
        ("run.finished", None, None, "failed", "order-7", {"shop": "es"}),
    ]


def test_vote_that_is_not_enough_is_no_approval(runtime, run, operator, receiver):
    set_policy(**POLICY, approval={"quorum": 2})
    hook(receiver, Event.APPROVED)
    assert operator.approve(runtime.ask(run, "pay")).status_code == 200
    assert heard(receiver) == []


def test_external_id_and_labels_are_masked(runtime, receiver):
    set_policy(**POLICY, redact=["card"])
    hook(receiver, Event.REQUESTED, Event.EXPIRED, Event.FINISHED)
    run = runtime.start(external_id="for 41112222", labels={"card": "55556666", "note": "41112222"})
    runtime.ask(run, "pay", {"card": "41112222"})
    work()
    runtime.post(f"runs/{run}/finish")
    masked = ("for [redacted]", {"card": "[redacted]", "note": "[redacted]"})
    assert [(data["external_id"], data["labels"]) for _, data in heard(receiver)] == [masked] * 2


@pytest.mark.parametrize("kind", ["email", "apprise"])
def test_people_are_told_in_sentences(runtime, run, operator, receiver, mailoutbox, kind):
    target = "a@example.com" if kind == "email" else f"json://{receiver.address}"
    add_channel(kind, target, events=NEW)
    operator.approve(runtime.ask(run, "pay"))
    operator.reject(runtime.ask(run, "write"))
    runtime.post(f"runs/{run}/finish")
    set_policy(**POLICY, max_iterations=3)
    work()
    said = [mail.body for mail in mailoutbox] or [json.loads(body)["message"] for body, _ in receiver.got]
    expected = [
        "olga approved this",
        "olga rejected this",
        "Status: Completed",
        "version 2 of the policy main",
    ]
    assert [words in text for words, text in zip(expected, said, strict=True)] == [True] * 4


def test_change_that_is_rolled_back_tells_nobody(runtime, run, receiver):
    hook(receiver, *NEW)
    with transaction.atomic():
        set_policy(**POLICY, mode="observe")
        runs.cancel(run, by=COMMAND_LINE)
        assert Delivery.objects.count() == 2
        transaction.set_rollback(True)
    assert heard(receiver) == []


def test_policy_is_not_changed_unless_its_notice_is_stored(runtime, monkeypatch):
    monkeypatch.setattr(outbox, "post", lambda deliveries: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        set_policy(**POLICY, mode="observe")
    assert runtime.agent.policy.versions.count() == 1


def test_every_new_version_is_told_as_it_was_then(runtime, admin, receiver):
    hook(receiver, Event.POLICY_CHANGED)
    policy = set_policy(**POLICY, mode="observe")
    set_policy(**POLICY, mode="observe")
    admin.browser.post(f"/admin/policies/{policy.pk}/versions/1/restore/")
    versions.rename(policy, "other", by=admin.actor)
    told = [data for _, data in heard(receiver)]
    fields = ("policy", "policy_version", "changed_by", "previous_mode", "mode", "previous_name")
    assert [tuple(map(data.get, fields)) for data in told] == [
        ("main", 2, "visto:command", "enforce", "observe", None),
        ("main", 3, "ada", "observe", "enforce", None),
        ("other", 4, "ada", "enforce", "enforce", "main"),
    ]
    assert admin.browser.get(told[0]["url"]).status_code == 200
    assert sorted(Delivery.objects.values_list("policy_version__number", flat=True)) == [2, 3, 4]


def test_active_admins_are_mailed_that_a_policy_only_observes(runtime, operator, mailoutbox):
    ana, bea, _gone = (Person(name, "admin", email=f"{name}@example.com") for name in ("ana", "bea", "gone"))
    type(ana.user).objects.filter(username="gone").update(is_active=False)
    add_channel(group="finance")
    versions.apply(json.dumps({"name": "main", "mode": "observe"}), by=bea.actor)
    type(ana.user).objects.filter(username="bea").update(role="operator")
    work()
    [mail] = mailoutbox
    assert (mail.to, mail.subject) == (
        ["ana@example.com"],
        "[Visto] Policy NOT ENFORCED: main now only observes",
    )
    assert mail.body.startswith("Its mode is now observe")
    assert "bea applied version 2 of the policy main." in mail.body


def test_new_channel_has_policy_changes_ticked_and_not_every_run(admin):
    ticked = admin.browser.get("/admin/channels/add/").context["form"]["events"].value()
    assert {*NEW, Event.CHECKPOINT} & {*ticked} == {Event.POLICY_CHANGED}


def test_mail_channel_of_policy_changes_warns_when_no_admin_has_an_address(admin, operator):
    add_channel(events=[Event.POLICY_CHANGED])
    assert "Nobody gets this mail" in read(admin.browser.get("/admin/channels/"))
    Person("ana", "admin", email="ana@example.com")
    assert "Nobody gets this mail" not in read(admin.browser.get("/admin/channels/"))


def test_flood_of_runs_reaches_a_webhook_whole_and_people_as_a_digest(runtime, receiver):
    hook(receiver, Event.FINISHED)
    desk = add_channel(target="a@example.com", events=[Event.FINISHED])
    for _ in range(15):
        finish(runtime)
    assert len({data["run"] for _, data in heard(receiver)}) == 15
    assert desk.deliveries.filter(is_digest=False).count() == digests.MOST_NOTICES
    assert desk.deliveries.filter(is_digest=True).exists()


def test_backlog_costs_few_writes_delays_no_request_and_is_all_offered(runtime, run, later, monkeypatch):
    channel = add_channel("webhook", "http://127.0.0.1/", events=[Event.FINISHED, Event.REQUESTED])
    outbox.post([Delivery(channel=channel, event=Event.FINISHED, run_id=run) for _ in range(30)])
    runtime.ask(run, "pay")
    offered = []
    monkeypatch.setattr(wakeups, "enqueue", lambda task, id: offered.append(id) or True)
    monkeypatch.setattr(sweeper, "BATCH", 20)
    later(seconds=16)
    with CaptureQueriesContext(connection) as queries:
        sweeper.sweep()
    assert sum(query["sql"].startswith('UPDATE "notifications_delivery"') for query in queries) == 2
    assert offered[0] == Delivery.objects.get(event=Event.REQUESTED).id
    sweeper.sweep()
    assert sorted(offered) == sorted(Delivery.objects.values_list("pk", flat=True))


def test_request_passes_a_lane_that_is_full_of_finished_runs(monkeypatch):
    sent, is_sending, go = [], threading.Event(), threading.Event()
    monkeypatch.setattr(sending, "deliver", lambda id: (sent.append(id), is_sending.set(), go.wait(10)))
    monkeypatch.setattr(sending_threads, "THREADS", 1)
    monkeypatch.setattr(sending_threads, "MOST_WAITING", 2)
    own = sending_threads._Lanes()
    for id in "abcd":
        own.add(1, id, Event.FINISHED)
        is_sending.wait(10)
    own.add(1, "request", Event.REQUESTED)
    go.set()
    sending_threads.finish(10)
    assert sent == ["a", "request", "b", "c"]


@pytest.mark.django_db(transaction=True)
def test_runs_that_share_a_digest_finish_together(runtime, monkeypatch):
    monkeypatch.setattr(digests, "MOST_NOTICES", 0)
    add_channel(target="a@example.com", events=[Event.FINISHED])
    for _ in range(3):
        ids = [runtime.start() for _ in range(4)]
        # These lock the chain's head early, to cancel their calls.
        for run in ids[::2]:
            runtime.ask(run, "pay")
        done = together(4, lambda at, ids=ids: runs.finish(ids[at], by=runtime.agent.actor).status)
        assert done == ["completed"] * 4
        assert Channel.objects.get().deliveries.all().delete()[0] >= 1
