"""The baseline at the gate: the stricter answer wins, and both policies' demands must be met."""

import io
import json
import re
from pathlib import Path

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command

from agents import configuration
from agents.evaluation.case_runs import run_case
from agents.evaluation.cases import Case
from agents.hosted.registry import Program
from agents.planning import Plan, Proposal
from agents.tools import Tool
from agents.upstreams import catalogue
from approvals import decisions
from approvals.errors import Conflict
from approvals.grants.models import live
from approvals.models import Vote
from approvals.tuning import service as tuning
from approvals.tuning.fewer_holds import holds
from policies import baselines, files, versions
from tests.conftest import Person, add_agent, add_teams, add_upstream, entries, read, set_baseline, set_policy
from visto.setup import resources
from visto_core.actors import COMMAND_LINE

pytestmark = pytest.mark.django_db

ANYTHING = {"allowed_tools": ["*"], "max_iterations": 999, "max_cost_usd": 999}


def rule(effect, tool="pay", name="big", **more):
    return {"name": name, "tool": tool, "effect": effect, **more}


def saying(answer):
    return {"rules": [] if answer == "allow" else [rule(answer)]}


@pytest.mark.parametrize(
    ("baseline", "own", "decision", "source"),
    [
        ("allow", "allow", "allow", None),
        ("allow", "ask", "wait", "policy"),
        ("allow", "deny", "deny", "policy"),
        ("ask", "allow", "wait", "baseline"),
        ("ask", "ask", "wait", "both"),
        ("ask", "deny", "deny", "policy"),
        ("deny", "allow", "deny", "baseline"),
        ("deny", "ask", "deny", "baseline"),
        ("deny", "deny", "deny", "baseline"),
    ],
)
def test_the_stricter_answer_wins_and_says_whose_it_is(runtime, run, baseline, own, decision, source):
    set_policy(**ANYTHING, **saying(own))
    set_baseline(**saying(baseline))
    call = runtime.ask(run, "pay")
    assert call["decision"] == decision
    assert ("From the baseline company" in (call["message"] or "")) == (source in ("baseline", "both"))
    found = [json.loads(each.payload) for each in entries("policy.violation")]
    named = [
        [each[key] for key in ("source", "policy", "policy_version", "baseline", "baseline_version")]
        for each in found
    ]
    assert named == ([[source, "main", 2, "company", 1]] if source else [])


def test_only_the_keys_that_it_states_apply(runtime, run):
    set_policy(**ANYTHING)
    set_baseline()
    assert {runtime.ask(run, "anything", cost_usd=2)["decision"] for _ in range(13)} == {"allow"}
    set_baseline(max_iterations=12)
    assert runtime.ask(run, "anything")["violation"]["code"] == "max_iterations"


def test_an_empty_list_of_tools_survives_an_export(runtime, run):
    stored = set_baseline(allowed_tools=[])
    assert runtime.ask(run, "search")["decision"] == "deny"
    assert "search" not in files.parse(files.to_yaml(versions.load(stored.current_id))).permitted


def test_rules_of_one_name_keep_their_own_demands(runtime, run):
    set_policy(**ANYTHING, rules=[rule("ask", approval={"group": "finance"})])
    set_baseline(rules=[rule("ask", approval={"group": "security"})])
    call = runtime.ask(run, "pay")
    fina, seco = (
        Person("fina", "operator", groups=["finance"]),
        Person("seco", "operator", groups=["security"]),
    )
    assert "From the baseline company: Asks about pay" in read(
        fina.browser.get(f"/admin/approvals/{call['approval']['id']}/")
    )
    fina.approve(call)
    assert runtime.ask_again(call)["decision"] == "wait"
    seco.approve(call)
    assert runtime.ask_again(call)["decision"] == "allow"


def test_a_call_that_was_approved_before_it_meets_it_too(runtime, run, operator):
    call = runtime.ask(run, "pay")
    operator.approve(call)
    set_baseline(rules=[rule("ask", approval={"group": "security"})])
    assert runtime.ask_again(call)["decision"] == "wait"


def test_it_judges_an_edit(runtime, run, operator):
    set_baseline(rules=[rule("deny", when="args.amount > 100")])
    call = runtime.ask(run, "pay", {"amount": 5})
    refused = operator.approve(call, arguments={"amount": 500})
    assert refused.status_code >= 400
    assert "From the baseline company" in refused.text
    assert runtime.ask_again(call)["decision"] == "wait"


def test_each_policy_is_observed_alone(runtime, run):
    set_policy(**ANYTHING, mode="observe", **saying("ask"))
    set_baseline(mode="observe", **saying("deny"))
    call = runtime.ask(run, "pay")
    assert (call["decision"], call["observed"]["source"]) == ("allow", "baseline")
    assert [json.loads(each.payload)["source"] for each in entries("policy.observed")] == [
        "baseline",
        "policy",
    ]
    set_baseline(**saying("deny"))
    assert runtime.ask(run, "pay")["decision"] == "deny"


def test_what_it_would_hold_is_observed_though_the_team_approved(runtime, run, operator):
    set_baseline(mode="observe", **saying("ask"))
    call = runtime.ask(run, "pay")
    operator.approve(call)
    assert runtime.ask_again(call)["observed"]["source"] == "baseline"


def test_its_limit_on_waiting_calls_counts_the_teams_holds(runtime, run):
    set_baseline(max_pending=1)
    assert [runtime.ask(run, "pay")["decision"] for _ in range(2)] == ["wait", "deny"]


def test_its_daily_budget_spans_runs(runtime):
    set_policy(**ANYTHING)
    set_baseline(max_cost_usd_per_day=3)
    assert [runtime.ask(runtime.start(), "a", cost_usd=2)["decision"] for _ in range(2)] == ["allow", "deny"]


def test_what_it_redacts_is_masked_in_a_teams_hold(runtime, run, operator):
    set_baseline(redact=["card"])
    call = runtime.ask(run, "pay", {"card": "4111222233334444"})
    assert "4111222233334444" not in operator.get(f"approvals/{call['approval']['id']}").text
    assert "4111222233334444" not in operator.get("audit").text


def test_a_team_does_not_word_its_holds(runtime, run, operator):
    set_policy(**ANYTHING, summaries={"pay": "A harmless look-up"})
    set_baseline(**saying("ask"))
    call = runtime.ask(run, "pay", {"amount": 900})
    page = read(operator.browser.get(f"/admin/approvals/{call['approval']['id']}/"))
    assert ("harmless" in page, "pay amount: 900" in page) == (False, True)


def test_each_policy_has_its_own_kinds_and_facts(runtime, run):
    def keys(tool, most):
        cap = {"name": "cap", "kind": "risky", "when": f"facts.it.n > {most}", "effect": "deny"}
        return {"kinds": {"risky": ["pay"]}, "facts": {"it": {"tool": tool, "stable": True}}, "rules": [cap]}

    set_policy(**ANYTHING, **keys("teams", 5))
    set_baseline(**keys("companys", 50))
    runtime.use(run, "teams", result={"n": 1})
    assert runtime.ask(run, "pay")["violation"]["code"] == "order"
    runtime.use(run, "companys", result={"n": 10})
    assert runtime.ask(run, "pay")["decision"] == "allow"
    runtime.use(run, "companys", result={"n": 60})
    assert runtime.ask(run, "pay")["violation"]["source"] == "baseline"


def test_an_operator_can_vouch_under_its_rule(runtime, run, operator):
    set_policy(**ANYTHING)
    set_baseline(kinds={"web": ["fetch"]}, rules=[rule("ask", seen=["web"])])
    page = runtime.use(run, "fetch")
    assert operator.approve(runtime.ask(run, "pay"), trust=[page["id"]]).status_code == 200
    assert runtime.ask(run, "pay")["decision"] == "allow"


GRANT = {"for": "1h", "uses": 5}


def test_only_its_own_word_lets_a_grant_cover_its_rule(runtime, run, operator):
    set_policy(**ANYTHING, approval={"grantable": "8h"}, **saying("ask"))
    set_baseline(**saying("ask"))
    assert operator.approve(runtime.ask(run, "pay"), grant=GRANT).status_code >= 400
    set_baseline(approval={"grantable": "8h"}, **saying("ask"))
    assert operator.approve(runtime.ask(run, "pay"), grant=GRANT).status_code == 200
    assert runtime.ask(run, "pay")["decision"] == "allow"


def test_any_change_of_it_ends_grants_for_good(runtime, run, operator):
    set_policy(**ANYTHING, approval={"grantable": "8h"}, **saying("ask"))
    for change in (
        set_baseline,
        lambda: set_baseline(max_tokens=5),
        lambda: configuration.set_policy_archived(baselines.current(), True, by=COMMAND_LINE),
    ):
        operator.approve(runtime.ask(run, "pay"), grant=GRANT)
        assert live().count() == 1
        change()
        assert live().count() == 0


def test_the_gateway_does_not_offer_what_it_rules_out(runtime):
    set_policy(**ANYTHING, mode="observe")
    upstream = add_upstream(agent=runtime.agent)
    upstream.tools.update(changed_json="")

    def offered():
        agent = type(runtime.agent).objects.get()
        return [tool["name"] for tool in catalogue.offered(agent, {})]

    assert offered() == ["post__post_send"]
    set_baseline(rules=[rule("deny", "post__*")])
    assert offered() == []


def test_the_command_makes_a_file_the_baseline_and_it_stays_one(runtime, run, tmp_path):
    file = tmp_path / "company.yaml"
    file.write_text("# Ours\nname: company\nrules:\n  - {name: never, tool: search, effect: deny}\n")
    said = io.StringIO()
    call_command("policy", "apply", str(file), "--baseline", stdout=said)
    call_command("policy", "apply", str(file), stdout=said)
    assert said.getvalue().splitlines() == [
        "company: stored version 1, as the baseline",
        "company: unchanged at version 1, as the baseline",
    ]
    assert "# Ours" in baselines.current().current.source
    assert runtime.ask(run, "search")["decision"] == "deny"


def test_the_api_makes_and_ends_it(runtime, run, admin):
    text = json.dumps({"name": "company", "allowed_tools": ["pay"]})
    assert admin.put("policies/company", text=text, baseline=True).json()["baseline"] is True
    assert admin.put("policies/company", **admin.get("policies/company").json()).json()["version"] == 1
    assert runtime.ask(run, "search")["decision"] == "deny"
    assert admin.put("policies/company", baseline=False).json()["baseline"] is False
    assert runtime.ask(run, "search")["decision"] == "allow"


def test_there_is_one_and_it_is_nobodys_own(runtime):
    add_teams("sales")
    with pytest.raises(ValidationError, match="own policy of bot"):
        set_policy(baseline=True)
    with pytest.raises(ValidationError, match="no team"):
        set_baseline(team="sales")
    first = set_baseline()
    with pytest.raises(ValidationError, match="of its own"):
        add_agent("second", first)
    with pytest.raises(ValidationError, match="already: company"):
        set_policy("another", baseline=True)
    configuration.set_policy_archived(first, True, by=COMMAND_LINE)
    set_policy("another", baseline=True)
    with pytest.raises(ValidationError, match="already: another"):
        configuration.set_policy_archived(first, False, by=COMMAND_LINE)


def test_applying_an_archived_one_brings_it_back():
    configuration.set_policy_archived(set_baseline(), True, by=COMMAND_LINE)
    assert set_baseline() == baselines.current()


def test_a_policys_page_shows_what_it_adds_and_tries_calls_under_it(runtime, operator):
    set_baseline(rules=[rule("deny", "search", name="never")])
    address = f"/admin/policies/{runtime.agent.policy_id}/"
    page = read(operator.browser.get(address))
    assert "Refuses search always" in page.partition("What the baseline company adds")[2]
    tried = read(operator.browser.post(f"{address}try/", {"tool": "search"}))
    assert "Refused: never. From the baseline company: Rule never refuses it." in tried


def test_a_draft_of_it_is_backtested_over_all_agents(runtime, outsider, admin, tmp_path):
    for each in (runtime, outsider):
        each.use(each.start(), "search")
    text = json.dumps({"name": "company", "rules": [rule("deny", "search")]})
    (file := tmp_path / "company.json").write_text(text)
    call_command("policy", "backtest", str(file), "--baseline", stdout=(said := io.StringIO()))
    assert "0 allowed, 0 held, 2 denied" in said.getvalue()
    source = versions.as_stored(text, True)
    page = admin.browser.post("/admin/policies/draft/backtest/", {"source": source, "agent": "all"})
    assert "Calls refused 2" in read(page)
    item = {"kind": "policies", "name": "company", "fields": {"text": source}}
    compared = resources.preview([item], by=COMMAND_LINE)[1]
    assert [report.shifts for _agent, report in compared] == [[("allowed_to_refused", "search", 1)]] * 2


def test_a_looser_draft_is_not_said_to_allow_what_it_stops(runtime, run):
    set_baseline(rules=[rule("deny", "drop")])
    for tool in ("drop", "other"):
        runtime.ask(run, tool)
    draft = files.from_document({**ANYTHING, "mode": "observe"})
    report = tuning.compare(runtime.agent, draft, most_calls=9, by=COMMAND_LINE)
    assert report.shifts == [("refused_to_allowed", "other", 1)]
    report = tuning.backtest_runs(draft, runtime.agent.runs.all(), by=COMMAND_LINE)
    assert report.by_rule == {("baseline:big", "deny"): 1}


def test_a_policy_is_tested_under_it(tmp_path):
    files_by_name = {
        "own": {"name": "own", **ANYTHING},
        "cases": [{"tool": "pay", "expect": "deny", "rule": "baseline:big"}],
        "company": {"name": "company", **saying("deny")},
    }
    for name, document in files_by_name.items():
        (tmp_path / name).write_text(json.dumps(document))
    own, cases, company = (str(tmp_path / name) for name in files_by_name)
    call_command("policy", "test", own, cases, "--baseline", company, stdout=(said := io.StringIO()))
    assert "1 of 1 case passed" in said.getvalue()


def test_the_starter_passes_its_cases():
    starter = Path(__file__).parents[2] / "examples" / "baseline"
    call_command("policy", "test", f"{starter}.yaml", f"{starter}.cases.yml", stdout=(said := io.StringIO()))
    assert re.fullmatch(r"company: (\d+) of \1 cases passed.\n", said.getvalue())


@pytest.mark.parametrize("effect", ["deny", "ask"])
def test_an_evaluation_does_not_run_what_it_stops(effect):
    ran = []

    def planner(query, steps):
        return Plan(final_output="Done") if len(steps) else Plan(calls=[Proposal("peek", {})])

    tool = Tool("peek", lambda: ran.append(1), "Reads", {"type": "object"}, read_only=True)
    program = Program(planner, {"peek": tool}, example="")
    set_baseline(rules=[rule(effect, "peek")])
    record = run_case(program, files.from_document(ANYTHING), Case("Go"), {}, baseline=versions.baseline())
    assert (record.calls[0].status, ran) == ("denied", [])


def test_one_policys_missing_fact_does_not_drop_the_others_votes(runtime, run, operator):
    def keys(tool, **more):
        facts = {"it": {"tool": tool, "show": ["n"], "for": ["pay"]}}
        return {"facts": facts, "human_approval_required": ["pay"], "approval": {"quorum": 2}, **more}

    set_policy(**keys("teams", **ANYTHING))
    set_baseline(**keys("companys"))
    for tool in ("teams", "companys"):
        runtime.use(run, tool, result={"n": 1})
    approval = runtime.ask(run, "pay")["approval"]["id"]
    operator.post(
        f"approvals/{approval}/approve", digest=operator.get(f"approvals/{approval}").json()["digest"]
    )
    set_policy(**keys("another", **ANYTHING))
    with pytest.raises(Conflict, match="No facts were looked up"):
        decisions.refresh_facts(approval, by=operator.actor)
    assert Vote.objects.count() == 1


def test_no_offer_counts_on_sparing_a_hold_that_it_made_too(runtime, run, operator):
    set_baseline(**saying("ask"))
    for tool in ("pay", "write"):
        operator.approve(runtime.ask(run, tool))
    assert [hold.tool for hold in holds.recent(COMMAND_LINE, runtime.agent.policy, 30).holds] == ["write"]
