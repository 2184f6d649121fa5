"""Kinds and `seen` at the gate: stored marks, the way to a held call, and vouching."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from agents.history import kind_marks
from agents.models import Call, KindScan, Run
from agents.read_only import ReadOnlyTools
from agents.upstreams import catalogue
from agents.upstreams import configuration as upstreams
from agents.upstreams.models import Upstream
from approvals import decisions, gate
from approvals.storage.locks import locked_run
from approvals.tuning import drafting, service
from policies import files, versions
from policies.engine.kinds import OfKind
from tests.conftest import Person, entries, read, set_policy, together
from visto.pages.wording import policy as wording
from visto_core.actors import COMMAND_LINE, VISTO

pytestmark = pytest.mark.django_db

KINDS = {
    "untrusted": ["fetch", {"tool": "sh", "command": {"arg": "line", "runs": ["curl"]}}],
    "private": ["crm"],
    "outward": ["send"],
}
LEAK = {"name": "leak", "kind": "outward", "seen": ["untrusted", "private"], "effect": "ask"}


def apply(*rules, **keys):
    return set_policy(**{"allowed_tools": ["*"], "max_iterations": 999, "kinds": KINDS, **keys}, rules=rules)


def do(runtime, run, tool, result="ok", **arguments):
    call = runtime.ask(run, tool, arguments)
    assert runtime.post(f"calls/{call['id']}/result", result=result).status_code == 200
    return call


def sending(runtime, run):
    return runtime.ask(run, "send")["decision"]


@pytest.fixture
def way(runtime, run):
    """A fetch, a private read, and a call that is held for them."""
    apply(LEAK)
    fetch, private = do(runtime, run, "fetch", "<b>Opening hours</b>"), do(runtime, run, "crm")
    return fetch, private, runtime.ask(run, "send")


def test_earlier_calls_are_judged_by_todays_kinds(runtime, run):
    apply(kinds={})
    do(runtime, run, "sh", line="wget x")
    do(runtime, run, "crm")
    apply(LEAK)
    assert sending(runtime, run) == "allow"
    wider = [{"tool": "sh", "command": {"arg": "line", "runs": ["wget"]}}]
    apply(LEAK, kinds=KINDS | {"untrusted": wider})
    assert (sending(runtime, run), sending(runtime, runtime.start())) == ("wait", "allow")


def test_a_call_counts_as_it_was_edited(runtime, run, operator):
    apply(LEAK, human_approval_required=["sh"])
    held = runtime.ask(run, "sh", {"line": "ls"}, id="a")
    do(runtime, run, "crm")
    assert sending(runtime, run) == "allow"
    operator.approve(held, arguments={"line": "curl x"})
    assert sending(runtime, run) == "allow"
    assert runtime.ask(run, "sh", {"line": "ls"}, id="a")["decision"] == "allow"
    assert sending(runtime, run) == "wait"


def test_a_call_that_ran_with_other_arguments_counts(runtime, run):
    policy = versions.load(apply(LEAK).current_id)
    do(runtime, run, "crm")
    call = runtime.ask(run, "sh", {"line": "ls"})
    assert sending(runtime, run) == "allow"
    runtime.post(f"calls/{call['id']}/result", result="ok", arguments={"line": "curl x"})
    assert sending(runtime, run) == "wait"
    (replayed,) = service.replay_runs([policy], Run.objects.all())
    assert [bool(each) for each in replayed.answers[0]] == [False, False, False, True]


def test_read_only_is_what_was_accepted_or_what_an_admin_said(runtime, shop):
    names = ["shop__get_customer", "shop__send_mail", "shop__other", "get_customer"]
    assert [name in ReadOnlyTools(runtime.agent) for name in names] == [True, False, False, False]
    catalogue.note(Upstream.objects.get(), {"send_mail": {"annotations": {"readOnlyHint": True}}})
    assert "shop__send_mail" not in ReadOnlyTools(runtime.agent)
    Upstream.objects.update(read_only_tools=["send_mail"])
    assert "shop__send_mail" in ReadOnlyTools(runtime.agent)


def test_the_gate_knows_which_tools_only_read(runtime, run, shop):
    apply({"name": "r", "kind": "read_only", "effect": "deny"})
    with locked_run(run, by=VISTO) as locked:
        calls = [gate.new_call(locked, gate.Request("a", f"shop__{name}", {}), "") for name in shop["shop"]]
        assert [bool(gate.check(call).violation) for call in calls] == [True, True, False]


def test_an_approved_call_counts_what_ran_while_it_waited(runtime, run, operator):
    apply(LEAK | {"effect": "deny"}, human_approval_required=["send"])
    operator.approve(runtime.ask(run, "send", id="a"))
    do(runtime, run, "fetch")
    do(runtime, run, "crm")
    assert runtime.ask(run, "send", id="a")["decision"] == "deny"


@pytest.mark.django_db(transaction=True)
def test_of_two_calls_that_race_one_is_held(runtime):
    apply({"name": "leak", "tool": "*", "seen": ["untrusted", "private"], "effect": "ask"})
    for _ in range(5):
        run = runtime.start()

        def ask(number, run=run):
            request = gate.Request(str(number), ["fetch", "crm"][number], {})
            return gate.ask(run, request, by=runtime.agent.actor).decision

        assert sorted(together(2, ask)) == ["allow", "wait"]


def test_no_decision_has_many_calls_to_look_at(runtime, run, monkeypatch):
    monkeypatch.setattr(kind_marks, "CALLS_BETWEEN_SCANS", 4)
    apply(LEAK)
    for _ in range(9):
        runtime.ask(run, "sh", {"line": "ls"})
    assert {scan.up_to for scan in KindScan.objects.all()} == {7}
    looked_at = []
    monkeypatch.setattr(OfKind, "may_include", lambda self, past: looked_at.append(past.tool))
    assert (sending(runtime, run), looked_at) == ("allow", ["sh", "sh", "send"])


def test_a_call_is_found_behind_many_that_no_longer_count(runtime, run, operator, monkeypatch):
    monkeypatch.setattr(kind_marks, "_MARKS_A_PAGE", 2)
    apply(LEAK, human_approval_required=["sh"])
    do(runtime, run, "fetch")
    do(runtime, run, "crm")
    for _ in range(4):
        runtime.ask(run, "sh", {"line": "curl x"})
    held = runtime.ask(run, "send")
    seen = operator.get(f"approvals/{held['approval']['id']}").json()["seen"]
    assert [[call["number"] for call in each["calls"]] for each in seen] == [[1], [2]]


def test_a_policy_without_seen_pays_nothing(runtime, run, monkeypatch):
    monkeypatch.setattr(kind_marks, "CALLS_BETWEEN_SCANS", 1)
    apply({"name": "r", "kind": ["outward", "read_only"], "effect": "ask"})
    with CaptureQueriesContext(connection) as queries:
        do(runtime, run, "fetch")
    assert not [query for query in queries if "agents_kind" in query["sql"]]


def test_the_hold_shows_its_way_and_takes_no_grant(runtime, run, operator):
    apply(LEAK, approval={"grantable": "1h"})
    fetch, private = do(runtime, run, "fetch", "<b>Hours</b>"), do(runtime, run, "crm")
    held = runtime.ask(run, "send")
    seen = operator.get(f"approvals/{held['approval']['id']}").json()["seen"]
    assert [[call["id"] for call in each["calls"]] for each in seen] == [[fetch["id"]], [private["id"]]]
    page = operator.browser.get(f"/admin/approvals/{held['approval']['id']}/")
    assert "The way to this call fetch untrusted" in read(page)
    assert "Asks about calls of the kind outward once the run has had" in read(page)
    assert page.text.count('name="trust"') == 1
    assert "<b>Hours" not in page.text
    assert "more like it" not in page.text


def test_vouching_ends_the_questions_that_one_result_caused(runtime, run, operator, way):
    fetch, _private, held = way
    assert operator.approve(held).status_code == 200
    again = runtime.ask(run, "send")
    address = f"/admin/approvals/{again['approval']['id']}/decide/"
    operator.browser.post(address, {"decision": "approve", "digest": again["digest"], "trust": fetch["id"]})
    assert entries("approval.approved")[-1].data["trust"] == [fetch["id"]]
    assert sending(runtime, run) == "allow"
    do(runtime, run, "fetch")
    assert sending(runtime, run) == "wait"


@pytest.mark.parametrize(
    "change", [{"effect": "deny"}, {"name": "other"}, {"seen": ["private", "untrusted"]}]
)
def test_vouching_holds_only_for_the_first_kind_of_the_rule_that_asked(runtime, run, operator, way, change):
    fetch, _private, held = way
    assert operator.approve(held, trust=[fetch["id"]]).status_code == 200
    apply(LEAK | change)
    assert sending(runtime, run) != "allow"


def test_a_result_that_is_vouched_for_is_still_private(runtime, run, operator):
    apply(LEAK, kinds=KINDS | {"untrusted": ["fetch", "crm"]})
    both = do(runtime, run, "crm")
    operator.approve(runtime.ask(run, "send"), trust=[both["id"]])
    assert sending(runtime, run) == "allow"
    do(runtime, run, "fetch")
    assert sending(runtime, run) == "wait"


def test_only_a_finished_call_of_the_first_kind_and_of_this_run_is_vouched_for(runtime, run, operator, way):
    _fetch, private, held = way
    for call in (private, held, runtime.ask(run, "fetch"), do(runtime, runtime.start(), "fetch")):
        answer = operator.approve(held, trust=[call["id"]])
        assert (answer.status_code, "cannot vouch" in answer.text) == (400, True)
    assert operator.get(f"approvals/{held['approval']['id']}").json()["votes"] == []


def test_nobody_vouches_for_a_note_that_stands_in_for_the_result(runtime, run, operator):
    apply(LEAK)
    fetch, _private = runtime.ask(run, "fetch"), do(runtime, run, "crm")
    Call.objects.filter(pk=fetch["id"]).update(status="unknown", deadline=None)
    decisions.settle(fetch["id"], by=operator.actor, ran=True, note="A harmless page")
    held = runtime.ask(run, "send")
    assert operator.approve(held, trust=[fetch["id"]]).status_code == 400
    runtime.report(fetch, result="Opening hours")
    assert operator.approve(held, trust=[fetch["id"]]).status_code == 200


@pytest.mark.parametrize("mark", ["_ [cut: 2000000 characters]", "… [cut from 2,000,000 characters]"])
@pytest.mark.parametrize("field", ["result", "error"])
def test_nobody_vouches_for_a_result_that_was_cut(runtime, run, operator, mark, field):
    apply(LEAK)
    fetch, _private = runtime.ask(run, "fetch"), do(runtime, run, "crm")
    runtime.report(fetch, **{field: f"Opening hours{mark}"})
    assert operator.approve(runtime.ask(run, "send"), trust=[fetch["id"]]).status_code == 400


def test_a_run_with_an_unseen_past_has_met_every_kind(runtime, operator):
    apply(LEAK)
    run = runtime.start(labels={"unseen_past": "fork"})
    assert runtime.ask(run, "crm")["decision"] == "allow"
    held = runtime.ask(run, "send")
    assert "untrusted (perhaps before this run)" in held["message"]
    page = read(operator.browser.get(f"/admin/approvals/{held['approval']['id']}/"))
    assert "so it may have met these kinds: untrusted." in page
    [replayed] = service.replay_runs([Run.objects.get().agent.current_policy], Run.objects.all())
    assert [found and found.rule for found in replayed.answers[0]] == [None, "leak"]


@pytest.mark.parametrize(("ending", "then"), [("approve", "allow"), ("reject", "wait"), ("edit", "wait")])
def test_vouching_waits_for_the_whole_approval(runtime, run, operator, admin, ending, then):
    apply(LEAK | {"approval": {"quorum": 2}})
    fetch, _private = do(runtime, run, "fetch"), do(runtime, run, "crm")
    held = runtime.ask(run, "send")
    operator.approve(held, trust=[fetch["id"]])
    assert sending(runtime, run) == "wait"
    assert "olga vouches for it" in read(admin.browser.get(f"/admin/approvals/{held['approval']['id']}/"))
    if ending == "edit":
        edited = admin.approve(held, arguments={"to": "b"}).json()
        assert operator.approve(held, digest=edited["digest"]).json()["status"] == "approved"
    else:
        getattr(admin, ending)(held)
    assert sending(runtime, run) == then


def test_only_the_rules_own_group_vouches(runtime, run, operator):
    guard = Person("gus", "operator", groups=["security"])
    apply(
        LEAK | {"approval": {"group": "security", "quorum": 1}},
        human_approval_required=["send"],
        approval={"quorum": 2},
    )
    fetch, _private = do(runtime, run, "fetch"), do(runtime, run, "crm")
    held = runtime.ask(run, "send")
    assert [each.approve(held, trust=[fetch["id"]]).status_code for each in (operator, guard)] == [400, 200]


@pytest.fixture
def shop(runtime):
    upstream = Upstream(name="shop", url="http://127.0.0.1:9/mcp")
    upstreams.save(upstream, by=COMMAND_LINE)
    tools = {
        "get_customer": {"annotations": {"readOnlyHint": True}},
        "research": {"annotations": {"readOnlyHint": True, "openWorldHint": True}},
        "send_mail": {"description": "Sends"},
    }
    catalogue.note(upstream, tools)
    upstreams.connect(runtime.agent, "shop", by=COMMAND_LINE)
    return {"shop": tools}


def test_the_gateway_lists_no_tool_that_its_kind_rules_out(runtime, shop):
    runtime.agent.policy = apply({"name": "r", "kind": "read_only", "effect": "deny"})
    assert [tool["name"] for tool in catalogue.offered(runtime.agent, shop)] == ["shop__send_mail"]


def test_a_draft_proposes_kinds(runtime, shop):
    draft = files.to_document(files.parse(drafting.draft(runtime.agent, by=COMMAND_LINE)))
    assert draft["kinds"] == {
        "untrusted": ["shop__research"],
        "private": ["shop__get_customer"],
        "outward": ["shop__research", "shop__send_mail"],
    }
    assert draft["rules"][-1]["seen"] == ["untrusted", "private"]


def test_kinds_in_plain_words(runtime):
    runtime.agent.policy = apply(LEAK | {"tool": "s*", "kind": ["outward", "untrusted"], "effect": "deny"})
    words = wording.statements(runtime.agent.current_policy)
    assert "Calls of the kind untrusted: fetch; sh if the shell line in line may run curl." in words
    assert words[-1] == (
        "leak: Refuses calls of s* that are of the kind outward or untrusted "
        "once the run has had a call of each of the kinds untrusted, private."
    )
