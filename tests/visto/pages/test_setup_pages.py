import re

import pytest

from agents.models import Agent, ApiKey
from audit.models import Entry
from policies.models import Policy
from tests.conftest import Api
from visto.accounts.models import User


def test_admin_adds_an_agent_whose_key_works_until_it_is_revoked(admin, runtime):
    admin.browser.post("/admin/agents/add/", {"name": "nuevo", "policy": Policy.objects.get().pk})
    shown = admin.browser.post(f"/admin/agents/{Agent.objects.get(name='nuevo').pk}/keys/").text
    api = Api(re.search(r"visto_a_[\w-]+", shown)[0])
    assert api.post("runs").status_code == 201

    admin.browser.post(f"/admin/agents/keys/{ApiKey.objects.get(agent__name='nuevo').pk}/revoke/")
    assert api.post("runs").status_code == 401
    actions = Entry.objects.filter(agent="nuevo", actor="ada").values_list("action", flat=True)
    assert sorted(actions) == ["agent.added", "key.issued", "key.revoked"]


def test_a_change_of_role_or_groups_is_audited(admin, operator):
    form = {"role": "auditor", "is_active": "on", "group_names": "Finanzas; legal"}
    admin.browser.post(f"/admin/people/{operator.user.pk}/", form)
    entry = Entry.objects.get(action="user.changed", actor="ada")
    assert (entry.data["role"], entry.data["groups"]) == ("auditor", ["finanzas", "legal"])


def test_admin_cannot_lock_themselves_out(admin):
    admin.browser.post(f"/admin/people/{admin.user.pk}/", {"role": "auditor"})
    user = User.objects.get(pk=admin.user.pk)
    assert (user.role, user.is_active) == ("admin", True)


def test_a_person_with_a_short_password_is_not_stored(admin):
    page = admin.browser.post(
        "/admin/people/add/", {"username": "eva", "role": "operator", "new_password": "x"}
    )
    assert "too short" in page.text
    assert not User.objects.filter(username="eva").exists()


@pytest.mark.parametrize("address", ["approvals/", "approvals/{approval}/", "runs/", "runs/{run}/"])
def test_agent_text_stays_text(operator, runtime, address):
    hostile = "<script>alert(1)</script>\u202e"
    call = runtime.ask(runtime.start(input=hostile), "pay", {hostile: hostile})
    page = operator.browser.get(
        "/admin/" + address.format(approval=call["approval"]["id"], run=call["run"])
    ).text
    assert "&lt;script&gt;alert(1)" in page
    assert "U+202E" in page
    assert "<script>alert" not in page
    assert "\u202e" not in page


def test_a_run_with_no_query_has_its_pages(operator, runtime):
    run = runtime.start()
    assert "No query was recorded." in operator.browser.get(f"/admin/runs/{run}/").text
    assert run[:8] in operator.browser.get("/admin/runs/").text
