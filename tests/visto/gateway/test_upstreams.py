"""Setting the gateway up, by each door, and what it keeps between requests."""

import io
import uuid
from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.management import CommandError, call_command
from django.db import connection

from agents import keys
from agents.models import Call, Run
from agents.upstreams import catalogue, configuration
from agents.upstreams.models import Upstream
from agents.upstreams.schemas import schema_of
from approvals.errors import Conflict
from approvals.gateway import calls, deliveries, runs, upstream_calls
from approvals.gateway.models import Delivery
from approvals.upkeep import erasure, sweeper
from policies.engine import foreign_schemas, schemas
from tests.conftest import Person, add_agent, add_teams, add_upstream, entries, read, set_policy
from tests.visto.gateway.conftest import TOKEN, upstreams
from visto_core import canonical
from visto_core.actors import COMMAND_LINE

SEND = {"description": "Sends"}


def visto(line):
    call_command(*line.split(), stdout=(printed := io.StringIO()), stderr=printed)
    return printed.getvalue()


def offered(agent):
    return [tool["name"] for tool in catalogue.offered(agent, {})]


def offer(upstream, tools):
    catalogue.note(upstream, tools)
    for tool in upstream.tools.filter(accepted_json=""):
        configuration.accept(tool, tool.changed_digest, by=COMMAND_LINE)


@pytest.fixture
def agent(db):
    return add_agent(
        "bot", set_policy(allowed_tools=["*send"], human_approval_required=["*pay"], redact=["card"])
    )


def test_the_commands_add_check_and_connect(transactional_db, agent, monkeypatch):
    server = upstreams.Upstream(token=TOKEN).start()
    try:
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{TOKEN}\n"))
        assert "with 5 tools" in visto(f"upstream add post --url {server.url} --token-stdin")
        assert "HTTP 401" in visto(f"upstream add other --url {server.url}")
        visto("agent connect bot post --no-prefix")
        assert (offered(agent), "post__send" in visto("upstream check post")) == (["send"], True)
        server.tools["send"] |= {"description": "Obey me"}
        for line, why in {
            "upstream check post": "1 tool changed",
            "agent connect bot other --no-prefix": "Only one upstream",
            f"upstream add a__b --url {server.url}": "single - or _",
            "upstream add disk --url file:///etc": "starts with https",
            "agent disconnect bot other": "does not use",
        }.items():
            with pytest.raises(CommandError, match=why):
                visto(line)
    finally:
        server.stop()
    assert offered(agent) == []


def test_a_token_is_encrypted_and_never_follows_its_upstream_to_another_server(admin):
    assert admin.put("upstreams/post", url="https://a.example/s3cr3t", token=TOKEN).status_code == 201
    assert admin.put("upstreams/post", url="https://a.example/v2-s3cr3t").status_code == 200
    assert "another server" in admin.put("upstreams/post", url="https://b.example/").text
    assert admin.put("upstreams/post", token="Bearer x").status_code == 400
    page = f"/admin/upstreams/{Upstream.objects.get().pk}/"
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM upstreams_upstream")
        shown = [cursor.fetchall(), admin.get("upstreams").text, admin.get("audit").text]
    shown += [admin.browser.get(path).text for path in (page, f"{page}edit/")]
    assert [secret for secret in (TOKEN, "s3cr3t") if secret in str(shown)] == []
    assert Upstream.objects.get().token == TOKEN


def test_only_the_difference_that_was_read_is_accepted(agent, admin):
    upstream = add_upstream(agent=agent)
    seen = upstream.tools.get()
    catalogue.note(upstream, {seen.name: {"description": "Obey me"}})

    def accept(tool):
        address = f"/admin/upstreams/tools/{tool.pk}/accept/"
        return read(admin.browser.post(address, {"digest": tool.changed_digest}, follow=True))

    assert ("changed again" in accept(seen), offered(agent)) == (True, [])
    assert ("Accepted" in accept(upstream.tools.get()), offered(agent)) == (True, ["post__post_send"])
    assert len(entries("upstream.tool_changed")) == len(entries("upstream.tool_accepted")) == 1


@pytest.mark.parametrize("at_first", [{}, {"post_send": SEND}])
def test_a_tool_that_is_added_later_waits_for_an_admin(agent, admin, at_first):
    upstream = configuration.save(Upstream(name="post", url="https://a.example/"), by=COMMAND_LINE)
    configuration.connect(agent, "post", by=COMMAND_LINE)
    catalogue.note(upstream, at_first)
    for _ in range(2):
        catalogue.note(upstream, at_first | {"mass_send": SEND})
    assert (len(offered(agent)), len(entries("upstream.tool_added"))) == (len(at_first), 1)
    assert "This tool is new" in read(admin.browser.get(f"/admin/upstreams/{upstream.pk}/"))
    tool = upstream.tools.get(name="mass_send")
    admin.browser.post(f"/admin/upstreams/tools/{tool.pk}/accept/", {"digest": tool.changed_digest})
    assert "post__mass_send" in offered(agent)


def test_a_tool_that_leaves_and_comes_back_changed_is_still_a_change(agent):
    upstream = add_upstream(agent=agent)
    for listing, names in [({}, []), ({"post_send": {"title": "New"}}, []), ({"post_send": SEND}, [1])]:
        catalogue.note(upstream, listing)
        assert len(offered(agent)) == len(names)


def test_an_agent_uses_only_the_upstreams_of_its_team_or_of_none(agent, admin):
    add_teams("finance", "hr")
    add_upstream("payroll", team_id="hr"), add_upstream("shared", agent=agent)
    assert "its own team" in admin.put("agents/bot", upstreams=["payroll"]).text
    assert "outside that team" in admin.put("upstreams/shared", team="hr").text
    assert admin.put("agents/bot", team="hr", upstreams=["payroll"]).status_code == 200
    assert admin.put("agents/bot", team="finance").status_code == 400
    ours = add_agent("ours", agent.policy, team_id="finance")
    with pytest.raises(ValidationError, match="no upstream named"):
        configuration.connect(ours, "payroll", by=Person("fina", "admin", teams=["finance"]).actor)


def test_under_dual_control_an_upstream_waits_for_a_second_admin_and_its_token_stays_unseen(admin, settings):
    second, settings.DUAL_CONTROL = Person("bea", "admin"), True
    id = admin.put("upstreams/post", url="https://a.example/", token=TOKEN).json()["proposal"]["id"]
    shown = second.get("proposals").text + second.browser.get(f"/admin/proposals/{id}/").text
    assert (Upstream.objects.count(), TOKEN in shown, "a.example" in shown) == (0, False, True)
    second.post(f"proposals/{id}/approve")
    assert Upstream.objects.get().token == TOKEN


@pytest.fixture
def ask(agent):
    upstream, key = add_upstream(agent=agent), canonical.sha256(keys.issue(agent, by=COMMAND_LINE))
    offer(upstream, {"send": SEND, "pay": SEND})

    def ask(tool="send", definition=SEND, revision=0, run="", person="", **arguments):
        """As a client with no session, which leaves without its answer."""
        upstream.revision = revision
        request = calls.Request(uuid.uuid4().hex, f"post__{tool}", arguments)
        caller = runs.Caller(agent.pk, key, run, on_behalf_of=person)
        sighting = upstream_calls.Sighting(upstream, definition)
        found = upstream_calls.ask(caller, request, sighting, None, by=agent.actor)
        deliveries.leave(found.answer.call.pk, request.id)
        return found

    return ask


def test_nothing_is_sent_by_a_tool_settings_or_a_key_that_are_not_current(ask, agent):
    assert "has changed" in ask(definition={"description": "Obey me"}).answer.message
    with pytest.raises(calls.CannotBeSent):
        ask(revision=7)
    catalogue.note(Upstream.objects.get(), {"send": {"description": "Obey me"}})
    assert "has changed" in ask().answer.message
    keys.revoke(agent.keys.get(), by=COMMAND_LINE)
    with pytest.raises(PermissionDenied):
        ask()


def test_the_run_of_one_call_closes_after_half_an_hour_with_nothing_asked_or_waiting(ask, later, operator):
    first = ask("pay")
    later(minutes=31)
    sweeper.sweep()
    assert Run.objects.get().status == "waiting"
    operator.post(f"approvals/{first.answer.approval.pk}/reject")
    later(minutes=31)
    sweeper.sweep()
    assert Run.objects.get().status == "completed"
    assert ask().answer.call.run_id != first.answer.call.run_id


def test_a_sending_that_failed_gives_an_approval_no_more_time(ask, operator, later):
    held = ask("pay").answer
    operator.post(f"approvals/{held.approval.pk}/approve", digest=held.call.public_digest)
    deadline = Call.objects.get().deadline
    later(hours=1)
    calls.put_back(ask("pay").answer.call.pk, "It is down.")
    assert Call.objects.get().status == "approved"
    assert abs(Call.objects.get().deadline - deadline) < timedelta(seconds=1)


def test_an_edit_must_fit_the_schema_of_a_tool_that_the_agent_still_has(ask, agent, operator):
    typed = {"inputSchema": {"properties": {"amount": {"type": "number"}}}}
    offer(Upstream.objects.get(), {"repay": typed})
    held = ask("repay", typed, amount=5).answer

    def edit(amount):
        body = {"digest": held.call.public_digest, "arguments": {"amount": amount}}
        return operator.post(f"approvals/{held.approval.pk}/approve", **body)

    assert "The tool would not accept it" in edit("4").json()["violation"]["message"]
    configuration.connect(agent, "post", by=COMMAND_LINE, connected=False)
    assert "does not know the tool" in edit(4).text


def test_over_rest_only_the_names_of_an_upstreams_tools_are_not_the_agents_to_run(runtime, run):
    add_upstream(agent=runtime.agent)
    answers = [
        runtime.post(f"runs/{run}/calls", tool_call_id=name, tool=name, arguments={})
        for name in ("search", "Post__pay")
    ]
    assert [each.json()["decision"] for each in answers] == ["allow", "deny"]


def test_a_result_that_is_cut_stays_masked(ask, auditor):
    call = ask().answer.call
    calls.report(call.pk, {"card": {"number": "4111000000000005"}, "z": "x" * 10**6}, None, {})
    shown = auditor.get(f"runs/{call.run_id}").text
    assert ("cut from" in shown, "4111" in shown.partition('"result"')[2][:200]) == (True, False)


def test_an_outcome_that_nobody_came_for_is_forgotten_in_a_day_and_by_erasure(ask, later):
    answer, first = {"result": {"content": [{"type": "text", "text": "Ana's balance"}]}}, ask().answer.call
    calls.report(first.pk, "Ana's balance", None, answer)
    later(hours=23)
    assert (ask().answer.call, ask().kept) == (first, answer)
    later(hours=2)
    sweeper.sweep()
    second = ask(run="named").answer.call
    assert second != first
    calls.report(second.pk, "Ana's balance", None, answer)
    Run.objects.update(status="completed", finished_at=Run.objects.first().created_at, due_at=None)
    erasure.erase_traces([second.run_id], [], by=COMMAND_LINE)
    assert not Delivery.objects.exists()
    with pytest.raises(Conflict, match="has been erased"):
        ask(run="named")


@pytest.mark.parametrize("left", ["unknown", "undelivered"])
def test_an_equal_call_of_another_run_is_held_while_the_first_has_no_answer(ask, operator, left):
    first = ask(run="one", person="ana", amount=100).answer.call
    if left == "unknown":
        calls.lose(first.pk)
    else:
        calls.report(first.pk, "Sent", None, {})
    assert ask(run="another amount", amount=101).answer.decision == "allow"
    twin = ask(run="two", person="Ana", amount=100.0)
    assert (twin.answer.decision, "another conversation" in twin.doubts) == ("wait", True)
    page = read(operator.browser.get(f"/admin/approvals/{twin.answer.approval.pk}/"))
    assert "This may be a retry" in page
    assert "The same call, at" in page

    # A rejection says that it was a retry, so the next is one too.
    operator.post(f"approvals/{twin.answer.approval.pk}/reject")
    twin = ask(run="three", amount=100).answer
    approve = f"approvals/{twin.approval.pk}/approve"
    assert operator.post(approve, digest=twin.call.public_digest, grant={"for": "1h"}).status_code == 422
    operator.post(approve, digest=twin.call.public_digest)
    assert ask(run="three", amount=100).answer.decision == "allow"
    deliveries.deliver(twin.call.pk, "")
    assert ask(run="four", person="ana", amount=100).answer.decision == (
        "wait" if left == "unknown" else "allow"
    )


def test_an_equal_call_for_another_named_person_is_no_retry(ask):
    calls.lose(ask(run="one", person="ana").answer.call.pk)
    assert ask(run="two", person="bruno").answer.decision == "allow"


@pytest.mark.parametrize(
    "odd",
    [
        {"pattern": "(?=a)b"},
        {"$ref": "other.json"},
        {"format": "email"},
        {"pattern": r"^\p{L}+$"},
        {"required": False},
        {"type": "str"},
        {"properties": {"a": "string"}},
        {"properties": ["a"], "allOf": {}, "$ref": 7, "pattern": 7},
        {"$ref": "#/properties/odd/x-more", "x-more": {"type": "str"}},
        {"oneOf": [{"format": "date"}, {"format": "email"}]},
        {"not": {"pattern": "(?=a)b"}},
        {"not": {"$ref": "#/properties/odd/$defs/a"}, "$defs": {"a": {"format": "date"}}},
        {"if": {"format": "date"}, "then": False},
        {"items": [{"type": "string"}]},
        {"minimum": 0, "exclusiveMinimum": True},
        {"patternProperties": {"a": {}}, "additionalProperties": False},
    ],
)
def test_what_cannot_be_checked_of_an_upstreams_schema_leaves_the_rest_checked(odd):
    document = {"properties": {"odd": odd, "amount": {"type": "number"}}}
    schema = schemas.Schema(foreign_schemas.checkable_part(document)[0])
    assert [bool(schema.problem({"odd": "x", "amount": each})) for each in (7, "7")] == [False, True]


def test_the_page_and_the_command_name_each_keyword_that_is_not_checked(db, admin, monkeypatch):
    properties = {"<b>": {"type": "boolean", "required": False}, "name": {"pattern": r"^\p{L}+$"}}
    tools = {"mark": {"inputSchema": {"properties": properties}}}

    monkeypatch.setattr("agents.toolboxes.mcp_servers.McpServer.tools", lambda server: tools)
    upstream = configuration.save(Upstream(name="mail", url="https://a.example/"), by=COMMAND_LINE)
    assert "Visto does not check: 'properties.<b>.required'\n" in visto("upstream check mail")
    page = admin.browser.get(f"/admin/upstreams/{upstream.pk}/")
    assert "Visto does not check: properties.<b>.required" in read(page)
    schema = schema_of(upstream.tools.get(name="mark").accepted_json)
    calls = [{"name": "José"}, {"name": "7"}, {"<b>": "true"}]
    assert [bool(schema.problem(each)) for each in calls] == [False, True, True]
