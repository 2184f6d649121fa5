from policies.models import Policy, PolicyVersion
from tests.conftest import entries, read, set_policy


def save(admin, source, base):
    address = f"/admin/policies/{Policy.objects.get(name='main').pk}/edit/"
    return admin.browser.post(address, {"source": source, "base": base}, follow=True).text


def test_an_edit_does_not_overwrite_another_unseen(admin, runtime):
    set_policy(allowed_tools=["theirs"])
    assert "stored version 2 meanwhile" in save(admin, "name: main\nallowed_tools: [mine]", 1)
    assert PolicyVersion.objects.count() == 2


def test_an_edit_cannot_land_on_another_policy(admin, runtime, outsider):
    assert "keeps its name" in save(admin, "name: other\nallowed_tools: ['*']", 1)
    page = admin.browser.post("/admin/policies/add/", {"source": "name: other", "base": 0}).text
    assert "already a policy" in page
    assert PolicyVersion.objects.count() == 2


def test_a_change_of_comments_alone_is_kept_and_audited(admin, runtime):
    save(admin, "name: main", 1)
    save(admin, "# Nothing is allowed yet.\r\nname: main", 2)
    assert Policy.objects.get().current.source == "# Nothing is allowed yet.\nname: main"
    assert [entry.actor for entry in entries("policy.applied")][1:] == ["ada", "ada"]


def test_operator_pauses_and_only_an_admin_resumes(operator, admin, runtime, run):
    assert (
        "bot is paused"
        in operator.browser.post("/admin/agents/pause/", {"agent": runtime.agent.pk}, follow=True).text
    )
    assert operator.browser.post("/admin/agents/resume/", {"agent": runtime.agent.pk}).status_code == 403
    assert runtime.ask(run, "search")["decision"] == "deny"
    admin.browser.post("/admin/agents/resume/", {"agent": runtime.agent.pk})
    assert runtime.ask(run, "search")["decision"] == "allow"


def test_a_version_is_spelt_out_so_that_it_is_not_taken_for_a_name(admin, runtime, run):
    call = runtime.ask(run, "pay")
    for path in (
        f"agents/{runtime.agent.pk}",
        f"runs/{run}",
        f"approvals/{call['approval']['id']}",
        f"policies/{runtime.agent.policy_id}/versions/1",
    ):
        page = read(admin.browser.get(f"/admin/{path}/"))
        assert "main, version 1 " in page, path
        assert "main v1" not in page, path
