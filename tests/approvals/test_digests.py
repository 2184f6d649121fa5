"""Nothing that Visto shows lets a reader test a guess at a redacted value."""

import pytest

from agents.models import Call, call_digest
from approvals.upkeep import erasure
from audit.models import Entry
from tests.conftest import POLICY, entries, set_policy
from visto_core import canonical
from visto_core.actors import COMMAND_LINE

PIN = {"pin": "4821"}


@pytest.fixture
def redacting(runtime):
    set_policy(**POLICY, redact=["pin"], audit_allowed=True)


def all_that_is_shown(reader, run):
    paths = [f"runs/{run}", "approvals"]
    answers = [reader.get(path) for path in paths] + [reader.browser.get(f"/admin/runs/{run}/")]
    for approval in reader.get("approvals").json()["results"]:
        answers.append(reader.browser.get(f"/admin/approvals/{approval['id']}/"))
    assert {each.status_code for each in answers} == {200}
    return " ".join([*(each.text for each in answers), *Entry.objects.values_list("payload", flat=True)])


def test_a_right_guess_matches_no_digest(redacting, runtime, run, operator, auditor):
    runtime.use(run, "search", PIN)
    held = runtime.ask(run, "pay", PIN)
    shown = all_that_is_shown(auditor, run)
    assert held["digest"] in shown
    assert operator.approve(held, arguments={**PIN, "n": 1}).status_code == 200
    assert runtime.ask_again(held)["decision"] == "allow"
    assert runtime.report(held, result=PIN, arguments={**PIN, "n": 2}).status_code == 200
    shown += all_that_is_shown(auditor, run)
    guesses = [call_digest("search", PIN), call_digest("pay", PIN), call_digest("pay", {**PIN, "n": 1})]
    guesses.append(canonical.sha256(canonical.dumps(PIN)))
    assert [each for each in guesses if each in shown] == []


def test_nor_does_it_match_the_runs_digest(redacting, runtime, run):
    runtime.use(run, "search", PIN)
    runtime.post(f"runs/{run}/finish")
    line = canonical.dumps([call_digest("search", PIN), "succeeded", '"ok"', ""]) + "\n"
    assert entries("run.finished")[0].data["trajectory_digest"] != canonical.sha256(line)


def test_a_vote_names_the_shown_digest_through_a_retry_and_a_new_key(
    redacting, runtime, run, operator, settings
):
    held = runtime.ask(run, "pay", PIN)
    assert runtime.ask(run, "pay", PIN)["digest"] != held["digest"]
    settings.SECRET_KEY = "another key, which is long enough for anybody"
    assert runtime.ask_again(held)["digest"] == held["digest"]
    # Or a vote would say whether a guess is right.
    assert operator.reject(held, digest=call_digest("pay", PIN)).status_code == 409
    assert operator.approve(held).status_code == 200
    assert entries("approval.approved")[0].data["digest"] == held["digest"]


def test_a_name_that_is_redacted_later_hides_earlier_digests_and_keeps_holds(runtime, run, operator):
    runtime.use(run, "search", PIN)
    held = runtime.ask(run, "pay", PIN)
    set_policy(**POLICY, redact=["pin"])
    assert call_digest("search", PIN) not in all_that_is_shown(operator, run)
    assert operator.get(f"approvals/{held['approval']['id']}").json()["digest"] == held["digest"]
    assert operator.approve(held).status_code == 200


def test_people_are_not_shown_the_digests_in_the_clients_ids(redacting, runtime, run, auditor):
    of_the_call, of_the_message = "0123456789abcdef", "fedcba9876543210" * 2
    call = runtime.ask(run, "search", PIN, id=f"{of_the_call}-1")
    runtime.ask(run, "search", PIN, id="toolu_01")
    said = runtime.post(f"runs/{run}/messages", id=f"{of_the_message}-1", text="It is 4821")
    assert said.status_code < 300
    assert call["tool_call_id"] == f"{of_the_call}-1"
    shown = all_that_is_shown(auditor, run)
    assert of_the_call not in shown
    assert of_the_message not in shown
    assert "toolu_01" in shown


def test_erasure_takes_the_salt(redacting, runtime, run, auditor):
    runtime.use(run, "search", PIN)
    runtime.post(f"runs/{run}/finish")
    erasure.erase_run(run, by=COMMAND_LINE)
    assert Call.objects.get().salt == ""
    assert auditor.get(f"runs/{run}").json()["trajectory"][0]["digest"].startswith("erased:")
