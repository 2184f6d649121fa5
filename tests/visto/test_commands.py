import json
from io import StringIO

import pytest
from django.contrib.auth import authenticate
from django.core.management import CommandError, call_command
from django.test import RequestFactory

from audit import log, triggers
from audit.models import Entry
from policies import files
from tests.conftest import PASSWORD, Api
from visto_core.actors import COMMAND_LINE

pytestmark = pytest.mark.django_db


def visto(*arguments):
    out = StringIO()
    call_command(*arguments, stdout=out, stderr=StringIO())
    return out.getvalue()


def test_a_policy_gets_a_version_only_when_its_meaning_changes(tmp_path):
    def apply(text):
        (tmp_path / "p.yaml").write_bytes(text.encode())
        return visto("policy", "apply", str(tmp_path / "p.yaml"))

    assert apply("\ufeffname: p\r\nallowed_tools: [a]\r\n") == "p: stored version 1\n"
    assert apply(visto("policy", "export", "p")) == "p: unchanged at version 1\n"
    with pytest.raises(CommandError, match="line 2"):
        apply("name: p\nhuman_approval_required: [reservar_vehículo]")
    assert apply("name: p\nallowed_tools: [b]") == "p: stored version 2\n"


def test_init_prints_a_policy_of_the_tools_that_were_used_and_stores_nothing(runtime):
    runtime.ask(runtime.start(), "pay", {"amount": 5})
    before = log.tip()
    assert "pay" in files.parse(visto("policy", "init", "--agent", "bot")).human_approval_required
    assert log.tip() == before


def test_backtest_says_how_many_runs_it_could_not_judge(runtime, tmp_path):
    policy = tmp_path / "p.yaml"
    call = {"id": "1", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
    (tmp_path / "run.json").write_text(json.dumps([{"role": "assistant", "tool_calls": [call]}]))
    visto("run", "import", str(tmp_path / "run.json"), "--agent", "bot")
    policy.write_text("name: p\nallowed_tools: [pay]\n")
    assert "Not judged" not in visto("policy", "backtest", str(policy), "--agent", "bot")
    rule = "{name: r, tool: pay, when: now.getHours() > 17, effect: deny}"
    policy.write_text(f"name: p\nallowed_tools: [pay]\nrules: [{rule}]")
    assert "Not judged: 1 run, stored without" in visto("policy", "backtest", str(policy), "--agent", "bot")


@pytest.mark.parametrize("command", ["agent add new --policy main", "agent key bot"])
def test_a_working_key_is_alone_on_standard_output(runtime, command):
    (key,) = visto(*command.split()).splitlines()
    assert Api(key).post("runs").status_code == 201
    assert not Entry.objects.filter(payload__contains=key).exists()


def test_a_new_person_can_log_in_and_use_a_token(monkeypatch):
    monkeypatch.setattr("sys.stdin", StringIO(f"{PASSWORD}\r\nanother password\n"))
    visto("user", "add", "ana", "--role", "Auditor", "--group", "finance", "--password-stdin")
    assert (
        authenticate(RequestFactory().post("/"), username="ana", password=PASSWORD).groups.get().name
        == "finance"
    )
    visto("user", "password", "ana", "--password-stdin")
    assert authenticate(RequestFactory().post("/"), username="ana", password="another password")
    (token,) = visto("user", "token", "ana").splitlines()
    logged = [entry["action"] for entry in Api(token).get("audit").json()["results"]]
    assert logged == ["user.added", "user.password_changed", "token.issued"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("policy apply missing.yaml", "missing.yaml: No such file"),
        ("policy init --agent nope", "no agent named 'nope'"),
        ("policy test examples/reparto.yaml missing.yaml", "missing.yaml: No such file"),
        ("policy test examples/reparto.yaml examples/reparto.yaml", "line 1: This looks like a policy"),
        ("policy export nope", "Known: main"),
        ("agent add bot --policy main", "already exists"),
        ("agent add a/b --policy main", "Use letters"),
        ("agent key nope", "no agent named 'nope'"),
        ("user add olga --role admin", "already exists"),
        ("user add visto:system --role admin", "valid username"),
        ("user add ana --role boss", "invalid choice"),
        ("user add ana --role admin --group=", "is not a name"),
        ("user add ana --role admin --password-stdin", "too short"),
        ("user token nope", "no person named 'nope'"),
    ],
)
def test_a_mistake_is_explained_and_stores_nothing(runtime, operator, monkeypatch, command, message):
    monkeypatch.setattr("sys.stdin", StringIO("abc\n"))
    before = log.tip()
    with pytest.raises(CommandError, match=message):
        visto(*command.split())
    assert log.tip() == before


def test_resuming_one_agent_while_all_are_paused_says_what_to_run(runtime):
    assert visto("agent", "pause", "--all") == "Paused: all agents\n"
    assert (
        visto("agent", "resume", "bot")
        == "bot is still paused, as all agents are. Run: visto agent resume --all\n"
    )
    assert visto("agent", "resume", "--all") == "Paused: none\n"


def test_one_entry_is_singular():
    log.record("test.event", actor=COMMAND_LINE)
    assert visto("audit", "verify").startswith("The chain holds: 1 entry, ending in ")


def test_verify_names_the_first_bad_entry_and_missing_triggers_come_back(runtime):
    assert "3 entries" in visto("audit", "verify")
    triggers.remove()
    Entry.objects.filter(sequence__gte=2).update(actor="eve")
    with pytest.raises(CommandError, match="Entry 2 was changed") as caught:
        visto("audit", "verify")
    assert caught.value.returncode == 1
    assert triggers.installed()
