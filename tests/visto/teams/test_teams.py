import pytest
from django.core.exceptions import ObjectDoesNotExist, PermissionDenied, ValidationError
from django.core.management import CommandError

from agents import configuration
from agents.hosted import programs
from agents.models import Agent, HttpTool, ModelSetup, Pause
from approvals.models import Approval
from approvals.notifications.models import USUAL, Delivery, Event
from approvals.review import reach
from approvals.upkeep import erasure
from policies.models import Policy
from tests.approvals.notifications.conftest import add_channel, work
from tests.conftest import POLICY, Runtime, add_agent, add_teams, read, set_policy
from tests.visto.accounts.test_identities import EVA, provider
from tests.visto.test_commands import visto
from visto.accounts.identities import admit
from visto.accounts.models import User
from visto_core.actors import COMMAND_LINE

pytestmark = pytest.mark.django_db


def names(person, kind="agents"):
    return [each["name"] for each in person.get(kind).json()["results"]]


def test_commands_give_teams(tmp_path):
    (tmp_path / "p.yaml").write_text("name: p")
    visto("team", "add", "Finance")
    visto("policy", "apply", str(tmp_path / "p.yaml"), "--team", "FINANCE")
    visto("agent", "add", "a", "--policy", "p", "--team", "finance")
    for line in ["one --role admin --team finance", "all --role auditor", "none --role operator"]:
        visto("user", "add", *line.split())
    assert (Policy.objects.get().team_id, Agent.objects.get().team_id) == ("finance", "finance")
    reaches = {user.username: (user.all_teams, {*user.actor.teams}) for user in User.objects.all()}
    assert reaches == {"one": (False, {"finance"}), "all": (True, set()), "none": (False, set())}
    for line in ["team add finance", "agent add b --policy p --team fin", "agent add b --policy p"]:
        with pytest.raises(CommandError):
            visto(*line.split())


def test_losing_the_last_team_leaves_only_what_has_none(company):
    add_agent("shared", set_policy("shared"))
    assert names(company.admin) == ["payer", "shared"]
    assert company.root.put("people/fina", teams=[]).json()["all_teams"] is False
    assert names(company.admin) == ["shared"]


def test_an_admin_of_a_team_manages_that_team_and_nothing_else(company):
    shared, admin = add_agent("shared", set_policy("shared")), company.admin
    assert admin.put("agents/new", policy="shared", team="finance").status_code == 201
    assert admin.put("policies/payments", text="name: payments").status_code == 200
    refused = [
        admin.put("agents/none", policy="shared"),
        admin.put("agents/shared", description="Mine"),
        admin.put("agents/shared", team="finance"),
        admin.put("agents/payer", team=None),
        admin.post("agents/shared/keys"),
        admin.put("policies/shared", text="name: shared\nmode: observe"),
        admin.put("policies/loose", text="name: loose"),
        admin.put("channels/ears", kind="email", target="me@example.com"),
        admin.put("people/fina", teams=["finance", "zzhr"]),
        admin.put("teams/finance", description="Mine"),
        admin.put("teams/new"),
        admin.get("people"),
        admin.browser.get(f"/admin/agents/{shared.pk}/edit/"),
        admin.browser.get(f"/admin/policies/{shared.policy_id}/edit/"),
    ]
    assert [each.status_code for each in refused] == [403] * len(refused)
    page = read(admin.browser.get(f"/admin/agents/{shared.pk}/"))
    assert "Pause" in page
    assert "Edit" not in page
    assert "New key" not in page


def test_a_name_of_another_team_is_answered_as_one_that_nothing_has(company):
    def answers(policy, team):
        put = company.admin.put
        found = [
            put("agents/a", policy=policy, team="finance"),
            put("agents/a", policy="payments", team=team),
        ]
        return [(each.status_code, each.text.replace(policy, "")) for each in found]

    assert answers("zzhr-rules", "zzhr") == answers("nothing", "nobody")
    assert not Agent.objects.filter(name="a").exists()


def test_an_agent_uses_only_the_policies_and_tools_of_its_team_or_of_none(company):
    assert company.root.put("agents/payer", policy="zzhr-rules").status_code == 400
    assert company.root.put("policies/payments", team="zzhr").status_code == 400
    tool = HttpTool(name="salaries", description="Reads", url="http://127.0.0.1/", team_id="zzhr")
    configuration.save_tool(tool, by=COMMAND_LINE)
    agent = add_agent("model", company.ours.agent.policy, team_id="finance", program="model")
    with pytest.raises(ValidationError, match="another team"):
        configuration.set_model(
            ModelSetup(agent=agent, system_prompt="p", model="m", tools=["salaries"]), by=COMMAND_LINE
        )
    assert "salaries" in programs.available_tools("zzhr").keys() - programs.available_tools("finance").keys()


def test_a_group_or_being_the_requester_gives_no_way_into_another_team(company):
    set_policy("zzhr-rules", **POLICY, approval={"group": "desk"})
    call = company.theirs.ask(company.theirs.start(on_behalf_of="fino"), "pay")
    assert company.operator.approve(call).status_code == company.operator.reject(call).status_code == 404
    assert company.their_operator.approve(call).status_code == 200


def test_the_log_follows_an_agent_into_its_team_and_through_a_new_name(company):
    agent = add_agent("old", set_policy("moving"))

    def reads(person):
        return {each["agent"] or each["data"].get("policy") for each in person.get("audit").json()["results"]}

    assert {"old", "moving"} <= reads(company.auditor)
    agent.name, agent.team_id = "new", "zzhr"
    configuration.save(agent, by=COMMAND_LINE)
    company.root.put("policies/moving", team="zzhr")
    assert not {"old", "new", "moving"} & reads(company.auditor)
    assert company.admin.put("agents/old", policy="payments", team="finance").status_code == 400


def test_pausing_all_reaches_only_what_one_sees(company):
    company.operator.browser.post("/admin/agents/pause/", {"agent": "all"})
    assert [str(each) for each in Pause.objects.all()] == ["payer"]
    company.root.browser.post("/admin/agents/pause/", {"agent": "all"})
    assert company.admin.browser.post("/admin/agents/resume/", {"agent": "all"}).status_code == 403


def test_pages_add_a_team_and_put_things_in_it(admin):
    post = admin.browser.post
    assert 'name="team"' not in admin.browser.get("/admin/policies/add/").text
    post("/admin/teams/add/", {"name": "Legal"})
    post("/admin/policies/add/", {"source": "name: p", "team": "legal"})
    post("/admin/agents/add/", {"name": "a", "policy": Policy.objects.get().pk, "team": "legal"})
    post(
        "/admin/people/add/", {"username": "lea", "role": "admin", "is_active": "on", "team_names": ["legal"]}
    )
    lea = User.objects.get(username="lea")
    assert (Policy.objects.get().team_id, Agent.objects.get().team_id) == ("legal", "legal")
    assert (lea.all_teams, lea.actor.teams) == (False, {"legal"})
    assert "already exists" in read(post("/admin/teams/add/", {"name": "LEGAL"}))


def test_an_agent_moves_on_its_page_with_no_policy_left_open_to_all(admin):
    add_teams("finance", "legal")
    agent = add_agent("payer", set_policy("paying", team="finance"), team_id="finance")
    form = {"name": "payer", "team": "legal", "policy": set_policy("paying-2", team="legal").pk}
    admin.browser.post(f"/admin/agents/{agent.pk}/edit/", form)
    agent.refresh_from_db()
    assert (agent.team_id, agent.policy.team_id) == ("legal", "legal")


def test_an_admin_cannot_take_all_teams_from_themselves(company):
    assert company.root.put("people/root", teams=["finance"]).status_code == 400


def test_sample_tables_are_closed_to_whoever_does_not_see_every_hosted_agent(company):
    assert company.operator.browser.get("/admin/demo/payment/").status_code == 200
    add_agent("hosted", company.theirs.agent.policy, team_id="zzhr", program="simple")
    assert company.operator.browser.get("/admin/demo/payment/").status_code == 403


def test_once_teams_exist_single_sign_on_keeps_all_teams_and_gives_them_only_by_a_mapping():
    def reach_of(groups, **settings):
        actor = admit(provider(**settings), EVA | {"groups": groups}).actor
        return actor.all_teams, {*actor.teams}

    assert reach_of(["it"]) == (True, set())
    add_teams("finance")
    # With no mapping, an admin keeps what they had.
    assert reach_of(["it"]) == (True, set())
    assert reach_of(["desk"]) == (False, set())
    assert reach_of(["it"]) == (False, set())
    mapping = "fin=Finance, it=unknown, board=*"
    assert reach_of(["it", "fin"], TEAMS=mapping) == (False, {"finance"})
    assert reach_of(["it", "board"], TEAMS=mapping) == (True, set())
    assert reach_of(["it"], TEAMS=mapping) == (False, set())


@pytest.mark.parametrize(
    ("terms", "requester", "is_stuck"),
    [
        ({"group": "desk"}, "", False),
        ({"group": "desk", "quorum": 2}, "", True),
        ({"group": "desk", "four_eyes": True}, "fino", True),
        ({"group": "desk", "four_eyes": True}, "fina", False),
        ({"group": "board"}, "", True),
        ({"quorum": 3}, "", False),
        ({"quorum": 4}, "", True),
    ],
)
def test_a_call_that_too_few_can_see_and_decide_is_flagged_at_once(
    company, mailoutbox, terms, requester, is_stuck
):
    add_channel(events=[*USUAL])
    set_policy("payments", **POLICY, approval=terms)
    company.ours.ask(company.ours.start(on_behalf_of=requester), "pay")
    assert reach.out_of_reach(Approval.objects.all()).exists() == is_stuck
    told = Delivery.objects.filter(event=Event.UNREACHABLE).values_list("person__username", flat=True)
    assert sorted(told) == (["fina", "root"] if is_stuck else [])
    work()
    assert any("Too few people" in mail.body for mail in mailoutbox) == is_stuck
    for path in ("/admin/", "/admin/approvals/"):
        assert ("1 call waits in vain" in read(company.admin.browser.get(path))) == is_stuck
    assert (
        "payer" in read(company.admin.browser.get("/admin/approvals/?stuck=on")).partition("Select all")[2]
    ) == is_stuck


def test_a_call_is_flagged_when_its_last_approver_leaves_the_team(company):
    set_policy("payments", **POLICY, approval={"group": "desk"})
    company.ours.ask(company.ours.start(), "pay")
    company.root.put("people/fino", teams=["zzhr"])
    assert (reach.count_for(company.root.actor), reach.count_for(company.auditor.actor)) == (1, 0)


def test_erasure_reaches_only_the_runs_of_ones_own_teams(company):
    shared = Runtime(add_agent("shared", set_policy("shared")))
    runs = [each.start(input="Ana Ruiz") for each in (company.ours, company.theirs, shared)]
    for runtime, run in zip((company.ours, company.theirs, shared), runs, strict=True):
        runtime.post(f"runs/{run}/finish")
    page = read(company.admin.browser.post("/admin/erasure/", {"words": "Ana Ruiz"}))
    assert "Runs: 1." in page
    assert "Only the runs of your own teams" in page
    assert erasure.erase_traces(runs, [], by=company.admin.actor).data["runs"] == runs[:1]
    with pytest.raises(PermissionDenied):
        erasure.erase_before(company.root.user.date_joined, by=company.admin.actor)


def test_to_a_service_a_row_of_another_team_does_not_exist(company):
    with pytest.raises(ObjectDoesNotExist):
        company.theirs.agent.require_managed_by(company.admin.actor)
