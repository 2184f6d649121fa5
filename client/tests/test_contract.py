"""What every runtime promises. `runtimes/__init__.py` says how to add one."""

import multiprocessing
import os
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, cached_property
from importlib import import_module

import pytest
from mcp_types.version import LATEST_MODERN_VERSION

from tests import runtimes
from tests.runtimes import Scene

DRIVERS = {name: import_module(f"tests.runtimes.{name}") for name in runtimes.names()}
TEXT = 'Camión ñandú, 日本語 😀 \u2028 "quoted" \\ \n'


def pytest_generate_tests(metafunc):
    case = metafunc.function.__name__.removeprefix("test_")
    if "driver" in metafunc.fixturenames:
        able = [name for name, driver in DRIVERS.items() if case not in getattr(driver, "CANNOT", {})]
        metafunc.parametrize("driver", able, indirect=True)


@pytest.fixture(scope="module")
def drivers(server):
    with ExitStack() as stack:

        @cache
        def served(name):
            if hasattr(DRIVERS[name], "serving"):
                stack.enter_context(DRIVERS[name].serving(server))
            return DRIVERS[name]

        yield served


@pytest.fixture
def driver(request, drivers):
    return drivers(request.param)


@pytest.fixture
def stage(driver, server, tmp_path):
    return lambda *turns, **options: Stage(driver, server, tmp_path, turns, options)


class Stage:
    """One scene in one runtime, and what Visto and the tool saw of it. A call may be given as its `to`."""

    def __init__(self, driver, server, folder, turns, options):
        turns = [[each if isinstance(each, dict) else {"to": each} for each in turn] for turn in turns]
        self.scene = Scene(uuid.uuid4().hex, folder, turns, **options)
        self.driver, self.server = driver, server

    def play(self):
        return self.driver.play(self.scene)

    def play_in_a_new_process(self):
        if not getattr(self.driver, "IN_THIS_PROCESS", False):
            return self.play()
        # A fork of a process that has only imported the frameworks, which is what takes the time.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        with ProcessPoolExecutor(1, context) as pool:
            return pool.submit(_play, self.driver.play, self.scene, dict(os.environ)).result()

    @cached_property
    def run_id(self):
        newest = self.server.operator.get("runs", params={"limit": 5}).json()["results"]
        (run,) = [run for run in newest if self.scene.run in (run["external_id"] or "")]
        return run["id"]

    @property
    def calls(self):
        return [call for call in self.server.run(self.run_id)["trajectory"] if call["tool"].endswith("send")]

    @property
    def statuses(self):
        return sorted((call["arguments"]["to"], call["status"]) for call in self.calls)

    @property
    def held(self):
        approvals = self.server.pending(run=self.run_id)
        held = {approval["arguments"]["to"]: approval for approval in approvals}
        assert len(held) == len(approvals)
        return held

    @property
    def sent(self):
        return sorted(each["to"] for each in self.scene.sent)


def _play(play, scene, environment):
    os.environ.update(environment)
    return play(scene)


def test_a_driver_is_excused_only_from_real_cases_and_with_a_reason():
    excuses = [each for driver in DRIVERS.values() for each in getattr(driver, "CANNOT", {}).items()]
    assert [case for case, reason in excuses if f"test_{case}" not in globals() or not reason] == []


def test_an_allowed_call_runs_and_its_result_is_recorded(stage):
    played = stage(["free"])
    (told,) = played.play()
    (call,) = played.calls
    assert (played.sent, call["status"]) == (["free"], "succeeded")
    assert "Sent to free" in told
    assert "Sent to free" in str(call["result"])


def test_a_denied_call_does_not_run_and_the_model_reads_why(stage):
    played = stage(["deny"], ["free"])
    told = played.play()
    assert (played.sent, played.statuses) == (["free"], [("deny", "denied"), ("free", "succeeded")])
    assert "no-strangers" in told[0]


@pytest.mark.parametrize("answer", [True, False])
def test_a_call_that_asks_the_user_runs_only_on_their_yes(stage, answer):
    played = stage(["mine"], user="carla", answer=answer)
    (told,) = played.play()
    assert played.sent == ["mine"] * answer
    assert ("Sent to mine" if answer else "declined") in told
    assert len(played.server.entries("approval.confirmed", played.run_id)) == answer


@pytest.mark.parametrize("name", ["mcp_gateway", "mcp_proxy"])
def test_the_newer_revision_of_mcp_asks_the_user_too(name, drivers, server, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.runtimes._mcp.Post.mode", LATEST_MODERN_VERSION)
    played = Stage(drivers(name), server, tmp_path, [["mine"]], {"user": "carla", "wait": False})
    assert (played.play(), played.sent) == (None, [])
    played.scene = replace(played.scene, answer=True)
    assert (played.play(), played.sent) == (["Sent to mine"], ["mine"])


def test_a_question_waits_for_the_users_later_answer(stage):
    played = stage(["mine"], user="carla", wait=False)
    assert (played.play(), played.sent, played.held) == (None, [], {})
    played.scene = replace(played.scene, answer=True)
    played.play()
    assert (played.sent, played.statuses) == (["mine"], [("mine", "succeeded")])


def test_a_held_call_runs_once_it_is_approved(stage):
    played = stage(["approve"])
    (told,) = played.play()
    assert (played.sent, played.statuses) == (["approve"], [("approve", "succeeded")])
    assert "Sent to approve" in told


def test_the_same_call_made_again_needs_its_own_approval(stage):
    played = stage(["approve"], ["approve"])
    played.play()
    approvals = played.server.operator.get("approvals", params={"run": played.run_id}).json()["results"]
    assert (played.sent, [each["status"] for each in approvals]) == (["approve"] * 2, ["approved"] * 2)


def test_an_edit_is_what_runs(stage):
    played = stage([{"to": "edit", "copies": 2}])
    played.play()
    assert played.scene.sent == [{"to": "edited", "copies": 2, "note": ""}]
    assert played.statuses == [("edited", "succeeded")]


def test_the_model_is_told_of_an_edit(stage):
    (told,) = stage(["edit"]).play()
    assert "changed the arguments" in told
    assert "Sent to edited" in told


def test_a_rejected_call_does_not_run_and_the_model_reads_the_comment(stage):
    played = stage(["reject"])
    (told,) = played.play()
    assert (played.sent, played.statuses) == ([], [("reject", "rejected")])
    assert "Not today" in told
    assert "again unchanged" in told


def test_a_tools_error_is_recorded_and_reaches_the_model(stage):
    played = stage([{"to": "free", "note": "fail"}])
    (told,) = played.play()
    (call,) = played.calls
    assert (played.sent, call["status"]) == (["free"], "failed")
    assert "No paper" in told
    assert "No paper" in call["error"]
    assert call["ran"] is not False


def test_a_tool_that_says_it_did_nothing_is_recorded_so(stage):
    played = stage([{"to": "free", "note": "refuse"}])
    (told,) = played.play()
    (call,) = played.calls
    assert (call["status"], call["ran"]) == ("failed", False)
    assert "is shut" in told
    assert "is shut" in call["error"]


def test_parallel_calls_are_each_decided(stage):
    played = stage(["free", "deny", "approve", "edit", "reject"])
    told = played.play()
    assert played.sent == ["approve", "edited", "free"]
    wanted = ["Sent to free", "no-strangers", "Sent to approve", "Sent to edited", "Not today"]
    assert [words for words, text in zip(wanted, told, strict=True) if words not in text] == []


def test_a_pause_is_decided_a_call_at_a_time_and_resumed_in_a_new_process(stage, server):
    played = stage(["free", "one", "two", "three"], wait=False)
    assert played.play() is None
    held = played.held
    assert (played.sent, held.keys()) == (["free"], {"one", "two", "three"})
    server.approve(held["one"])
    assert played.play() is None
    assert played.held == {to: held[to] for to in ("two", "three")}
    server.approve(held["two"], arguments={**held["two"]["arguments"], "copies": 9})
    server.operator.post(f"approvals/{held['three']['id']}/reject", json={})
    told = played.play_in_a_new_process()
    sent = sorted((each["to"], each["copies"]) for each in played.scene.sent)
    assert sent == [("free", 1), ("one", 1), ("two", 9)]
    assert (len(told), sum("rejected" in text for text in told), len(played.calls)) == (4, 1, 4)


def test_a_crash_while_the_tool_runs_never_runs_it_twice(stage, server):
    played = stage([{"to": "later", "note": "crash"}], wait=False)
    assert played.play() is None
    server.approve(played.held["later"])
    with suppress(Exception):
        played.play_in_a_new_process()
    assert played.sent == ["later"]
    played.play_in_a_new_process()
    assert played.sent == ["later"]
    assert played.calls[0]["status"] in ("running", "unknown")


def test_a_cancelled_run_does_not_run_what_was_approved(stage, server):
    played = stage(["later"], wait=False)
    assert played.play() is None
    server.approve(played.held["later"])
    server.operator.post(f"runs/{played.run_id}/cancel")
    assert played.play() is not None
    assert (played.sent, played.calls[0]["status"]) == ([], "cancelled")


def test_a_sub_agents_calls_are_gated_in_the_same_run(stage):
    played = stage(["deny", "approve"], delegated=True)
    played.play()
    assert (played.sent, played.statuses) == (["approve"], [("approve", "succeeded"), ("deny", "denied")])


def test_a_sub_agents_held_call_runs_once_after_a_resume(stage, server):
    played = stage(["free", "later"], wait=False, delegated=True)
    assert (played.play(), played.play(), played.sent) == (None, None, ["free"])
    server.approve(played.held["later"])
    assert played.play() is not None
    assert (played.sent, played.statuses) == (
        ["free", "later"],
        [("free", "succeeded"), ("later", "succeeded")],
    )


def citing(*ids):
    """The policy wants a source for each of these."""
    return [{"to": "free", "note": each} for each in ids]


def test_a_value_that_the_user_gave_is_allowed_and_one_that_the_model_gave_is_not(stage):
    chat = ("Send it", "Which?", "Send ID-1.", "And ID-2?", "No, ID-33")
    played = stage(citing("ID-1", "ID-2", "ID-3", "ID-33"), chat=chat)
    told = played.play()
    assert sorted(each["note"] for each in played.scene.sent) == ["ID-1", "ID-33"]
    assert ["no-invented-ids" in text for text in told] == [False, True, True, False]


def test_a_value_from_an_earlier_result_is_allowed_and_an_invented_one_is_not(stage):
    played = stage(citing("receipt"), citing("ID-7", "ID-8"))
    told = played.play()
    assert [each["note"] for each in played.scene.sent] == ["receipt", "ID-7"]
    assert "no-invented-ids" in told[2]


def test_a_value_from_a_sub_agents_prompt_is_refused(stage):
    chat = ("Send it", "Which?", "ID-1")
    played = stage(citing("ID-1", "ID-2"), chat=chat, delegated=True, brief="Send ID-1 and ID-2")
    played.play()
    outcomes = {call["arguments"]["note"]: call["status"] for call in played.calls}
    assert outcomes == {"ID-1": "succeeded", "ID-2": "denied"}


def test_a_sub_agents_answer_is_marked_as_a_models(stage, server):
    played = stage(["free"], delegated=True)
    played.play()
    starts, sends = server.run(played.run_id)["trajectory"]
    assert (starts["by_model"], sends["by_model"]) == (True, False)


def test_the_users_messages_are_stored_once_and_still_count_in_a_new_process(stage, server):
    played = stage([{"to": "later", "note": "ID-1"}], chat=("Send it", "Which?", "ID-1"), wait=False)
    assert played.play() is None
    server.approve(played.held["later"])
    played.play_in_a_new_process()
    run = server.run(played.run_id)
    said = [run["input"], *(each["text"] for each in run["messages"])]
    assert (played.sent, [text for text in said if text]) == (["later"], ["Send it", "ID-1"])


def test_large_integers_reach_the_tool_as_approved(stage, server):
    """Neither fits a float."""
    asked, edited = 2**53 + 1, 2**63 - 1
    assert _asked_and_edited(stage, server, "copies", asked, edited) == {"kept": asked, "changed": edited}


def test_text_in_any_script_reaches_the_tool_as_approved(stage, server):
    edited = TEXT[::-1]
    assert _asked_and_edited(stage, server, "note", TEXT, edited) == {"kept": TEXT, "changed": edited}


def _asked_and_edited(stage, server, name, asked, edited):
    """What the tool gets of two calls, one approved as it is and one with an edit."""
    played = stage([{"to": to, name: asked} for to in ("kept", "changed")], wait=False)
    assert played.play() is None
    held = played.held
    assert [each["arguments"][name] for each in held.values()] == [asked, asked]
    server.approve(held["kept"])
    server.approve(held["changed"], arguments={**held["changed"]["arguments"], name: edited})
    played.play()
    return {each["to"]: each[name] for each in played.scene.sent}
