from datetime import timedelta
from uuid import uuid4

import pytest
from django.core.management import CommandError
from django.utils import timezone

from agents.models import Message, Run, Turn
from approvals.models import Approval
from approvals.upkeep import sweeper
from audit import log
from audit.models import Entry
from tests.audit.conftest import SECRET, audit, tables_with
from tests.conftest import entries, set_policy

IBAN = "ES9121000418450200051332"


@pytest.mark.parametrize("by_date", [False, True])
def test_erasure_leaves_nothing_in_any_table_and_the_chain_holds(story, save, by_date):
    Turn.objects.create(run_id=story, number=1, proposals_json=f'["{SECRET}"]')
    Message.objects.create(run_id=story, key="1", text=SECRET, calls_before=0, created_at=timezone.now())
    point = save("point", audit("checkpoint"))
    assert tables_with(SECRET) >= {"Entry", "Run", "Call", "Turn", "Message", "Approval", "Vote"}
    audit("erase", *(["--before", "2999-01-01"] if by_date else ["--run", story]))
    assert tables_with(SECRET) == set()
    assert (entries("user.added")[0].data is None) == by_date
    assert "vouches" in audit("verify", "--checkpoint", point)
    assert "holds" in audit("verify", "--file", save("log", audit("export", "--format", "csv")))


def test_pages_and_the_api_show_erased_rows(story, admin, runtime):
    audit("erase", "--before", "2999-01-01")
    approvals = [f"approvals/{approval.id}" for approval in Approval.objects.all()]
    numbered = [f"audit/{entry.pk}" for entry in Entry.objects.all()]
    for path in ("audit", "runs", "approvals", f"runs/{story}", *approvals, *numbered):
        assert admin.browser.get(f"/admin/{path}/").status_code == 200, path
    for path in ("audit", "approvals", f"runs/{story}", *approvals):
        assert admin.get(path).status_code == 200, path
    assert admin.browser.get("/admin/", follow=True).status_code == 200


def test_open_and_later_runs_are_kept(story, runtime):
    still_open = runtime.start(input="open")
    runtime.ask(still_open, "pay")
    moment = timezone.now().isoformat()
    newer = runtime.start(input="newer")
    runtime.post(f"runs/{newer}/finish")
    assert "still open: 1" in audit("erase", "--before", moment)
    assert {run.input for run in Run.objects.all()} == {"[erased]", "open", "newer"}
    assert all(entry.data for entry in Entry.objects.filter(run__in=[still_open, newer]))


def test_erasing_again_takes_only_what_came_late_and_spares_erasures(story, runtime):
    audit("erase", "--before", "2999-01-01")
    assert "Runs: 0. Payloads of entries: 0" in audit("erase", "--before", "2999-01-01")
    runtime.ask(story, "search", {"q": SECRET})
    assert "Runs: 1. Payloads of entries: 1" in audit("erase", "--before", "2999-01-01")
    assert tables_with(SECRET) == set()
    assert log.verify() == log.tip()


def test_erasing_by_date_can_also_forget_what_once_remembers(runtime, run):
    set_policy(allowed_tools=["pay"], rules=[{"name": "once", "tool": "pay", "once": {}, "effect": "deny"}])
    runtime.use(run, "pay", {"invoice": 1})
    runtime.post(f"runs/{run}/finish")
    for options, decision in [([], "deny"), (["--forget"], "allow")]:
        audit("erase", "--before", "2999-01-01", *options)
        assert runtime.ask(runtime.start(), "pay", {"invoice": 1})["decision"] == decision


def test_a_mistake_erases_nothing(run):
    before = log.tip()
    for option, value, problem in [
        ("--run", run, "still open"),
        ("--run", uuid4(), "no run"),
        ("--before", "01/02/2026", "like 2026-01-31"),
        ("--before", "", "required"),
    ]:
        with pytest.raises(CommandError, match=problem):
            audit("erase", option, value)
    assert log.tip() == before


@pytest.mark.parametrize("by_retention", [False, True])
def test_a_redacted_value_stays_hidden_after_erasure(runtime, auditor, settings, later, by_retention):
    set_policy(allowed_tools=["pay"], redact=["iban"])
    run = runtime.start(external_id=f"refund-{IBAN}")
    call = runtime.ask(run, "pay", {"iban": IBAN}, id=f"pay-{IBAN}")
    runtime.post(f"runs/{run}/finish")
    later(days=2)
    if by_retention:
        settings.RETENTION = timedelta(days=1)
    else:
        audit("erase", "--run", run)
    sweeper.sweep()
    assert tables_with(IBAN) == set()

    assert runtime.report(call, error=f"No account {IBAN}").status_code == 200
    assert tables_with(IBAN) - {"MaskedValue"} == {"Call"}
    assert IBAN not in shown_to(auditor, run)
    sweeper.sweep()
    assert tables_with(IBAN) == set()
    assert runtime.start(external_id=f"refund-{IBAN}") == run
    assert log.verify() == log.tip()


def shown_to(person, run):
    answers = [person.get("runs"), person.get(f"runs/{run}"), person.get("audit")]
    answers += [person.browser.get(f"/admin/{path}/") for path in ("runs", f"runs/{run}")]
    assert {answer.status_code for answer in answers} == {200}
    return "".join(answer.text for answer in answers)


def test_an_external_id_that_an_earlier_erasure_left_is_hidden_and_can_be_erased(story, auditor):
    audit("erase", "--run", story)
    Run.objects.update(external_id=IBAN)
    assert IBAN not in shown_to(auditor, story)
    audit("erase", "--before", "2999-01-01")
    assert tables_with(IBAN) == set()
