"""A result may say which arguments really ran."""

import pytest

from agents.models import Run
from approvals.upkeep import person_search
from policies.engine.redaction import MASK
from tests.conftest import entries, set_policy


@pytest.mark.parametrize("outcome", [{"result": "ok"}, {"error": "No paper"}])
def test_other_arguments_than_were_allowed_are_one_entry(runtime, run, operator, outcome):
    call = runtime.ask(run, "search", {"n": 1})
    for _ in range(2):
        assert runtime.report(call, **outcome, arguments={"n": True, "odd": "\0"}).json()["arguments"] == {
            "n": 1
        }
    (entry,) = entries("call.mismatched")
    assert entry.data == {
        "arguments": {"n": 1},
        "digest": call["digest"],
        "ran_with": {"n": True, "odd": "\\u0000"},
    }
    assert "Ran with other arguments" in operator.browser.get(f"/admin/runs/{run}/").text


@pytest.mark.parametrize(("ran", "count"), [(2, 0), (1, 1)])
def test_after_an_edit_it_is_the_edit_that_must_run(runtime, run, operator, ran, count):
    call = runtime.ask(run, "pay", {"amount": 1})
    operator.approve(call, arguments={"amount": 2})
    runtime.report(runtime.ask_again(call), result="ok", arguments={"amount": ran})
    assert len(entries("call.mismatched")) == count


def test_a_redacted_value_that_only_they_have_is_masked_everywhere(runtime, run, auditor):
    set_policy(allowed_tools=["search"], redact=["card"])
    ran = {"card": "4111x9z7", "memo": "4111x9z7"}
    runtime.report(runtime.ask(run, "search"), result="4111x9z7", arguments=ran)
    assert entries("call.mismatched")[0].data["ran_with"] == {"card": MASK, "memo": MASK}
    assert auditor.get(f"runs/{run}").json()["trajectory"][0]["result"] == MASK


def test_a_person_is_found_in_them_for_erasure(runtime, run, admin):
    runtime.report(runtime.ask(run, "search"), result="ok", arguments={"to": "Begoña Ruiz"})
    ((found, _match),) = person_search.find("begona ruiz", Run.objects.all(), by=admin.actor).runs
    assert str(found.id) == run
