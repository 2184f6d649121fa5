"""What an import says, what a dry run leaves, and importing again what was read badly."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError

from agents.models import Agent, Call, Run
from approvals.upkeep import erasure
from audit.models import Entry
from policies.models import Policy
from tests.agents.recorded.test_import import ONE, TWO, chat
from tests.agents.recorded.test_message_formats import LANGCHAIN
from visto_core.actors import COMMAND_LINE

STATE = {"messages": LANGCHAIN}


@pytest.fixture
def load(visto, tmp_path):
    def run(content, *flags, agent="a"):
        (tmp_path / "runs").write_text(json.dumps(content))
        return visto("run", "import", tmp_path / "runs", "--agent", agent, *flags).splitlines()

    return run


def stored():
    return [model.objects.count() for model in (Agent, Policy, Run, Entry)]


def test_a_dry_run_says_what_the_import_will_and_writes_nothing(load):
    content = [ONE, ONE, {"messages": [{"role": "system", "content": "Be brief"}, *TWO["messages"]]}]
    found = [
        "Format: OpenAI chat.",
        "Runs found: 3. Calls: 4. Failed: 2. With no result: 0.",
        "Passed over: system messages (1).",
    ]
    assert load(content, "--dry-run")[:-1] == [
        "a: would store 2 runs with 2 calls; 1 was already there.",
        *found,
    ]
    assert stored() == [0, 0, 0, 0]
    assert load(content) == ["a: stored 2 runs with 2 calls; 1 was already there.", *found]
    assert load(content, "--dry-run")[0] == "a: would store 0 runs with 0 calls; 3 were already there."


def test_no_calls_is_a_warning(load):
    assert load(TWO)[-1].startswith("Warning: No tool calls")


def test_the_page_previews_and_then_stores(admin):
    def post(**data):
        upload = SimpleUploadedFile("r.json", json.dumps(STATE).encode())
        answer = admin.browser.post("/admin/runs/import/", {"files": upload, **data})
        return json.loads(list(answer.streaming_content)[-1])

    before = stored()
    preview = post(dry_run="1", agent="new")
    assert (preview["found"][0], stored()) == ("Format: LangChain messages.", before)
    done = post(agent="new")
    assert (done["message"][:15], done["found"]) == ("Runs stored: 1.", preview["found"])


def test_a_run_is_known_by_the_id_that_the_release_gave_it(load):
    load(TWO["messages"])
    assert Run.objects.get().external_id == "import:3fc5b2e1f029b28a91f37c82d7298b5792a3168f"


def trial(tool, **scored):
    return {"task_id": "1", "reward_info": {"reward": 1, **scored}, **chat((tool, "{}", "ok"))}


def test_a_runs_own_checks_outweigh_a_task_of_the_same_id(load, visto):
    task = {"id": "1", "evaluation_criteria": {"actions": [{"name": "other"}]}}
    unchecked, checked = trial("g"), trial("f", action_checks=[{"action": {"name": "f"}}])
    content = {"tasks": [task], "simulations": [unchecked, checked]}
    assert "own checks (1)" in load(content)[-1]
    assert visto("evaluate", "--agent", "a", "--json")["metrics"]["tool_accuracy"] == 1


def test_fractional_rewards_are_said_with_their_mean(load, visto):
    note = "none is 1, so goal accuracy is 0. Mean reward: 0.4000."
    assert load([{"traj": ONE["messages"], "reward": reward} for reward in (0, 0.3, 0.9)])[-1].endswith(note)
    assert note in visto("evaluate", "--agent", "a", may_fail=True)
    assert visto("evaluate", "--agent", "a", "--json", may_fail=True)["mean_reward"] == pytest.approx(0.4)


def gemini_session(calls):
    made = [{"id": str(number), "name": "ls", "args": {}, "status": "success"} for number in range(calls)]
    messages = [
        {"id": "1", "type": "user", "content": "List"},
        {"id": "2", "type": "gemini", "toolCalls": made},
    ]
    return {"sessionId": "s", "projectHash": "p", "messages": messages}


def test_a_session_that_went_on_gains_its_new_calls(load):
    load(gemini_session(1))
    assert load(gemini_session(3), "--dry-run")[1] == "Would bring 1 session up to date, with 2 new calls."
    assert load(gemini_session(3))[1] == "Brought 1 session up to date, with 2 new calls."
    assert (Run.objects.count(), Call.objects.count()) == (1, 3)
    erasure.erase_run(Run.objects.get().pk, by=COMMAND_LINE)
    assert load(gemini_session(4))[1].startswith("Warning: the new calls of 1 session are left out")


def test_a_session_with_nothing_in_it_is_refused(load):
    with pytest.raises(CommandError, match="no runs"):
        load(gemini_session(0) | {"messages": []})
