"""From the browser: find, look, confirm, and get a receipt."""

import json
import re

import pytest
from django.apps import apps

from agents.models import Call, Run
from approvals.upkeep import person_search, sweeper
from audit import log
from audit.models import Entry
from tests.audit.conftest import audit, tables_with
from tests.conftest import Person, add_teams, entries, read, set_policy
from tests.visto.crawling import Page
from visto.demo.models import Payment, Record

PAGE = "/admin/erasure/"


def closed(runtime, *calls, **fields):
    run = runtime.start(**fields)
    for arguments, result in calls:
        runtime.use(run, "search", arguments, result=result)
    runtime.post(f"runs/{run}/finish")
    return run


def found(person, words, **more):
    return {
        str(run.id)
        for run, _text in person.browser.post(PAGE, {"words": words, **more}).context["found"].runs
    }


def ticked(preview):
    return set(re.findall(r'name="run"\s+value="([^"]+)"[^>]*checked', preview.text))


def test_nothing_of_theirs_is_left_in_any_table(runtime, admin, auditor, later):
    set_policy(allowed_tools=["search"], human_approval_required=["pay"], approval={"quorum": 2})
    theirs = {
        closed(runtime, input="Refund ANA  Pérez"),
        closed(runtime, labels={"who": "Ana Pérez"}),
        closed(runtime, ({"note": "for\nAna Perez"}, "")),
        closed(runtime, ({}, json.dumps({"name": "Ana Pérez"}))),
        commented := runtime.start(),
    }
    admin.approve(runtime.ask(commented, "pay"), arguments={"n": 1}, comment="Asked by Ana Pérez")
    runtime.post(f"runs/{commented}/finish")
    other = closed(runtime, input="Refund Susana Pérez")
    Payment.objects.create(recipient="Ana Pérez", amount=1, currency="EUR")
    for key in "ab":
        Record.objects.create(key=key, content="About Ana Pérez")
    auditor.browser.post(
        "/admin/audit/export/", {"format": "csv", "search": "Pérez", "csrfmiddlewaretoken": "x"}
    )
    later(minutes=1)
    sweeper.sweep()

    preview = admin.browser.post(PAGE, {"words": "ana perez"})
    assert {str(run.id) for run, _text in preview.context["found"].runs} == theirs
    assert entries("audit.erased") == []
    form = {"run": list(theirs), "other": [key for key, *_rest in preview.context["others"]]}
    receipt = admin.browser.post(f"{PAGE}confirm/", form, follow=True)
    assert "Runs 5" in read(receipt)
    assert "Payments 1 Records 2" in read(receipt)

    left = {model.__name__: str(list(model.objects.values())).lower() for model in apps.get_models()}
    assert [name for name, text in left.items() if re.search(r"(?<!susana )p[eé]rez", text)] == []
    assert Run.objects.get(pk=other).input == "Refund Susana Pérez"
    assert log.verify() == log.tip()
    assert "Nothing has these words" in read(admin.browser.post(PAGE, {"words": "ana perez"}))


def test_a_masked_value_is_found_by_an_admin_alone_and_is_not_shown(runtime, admin, auditor):
    set_policy(allowed_tools=["search"], redact=["payee"])
    run = closed(runtime, ({"payee": "Ana Vane Smith"}, ""))
    assert (found(admin, "ana vane"), found(auditor, "ana vane")) == ({run}, set())
    assert "smith" not in admin.browser.post(PAGE, {"words": "ana vane"}).text.lower()
    assert "Masked values were not searched" in read(auditor.browser.post(PAGE, {"words": "ana vane"}))


def test_a_run_that_has_the_word_only_as_a_key_is_ticked_and_says_so(runtime, admin):
    by_key = closed(runtime, ({"price": 1}, json.dumps({"unit price": 2})), labels={"price": "low"})
    by_value = closed(runtime, ({"price": 1}, ""), ({"to": "Mr Price", "z": 1}, ""))
    sweeper.sweep()
    preview = admin.browser.post(PAGE, {"words": "Price"})
    assert (ticked(preview), read(preview).count("Only as the name of a field")) == ({by_key, by_value}, 1)
    matches = preview.context["found"].runs
    assert {str(run.id): match.is_only_a_key for run, match in matches} == {by_key: True, by_value: False}
    # The index has the tool's name, which is nobody's.
    assert found(admin, "search") == set()


def test_an_open_run_is_shown_and_stops_the_whole_erasure(runtime, admin):
    runs = [closed(runtime, input="Ana", external_id="Ana 1"), runtime.start(input="Ana")]
    preview = admin.browser.post(PAGE, {"words": "Ana"})
    assert "cannot be erased until they end: 1" in read(preview)
    assert "still open" in read(admin.browser.post(f"{PAGE}confirm/", {"run": runs}, follow=True))
    assert "Nothing is selected" in read(admin.browser.post(f"{PAGE}confirm/", follow=True))
    assert (Run.objects.filter(input="Ana").count(), entries("audit.erased")) == (2, [])


def test_the_receipt_names_the_runs_that_were_still_open(runtime, admin):
    done, still_open = closed(runtime, input="Ana"), runtime.start(input="Ana")
    shown = Page(PAGE, admin.browser.post(PAGE, {"words": "Ana"}).text).submissions()
    (form,) = [values for _method, action, values in shown if "confirm" in action]
    receipt = read(admin.browser.post(f"{PAGE}confirm/", {**form, "run": done}, follow=True))
    assert "Part of the data was erased" in receipt
    assert f"Look again once they have ended. {still_open}" in receipt
    assert f"Erased runs {done}" in receipt


def test_a_name_in_an_unlikely_place_is_found_and_erased(runtime, admin, operator):
    rule = {"name": "never", "tool": "pay", "when": "has(args.never)", "effect": "deny"}
    set_policy(
        allowed_tools=["search"], human_approval_required=["pay"], approval={"quorum": 2}, rules=[rule]
    )
    refused, superseded, voted = (runtime.ask(runtime.start(), "pay", {"n": 1}) for _ in range(3))
    assert admin.approve(refused, arguments={"never": "Ana Vane"}).status_code >= 400
    assert admin.approve(superseded, arguments={"to": "Ana Vane"}).status_code == 200
    edited = Call.objects.get(pk=superseded["id"])
    assert operator.approve(superseded, digest=edited.public_digest, arguments={"n": 3}).status_code == 200
    assert admin.approve(voted, comment="Ana Vane rang").status_code == 200
    assert operator.approve(voted, arguments={"n": 2}).status_code == 200
    theirs = {call["run"] for call in (refused, superseded, voted)}
    for run in theirs:
        runtime.post(f"runs/{run}/finish")
    theirs.add(closed(runtime, external_id="ticket-ana.vane-7"))
    theirs.add(closed(runtime, ({}, {"Ana Vane": {"owes": 5}})))
    assert ticked(admin.browser.post(PAGE, {"words": "Ana Vane"})) == theirs
    admin.browser.post(f"{PAGE}confirm/", {"run": list(theirs)})
    assert tables_with("vane") == set()


def test_neither_an_entry_of_a_run_nor_an_unmarked_row_is_erased_by_itself(story, admin):
    others = [f"audit.Entry:{entries('run.finished')[0].pk}", f"accounts.User:{admin.user.pk}"]
    admin.browser.post(f"{PAGE}confirm/", {"other": others})
    assert entries("audit.erased") == []


def test_a_teams_admin_erases_no_entry_of_the_set_up(runtime):
    add_teams("sales")
    boss = Person("bea", "admin", teams=["sales"])
    assert not boss.actor.all_teams
    boss.browser.post(
        f"{PAGE}confirm/", {"other": [f"audit.Entry:{each.pk}" for each in Entry.objects.all()]}
    )
    assert entries("audit.erased") == []


def test_an_auditor_looks_but_cannot_confirm(runtime, auditor):
    run = closed(runtime, input="Ana")
    preview = auditor.browser.post(PAGE, {"words": "Ana"})
    assert "can look, but not erase" in read(preview)
    assert auditor.browser.post(f"{PAGE}confirm/", {"run": run}).status_code == 403


@pytest.mark.slow
def test_a_setting_lets_auditors_erase(installation):
    check = "from visto_core.actors import Permission as P; print(User(role='auditor').actor.may(P.ERASE))"
    installation.env["VISTO_AUDITORS_MAY_ERASE"] = "true"
    assert installation.cli("shell", "-v", "0", "-c", check) == "True"


def test_a_short_id_names_a_run_on_the_page_and_to_the_command(runtime, admin):
    run = closed(runtime, input="Ana")
    closed(runtime, input="Ana")
    shown = Page(PAGE, admin.browser.get(PAGE, {"run": run[:8]}).text).submissions()
    assert [values["run"] for _method, action, values in shown if "confirm" in action] == [run]
    assert "Runs: 1" in audit("erase", "--run", run[:8])


def test_more_than_a_page_is_admitted_and_batches_miss_nothing(runtime, admin, monkeypatch):
    monkeypatch.setattr(person_search, "_ROWS_A_BATCH", 2)
    monkeypatch.setattr(person_search, "_BYTES_A_BATCH", 1)
    runs = {closed(runtime, ({}, "x"), ({}, "Ana"), ({}, "y")) for _ in range(5)}
    assert (found(admin, "Ana"), found(admin, "Ana", until="2020-01-01")) == (runs, set())
    monkeypatch.setattr(person_search, "MOST", 4)
    assert "more than one page can hold" in read(admin.browser.post(PAGE, {"words": "Ana"}))
