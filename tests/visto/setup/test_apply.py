import shutil
from pathlib import Path

import pytest
from django.core.management import CommandError

from agents.models import Agent
from approvals.notifications.models import Channel
from audit.models import Entry
from policies import versions
from policies.models import Policy
from tests.conftest import Person, Runtime
from tests.visto.test_commands import visto
from visto.management import folder as folders
from visto_core.actors import COMMAND_LINE
from visto_core.outbound.webhooks import new_secret
from visto_core.teams.models import Team

pytestmark = pytest.mark.django_db
PAYMENTS = "teams/finance/policies/payments.yaml"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("VISTO_CHANNEL_LEDGER_URL", "https://ledger.example.com/s3cr3t")
    monkeypatch.setenv("VISTO_CHANNEL_LEDGER_SECRET", new_secret())
    return Path(shutil.copytree("examples/company", tmp_path / "company"))


def apply(folder, *options):
    return visto("apply", str(folder), *options)


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def test_twice_changes_nothing(folder):
    assert apply(folder, "--dry-run").endswith("8 to change, 0 unchanged\n")
    assert not Entry.objects.exists()
    assert "agents/payer: added\n" in apply(folder, "--managed")
    assert {(each.name, each.team_id, each.policy.managed) for each in Agent.objects.all()} == {
        ("payer", "finance", True),
        ("recruiter", "people", True),
    }
    assert Channel.objects.get(name="ledger").target.endswith("s3cr3t")
    logged = Entry.objects.count()
    assert (apply(folder), Entry.objects.count()) == ("0 changed, 8 unchanged\n", logged)


def test_a_key_that_is_taken_out_goes_back_to_its_default(folder):
    apply(folder)
    write(folder, "teams/finance/agents/payer.yaml", "policy: payments")
    assert apply(folder) == "agents/payer: changed (description)\n1 changed, 7 unchanged\n"


def test_a_file_with_a_policys_old_name_adds_no_twin(folder):
    apply(folder)
    versions.rename(Policy.objects.get(name="payments"), "paying", by=COMMAND_LINE)
    for command in (["apply", str(folder)], ["policy", "apply", str(folder / PAYMENTS)]):
        with pytest.raises(CommandError, match="payments was renamed to paying"):
            visto(*command)
    assert not Policy.objects.filter(name="payments").exists()
    # A tool's name is in the policy's text too, and is no old name.
    write(folder, "pay.yaml", "{name: pay}")
    assert "stored version 1" in visto("policy", "apply", str(folder / "pay.yaml"))


def test_a_command_without_the_servers_key_stores_no_secret(folder, settings):
    apply(folder)
    theirs = settings.SECRET_KEY
    settings.SECRET_KEY, settings.EARLIER_SECRET_KEYS = "generated in another data directory", []
    for command in (["apply", str(folder)], ["upstream", "add", "crm", "--url", "http://127.0.0.1:9/mcp"]):
        with pytest.raises(CommandError, match="VISTO_SECRET_KEY"):
            visto(*command)
    settings.SECRET_KEY = theirs
    assert Channel.objects.get(name="ledger").target.endswith("s3cr3t")


def test_a_dry_run_backtests(folder):
    apply(folder)
    runtime = Runtime(Agent.objects.get(name="payer"))
    for amount in (100, 600, 2000):
        runtime.ask(runtime.start(), "pay", {"amount": amount})
    write(folder, PAYMENTS, (folder / PAYMENTS).read_text().replace("500", "1000"))
    assert apply(folder, "--dry-run").splitlines() == [
        "policies/payments: would be changed (text)",
        "Backtest of payer: 1 newly allowed of 3 calls",
        "       1 pay: held to allowed",
        "1 to change, 7 unchanged",
    ]
    assert Policy.objects.get(name="payments").current.number == 1


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("policies/z.yaml", "name: z\nalowed_tools: []", "z.yaml, line 2"),
        ("policies/z.yaml", "name: payments", "describes payments too"),
        ("agents/z.yaml", "polcy: payments", "Did you mean policy"),
        ("agents/z.yaml", "policy: nothing", "agents/z.policy: There is no policy named nothing"),
        ("agents/z.yaml", "policy: payments", "a policy of its own team"),
        ("agents/z.yaml", "policy: payments\npaused: true", "line 2, paused: This key is unknown"),
        ("agents/z.yaml", "policy: payments\nteam:", "has no value"),
        ("agents/z.yaml", "- policy: payments", "keys and values"),
        ("agents/z.yaml", "", "policy: This key is missing"),
        ("agents/z.yaml", "policy: é".encode("cp1252"), "not UTF-8"),
        ("agent/z.yaml", "policy: payments", "Its place does not say"),
        (
            "teams/people/agents/z.yaml",
            "policy: hiring\nteam: finance",
            "Its folder puts it in the team people",
        ),
        ("teams/people.yaml", "description: Again", "describes people too"),
        ("channels/z.yaml", "kind: email\ntarget: nobody", "channels/z.target"),
        ("channels/z.yaml", "kind: email\nevents: [nope]", "line 2, events"),
        ("channels/z.yaml", "kind: apprise\ntarget_from: VISTO_TOKEN", "starts with VISTO_CHANNEL_"),
        ("channels/z.yaml", "kind: apprise\ntarget_from: VISTO_CHANNEL_Z", "VISTO_CHANNEL_Z is not set"),
        ("channels/z.yaml", "kind: webhook\ntarget: https://example.com", "needs its signing secret"),
    ],
)
def test_a_bad_file_applies_nothing(folder, name, text, words):
    write(folder, name, text)
    with pytest.raises(CommandError, match="Nothing was applied") as refusal:
        apply(folder)
    assert words in str(refusal.value)
    assert not (Team.objects.exists())
    assert not (Policy.objects.exists())
    assert not (Entry.objects.exists())


def test_files_as_people_save_them_mean_the_same(folder):
    apply(folder)
    for old in (
        "teams/finance/agents/payer.yaml",
        "teams/finance/team.yaml",
        "teams/finance/channels/ledger.yaml",
    ):
        (folder / old).unlink()
    write(
        folder,
        "Agents/old/p.JSON",
        '\ufeff{"name": "payer", "policy": "payments", "team": "Finance",\r\n"description": "Pays suppliers\' invoices"}',
    )
    write(folder, "teams/Finance.yml", "---\r\n# Money\r\ndescription: Accounts payable\r\n\r\n")
    lines = ["kind: Webhook", "enabled: yes", "events: approval.rejected, approval.approved"]
    lines += [
        f"{key}_from: VISTO_CHANNEL_LEDGER_{name}" for key, name in [("target", "URL"), ("secret", "SECRET")]
    ]
    write(folder, "teams/finance/channels/ledger.yml", "\n".join(lines))
    write(folder, "teams/finance/agents/.payer.yaml", "An editor's")
    assert apply(folder) == "0 changed, 8 unchanged\n"


def test_an_agent_moves_to_another_team_with_its_policy_but_never_out_of_all(folder):
    apply(folder)
    for name in ("policies/hiring.yaml", "agents/recruiter.yaml"):
        (folder / "teams/people" / name).rename(folder / "teams/finance" / name)
    assert "policies/hiring: changed (team)" in apply(folder)
    assert {(each.team_id, each.policy.team_id) for each in Agent.objects.all()} == {("finance", "finance")}
    (folder / "teams/finance/policies").rename(folder / "policies")
    with pytest.raises(CommandError, match="It is in the team finance"):
        apply(folder)


def test_an_admin_of_one_team_applies_that_team_and_no_more(folder):
    apply(folder)
    admin = Person("fina", "admin", teams=["finance"])
    write(folder, "teams/finance/agents/second.yaml", "policy: payments")
    assert admin.post("apply", **folders.read(folder)[0]).status_code in (400, 403)
    assert not Agent.objects.filter(name="second").exists()
    shutil.rmtree(folder / "teams/people")
    shutil.rmtree(folder / "channels")
    assert admin.post("apply", **folders.read(folder)[0]).status_code == 200


def test_under_dual_control_a_folder_is_one_proposal(folder, admin, settings):
    settings.DUAL_CONTROL, second, body = True, Person("bea", "admin"), folders.read(folder, managed=True)[0]
    assert len(admin.post("apply", **body, dry_run=True).json()["results"]) == 8
    id = admin.post("apply", **body).json()["proposal"]["id"]
    assert not Team.objects.exists()
    assert second.browser.get(f"/admin/proposals/{id}/").text.count("<h2>Add the") == 8
    assert second.post(f"proposals/{id}/approve").status_code == 200
    assert {each["result"] for each in admin.post("apply", **body).json()["results"]} == {"unchanged"}
