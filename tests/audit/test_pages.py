import pytest
from django.utils.html import strip_tags

from approvals.models import Approval
from audit import browsing, log, triggers
from audit.actions import Action
from audit.models import Entry, StoredCheckpoint, Verification
from tests.audit.conftest import SECRET
from tests.conftest import Person, add_teams, entries
from visto.pages.wording.entries import SENTENCES, tell
from visto_core.actors import Actor, Kind


def listed(person, **query):
    return person.browser.get("/admin/audit/", query).context["told"]


def test_refusals_stand_apart_and_each_hold_has_its_outcome(story, runtime, auditor):
    runtime.ask(runtime.start(), "send_email")
    assert [row.entry.tool for row in listed(auditor, kind="refusals")] == ["nope"]
    holds = [(row.entry.tool, row.badge[0]) for row in listed(auditor, kind="holds")]
    assert holds == [("send_email", "pending"), ("write", "rejected"), ("pay", "approved")]
    assert [strip_tags(row.sentence) for row in listed(auditor, kind="decisions", tool="write")] == [
        "olga rejected write for bot"
    ]


def test_an_entry_links_to_its_run_policy_version_and_decision(story, runtime, auditor):
    hold = entries("policy.violation")[-1]
    text = auditor.browser.get(f"/admin/audit/{hold.pk}/").text
    approval = Approval.objects.get(call=hold.call)
    for path in (
        f"runs/{story}",
        f"approvals/{approval.id}",
        f"policies/{runtime.agent.policy_id}/versions/1",
    ):
        assert f'href="/admin/{path}/"' in text


@pytest.mark.parametrize("query", [{}, {"search": SECRET}, {"kind": "access"}])
def test_paging_shows_each_match_once_and_the_export_agrees(story, auditor, monkeypatch, query):
    expected = [row.entry.pk for row in listed(auditor, **query)]
    monkeypatch.setattr(browsing, "SIZE", 2)
    monkeypatch.setattr(browsing, "SEARCH_WINDOW", 3)
    seen, older = [], ""
    while older is not None:
        rows = auditor.browser.get("/admin/audit/", {**query, "before": older}).context["rows"]
        seen += [entry.pk for entry in rows.items]
        older = rows.links[-1][1]["before"] if rows.links else None
        assert rows.total == len(expected) or (rows.caveat and rows.total < len(expected) + 1)
    assert seen == expected != []
    response = auditor.browser.post("/admin/audit/export/", {"format": "jsonl"}, query_params=query)
    # With the entry of the export itself.
    assert b"".join(response.streaming_content).count(b"\n") == len(expected) + 1
    assert entries("audit.exported")[0].data == {"format": "jsonl", "filter": query}


def test_any_action_reads_with_missing_or_hostile_data(auditor):
    hostile = dict.fromkeys(("user", "comment", "rule", "channel", "groups", "status"), "<script>\u202e")
    for action in (*SENTENCES, "not.known"):
        for row in tell(
            [log.record(action, actor=Actor(Kind.PERSON, "<i>"), data=data) for data in ({}, hostile)]
        ):
            assert not any(text in row.sentence for text in ("<script", "<i>", "\u202e", "%("))
    assert "<script>\u202e" not in auditor.browser.get("/admin/audit/").text


@pytest.mark.parametrize("query", [{"since": "01/02/2026"}, {"kind": "x"}, {"search": "\x00"}])
def test_a_bad_filter_shows_and_exports_nothing(auditor, query):
    assert listed(auditor, **query) == []
    response = auditor.browser.post("/admin/audit/export/", {"format": "csv"}, query_params=query)
    assert (response.status_code, entries("audit.exported")) == (302, [])


@pytest.mark.parametrize("role", ["auditor", "admin"])
def test_somebody_of_one_team_can_neither_verify_nor_take_a_checkpoint(auditor, role):
    add_teams("sales")
    theirs = Person("tere", role, teams=["sales"]).browser
    for page in ("verify", "checkpoint"):
        assert theirs.post(f"/admin/audit/{page}/").status_code == 403
    assert (Verification.objects.count(), StoredCheckpoint.objects.count()) == (0, 0)
    assert "Verify now" not in theirs.get("/admin/audit/").text
    assert "Verify now" in auditor.browser.get("/admin/audit/").text


def test_search_and_names_ignore_the_case_of_accented_letters_too(story, auditor):
    assert len(listed(auditor, search=SECRET.swapcase())) == len(listed(auditor, search=SECRET)) > 0
    assert listed(auditor, search="Íñigo.7731") == []
    log.record(Action.USER_LOGGED_IN, actor=Actor(Kind.PERSON, "Álvaro"))
    assert [len(listed(auditor, actor=name)) for name in ("álvaro", "álvar")] == [1, 0]


def test_a_broken_log_is_shown_and_gets_no_checkpoint(story, auditor):
    assert "signature" in auditor.browser.post("/admin/audit/checkpoint/").json()
    triggers.remove()
    Entry.objects.filter(pk=2).update(payload="{broken")
    assert "Entry 2 was changed" in auditor.browser.post("/admin/audit/verify/", follow=True).text
    assert "No checkpoint was signed" in auditor.browser.post("/admin/audit/checkpoint/", follow=True).text
