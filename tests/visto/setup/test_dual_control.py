import json

import pytest
from django.apps import apps
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, connection, transaction

from agents import configuration, pauses
from agents.hosted.models import HttpTool, ModelSetup
from agents.models import Agent, Pause, Run
from approvals.notifications.models import Channel, Delivery, Event
from audit.models import Entry
from policies.models import Policy, PolicyVersion
from tests.approvals.notifications.conftest import add_channel, work
from tests.conftest import POLICY, Api, Person, add_agent, add_teams, entries, read, set_policy, together
from tests.visto.crawling import Page, addresses
from visto.accounts import people
from visto.accounts.models import User
from visto.pages.wording import changes as wording
from visto.setup import kinds as setup_kinds
from visto.setup import proposals
from visto.setup.models import Proposal
from visto_core.actors import COMMAND_LINE
from visto_core.teams.models import Team

OBSERVE = json.dumps({"name": "main", **POLICY, "mode": "observe"})


@pytest.fixture
def second(admin, settings):
    settings.DUAL_CONTROL = True
    return Person("bea", "admin", email="bea@example.com")


def proposed(response):
    assert response.status_code == 202, response.content
    return response.json()["proposal"]["id"]


def approve(person, id):
    return person.post(f"proposals/{id}/approve")


def test_a_policy_changes_only_once_another_admin_approves(runtime, run, admin, second, operator):
    id = proposed(admin.put("policies/main", text=OBSERVE))
    assert proposed(admin.put("policies/main", text=OBSERVE)) == id
    assert [approve(each, id).status_code for each in (admin, operator, runtime)] == [403] * 3
    assert runtime.ask(run, "pay")["decision"] == "wait"
    assert PolicyVersion.objects.count() == len(entries("policy.applied")) == 1

    assert approve(second, id).json()["status"] == "approved"
    assert runtime.ask(run, "pay")["decision"] == "allow"
    applied = entries("policy.applied")[-1]
    assert (applied.actor, applied.data["seconded_by"]) == ("ada", "bea")
    assert [each.actor for each in entries("proposal.opened") + entries("proposal.approved")] == [
        "ada",
        "bea",
    ]
    assert approve(second, id).status_code == second.post(f"proposals/{id}/reject").status_code == 409


def test_the_page_says_what_changes_and_what_would_newly_be_allowed(runtime, run, admin, second):
    for tool in ("pay", "pay", "delete", "search", "write"):
        runtime.ask(run, tool)
    draft = {
        "name": "main",
        "allowed_tools": ["pay", "delete"],
        "human_approval_required": ["write"],
        "approval": {"quorum": 2},
    }
    id = proposed(admin.put("policies/main", text=json.dumps(draft)))
    page = read(second.browser.get(f"/admin/proposals/{id}/"))
    assert "No longer true May use get_*, search." in page
    assert "True from then on May use delete, pay." in page
    assert "Newly allowed 3 Calls replayed 5" in page
    (backtest,) = second.get(f"proposals/{id}").json()["backtests"]
    assert [tuple(each.values()) for each in backtest["shifts"]] == [
        ("refused_to_allowed", "delete", 1),
        ("held_to_allowed", "pay", 2),
        ("held_on_other_terms", "write", 1),
        ("allowed_to_refused", "search", 1),
    ]


def test_observing_and_another_policy_are_backtested_as_what_they_are(runtime, run, admin, second):
    runtime.ask(run, "pay")
    set_policy("loose", allowed_tools=["*"])
    ids = [
        proposed(admin.put("policies/main", text=OBSERVE)),
        proposed(admin.put("agents/bot", policy="loose")),
    ]
    assert [second.get(f"proposals/{id}").json()["backtests"][0]["newly_allowed"] for id in ids] == [1, 1]
    assert "It would only observe" in read(second.browser.get(f"/admin/proposals/{ids[0]}/"))


def _new_version(admin):
    set_policy(**POLICY, max_iterations=7)


def _author_is_demoted(admin):
    admin.user.role = "operator"
    people.save(admin.user, [], by=COMMAND_LINE)


@pytest.mark.parametrize(
    ("path", "body", "meanwhile"),
    [
        ("policies/main", {"text": OBSERVE}, _new_version),
        ("policies/main", {"text": OBSERVE}, _author_is_demoted),
        ("policies/new", {"text": "name: new"}, lambda _: set_policy("new", max_iterations=3)),
        ("agents/other", {"policy": "main"}, _new_version),
        ("agents/new", {"policy": "main"}, lambda _: add_agent("new", Policy.objects.get(name="other"))),
        ("agents/bot", {"description": "Mine"}, lambda _: Agent.objects.update(handoff_tools=["a"])),
    ],
)
def test_a_proposal_whose_subject_has_changed_is_stale(
    runtime, outsider, admin, second, path, body, meanwhile
):
    id = proposed(admin.put(path, **body))
    meanwhile(admin)
    before = second.get(path).json()
    assert approve(second, id).status_code == 409
    assert second.get(path).json() == before
    assert second.get(f"proposals/{id}").json()["status"] == "stale"
    assert "cannot be approved" in read(second.browser.get(f"/admin/proposals/{id}/"))


def test_the_page_says_before_a_click_that_it_is_stale(runtime, admin, second):
    id = proposed(admin.put("policies/main", text=OBSERVE))
    assert 'value="approve"' in second.browser.get(f"/admin/proposals/{id}/").text
    assert 'value="approve"' not in admin.browser.get(f"/admin/proposals/{id}/").text
    _new_version(admin)
    assert 'value="approve"' not in second.browser.get(f"/admin/proposals/{id}/").text


def test_work_and_logins_meanwhile_make_nothing_stale_and_are_not_undone(
    runtime, run, admin, second, operator
):
    form = {"email": "new@example.com", "role": "operator", "is_active": "on"}
    admin.browser.post(f"/admin/people/{operator.user.pk}/", form)
    admin.browser.post(
        f"/admin/agents/{runtime.agent.pk}/edit/", {"description": "New", "policy": runtime.agent.policy_id}
    )
    runtime.ask(run, "search", cost_usd="0.10")
    people.set_password(operator.user, "another horse", by=operator.actor)
    assert [approve(second, each.pk).status_code for each in Proposal.objects.all()] == [200, 200]
    operator.user.refresh_from_db()
    assert operator.user.email == "new@example.com"
    assert operator.user.check_password("another horse")


def test_what_is_wrong_or_no_change_is_answered_at_once(runtime, admin, second):
    assert admin.put("policies/main", text="name: main\nnope: 1").status_code == 400
    assert admin.put("agents/bot", policy="main").status_code == 200
    form = {"policy": runtime.agent.policy_id}
    assert admin.browser.post(f"/admin/agents/{runtime.agent.pk}/edit/", form).url.startswith(
        "/admin/agents/"
    )
    assert not Proposal.objects.exists()


def test_one_admin_can_pause_revoke_and_switch_off_but_not_undo_them(runtime, admin, second, operator):
    assert admin.post("agents/bot/pause").json()["paused"] is True
    admin.browser.post(f"/admin/agents/keys/{runtime.agent.keys.get().pk}/revoke/")
    assert admin.put("people/olga", active=False).json()["active"] is False
    assert runtime.post("runs").status_code == operator.get("runs").status_code == 401
    assert not Proposal.objects.exists()
    resume = proposed(admin.post("agents/bot/resume"))
    proposed(admin.put("people/olga", active=True))
    assert approve(second, resume).status_code == 200
    assert not Pause.objects.exists()


@pytest.mark.parametrize("door", ["page", "api"])
def test_a_leaver_is_switched_off_at_once_and_the_rest_is_proposed(admin, second, door):
    add_teams("finance")
    leaver = Person("lea", "operator", teams=["finance"])
    if door == "page":
        form = {"role": "admin"}
        page = read(admin.browser.post(f"/admin/people/{leaver.user.pk}/", form, follow=True))
        assert ("lea is switched off" in page, "Nothing has changed yet" in page) == (True, False)
    else:
        tag = {"If-Match": admin.get("people/lea").headers["ETag"]}
        answer = admin.put("people/lea", tag, active=False, teams=[], role="admin")
        assert answer.json()["switched_off"] == ["lea"]

    def stored():
        return [admin.get("people/lea").json()[name] for name in ("active", "teams", "role")]

    assert leaver.get("runs").status_code == 401
    assert stored() == [False, ["finance"], "operator"]
    assert "seconded_by" not in entries("user.changed")[-1].data
    assert approve(second, Proposal.objects.get().pk).json()["status"] == "approved"
    assert stored() == [False, [], "admin"]


def test_a_key_goes_to_its_author_once_and_to_nobody_else(runtime, admin, second):
    id = proposed(admin.post("agents/bot/keys", expires="30d"))
    assert admin.post(f"proposals/{id}/secret").status_code == 409
    assert "It expires on" in read(second.browser.get(f"/admin/proposals/{id}/"))
    assert "visto_a_" not in approve(second, id).text
    assert second.post(f"proposals/{id}/secret").status_code == 403
    (found,) = admin.post(f"proposals/{id}/secret").json()["secrets"]
    assert Api(found["secret"]).post("runs").status_code == 201
    assert admin.post(f"proposals/{id}/secret").status_code == 409


def test_a_webhook_keeps_its_address_out_of_sight_and_gives_its_author_the_secret(admin, second):
    id = proposed(admin.put("channels/hook", kind="webhook", target="https://example.com/s3cr3t"))
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM changes_proposal")
        stored = str(cursor.fetchall())
    assert (
        "s3cr3t"
        not in stored + second.get("proposals").text + second.browser.get(f"/admin/proposals/{id}/").text
    )
    approve(second, id)
    channel = Channel.objects.get()
    assert channel.target == "https://example.com/s3cr3t"
    assert Proposal.objects.get().write == ""
    assert channel.secret in admin.browser.post(f"/admin/proposals/{id}/secret/").text


def test_nobody_sets_a_colleagues_password_or_gets_their_token(admin, second, operator):
    with pytest.raises(PermissionDenied):
        people.set_password(operator.user, "known to ada", by=admin.actor)
    with pytest.raises(PermissionDenied):
        people.add("puppet", "operator", password="known to ada", by=admin.actor)
    form = {"username": "puppet", "role": "operator", "is_active": "on", "new_password": "known to ada"}
    admin.browser.post("/admin/people/add/", form)
    assert "real colleague" in read(second.browser.get(f"/admin/proposals/{Proposal.objects.get().pk}/"))
    approve(second, Proposal.objects.get().pk)
    assert not User.objects.get(username="puppet").has_usable_password()
    assert admin.browser.post(f"/admin/people/{operator.user.pk}/tokens/").status_code == 403


def test_the_second_admin_must_manage_the_subject(admin, second):
    add_teams("a", "b")
    of_a, also_of_a, of_b = (Person(name, "admin", teams=[name[0]]) for name in ("a1", "a2", "b1"))
    of_both = Person("ab", "admin", teams=["a", "b"])
    add_agent("bot", set_policy("shared"), team_id="a")
    inside = proposed(of_a.put("agents/bot", description="Ours"))
    move, shared = (
        proposed(admin.put("agents/bot", team="b")),
        proposed(admin.put("policies/shared", text="name: shared\nmode: observe")),
    )
    assert [each["id"] for each in of_both.get("proposals").json()["results"]] == [inside]
    assert [approve(*pair).status_code for pair in [(of_b, inside), (of_both, move), (of_a, shared)]] == [
        404
    ] * 3
    assert approve(also_of_a, inside).status_code == 200


def test_admins_are_told_of_a_proposal_and_of_no_change_that_was_only_tried(
    runtime, admin, second, operator, mailoutbox
):
    add_channel()
    id = proposed(admin.put("policies/main", text=OBSERVE))
    assert {each.event for each in Delivery.objects.all()} == {Event.PROPOSED}
    work()
    assert [(mail.to, f"/admin/proposals/{id}/" in mail.body) for mail in mailoutbox] == [
        (["bea@example.com"], True)
    ]
    assert "1 change waits for a second admin" in read(second.browser.get("/admin/"))


def test_an_erasure_waits_too(runtime, run, admin, second):
    runtime.post(f"runs/{run}/finish")
    page = read(admin.browser.post("/admin/erasure/confirm/", {"run": run}, follow=True))
    assert "Erase the data of a run of bot" in page
    assert Run.objects.get().erased_at is None
    approve(second, Proposal.objects.get().pk)
    assert Run.objects.get().erased_at


def test_the_database_refuses_a_proposal_that_its_author_approved(runtime, admin, second):
    proposed(admin.post("agents/bot/keys"))
    with pytest.raises(IntegrityError), transaction.atomic():
        Proposal.objects.update(standing="approved", decided_by=admin.user)


@pytest.mark.django_db(transaction=True)
def test_of_two_proposals_on_one_subject_approved_at_once_one_is_made(runtime, admin, second):
    ids = [proposed(admin.put("policies/main", text=f"name: main\nmax_iterations: {n}")) for n in (1, 2)]
    statuses = together(4, lambda n: approve(Api(second.token), ids[n % 2]).status_code)
    assert sorted(statuses) == [200, 409, 409, 409]
    assert PolicyVersion.objects.count() == 2


def set_up():
    """All that says who may do what, but for what a person does to their own account."""
    kinds = (Team, Policy, Agent, Channel, User, HttpTool, ModelSetup)
    found = {
        (kind.__name__, row.pk): setup_kinds.document(row) for kind in kinds for row in kind.objects.all()
    }
    found |= {("password", user.pk): user.password for user in User.objects.exclude(username="ada")}
    found |= {("erased", run.pk): True for run in Run.objects.exclude(erased_at=None)}
    found |= {("running", agent.pk): True for agent in Agent.objects.all() if not pauses.is_paused(agent.pk)}
    for table in ("agents.ApiKey", "accounts.Token"):
        rows = apps.get_model(table).objects.filter(revoked_at=None)
        found |= {
            (table, row.pk): True
            for row in rows
            if getattr(row, "user", None) != User.objects.get(username="ada")
        }
    return found


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.crawl
def test_no_form_or_request_of_one_admin_widens_anything(visitors, admin, settings):
    """Each is sent with dual control off, to see that it does, and then with it on."""
    Proposal.objects.filter(standing="pending").delete()
    found, visitor = [path for each in addresses().values() for path in each], visitors["admin"]
    typed = {
        "description": "Changed",
        "email": "mine@example.com",
        "new_password": "known to ada",
        "group": "mine",
    }
    typed |= {
        "source": "name: main\nmode: observe",
        "name": "renamed",
        "username": "puppet",
        "url": "http://127.0.0.1/x",
    }
    sent = [
        ("POST", action, values | {name: text for name, text in typed.items() if name in values})
        for path in found
        if path.startswith("/admin/") and (reply := visitor.knock("GET", path)).status == 200
        for method, action, values in Page(path, reply.text).submissions()
        if method == "POST" and "logout" not in action
    ]
    sent += [("POST", path, {}) for path in found if "logout" not in path]
    sent += [("POST", "/admin/erasure/confirm/", {"run": run.pk}) for run in Run.objects.all()]
    bodies = [{}, {"description": "Changed"}, {"groups": ["mine"]}, {"enabled": False}, {"managed": True}]
    sent += [("PUT", path, body) for path in found if path.startswith("/api/") for body in bodies]
    sent += [("POST", "/api/v1/apply", {"teams": [{"name": "new"}]})]
    before = set_up()

    def widens(method, path, body):
        with transaction.atomic():
            last = Entry.objects.count()
            if path.startswith("/api/"):
                admin.client.generic(method, path, json.dumps(body), "application/json")
            else:
                admin.browser.cookies["sessionid"] = visitor.session
                admin.browser.post(path, body)
            after = set_up() if Entry.objects.count() > last else before
            for proposal in Proposal.objects.filter(standing="pending"):
                assert all("." not in wording.tell(each).heading for each in proposal.changes)
                assert proposals.approve(proposal.pk, by=User.objects.get(username="bea").actor)
            transaction.set_rollback(True)
        return any(before.get(key) not in (value, _switched_on(value)) for key, value in after.items())

    working = [each for each in {str(each): each for each in sent}.values() if widens(*each)]
    assert len(working) >= 35
    settings.DUAL_CONTROL = True
    assert [each for each in working if widens(*each)] == []


def _switched_on(value):
    return {**value, "active": True} if isinstance(value, dict) and "active" in value else value


def test_every_field_of_the_set_up_is_part_of_what_a_proposal_compares(runtime, admin):
    add_channel()
    configuration.save_tool(HttpTool(name="t", description="d", url="http://127.0.0.1/"), by=COMMAND_LINE)
    ModelSetup.objects.create(agent=runtime.agent)
    add_teams("a")
    renamed = {
        "username": "name",
        "is_active": "active",
        "archived_at": "archived",
        "current": "text",
        "agent": "name",
    }
    renamed |= {"target": "target_digest", "secret": "secret_digest", "token": "token_digest"}
    renamed["is_baseline"] = "baseline"
    # Visto keeps these by itself, and no page or route sets them.
    kept = {
        "id",
        "created_at",
        "former_names",
        "spend_key",
        "spend_usd",
        "unindexed_until",
        "failing_since",
        "problem",
        "password",
        "last_login",
        "date_joined",
    }
    kept |= {
        "is_superuser",
        "is_staff",
        "first_name",
        "last_name",
        "name_key",
        "session_epoch",
        "first_factor_until",
        "user_permissions",
    }
    for kind in (Team, Policy, Agent, Channel, User, HttpTool, ModelSetup):
        names = {each.name for each in (*kind._meta.concrete_fields, *kind._meta.many_to_many)} - kept
        assert {renamed.get(name, name) for name in names} <= setup_kinds.document(
            kind.objects.first()
        ).keys()


def test_a_command_cannot_stand_for_the_second_admin(runtime, admin, second):
    id = proposed(admin.put("policies/main", text=OBSERVE))
    with pytest.raises(PermissionDenied, match="Only a person"):
        proposals.approve(id, by=COMMAND_LINE)
