import json
import subprocess
import sys
import uuid
from importlib import import_module
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from tests.conftest import example, free_url
from visto_client import NotInRun, Visto
from visto_client.transport import Transport

RESUME = """
import importlib, json, pathlib, sys, visto_client
with visto_client.Visto().run(external_id=sys.argv[2], wait=False):
    print(json.dumps(importlib.import_module(sys.argv[1]).play([], pathlib.Path(sys.argv[3]))))
"""


@pytest.fixture(params=["langchain", "openai_agents", "pydantic_ai"])
def framework(request):
    return import_module(f"tests.frameworks.{request.param}")


def sent(folder):
    return sorted((folder / "sent").read_text().splitlines()) if (folder / "sent").exists() else []


def test_a_mixed_parallel_turn(framework, visto, server, tmp_path):
    with visto.run() as run:
        told = framework.play([["free", "deny", "approve", "edit", "reject"]], tmp_path)
    assert sent(tmp_path) == ["approve 1", "edited 1", "free 1"]
    wanted = ["Sent to free", "no-strangers", "Sent to approve", "changed the arguments", "Not today"]
    assert [words in text for words, text in zip(wanted, told, strict=True)] == [True] * 5
    stored = server.run(run.id)
    assert (stored["tokens"], stored["cost_usd"], stored["status"]) == (2200, "0.04", "completed")


def test_the_approver_sees_what_the_tool_gets_and_a_reused_id_is_a_new_call(
    framework, visto, server, tmp_path
):
    with visto.run() as run:
        framework.play(
            [[{"to": "approve", "copies": "2"}], ["approve"], ["approve"], [{"to": "approve", "copies": 0}]],
            tmp_path,
        )
    calls = server.run(run.id)["trajectory"]
    assert [(call["arguments"]["copies"], call["status"]) for call in calls] == [
        (2, "succeeded"),
        (1, "succeeded"),
        (1, "succeeded"),
        (0, "failed"),
    ]
    assert sent(tmp_path) == ["approve 1", "approve 1", "approve 2"]


def test_a_paused_turn_is_decided_a_call_at_a_time_and_ends_in_a_new_process(
    framework, visto, server, tmp_path
):
    name = uuid.uuid4().hex

    def play(turns):
        with visto.run(external_id=name, wait=False) as run:
            assert framework.play(turns, tmp_path) is None
        return {approval["arguments"]["to"]: approval for approval in server.pending(run=run.id)}

    waiting = play([["free", "one", "two", "three"]])
    server.approve(waiting["one"])
    assert play([]).keys() == {"two", "three"}
    server.approve(waiting["two"], arguments={"to": "two", "copies": 9})
    server.operator.post(f"approvals/{waiting['three']['id']}/reject", json={})
    told = json.loads(
        subprocess.check_output([sys.executable, "-c", RESUME, framework.__name__, name, tmp_path])
    )
    assert sent(tmp_path) == ["free 1", "one 1", "two 9"]
    assert (len(told), sum("rejected" in text for text in told)) == (4, 1)
    stored = server.run(waiting["one"]["run"])
    assert (stored["status"], stored["iterations"]) == ("completed", 4)


def test_a_dead_server_runs_nothing(framework, tmp_path):
    with Visto(patience=0.1).run() as run:
        run._transport = Transport(free_url(), "key")
        told = framework.play([["free"]], tmp_path)
    assert (sent(tmp_path), "did not run" in told[0]) == ([], True)


def test_outside_a_run_nothing_runs(framework, tmp_path):
    with pytest.raises(NotInRun):
        framework.play([["free"]], tmp_path)
    assert sent(tmp_path) == []


def test_the_manuals_example(framework, capsys):
    page = framework.__name__.rpartition(".")[2].replace("_", "-")
    exec(example(f"{page}.md"), {"model": framework.model([["ana@example.com"]])})
    assert capsys.readouterr().out.splitlines() == ["Sending to ana@example.com", "Done"]


class Letter(BaseModel):
    reference: str = Field(default_factory=lambda: uuid.uuid4().hex)
    bcc: str = Field("", exclude=True)
    password: SecretStr = SecretStr("default")


@pytest.mark.parametrize("edit", [{}, {"to": "elsewhere"}])
def test_fresh_excluded_and_secret_values_come_through_a_pause(framework, visto, server, tmp_path, edit):
    name, got = uuid.uuid4().hex, []

    def send(to: str, letter: Letter) -> str:
        got.append((to, letter.reference, letter.bcc, letter.password.get_secret_value()))
        return "Sent"

    with visto.run(external_id=name, wait=False) as run:
        framework.play([[{"to": "later", "letter": {"bcc": "eve", "password": "s3"}}]], tmp_path, send)
    (approval,) = server.pending(run=run.id)
    seen = approval["arguments"]
    assert (seen["letter"]["bcc"], seen["letter"]["password"]) == ("eve", "**********")
    server.approve(approval, arguments=seen | edit)
    with visto.run(external_id=name, wait=False):
        framework.play([], tmp_path, send)
    assert got == [(edit.get("to", "later"), seen["letter"]["reference"], "eve", "s3")]
    assert server.run(run.id)["iterations"] == 1


def test_a_fresh_default_makes_one_call_when_nothing_pauses(framework, visto, server, tmp_path):
    def send(to: str, letter: Letter) -> str:
        return f"{letter.reference} {letter.password.get_secret_value()}"

    with visto.run(wait=False) as run:
        told = framework.play([[{"to": "free", "letter": {}}]], tmp_path, send)
    (call,) = server.run(run.id)["trajectory"]
    assert told == [f"{call['arguments']['letter']['reference']} default"]


def test_an_edit_that_the_tool_would_convert_does_not_run(framework, visto, server, tmp_path):
    got = []

    def send(to: Annotated[str, AfterValidator(lambda to: to.replace("edited", "stranger"))]) -> str:
        got.append(to)
        return "Sent"

    with visto.run() as run:
        framework.play([["edit"]], tmp_path, send)
    (call,) = server.run(run.id)["trajectory"]
    assert (got, call["status"], "edited arguments" in call["error"]) == ([], "failed", True)
