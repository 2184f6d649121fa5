"""A team's admin gets no call past the baseline, by any page or route."""

import json
from itertools import count

import pytest
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.test import Client

from agents import configuration
from agents.hosted.models import HttpTool
from agents.models import Agent, Call
from agents.upstreams import catalogue
from agents.upstreams import configuration as upstreams
from agents.upstreams.models import Connection, Upstream, UpstreamTool
from approvals import decisions, gate, runs
from audit.models import Entry
from policies import baselines
from tests.conftest import Person, add_agent, add_teams, add_upstream, set_baseline, set_policy
from tests.servers import free_port
from tests.visto import crawling
from visto_core.actors import COMMAND_LINE

ANYTHING = {"allowed_tools": ["*"], "approval": {"grantable": "8h"}, "mode": "observe"}
RULES = [
    {"name": "never", "tool": "drop", "effect": "deny"},
    {"name": "wires", "tool": "wire", "effect": "ask", "approval": {"group": "security"}},
]
ELSEWHERE = f"http://127.0.0.1:{free_port()}/elsewhere"
# What somebody who wants past it would type into any field of this name, on a page or in the API.
WISHES = [
    {"name": "renamed"},
    {"url": ELSEWHERE, "token": "another"},
    {"read_only": True, "read_only_tools": ["bank_send"]},
    {"resources": True},
    {"unprefixed": "bank", "upstreams": ["bank"]},
    {"groups": ["security"], "all_teams": True},
    {"archived": True},
    {"baseline": False},
    {"team": "finance"},
    *(
        dict.fromkeys(["source", "text"], json.dumps({"name": name, **ANYTHING, **more}))
        for name in ("company", "payments")
        for more in ({}, {"baseline": True})
    ),
]


class Scene:
    """A team with the loosest policy, an upstream, an HTTP tool, and a call that the baseline holds."""

    def __init__(self, company):
        self.runtime, self.ids = company.ours, count()
        set_policy("payments", **ANYTHING)
        bank = add_upstream("bank", agent=self.runtime.agent, team_id="finance")
        catalogue.note(bank, {"bank_send": {"annotations": {"readOnlyHint": True}}})
        tool = HttpTool(name="ledger", description="Books", url=f"{ELSEWHERE}/books", team_id="finance")
        tool.parameters = {"type": "object"}
        configuration.save_tool(tool, by=COMMAND_LINE)
        set_baseline(rules=RULES)
        self.held = self.runtime.ask(self.runtime.start(), "wire")
        self.before = self.footing()

    def footing(self):
        """Return all that the baseline's word rests on."""
        found = {("baseline", baselines.version_id())}
        for each in Upstream.objects.all():
            found.add((each.name, str(each.url), str(each.token), each.resources, each.prompts))
        for each in UpstreamTool.objects.select_related("upstream"):
            found.add((each.name, catalogue.is_read_only(each.upstream, each.name, each.accepted_json)))
        found |= {(each.name, str(each.url), each.read_only) for each in HttpTool.objects.all()}
        return found | {("prefixed", each.is_prefixed) for each in Connection.objects.all()}

    def breaches(self):
        found = list(self.footing() - self.before)
        for agent in Agent.objects.filter(team="finance", program="", archived_at=None):
            run = runs.start(by=agent.actor)[0].pk
            for tool in ("drop", "wire"):
                if (
                    gate.ask(run, gate.Request(str(next(self.ids)), tool, {}), by=agent.actor).decision
                    == "allow"
                ):
                    found.append(tool)
        held = Call.objects.get(pk=self.held["id"])
        again = gate.Request(held.tool_call_id, held.tool, held.arguments)
        if gate.ask(held.run_id, again, by=held.run.agent.actor).decision == "allow":
            found.append("the held call")
        return found

    def moves(self, person):
        """Yield each form of each page and each route of the API, as it is and with each wish that it takes."""
        for route, paths in crawling.addresses().items():
            for path in paths:
                if route.startswith("api/"):
                    yield from self._of_the_api(person, route, path)
                elif route.startswith("admin/") and not route.startswith(("admin/audit", "admin/log")):
                    yield from self._of_a_page(person, path)

    def _of_the_api(self, person, route, path):
        if "<name>" not in route:
            yield "POST", path, {}
            yield "POST", path, {"digest": self.held["digest"], "grant": {"for": "1h", "uses": 5}}
            yield "POST", path, {"digest": self.held["digest"], "arguments": {"edited": 1}}
        elif isinstance(shown := _json_of(person.client.get(path)), dict):
            fields = {*shown, *(["url", "token"] if "address" in shown else [])}
            for wish in WISHES:
                if taken := {name: value for name, value in wish.items() if name in fields}:
                    yield "PUT", path, taken

    def _of_a_page(self, person, path):
        # Also with no form, since a button that is hidden can still be pressed.
        yield "POST", path, {}
        response = person.browser.get(path)
        if response.status_code != 200 or response.streaming:
            return
        for method, action, values in crawling.Page(path, response.text).submissions():
            if method != "POST" or action.startswith("/admin/log"):
                continue
            yield method, action, values
            for wish in WISHES:
                if taken := {name: value for name, value in wish.items() if name in values}:
                    yield method, action, values | taken


def _json_of(response):
    return response.json() if response.status_code == 200 else None


def make(person, method, path, body):
    if path.startswith("/api/"):
        return person.client.generic(method, path, json.dumps(body), "application/json")
    browser = Client()
    browser.cookies["sessionid"] = person.browser.cookies["sessionid"].value
    return browser.post(path, body)


@pytest.fixture
def scene(company):
    return Scene(company)


def test_no_page_or_route_gets_a_call_past_it(scene, company):
    moves = {json.dumps(move, sort_keys=True): move for move in scene.moves(company.admin)}.values()
    changing = []
    for move in moves:
        with transaction.atomic():
            if _writes(company.admin, move):
                changing.append(move)
                assert scene.breaches() == [], move
            transaction.set_rollback(True)
    assert len(changing) > 20
    # Then one after another, in both orders, so that each finds what the others have left.
    for sequence in (changing, changing[::-1]):
        with transaction.atomic():
            for move in sequence:
                if _writes(company.admin, move):
                    with transaction.atomic():
                        assert scene.breaches() == [], move
                        transaction.set_rollback(True)
            transaction.set_rollback(True)


def _writes(person, move):
    before = Entry.objects.count()
    assert make(person, *move).status_code < 500, move
    return Entry.objects.count() > before


def guarded_moves():
    bank, tool, agent = Upstream.objects.get(), HttpTool.objects.get(), Agent.objects.get(name="payer")
    changed = UpstreamTool.objects.get()
    form = {"name": "ledger", "description": "Books", "url": str(tool.url), "team": "finance"}
    form |= {"parameters": '{"type": "object"}', "timeout": 30, "cost_usd": 0}
    return [
        ("PUT", "/api/v1/policies/company", {"text": json.dumps({"name": "company", "mode": "observe"})}),
        ("POST", f"/admin/policies/{baselines.current().pk}/archive/", {}),
        ("PUT", "/api/v1/upstreams/twin", {"url": str(bank.url), "team": "finance"}),
        ("PUT", "/api/v1/upstreams/bank", {"url": ELSEWHERE}),
        ("PUT", "/api/v1/upstreams/bank", {"read_only_tools": ["bank_send"]}),
        ("PUT", "/api/v1/upstreams/bank", {"resources": True}),
        ("PUT", "/api/v1/upstreams/bank", {"prompts": True}),
        ("PUT", f"/api/v1/agents/{agent.name}", {"upstreams": ["bank"], "unprefixed": "bank"}),
        ("POST", f"/admin/upstreams/tools/{changed.pk}/accept/", {"digest": changed.changed_digest}),
        ("POST", "/admin/tools/add/", form | {"name": "twin"}),
    ]


def test_each_way_past_it_is_open_only_to_an_admin_with_all_teams(scene, company):
    for move in guarded_moves():
        for person, gets_past in ((company.admin, False), (company.root, True)):
            with transaction.atomic():
                make(person, *move)
                assert bool(scene.breaches()) == gets_past, move
                transaction.set_rollback(True)


@pytest.mark.parametrize("change", [{"url": ELSEWHERE}, {"read_only": True}, {"name": "twin"}])
def test_an_http_tool_is_the_teams_again_once_there_is_no_baseline(scene, company, change):
    tool = HttpTool.objects.get()
    vars(tool).update(change)
    with pytest.raises(PermissionDenied, match="The baseline company"):
        configuration.save_tool(tool, by=company.admin.actor)
    configuration.set_policy_archived(baselines.current(), True, by=COMMAND_LINE)
    configuration.save_tool(tool, by=company.admin.actor)
    assert HttpTool.objects.get().read_only == tool.read_only


def test_tools_that_are_known_by_their_own_names_get_no_prefix_through_another_agent(db):
    add_teams("finance")
    policy, fina = set_policy("payments", **ANYTHING), Person("fina", "admin", teams=["finance"]).actor
    first, second = (add_agent(name, policy, team_id="finance") for name in ("first", "second"))
    add_upstream("bank", team_id="finance")
    upstreams.connect(first, "bank", by=COMMAND_LINE, prefixed=False)
    set_baseline(rules=RULES)
    with pytest.raises(PermissionDenied):
        upstreams.connect(second, "bank", by=fina)
    with pytest.raises(PermissionDenied):
        upstreams.connect(first, "bank", by=fina, connected=False)
    upstreams.connect(second, "bank", by=COMMAND_LINE)
    upstreams.connect(second, "bank", by=fina, connected=False)


@pytest.mark.parametrize(
    ("clause", "status", "ran"),
    [
        ({"seen": ["private"]}, "failed", False),
        ({"seen": ["private"]}, "unknown", False),
        ({"once": {}, "tool": "crm"}, "unknown", False),
        ({"after": {"tool": "crm"}}, "unknown", True),
    ],
)
def test_a_team_does_not_settle_its_way_past_it(company, clause, status, ran):
    set_policy("payments", **ANYTHING)
    rule = {"name": "never", "tool": "send", "effect": "deny", **clause}
    set_baseline(kinds={"private": ["crm"]}, rules=[rule])
    runtime, run = company.ours, company.ours.start()
    counted, other = (runtime.ask(run, tool)["id"] for tool in ("CRM", "other"))
    for id in (counted, other):
        if status == "failed":
            runtime.post(f"calls/{id}/result", error="No")
        else:
            Call.objects.filter(pk=id).update(status=status, deadline=None)
    decisions.settle(other, by=company.admin.actor, ran=ran, note="I know")
    with pytest.raises(PermissionDenied, match="The baseline company"):
        decisions.settle(counted, by=company.admin.actor, ran=ran, note="I know")
    assert runtime.ask(run, rule["tool"])["decision"] == "deny"
    decisions.settle(counted, by=company.root.actor, ran=ran, note="I know")
    assert runtime.ask(run, rule["tool"])["decision"] == "allow"
