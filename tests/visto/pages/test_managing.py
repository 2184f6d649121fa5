"""The first admin, and the upkeep of agents, policies, keys and people."""

import json
from io import StringIO
from urllib.parse import urlsplit

import pytest
from django.core.management import call_command
from django.test import Client

from agents import keys
from agents.models import Agent, ApiKey
from policies import files
from policies.editing import drafts
from policies.format.syntax import InvalidFile
from policies.models import Policy
from tests.approvals.notifications.conftest import add_channel
from tests.conftest import PASSWORD, Person, add_agent, entries, read, set_policy, together
from visto.accounts import first_admin
from visto.accounts.models import User


def link():
    return "?".join(urlsplit(first_admin.link())[2:4])


def test_the_first_link_makes_one_admin_and_leads_to_the_guide(client, db):
    address, form = link(), {"username": "ada", "password": PASSWORD}
    assert client.post(address[:-1], form).status_code == 403
    assert "too short" in read(client.post(address, form | {"password": "x"}))
    assert "Write a policy" in read(client.post(address, form, follow=True))
    assert Client().post(address, form | {"username": "eve"}).status_code == 403
    assert (list(User.objects.values_list("username", "role")), first_admin.link()) == (
        [("ada", "admin")],
        None,
    )


def test_the_first_link_grows_old(client, db, time_machine):
    address = link()
    time_machine.move_to(first_admin.LIFETIME * 1.01)
    assert client.get(address).status_code == 403


@pytest.mark.django_db(transaction=True)
def test_of_four_who_use_the_first_link_at_once_one_gets_in():
    address = link()
    tries = together(4, lambda n: Client().post(address, {"username": f"a{n}", "password": PASSWORD}))
    assert (sorted(each.status_code for each in tries), User.objects.count()) == (
        [302, 403, 403, 403],
        1,
    )


def test_the_sample_menu_comes_with_the_samples(admin, runtime):
    assert "Sample data" not in read(admin.browser.get("/admin/"))
    add_agent("hosted", runtime.agent.policy, program="simple")
    assert "Sample data" in read(admin.browser.get("/admin/"))


def test_a_renamed_agent_keeps_its_key_and_the_entry_has_both_names(admin, runtime, run):
    form = {"name": "billing", "policy": runtime.agent.policy_id}
    admin.browser.post(f"/admin/agents/{runtime.agent.pk}/edit/", form)
    assert runtime.post("runs").json()["agent"] == "billing"
    assert "Name: bot → billing" in read(admin.browser.get("/admin/audit/"))


def test_an_archived_agent_and_its_policy_leave_the_lists_and_can_come_back(admin, runtime, run):
    def send(address, **form):
        return read(admin.browser.post(f"/admin/{address}/", form, follow=True))

    def listed(name, **query):
        return len(admin.browser.get(f"/admin/{name}/", query).context["rows"].items)

    agent, policy = f"agents/{runtime.agent.pk}", f"policies/{runtime.agent.policy_id}"
    assert "still has open runs" in send(f"{agent}/archive")
    assert "in use: bot" in send(f"{policy}/archive")
    runtime.post(f"runs/{run}/finish")
    assert "agent is archived" in send(f"{agent}/archive")
    assert "policy is archived" in send(f"{policy}/archive")
    assert (runtime.post("runs").status_code, "Bring it back first" in send(f"{agent}/keys")) == (401, True)
    assert [listed("agents"), listed("policies"), listed("agents", archived="on"), listed("runs")] == [
        0,
        0,
        1,
        1,
    ]
    assert "Its policy is archived" in send(f"{agent}/archive", undo=1)
    send(f"{policy}/archive", undo=1)
    send(f"{agent}/archive", undo=1)
    assert (listed("agents"), listed("policies"), runtime.post("runs").status_code) == (1, 1, 401)


def test_an_archived_hosted_agent_starts_nothing(admin, runtime):
    hosted = add_agent("hosted", runtime.agent.policy, program="simple")
    admin.browser.post(f"/admin/agents/{hosted.pk}/archive/")
    admin.browser.post("/admin/runs/start/", {"agent": "hosted", "input": "x"})
    assert not hosted.runs.exists()


def test_a_renamed_policy_keeps_its_agents_and_versions_and_frees_its_name(admin, runtime, outsider, run):
    address, first = f"/admin/policies/{runtime.agent.policy_id}", runtime.agent.policy.current
    for name, problem in [("other", "already exists"), ("a/b", "not a name")]:
        assert problem in read(admin.browser.post(f"{address}/rename/", {"name": name}))
    admin.browser.post(f"{address}/rename/", {"name": "billing"})
    assert runtime.ask(run, "pay")["violation"]["policy"] == "billing"
    admin.browser.post(f"{address}/versions/1/restore/")
    assert list(Policy.objects.values_list("name", flat=True)) == ["billing", "other"]
    assert set_policy(**json.loads(first.source)).pk != runtime.agent.policy_id


def test_a_key_shows_its_last_use_which_is_written_once_a_minute(admin, runtime, later):
    address = f"/admin/agents/{runtime.agent.pk}/"
    assert "No use on record" in read(admin.browser.get(address))
    runtime.start()
    later(hours=2)
    runtime.start()
    assert "Last used 2 hours ago" in read(admin.browser.get(address))
    keys._noted.clear()
    runtime.start()
    assert ApiKey.objects.get().last_used_at > entries("key.issued")[0].at
    assert "hours ago" not in read(admin.browser.get(address))


@pytest.mark.parametrize("how", ["unlock/", ""])
def test_a_lock_out_is_shown_and_ends_with_unlock_or_a_new_password(admin, operator, client, how):
    def log_in(password):
        return client.post("/admin/login/", {"username": "olga", "password": password}).status_code

    for _ in range(5):
        assert "Locked out" not in read(admin.browser.get("/admin/people/"))
        log_in("wrong")
    assert "olga Locked out" in read(admin.browser.get("/admin/people/"))
    form = {"role": "operator", "is_active": "on", "new_password": PASSWORD}
    admin.browser.post(f"/admin/people/{operator.user.pk}/{how}", form)
    assert (log_in(PASSWORD), len(entries("user.unlocked"))) == (302, 1)


def test_the_entry_of_a_changed_person_has_before_and_after(admin, operator):
    form = {"role": "auditor", "is_active": "on", "group_names": "legal", "email": "olga@example.com"}
    admin.browser.post(f"/admin/people/{operator.user.pk}/", form)
    page = read(admin.browser.get("/admin/audit/"))
    assert ("Role: operator → auditor" in page, "groups: – → legal" in page, "Email:" in page) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize("key", ["denied_tools", "blocked_tools", "disallowedTools", "deny", "forbidden"])
def test_a_list_of_denied_tools_gets_the_rule_to_write(key):
    with pytest.raises(InvalidFile) as caught:
        files.parse(f"name: a\n{key}: [rm, 'drop_*']")
    rule = str(caught.value).partition("`rules:` ")[2]
    assert files.parse(f"name: a\nallowed_tools: ['*']\nrules:\n  {rule}").rules[0].tool == {"rm", "drop_*"}


def test_a_group_with_nobody_in_it_is_warned_of_wherever_there_is_a_database(admin, tmp_path):
    (file := tmp_path / "p.yaml").write_text(source := "name: main\napproval:\n  group: Finanse")
    add_channel(target="desk@example.com", group="finanse")

    def warnings():
        call_command("policy", "apply", file, stdout=StringIO(), stderr=(said := StringIO()))
        pages = [f"/admin/policies/{Policy.objects.get().pk}/", "/admin/channels/"]
        texts = [read(admin.browser.get(page)) for page in pages]
        texts += [
            read(admin.browser.post("/admin/policies/draft/check/", {"source": source})),
            said.getvalue(),
        ]
        return ["in the group finanse" in text for text in texts]

    Person("aitor", "auditor", groups=["finanse"])
    assert warnings() == [True] * 4
    Person("ana", "operator", groups=["finanse"])
    assert warnings() == [False] * 4


def test_drafting_a_rule_again_keeps_the_tuned_one():
    rule = {"name": "r", "tool": "b", "after": {"tool": "a"}, "effect": "deny"}
    tuned = drafts.with_rule("name: p\nallowed_tools: [a, b]\n", rule).replace("deny", "ask  # for now")
    assert drafts.with_rule(tuned, rule) == tuned


def test_imported_runs_get_a_readable_policy_hand_offs_and_an_honest_health(admin, tmp_path):
    call = {"id": "1", "function": {"name": "transfer_to_human", "arguments": "{}"}}
    runs = [
        {"messages": [{"role": "user", "content": n}, {"role": "assistant", "tool_calls": [call]}]}
        for n in "ab"
    ]
    (tmp_path / "runs.json").write_text(json.dumps(runs))
    call_command("run", "import", tmp_path / "runs.json", "--agent", "new", stdout=StringIO())
    agent = Agent.objects.get()
    agent.runs.update(status="failed")
    assert agent.policy.current.source.startswith("name: new\n")
    assert "No call is in doubt" in read(admin.browser.get("/admin/unknown/"))
    page = read(admin.browser.get(address := f"/admin/agents/{agent.pk}/"))
    assert "Overall health no data It needs most runs to say whether they met their goal" in page
    assert "Runs failed or blocked: 2 of 2." in page
    assert "Handed to a person no data Imported runs do not say" in page
    admin.browser.post(f"{address}edit/", {"policy": agent.policy_id, "handoff_tools": "transfer_*, other"})
    assert "Handed to a person 100%" in read(admin.browser.get(address))
    call_command("evaluate", "--agent", "new", "--json", stdout=(printed := StringIO()))
    assert json.loads(printed.getvalue())["metrics"]["human_handoff_rate"] == 1
